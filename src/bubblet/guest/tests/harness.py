"""The three programs that run tests: the solution's side, the tests' side, and both in one process."""

from __future__ import annotations

import builtins
import contextlib
import copy
import marshal
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType, TracebackType
from typing import Any, NoReturn

from bubblet.guest.tests.channel import OPERATIONS, Channel

_SOLUTION, _TESTS, _SETUP = "solution.py", "tests.py", "setup.py"
_DETAIL_CHARACTERS = 500
_NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)  # the last two: too deep to parse


def serve_solution() -> NoReturn:
    """Answer the tests' requests. Nothing on this side is trusted, and nothing here knows an answer."""
    (source,) = _take_input()
    Channel(_performer(_main_namespace(), source), lambda _: os._exit(0)).answer_until_reply()
    os._exit(0)


def _performer(namespace: dict[str, Any], source: str = "") -> Callable[..., Any]:
    def load() -> list[str] | str:
        try:
            code = _compile(source, _SOLUTION)
        except _NOT_PYTHON as error:
            return _describe(error)
        _run_as_import(code, namespace)
        return [name for name, value in namespace.items() if not isinstance(value, ModuleType)]

    operations = OPERATIONS.copy()
    operations.update(deepcopy=copy.deepcopy, load=load, lookup=namespace.__getitem__)

    def perform(operation: str, *arguments: Any) -> Any:
        try:
            return operations[operation](*arguments)
        finally:
            _flush()  # this process is killed when the tests end

    return perform


def run_separate() -> NoReturn:
    """Run the tests against a solution in the other sandbox."""
    token, tests, setup, entry_points = _take_input()
    trial = _Trial(token, tests)
    namespace = _main_namespace()
    code = trial.prepare(setup, namespace)
    channel = Channel(_answer_solution, lambda reason: trial.end("gone", f"the solution {reason}"))
    taken: set[str] = set()

    def take(name: str) -> Any:
        if name not in offered:
            raise AttributeError(f"the solution does not define {name!r}")
        taken.add(name)
        return channel.ask("lookup", name)

    with trial.judging():
        loaded = channel.ask("load")
        if type(loaded) is not list:
            trial.end("compile_error", str(loaded))
        offered = {name for name in loaded if type(name) is str and not name.startswith("__")}
        lacking = {name for name in _names_in(code) if name not in namespace and name not in vars(builtins)}
        # Tests may count on the solution's `import math`. They get the real one, never a stand-in.
        for name in (lacking & sys.stdlib_module_names).difference(entry_points or ()):
            if f"{name}." in tests:
                lacking.remove(name)
                with contextlib.suppress(ImportError):
                    namespace[name] = __import__(name)
        for name in sorted(lacking & offered) if entry_points is None else entry_points:
            namespace[name] = take(name)
        sys.modules["solution"] = ModuleType("solution")
        vars(sys.modules["solution"]).update(__getattr__=take, __all__=sorted(lacking & offered))
        try:
            exec(code, namespace)
        except SystemExit as error:  # the tests' own, since no exit crosses the channel
            if error.code:
                raise AssertionError(f"the tests exited with {error.code!r}") from error
    if not taken:
        trial.end("runtime_error", "the tests used nothing that the solution defines")
    trial.end("accepted")


def run_inline() -> NoReturn:
    """Run the solution and then the tests as one program."""
    token, tests, setup, entry_points, source = _take_input()
    trial = _Trial(token, tests)
    helpers: dict[str, Any] = {"__name__": "__main__"}
    code = trial.prepare(setup, helpers)
    try:
        solution = _compile(source, _SOLUTION)
    except _NOT_PYTHON as error:
        trial.end("compile_error", _describe(error))
    namespace = _main_namespace()
    with trial.judging():
        _run_as_import(solution, namespace)
        for name in helpers.keys() - namespace.keys() - set(entry_points or ()):
            namespace[name] = helpers[name]
        try:
            exec(code, namespace)
        except SystemExit as error:
            frames = [entry.tb_frame for entry in _entries(error)]
            by_solution = any(frame.f_code.co_filename == _SOLUTION for frame in frames)
            if by_solution or frames[-1].f_globals.get("__name__") != "unittest.main":
                raise
            if error.code:
                raise AssertionError(f"the tests exited with {error.code!r}") from error
    trial.end("accepted")


