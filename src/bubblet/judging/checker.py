"""Custom checkers: programs that say whether an output is right. Each check has a sandbox of its own."""

import os
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import failed, one_line
from bubblet.judging.crashes import error_line
from bubblet.judging.files import files_under, read_bytes
from bubblet.judging.futures import then
from bubblet.judging.inside import wrapper_source
from bubblet.model import Case, Input, Limits, Outcome, Verdict
from bubblet.model.comparison import parse_number
from bubblet.model.errors import InputError, LanguageError, SandboxError
from bubblet.projects.entry import Project, find_project
from bubblet.projects.sources import HEADERS, extension

Convention = Literal["kattis", "testlib"]

# The exit statuses that accept and that reject. testlib's are wrong answer, presentation, dirt and early end.
_STATUSES = {"kattis": (42, (43,)), "testlib": (0, (1, 2, 4, 8))}
_TESTLIB_POINTS = 7
_MESSAGE, _SCORE, _SHARE = "feedback/judgemessage.txt", "feedback/score.txt", "feedback/score_multiplier.txt"
_NOT_SOURCES = (*HEADERS, "", ".md", ".txt", ".yaml", ".json")
# An uncaught exception exits with 1, which testlib would read as a wrong answer.
_UNCAUGHT = re.compile(
    rb'^(Traceback \(most recent call last\):|  File "|Exception in thread "|Node\.js v)', re.M
)

OUTPUT_FILE = "team.out"
FEEDBACK_FILES = (_MESSAGE, _SCORE, _SHARE)


class CheckerError(SandboxError):
    """A custom checker did not compile, crashed, or gave neither verdict. No program is to blame."""


@dataclass(frozen=True)
class Checker:
    """A checker's source. The extension of `name` gives its language; `files` are placed beside it.

    Where several files are compiled together, `sources` has their paths, beginning with that of `source`.
    """

    name: str
    source: bytes
    convention: Convention = "kattis"
    files: Mapping[str, bytes] = field(default_factory=dict)
    sources: Sequence[str] = ()
    limits: Limits = field(default_factory=lambda: Limits(cpu_seconds=20))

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
            project = _project(path, files)
            path, built = path / project.entry, project.arguments()
            source, files, sources = built["source"], built["files"], built.get("sources", ())
        else:
            source, sources = read_bytes(path), ()
            files = {f.name: read_bytes(f) for f in path.parent.glob("*.h*") if f.suffix in HEADERS}
        detected: Convention = "testlib" if re.search(rb'include\s*["<]testlib\.h', source) else "kattis"
        return cls(str(path), source, convention or detected, files, sources)


def _project(folder: Path, files: Mapping[str, bytes]) -> Project:
    def language_of(path: str) -> str:
        if extension(path) in _NOT_SOURCES:
            raise LanguageError(f"{path} is not a source file")
        return extension(path)

    try:
        return find_project(files, language_of)
    except InputError as error:
        problem = str(error).replace("name one with --entry", "name one main")
        raise InputError(f"{folder} must hold one checker: {problem}") from error


class Check(NamedTuple):
    """One question for a checker. `name` is for error messages."""

    name: str
    input: bytes
    answer: bytes
    output: bytes
    args: Sequence[str]


class Ruling(NamedTuple):
    """A checker's answer. It may give the case a `score`, or a `share` of the points that it is worth."""

    verdict: Verdict
    message: str | None = None
    score: float | None = None
    share: float | None = None


