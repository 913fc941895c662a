"""Running a Python script in a fork of a live interpreter, as `python script` would have run it.

Nothing here confines: by the time `run` is called, the walls are up and the program may undo any of it.
"""

from __future__ import annotations

import builtins
import ctypes
import gc
import os
import sys
from _frozen_importlib_external import SourceFileLoader
from _signal import SIG_DFL, SIGINT, default_int_handler, signal
from _weakref import ref
from atexit import _run_exitfuncs
from sys import modules

from .bytecode import code_of
from .forking import needs_python_fork, renewals, use_huge_pages

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_Module = type(sys)
_libc = ctypes.CDLL(None)
_fflush = _libc.fflush
_THREAD_STACK_BYTES = 8 << 20
_POOL_BYTES, _MOST_PLUGGED_BYTES = 16 << 10, 256 << 10
_REHEARSAL = """
try:
    input()
except EOFError:
    a, b = map(int, "1 2".split())
    print(str(a + b)[:0], end="")
"""
_LAST_ERROR = ("last_exc", "last_type", "last_value", "last_traceback")
_OUR_FRAMES = 7  # from the server's command line down to `_execute`
_renewals: list[Callable[[], object]] = []  # filled once, by `prepare`


def prepare(script: str, workspace: str | None, preload: list[str], sources: dict[str, str]) -> bool:
    """In the server: do once whatever every case would otherwise do, and tidy ourselves away.

    Returns whether cases must be forked with `os.fork`.
    """
    for name in [name for name in sys.modules if name.partition(".")[0] == "bubblet"]:
        del sys.modules[name]
    _set_thread_stack(_THREAD_STACK_BYTES)
    sys.argv, sys.orig_argv = [script], [sys.executable, script]
    for name in preload:
        try:  # noqa: SIM105
            __import__(name.partition(":")[0], fromlist=name.split(":")[1:])
        except Exception:
            pass  # the program will meet the same error at its own import
    for name, source in sources.items():
        module = sys.modules[name] = _Module(name)
        exec(compile(source, f"<{name}>", "exec", dont_inherit=True), vars(module))
    del os.environ["LD_BIND_NOW"]
    if linecache := sys.modules.get("linecache"):  # from 3.13 it would show our command line in tracebacks
        linecache.clearcache()
    _renewals.extend(renewals())
    forks_in_python = needs_python_fork()
    if preload:  # a bare interpreter is too small to gain
        use_huge_pages()
    _rehearse()
    gc.collect()
    gc.freeze()  # or each case's collector would write to, and so copy, every page
    if (preload or sources) and not workspace:  # a bare one has few, and a Sandbox starts too few jobs
        _plug_holes()
    if workspace:  # last, so that no file left there can stand in for a library that a later script needs
        sys.path.append(workspace)
    else:
        sys.path.insert(0, os.path.dirname(script))
    _new_main(script)  # after that, since its cycles must be collected
    # Our frames must not come out of the program's recursion limit.
    if sys.version_info < (3, 12):
        for _ in range(_OUR_FRAMES):
            ctypes.pythonapi.Py_LeaveRecursiveCall()
    else:
        sys.setrecursionlimit(sys.getrecursionlimit() + _OUR_FRAMES)
    return forks_in_python


def _set_thread_stack(size_bytes: int) -> None:
    """Set the stack of new threads, which libc otherwise takes from RLIMIT_STACK at start-up."""
    attributes = ctypes.create_string_buffer(128)
    for error in (
        _libc.pthread_attr_init(attributes),
        _libc.pthread_attr_setstacksize(attributes, size_bytes),
        _libc.pthread_setattr_default_np(attributes),
    ):
        if error:
            raise OSError(error, f"pthread_setattr_default_np: {os.strerror(error)}")


def _rehearse() -> None:
    """Do once what the interpreter does on first use, such as building the compiler's types (2 ms)."""
    gc.freeze()  # so that the collections below are quick
    for _ in range(8):  # after this many calls, a function's code is specialised
        loader = _new_main(os.devnull)
        _execute(os.devnull, 0)
        exec(compile(_REHEARSAL, "", "exec", dont_inherit=True), {})
        _flush()
        _destroy_main(loader)