class _Trial:
    """One run of the tests. It ends the process with a result that follows the caller's secret token."""

    def __init__(self, token: str, tests: str) -> None:
        self._token = token
        self._tests = tests
        self._output = os.dup(1)
        self._pid = os.getpid()

    def prepare(self, setup: str, namespace: dict[str, Any]) -> CodeType:
        """Run `setup` and compile the tests. The solution has not run, so a failure is the caller's."""
        try:
            if setup:
                exec(_compile(setup, _SETUP), namespace)
            code = _compile(self._tests, _TESTS)
        except Exception as error:
            self.end("broken", _describe(error))
        if _only_defines(self._tests):  # they would pass any solution
            self.end("broken", "they define functions but call none; end them with a call such as check(f)")
        return code

    @contextlib.contextmanager
    def judging(self) -> Iterator[None]:
        """End with a failing verdict if the block raises."""
        try:
            yield
        except SystemExit:
            self.end("runtime_error", "the solution exited before the tests finished")
        except BaseException as error:
            verdicts: dict[type, str] = {AssertionError: "wrong_answer", MemoryError: "memory_limit"}
            self.end(verdicts.get(type(error), "runtime_error"), _describe(error) + self._place(error))

    def end(self, result: str, detail: str = "") -> NoReturn:
        """Report and exit."""
        _flush()
        if os.getpid() == self._pid:
            line = f"{self._token}{result} {detail[:_DETAIL_CHARACTERS]}{self._token}"
            os.write(self._output, line.encode(errors="backslashreplace"))
        os._exit(0)

    def _place(self, error: BaseException) -> str:
        numbers = [e.tb_lineno for e in _entries(error) if e.tb_frame.f_code.co_filename == _TESTS]
        lines = self._tests.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if not numbers or not 0 < (numbers[-1] or 0) <= len(lines):
            return ""
        return f", at line {numbers[-1]} of the tests: {lines[numbers[-1] - 1].strip()}"


def _only_defines(tests: str) -> bool:
    """Whether the tests are functions that nothing calls, as HumanEval's are without their last line."""
    if "\ncheck(" in tests or not ("def check" in tests or "def test" in tests):
        return False  # the usual cases, known without parsing again
    import ast

    definitions = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    statements = [node for node in ast.parse(tests).body if not isinstance(node, definitions)]
    return not any(isinstance(node, (ast.Call, ast.Assert)) for top in statements for node in ast.walk(top))


def _answer_solution(operation: str, target: Any, *arguments: Any) -> Any:
    """Let the solution use an object that the tests passed to it, but not walk from it to anything else."""
    if operation in ("getattr", "setattr"):
        name = arguments[0]
        owners = [kind for kind in type(target).__mro__ if kind is not object]
        ours = all(kind.__module__ == "__main__" for kind in owners)
        replaces_method = operation == "setattr" and callable(getattr(type(target), name, None))
        if not ours or type(name) is not str or name.startswith("_") or replaces_method:
            raise AttributeError(f"the tests do not share the attribute {name!r}")
    return OPERATIONS[operation](target, *arguments)


def _take_input() -> Any:
    """Read this program's arguments from standard input, and leave an empty one in its place."""
    arguments = marshal.loads(os.pread(0, os.lseek(0, 0, os.SEEK_END), 0))  # sealed, and from the caller
    empty = os.open(os.devnull, os.O_RDONLY)
    os.dup2(empty, 0)
    os.close(empty)
    return arguments


def _main_namespace() -> dict[str, Any]:
    return vars(sys.modules["__main__"])


def _run_as_import(code: CodeType, namespace: dict[str, Any]) -> None:
    """Run the solution under the name `solution`, so that a demonstration behind a main guard stays idle."""
    sys.modules["solution"] = sys.modules["__main__"]
    namespace["__name__"] = "solution"
    exec(code, namespace)
    namespace["__name__"] = "__main__"


def _compile(source: str, filename: str) -> CodeType:
    return compile(source.removeprefix("\ufeff"), filename, "exec", dont_inherit=True, optimize=0)


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry:
        yield entry
        entry = entry.tb_next


def _describe(error: BaseException) -> str:
    text = ""
    with contextlib.suppress(Exception):  # `str` may run the solution's code
        text = str(error)[: _DETAIL_CHARACTERS // 2]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 (this runs after every call)
            stream.flush()
        except Exception:
            pass


def _rehearse() -> None:
    """Run the common paths in the fork server, where the interpreter then specialises them for every case."""
    reader, writer = os.pipe()  # it answers its own requests
    channel = Channel(_performer({"f": sorted}), sys.exit, reader, writer)
    for _ in range(8):
        channel.ask("lookup", "f")([(1, 2.0), (3, "text")], reverse=True)
        trial = _Trial("", "assert True")
        with trial.judging():
            _names_in(trial.prepare("", {}))
        os.close(trial._output)
    os.close(reader)
    os.close(writer)


if "__file__" not in globals():  # so this is a fork server
    _rehearse()
