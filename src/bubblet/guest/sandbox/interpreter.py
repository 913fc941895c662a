"""The Python interpreter that keeps its variables. Each piece of code that it is sent is a cell."""

from __future__ import annotations

import _ast
import _signal
import builtins
import os
import sys

from . import wire
from .displays import Displays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from collections.abc import Callable, Coroutine
    from importlib.machinery import ModuleSpec
    from types import CodeType, ModuleType
    from typing import Any, NoReturn

_AWAITS, _IS_COROUTINE = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, 0x80
_CELL = "<cell "


def main() -> NoReturn:
    """Cells come on descriptor 0. Results leave on 3, and 4 says when a cell starts and ends."""
    cells, results, marks = os.dup(0), 3, 4
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    interpreter = _Interpreter(Displays(results))
    while True:
        interpreter.run(wire.read_sized(cells), lambda: os.write(marks, wire.STARTED))
        os.write(marks, wire.RETURNED)


class _Interpreter:
    def __init__(self, displays: Displays) -> None:
        self.displays, self.pid = displays, os.getpid()
        self.sources: dict[str, tuple[int, None, list[str], str]] = {}  # in the form of linecache's
        self.loop: AbstractEventLoop | None = None
        self.workspace = os.getcwd()
        self.main = sys.modules["__main__"] = type(sys)("__main__")
        vars(self.main)["__builtins__"], vars(builtins)["display"] = builtins, displays.display
        sys.argv = [""]
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]  # a kill then loses little
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
        # As in a notebook: a file may stand in for an installed package, but not for the standard library.
        sys.path[:] = [folder for folder in sys.path if folder != self.workspace]
        sites = [index for index, folder in enumerate(sys.path) if folder.endswith("-packages")]
        sys.path.insert(min(sites, default=len(sys.path)), self.workspace)
        hooks = {"linecache": lambda _: self._share_sources(), "matplotlib.pyplot": displays.replace_show}
        sys.meta_path.insert(0, _AfterImport(hooks))

    def run(self, code: bytes, on_start: Callable[[], object]) -> None:
        failure = None
        try:
            try:
                _signal.signal(_signal.SIGINT, _signal.default_int_handler)
                on_start()
                value = self._evaluate(code.decode("utf-8-sig", "surrogateescape"))
                self._end_if_forked(0)
                if value is not None:
                    vars(builtins)["_"] = value
                    self.displays.show_value(value)
                self.displays.show_figures()
            finally:
                _ignore_interrupts()
        except BaseException as error:
            _ignore_interrupts()  # again, since one may have come just before
            failure = None if isinstance(error, SystemExit) and not error.code else error
        self._end_if_forked(int(failure is not None))
        if failure is not None:
            self.displays.send(*zip(wire.ERROR, _describe(failure)))  # noqa: B905
            self.displays.show_figures(draw=isinstance(failure, Exception))  # after an interrupt, hurry
        _flush()

    def _evaluate(self, source: str) -> object:
        """Run a cell, and return its last expression's value. A final semicolon hides that."""
        if not source:
            return None
        name = f"{_CELL}{len(self.sources) + 1}>"
        lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self.sources[name] = len(source), None, [line + "\n" for line in lines], name
        self._share_sources()
        for finder in list(sys.path_importer_cache.values()):  # a new module may be younger than a clock tick
            if getattr(finder, "path", "").startswith(self.workspace):
                finder.invalidate_caches()  # type: ignore[union-attr]
        tree: Any = compile(source, name, "exec", _ast.PyCF_ONLY_AST | _AWAITS, True)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
        body = compile(tree, name, "exec", _AWAITS, True)
        ending = last and compile(_ast.Expression(last.value), name, "eval", _AWAITS, True)
        self._execute(body)
        value = self._execute(ending) if ending else None
        return None if source.rstrip().endswith(";") else value

    def _execute(self, code: CodeType) -> object:
        value = eval(code, vars(self.main))
        return self._await(value) if code.co_flags & _IS_COROUTINE else value

    def _await(self, coroutine: Coroutine[Any, Any, object]) -> object:
        import asyncio

        if self.loop is None or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():  # it was interrupted, and must not carry on during a later cell
                self.loop.run_until_complete(asyncio.wait([task]))

    def _share_sources(self) -> None:
        """Let tracebacks and `inspect` show the lines of cells."""
        if linecache := sys.modules.get("linecache"):
            linecache.cache.update(self.sources)

    def _end_if_forked(self, status: int) -> None:
        if os.getpid() != self.pid:
            _flush()
            os._exit(status)


class _AfterImport:
    """A finder that finds nothing of its own, but calls a hook once the module of its name is imported."""

    def __init__(self, hooks: dict[str, Callable[[ModuleType], None]]) -> None:
        self.hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self.hooks:
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec: ModuleSpec | None = next(filter(None, others), None)
        if spec and spec.loader and not isinstance(spec.loader, type):  # a class serves other modules too
            load = spec.loader.exec_module

            def load_and_call(module: ModuleType) -> None:
                load(module)
                self.hooks[name](module)

            vars(spec.loader)["exec_module"] = load_and_call
        return spec


def _describe(error: BaseException) -> tuple[str, str, str]:
    """Its name, its message, and a traceback that starts at a cell and has none of our frames."""
    import traceback

    report = traceback.TracebackException.from_exception(error)
    frames, ours = [*report.stack], os.path.dirname(__file__)
    first = next((n for n, frame in enumerate(frames) if frame.filename.startswith(_CELL)), len(frames))
    report.stack[:] = [frame for frame in frames[first:] if not frame.filename.startswith(ours)]
    try:
        message = str(error)
    except Exception:
        message = "<exception str() failed>"
    return type(error).__name__, message, "".join(report.format())


def _ignore_interrupts() -> None:
    _signal.signal(_signal.SIGINT, lambda *_: None)  # unlike SIG_IGN, no program inherits this


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        try:  # noqa: SIM105
            stream.flush()  # type: ignore[union-attr]
        except Exception:
            pass  # the code has closed or replaced it
    if ctypes := sys.modules.get("ctypes"):
        ctypes.CDLL(None).fflush(None)  # what a C library has printed