def _plug_holes() -> None:
    """Use up the free blocks between our objects. A case's would land there, and each copy a page."""
    allocate = ctypes.pythonapi["PyObject_Malloc"]
    allocate.restype = ctypes.c_size_t
    for size in range(512, 0, -16):  # the allocator's classes
        start = last = 0
        for _ in range(_MOST_PLUGGED_BYTES // size):
            address = allocate(size)
            start, last = start if address == last + size else address, address
            if last - start >= 1024 and last % _POOL_BYTES + 2 * size > _POOL_BYTES:
                break  # a long run has reached the end of a pool, so the next block opens a new one


def run(argv: list[str], bytecode_fd: int) -> int:
    """In a confined fork: run the script to its end, and return its exit status."""
    signal(SIGINT, default_int_handler)
    if argv != sys.argv:
        sys.argv[:] = sys.orig_argv[1:] = argv  # in place, since a package may have kept the list
        _new_main(argv[0])
    for renew in _renewals:
        renew()
    loader: ref[object] = ref(modules["__main__"].__loader__)
    status = _execute(sys.argv[0], bytecode_fd)
    if threading := modules.get("threading"):
        threading._shutdown()
    _run_exitfuncs()
    flushed = _flush()
    _destroy_main(loader)
    flushed = flushed and _flush()
    _fflush(None)
    if status is None:
        signal(SIGINT, SIG_DFL)
        os.kill(os.getpid(), SIGINT)
        return 130
    return status if flushed else 120


def _new_main(path: str) -> ref[object]:
    """Make an empty `__main__`. Only its globals hold its loader, so that tells whether they are alive."""
    main = sys.modules["__main__"] = _Module("__main__")
    if "__mp_main__" in sys.modules:  # by which multiprocessing finds the script's classes
        sys.modules["__mp_main__"] = main
    loader = SourceFileLoader("__main__", path)
    annotations = {"__annotations__": dict[str, object]()} if sys.version_info < (3, 14) else {}
    cached = {"__cached__": None} if sys.version_info < (3, 15) else {}
    vars(main).update(__loader__=loader, **annotations, __builtins__=builtins, __file__=path, **cached)
    return ref(loader)


def _execute(path: str, bytecode_fd: int) -> int | None:
    """The script's exit status, or None if it should die of SIGINT."""
    try:
        exec(code_of(path, bytecode_fd), vars(sys.modules["__main__"]))
        return 0
    except SystemExit as request:
        return _exit_status(request.code)
    except BaseException as caught:
        error = caught  # reported out here, so that what a hook raises is not chained to it
    while (entry := error.__traceback__) and entry.tb_frame.f_globals.get("__package__") == __package__:
        error.__traceback__ = entry.tb_next  # drop our own frames
    details = sys.last_type, sys.last_value, sys.last_traceback = type(error), error, error.__traceback__
    if sys.version_info >= (3, 12):
        sys.last_exc = error
    try:
        sys.excepthook(*details)
    except SystemExit as request:
        return _exit_status(request.code)
    except BaseException as second:
        second.__traceback__ = second.__traceback__ and second.__traceback__.tb_next
        print("Error in sys.excepthook:", file=sys.stderr)
        sys.__excepthook__(type(second), second, second.__traceback__)
        print("\nOriginal exception was:", file=sys.stderr)
        sys.__excepthook__(*details)
    return None if isinstance(error, KeyboardInterrupt) else 1


def _exit_status(code: object) -> int:
    if code is None or isinstance(code, int):
        return (code or 0) & 0xFF if -(1 << 63) <= (code or 0) < 1 << 63 else 255
    print(code, file=sys.stderr or sys.__stderr__)
    return 1


def _flush() -> bool:
    """Flush the standard streams. False if standard output could not be written."""
    flushed = True
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name, None)
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception as error:
            flushed = False
            if name == "stdout":
                print(f"Exception ignored in: {stream!r}\n{type(error).__name__}: {error}", file=sys.stderr)
    return flushed


def _destroy_main(loader: ref[object]) -> None:
    """Run the destructors of the program's objects. Finalising the whole interpreter would cost 5 ms."""
    for name in _LAST_ERROR:
        vars(sys).pop(name, None)
    sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__
    gc.collect()  # as Python does. It puts holders first, so that a buffer is flushed before its file closes
    sys.modules.pop("__main__", None)
    gc.collect()
    if loader() is not None:  # a library still holds the globals, through a handler or a cache
        for holder in gc.get_referrers(loader()):
            if isinstance(holder, dict) and "__builtins__" in holder:
                for spared in (callable, lambda _: False):  # at first, for the other destructors to use
                    for name in [n for n, v in holder.items() if not (spared(v) or isinstance(v, _Module))]:
                        holder[name] = None
                    gc.collect()