class CompiledChecker:
    """A checker that is ready to run."""

    def __init__(self, runner: Backend, checker: Checker) -> None:
        self._runner = runner
        self.checker = checker
        # A small host still runs a checker that was promised more memory than it is likely to use.
        budget_bytes = getattr(runner, "memory_budget_bytes", checker.limits.memory_bytes)
        self.limits = replace(checker.limits, memory_bytes=min(checker.limits.memory_bytes, budget_bytes))
        try:
            self._language = runner.language_of(checker.name)
            source = checker.source
            if self._language == "python" and checker.convention == "kattis":
                source = f"{wrapper_source('feedback')}\nrun_checker({source!r})\n".encode()
            self.program = runner.compile(
                source, language=self._language, files=checker.files, sources=checker.sources
            )
        except LanguageError as error:
            raise LanguageError(f"cannot run the checker {checker.name}: {error}") from error
        if (built := self.program.compile) and built.outcome != Outcome.OK:
            messages = (built.stderr or built.stdout)[:2000].decode(errors="replace")
            raise CheckerError(f"the checker {checker.name} does not compile:\n{messages}")

    @property
    def passing_statuses(self) -> tuple[int, ...]:
        """The exit statuses that may earn points."""
        convention = self.checker.convention
        return (_STATUSES[convention][0], *([_TESTLIB_POINTS] if convention == "testlib" else []))

    def submit(self, checks: Sequence[Check]) -> Future[list[str | None]]:
        """For each check, None if the output is right, or else the message. Raises `CheckerError`."""

        def message(check: Check, ruling: Ruling) -> str | None:
            if ruling.verdict == Verdict.JUDGE_ERROR:
                raise CheckerError(f"on {check.name}, {ruling.message}")
            return None if ruling.verdict == Verdict.ACCEPTED else ruling.message

        return then(self.rule(checks), lambda rulings: list(map(message, checks, rulings)))

    def rule(self, checks: Sequence[Check]) -> Future[list[Ruling]]:
        """A ruling on each check. Where the checker fails, that one is a judge error."""
        future = self._runner.submit(
            self.program,
            [self.input_for(check) for check in checks],
            language=self._language,
            limits=self.limits,
            collect=FEEDBACK_FILES,
        )
        return then(future, lambda report: list(map(self.ruling, report.cases)))

    def input_for(self, check: Check) -> Input:
        """The arguments, files and standard input that the checker's convention gives it."""
        files = {"judge.in": check.input, "judge.ans": check.answer}
        if self.checker.convention == "testlib":
            return Input(b"", ["judge.in", OUTPUT_FILE, "judge.ans"], files | {OUTPUT_FILE: check.output})
        arguments = ["judge.in", "judge.ans", "feedback/", *check.args]
        return Input(check.output, arguments, files | {"feedback/.keep": b""})

    def ruling(self, case: Case) -> Ruling:
        """What one run of the checker says."""
        convention = self.checker.convention
        accepts, rejects = _STATUSES[convention]
        status = case.exit_code if case.outcome in (Outcome.OK, Outcome.RUNTIME_ERROR) else None
        message = one_line(case.files.get(_MESSAGE) or case.stderr)
        if status == accepts:
            return self._accepted(case, message)
        if status in rejects and not (status == 1 and _UNCAUGHT.search(case.stderr)):
            return Ruling(Verdict.WRONG_ANSWER, message or "the checker rejected the output")
        points = re.match(rb"points (\S+)", case.stderr)
        if status in self.passing_statuses and points and (score := parse_number(points[1])) is not None:
            return Ruling(Verdict.WRONG_ANSWER, message, score)  # a problem that is worth no more accepts it
        what = "exit status 0" if case.outcome == Outcome.OK else failed(case).detail
        rule = f"a {convention} checker exits with {accepts} to accept, {rejects[0]} to reject"
        return self._failure(f"{what or one_line(error_line(case.stderr)) or case.outcome} ({rule})")

    def _accepted(self, case: Case, message: str) -> Ruling:
        numbers = {
            name: parse_number(case.files[name].strip()) for name in (_SCORE, _SHARE) if name in case.files
        }
        for name, number in numbers.items():
            if number is None or (name == _SHARE and not 0 <= number <= 1):
                return self._failure(f"it wrote {one_line(case.files[name], 40)!r} to {name}")
        return Ruling(Verdict.ACCEPTED, message or None, numbers.get(_SCORE), numbers.get(_SHARE))

    def _failure(self, what: str) -> Ruling:
        return Ruling(Verdict.JUDGE_ERROR, f"the checker {self.checker.name} failed: {what}")
