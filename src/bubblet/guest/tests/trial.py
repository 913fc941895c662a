"""How a run of tests reports to the caller: short messages on standard output, between secret tokens."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Iterator
from types import CodeType, TracebackType
from typing import Any, NoReturn

SOLUTION, TESTS, SETUP = "solution.py", "tests.py", "setup.py"
NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)  # the last two: too deep to parse
_DETAIL_CHARACTERS = 500
_write, _exit, _getpid = os.write, os._exit, os.getpid  # tests may patch `os` while they are reported on


class Broken(BaseException):
    """The tests are at fault, whatever the solution does."""


class Trial:
    """One run of the tests. It ends the process with its result."""

    def __init__(self, token: str) -> None:
        self._token = token
        self._output = os.dup(1)
        self._pid = os.getpid()

    def say(self, word: str, detail: str = "") -> None:
        """Report something that stands even if this process is killed afterwards."""
        if _getpid() == self._pid:
            _write(
                self._output, f"{self._token}{word} {detail}{self._token}".encode(errors="backslashreplace")
            )

    def end(self, result: str, detail: str = "") -> NoReturn:
        """Report and exit."""
        flush()
        self.say(result, detail[:_DETAIL_CHARACTERS])
        _exit(0)


def verdict_of(error: BaseException, filename: str = TESTS, source: str = "") -> tuple[str, str]:
    """The verdict and detail for an exception that reached the tests, whose text is `source`."""
    if isinstance(error, Broken):
        return "broken", str(error)
    if isinstance(error, SystemExit):
        return "runtime_error", "the solution exited before the tests finished"
    detail = describe(error)
    numbers = [entry.tb_lineno for entry in entries(error) if entry.tb_frame.f_code.co_filename == filename]
    if numbers:
        detail += place_in(source, numbers[-1] or 0, filename)
    if isinstance(error, AssertionError) or type(error).__name__ == "Failed":  # pytest's own
        return "wrong_answer", detail
    return "memory_limit" if isinstance(error, MemoryError) else "runtime_error", detail


def place_in(source: str, number: int, filename: str = TESTS) -> str:
    """How a detail ends that points at this line."""
    lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if not 0 < number <= len(lines):
        return ""
    where = "the tests" if filename == TESTS else filename
    return f", at line {number} of {where}: {lines[number - 1].strip()[:200]}"


def describe(error: BaseException) -> str:
    text = ""
    with contextlib.suppress(Exception):  # `str` may run the solution's code
        text = str(error)[: _DETAIL_CHARACTERS // 2]
    return f"{type(error).__name__}: {text}" if text else type(error).__name__


def entries(error: BaseException) -> Iterator[TracebackType]:
    entry = error.__traceback__
    while entry:
        yield entry
        entry = entry.tb_next


def take_input() -> Any:
    """Read this program's arguments from standard input, and leave an empty one in its place."""
    arguments = marshal.loads(os.pread(0, os.lseek(0, 0, os.SEEK_END), 0))  # sealed, and from the caller
    silence(0)
    return arguments


def silence(*descriptors: int) -> None:
    empty = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(empty, descriptor)
    os.close(empty)


def compiled(source: Any, filename: str, flags: int = 0) -> Any:
    """The code of a text or a tree or, with `ast.PyCF_ONLY_AST`, the tree of a text."""
    if isinstance(source, str):
        source = source.removeprefix("\ufeff")
    return compile(source, filename, "exec", flags, dont_inherit=True, optimize=0)


def names_in(code: CodeType) -> set[str]:
    """The global names and the attributes that the code mentions."""
    inner = (names_in(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        try:  # noqa: SIM105 (this runs after every call)
            stream.flush()
        except Exception:
            pass
