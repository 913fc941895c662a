"""Custom checkers: programs that say whether an output is right. Each check has a sandbox of its own."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Self

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import failed, one_line
from bubblet.judging.files import files_under, read_bytes
from bubblet.judging.futures import then
from bubblet.judging.harness import inside_source
from bubblet.model import Case, Input, Limits, Outcome, Report
from bubblet.model.errors import InputError, LanguageError, SandboxError

Convention = Literal["kattis", "testlib"]

# The exit statuses that accept and that reject. testlib's are wrong answer, presentation, dirt and early end.
_STATUSES = {"kattis": (42, (43,)), "testlib": (0, (1, 2, 4, 8))}
_HEADERS = (".h", ".hh", ".hpp")
_MESSAGE = "feedback/judgemessage.txt"
# An uncaught exception exits with 1, which testlib would read as a wrong answer.
_UNCAUGHT = re.compile(
    rb'^(Traceback \(most recent call last\):|  File "|Exception in thread "|Node\.js v)', re.M
)
_LIMITS = Limits(cpu_seconds=20)


class CheckerError(SandboxError):
    """A custom checker did not compile, crashed, or gave neither verdict. No program is to blame."""


@dataclass(frozen=True)
class Checker:
    """A checker's source. The extension of `name` gives its language; `files` are placed beside it."""

    name: str
    source: bytes
    convention: Convention = "kattis"
    files: Mapping[str, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.convention not in _STATUSES:
            raise InputError(f"unknown checker convention {self.convention!r}; choose kattis or testlib")

    @classmethod
    def load(cls, path: str | os.PathLike[str], convention: Convention | None = None) -> Self:
        """Read a source file with the headers beside it, or a folder that holds one program.

        Unless it is named, the convention is testlib for a source that includes `testlib.h`, else Kattis.
        """
        path = Path(path)
        if path.is_dir():
            files = {
                f.relative_to(path).as_posix(): read_bytes(f) for f in files_under(path, follow_links=True)
            }
            main = _main_file(path, files)
            path, source = path / main, files.pop(main)
        else:
            source = read_bytes(path)
            files = {f.name: read_bytes(f) for f in path.parent.glob("*.h*") if f.suffix in _HEADERS}
        detected: Convention = "testlib" if re.search(rb'include\s*["<]testlib\.h', source) else "kattis"
        return cls(str(path), source, convention or detected, files)


def _main_file(folder: Path, files: Mapping[str, bytes]) -> str:
    others = (*_HEADERS, "", ".md", ".txt", ".yaml", ".json")
    sources = [name for name in files if Path(name).suffix.lower() not in others]
    mains = [name for name in sources if Path(name).stem.lower() in ("main", "__main__")] or sources
    if len(mains) != 1:
        raise InputError(f"{folder} must hold one checker source file, or one named main, not {len(mains)}")
    return mains[0]


class Check(NamedTuple):
    """One question for a checker. `name` is for error messages."""

    name: str
    input: bytes
    answer: bytes
    output: bytes
    args: Sequence[str]


class CompiledChecker:
    """A checker that is ready to run."""

    def __init__(self, runner: Backend, checker: Checker) -> None:
        self._runner = runner
        self._checker = checker
        try:
            self._language = runner.language_of(checker.name)
            source = checker.source
            if self._language == "python" and checker.convention == "kattis":
                source = f"{inside_source('feedback')}\nrun_checker({source!r})\n".encode()
            self._program = runner.compile(source, language=self._language, files=checker.files)
        except LanguageError as error:
            raise LanguageError(f"cannot run the checker {checker.name}: {error}") from error
        if (built := self._program.compile) and built.outcome != Outcome.OK:
            messages = (built.stderr or built.stdout)[:2000].decode(errors="replace")
            raise CheckerError(f"the checker {checker.name} does not compile:\n{messages}")

    def submit(self, checks: Sequence[Check]) -> Future[list[str | None]]:
        """For each check, None if the output is right, or else the checker's message."""
        future = self._runner.submit(
            self._program,
            [self._input(check) for check in checks],
            language=self._language,
            limits=_LIMITS,
            collect=[_MESSAGE],
        )

        def read(report: Report) -> list[str | None]:
            return list(map(self._message, checks, report.cases))

        return then(future, read)

    def _input(self, check: Check) -> Input:
        files = {"judge.in": check.input, "judge.ans": check.answer}
        if self._checker.convention == "testlib":
            return Input(b"", ["judge.in", "team.out", "judge.ans"], files | {"team.out": check.output})
        arguments = ["judge.in", "judge.ans", "feedback/", *check.args]
        return Input(check.output, arguments, files | {"feedback/.keep": b""})

    def _message(self, check: Check, case: Case) -> str | None:
        accepts, rejects = _STATUSES[self._checker.convention]
        if case.outcome in (Outcome.OK, Outcome.RUNTIME_ERROR):
            if case.exit_code == accepts:
                return None
            if case.exit_code in rejects and not (case.exit_code == 1 and _UNCAUGHT.search(case.stderr)):
                return one_line(case.files.get(_MESSAGE) or case.stderr) or "the checker rejected the output"
        what = "exit status 0" if case.outcome == Outcome.OK else failed(case).detail
        raise CheckerError(
            f"the checker {self._checker.name} failed on {check.name}: {what or one_line(case.stderr[-400:])}"
            f" (a {self._checker.convention} checker exits with {accepts} to accept, {rejects[0]} to reject)"
        )
