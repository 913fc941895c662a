"""A script that imports its arguments, and says as JSON whether a fork made afterwards could tell.

An argument is a module, or `module:name` for a name that is taken from one and may be a module too. But the
first is a list of the modules that any such fork server has, which are not measured.
"""

import ctypes
import json
import os
import random
import resource
import sys
import time
from collections.abc import Callable

_PR_SET_CHILD_SUBREAPER = 36
# The modules that may take fresh randomness as they are imported.
_MAY_DRAW = (
    *("numpy.random", "torch", "sympy"),  # `forking` seeds their generators again in each case
    "multiprocessing",  # a key, which guards only pipes that no case shares
    "joblib._multiprocessing_helpers",  # the name of a semaphore that it removes at once
    "scipy.stats._new_distributions",  # the examples in its docstrings
    "sklearn.ensemble._hist_gradient_boosting.grower",  # a default argument that its one caller replaces
)


def _state() -> object:
    """What a fork loses or shares, and so what an import must leave alone."""
    libc, action = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    handlers = [libc.sigaction(number, None, action) or action.raw[:8] for number in range(1, 32)]
    descriptors = [fd for fd in range(128) if libc.fcntl(fd, 1) >= 0]  # F_GETFD
    threads = os.stat("/proc/self/task").st_nlink
    streams = sys.stdin, sys.stdout, sys.stderr
    main = sys.modules["__main__"]  # each case has a new one, to which only that alias is moved
    holders = sys.getrefcount(main) - ("__mp_main__" in sys.modules), sys.getrefcount(vars(main))
    folders = os.getcwd(), sys.path[0]
    children = libc.waitid(os.P_ALL, 0, action, os.WEXITED | os.WNOHANG | os.WNOWAIT) == 0
    return handlers, descriptors, threads, children, streams, holders, folders, _shared(), random.getstate()


def _settings() -> object:
    """What a fork keeps, and a later import could read. Only Intel's OpenMP reads the variables left out."""
    return {name: value for name, value in os.environ.items() if not name.startswith("KMP_")}, list(sys.path)


def _shared() -> int:
    """How many mappings a fork could write to for its siblings."""
    return sum("sh" in flags for flags in _of_each_mapping("VmFlags:"))


def _of_each_mapping(field: str) -> list[list[str]]:
    try:
        with open("/proc/self/smaps") as mappings:
            return [line.split()[1:] for line in mappings if line.startswith(field)]
    except PermissionError:  # a profile with no /proc, which refuses shared anonymous memory and /dev/shm
        return []


def _provided(modules: list[str]) -> set[str]:
    """What can now be imported without running anything, in the form of our arguments."""
    submodules = {":".join(name.rsplit(".", 1)) for name in sys.modules}
    taken = {f"{module}:{name}" for module in modules for name in vars(sys.modules[module])}
    return {*sys.modules, *submodules, *taken}


def _import(names: tuple[str, ...]) -> list[str]:
    """Returns those that a server would have to import."""
    needed = []
    for name in names:
        needed.append(module := name.partition(":")[0])
        __import__(module)
        count = len(sys.modules)
        __import__(module, fromlist=name.split(":")[1:])
        needed += [name] * (len(sys.modules) > count)
    return needed


def _peak_bytes() -> int:
    """The most memory that we have had, less the pages of files, which every process shares."""
    resident, own = (sum(int(kib) for kib, _ in _of_each_mapping(field)) for field in ("Rss:", "Anonymous:"))
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - resident + own) << 10


def _has_used_numpy_s_generator() -> bool:
    """Whether it was seeded, which each fork would undo, or drawn from, which each would repeat."""
    if not (legacy := sys.modules.get("numpy.random.mtrand")):
        return False
    bits = legacy._rand._bit_generator
    return bits._seed_seq is None or str(bits.state) != str(type(bits)(bits._seed_seq).state)


def _noting_paths(look: Callable[..., object], paths: list[object]) -> Callable[..., object]:
    def noted(path: object, *arguments: object, **options: object) -> object:
        paths.append(path)
        return look(path, *arguments, **options)

    return noted


def _noting(draw: Callable[..., object], drawers: list[str]) -> Callable[..., object]:
    """`draw`, which now notes the module that was being imported when it took fresh randomness."""

    def noted(*arguments: object, **options: object) -> object:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if not options and arguments[1:] in ((), (None,)):  # and not a generator with a fixed seed
            drawers.append(frame.f_globals["__name__"])
        return draw(*arguments, **options)

    return noted


def main(common: str, *names: str) -> None:
    os.write(2, b"\0")  # what came before is the interpreter's, such as a complaint about a `.pth` file
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that an orphan counts as our child
    for module in common.split():
        __import__(module)
    drawers: list[str] = []
    for holder, name in ((os, "urandom"), (random, "_urandom"), (random.Random, "seed")):
        setattr(holder, name, _noting(getattr(holder, name), drawers))
    paths: list[object] = []
    for name in ("stat", "lstat", "access"):
        setattr(os, name, _noting_paths(getattr(os, name), paths))
    sys.addaudithook(lambda event, arguments: paths.extend(arguments[:1] if event == "open" else ()))
    before, settings, present, began = _state(), _settings(), set(sys.modules), time.thread_time()
    needed = _import(names)
    seconds, unchanged = time.thread_time() - began, _state() == before
    sought = {
        os.path.relpath(os.fsdecode(p)) for p in paths if p and isinstance(p, (str, bytes, os.PathLike))
    }
    excused = tuple(f"{module}." for module in _MAY_DRAW)
    fresh = all(f"{module}.".startswith(excused) for module in drawers) and not _has_used_numpy_s_generator()
    facts = {
        "unnoticeable": unchanged and fresh,
        "files": sorted({path.partition("/")[0] for path in sought}),
        "cpu_seconds": seconds,
        "memory_bytes": _peak_bytes(),
        "sets_up": _settings() != settings,
        "preload": needed,
        "added": list(sys.modules.keys() - present),
        "provides": list(_provided([name for name in needed if ":" not in name])),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main(*sys.argv[1:])
