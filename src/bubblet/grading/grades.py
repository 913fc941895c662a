"""Grading programs against a problem."""

import os
import stat
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from bubblet.grading.problem import Problem
from bubblet.judging.backend import Backend, borrowed
from bubblet.judging.checker import Check, CompiledChecker
from bubblet.judging.comparison import answered, failed, judge_case, one_line
from bubblet.judging.failures import compiler_message, first_failure, with_syntax_errors
from bubblet.judging.files import accessing, files_under
from bubblet.judging.futures import in_order, ready, then
from bubblet.model import MIB, Case, Input, Limits, Outcome, Report, Verdict
from bubblet.model.errors import InputError, LanguageError

NOT_GRADED = "not_graded"
_SOURCE_BYTES = 16 * MIB
_KEPT_BYTES = 64 << 10  # of each stream: a class's whole output would not fit in memory

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class GradedCase:
    """One judged case. Only the start of long output is kept; `truncated` says whether any was dropped."""

    name: str
    case: Case
    truncated: bool = False

    def to_json(self) -> dict[str, Any]:
        """A case's JSON form, with its name."""
        return {"name": self.name, **self.case.to_json(), "truncated": self.truncated}


@dataclass(frozen=True)
class Grade:
    """One program's result. `verdict` is `accepted`, its first failing verdict, or `not_graded`."""

    program: str
    verdict: str
    total: int
    detail: str | None = None
    language: str | None = None
    compile: Case | None = None
    cases: tuple[GradedCase, ...] = ()

    @property
    def passed(self) -> int:
        """How many cases were accepted."""
        return sum(graded.case.verdict == Verdict.ACCEPTED for graded in self.cases)

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of the slowest case."""
        return max((graded.case.cpu_seconds for graded in self.cases), default=0.0)

    def to_json(self) -> dict[str, Any]:
        """One entry of `programs` in `bubblet grade --json`."""
        return {
            "program": self.program,
            "verdict": self.verdict,
            "passed": self.passed,
            "total": self.total,
            "detail": self.detail,
            "language": self.language,
            "compile": self.compile and self.compile.to_json(),
            "cases": [graded.to_json() for graded in self.cases],
        }


@dataclass(frozen=True)
class Grades:
    """A class's results, in the order in which its programs were given."""

    problem: Problem
    programs: tuple[Grade, ...]

    @property
    def ok(self) -> bool:
        """Whether every program was accepted."""
        return all(program.verdict == Verdict.ACCEPTED for program in self.programs)

    def to_json(self) -> dict[str, Any]:
        """The document that `bubblet grade --json` prints."""
        return {
            "problem": self.problem.name,
            "limits": self.problem.limits.to_json(),
            "programs": [program.to_json() for program in self.programs],
        }


def grade(
    problem: Problem | StrPath,
    programs: StrPath | Iterable[StrPath],
    *,
    runner: Backend | None = None,
    limits: Limits | None = None,
    language: str | None = None,
    stop_at_first_failure: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Grades:
    """Grade each program, and each file in each folder. `progress(done, total)` counts programs.

    A file that cannot be read or run is `not_graded`. A checker that fails raises `CheckerError`.
    """
    problem = problem if isinstance(problem, Problem) else Problem.load(problem)
    problem = replace(problem, limits=limits or problem.limits)
    found = _find_programs([programs] if isinstance(programs, str | os.PathLike) else programs)
    results: list[Grade] = []
    with borrowed(runner) as backend:
        grader = _Grader(backend, problem, language, stop_at_first_failure)
        with closing(in_order((grader.submit(*program) for program in found), backend.slots)) as graded:
            for result in graded:
                results.append(result)
                if progress:
                    progress(len(results), len(found))
    return Grades(problem, tuple(results))


def _find_programs(given: Iterable[StrPath]) -> list[tuple[str, bool]]:
    """Each program's path, and whether the caller named that very file."""
    found: list[tuple[str, bool]] = []
    for path in (os.fspath(item) for item in given):
        if os.path.isdir(path):
            found += [(str(file), False) for file in files_under(Path(path))]
        else:
            found.append((path, True))
    if not found:
        raise InputError("there are no programs to grade")
    return found


def _read_program(path: str, named: bool) -> bytes:
    with accessing("the file"):
        # An unpacked archive can hold a link to the answers, or to any file that a compiler would then quote.
        status = os.stat(path, follow_symlinks=named)
        if stat.S_ISLNK(status.st_mode):
            raise InputError("it is a link, and links inside a folder are not followed")
        if not stat.S_ISREG(status.st_mode):
            raise InputError("it is neither a regular file nor a folder that can be listed")
        if status.st_size > _SOURCE_BYTES:
            raise InputError(f"it is larger than {_SOURCE_BYTES // MIB} MiB")
        return Path(path).read_bytes()


class _Grader:
    def __init__(self, runner: Backend, problem: Problem, language: str | None, stop_early: bool) -> None:
        self._runner = runner
        self._problem = problem
        self._language = language
        self._stop_early = stop_early
        self._inputs = [Input(case.input, case.args, case.files) for case in problem.cases]
        self._checker = problem.checker and CompiledChecker(runner, problem.checker)

    def submit(self, path: str, named: bool) -> Future[Grade]:
        try:
            source = _read_program(path, named)
        except InputError as error:
            return ready(self._not_graded(path, error))
        try:
            future = self._runner.submit(
                source,
                self._inputs,
                language=self._language or self._runner.language_of(path),
                limits=self._problem.limits,
                stop_when=self._fails if self._stop_early else None,
            )
        except InputError as error:
            return ready(self._refused(path, error))
        return then(future, partial(self._judge, path), recover=partial(self._refused, path))

    def _refused(self, path: str, error: InputError) -> Grade:
        """Only a file's own language is particular to it. Any other refusal would meet the whole class."""
        if self._language or not isinstance(error, LanguageError):
            raise error
        return self._not_graded(path, error)

    def _not_graded(self, path: str, error: InputError) -> Grade:
        return Grade(path, NOT_GRADED, len(self._inputs), one_line(str(error)))

    def _fails(self, index: int, case: Case) -> bool:
        if self._checker:
            return case.outcome != Outcome.OK
        return self._compared(index, case).verdict != Verdict.ACCEPTED

    def _compared(self, index: int, case: Case) -> Case:
        return judge_case(case, self._problem.cases[index].answer, self._problem.cases[index].comparison)

    def _judge(self, path: str, report: Report) -> Grade | Future[Grade]:
        report = with_syntax_errors(report)
        checks = [
            Check(f"case {spec.name} of {path}", spec.input, spec.answer, case.stdout, spec.checker_args)
            for spec, case in zip(self._problem.cases, report.cases, strict=True)
            if case.outcome == Outcome.OK
        ]
        if not (self._checker and checks):
            return self._grade(path, report, [self._compared(*pair) for pair in enumerate(report.cases)])

        def merge(messages: list[str | None]) -> Grade:
            said = iter(messages)
            cases = [answered(c, next(said)) if c.outcome == Outcome.OK else failed(c) for c in report.cases]
            return self._grade(path, report, cases)

        return then(self._checker.submit(checks), merge)

    def _grade(self, path: str, report: Report, cases: list[Case]) -> Grade:
        verdict, detail = Verdict.ACCEPTED, None
        if (index := first_failure(cases)) is not None:
            verdict = cases[index].verdict or Verdict.SKIPPED
            detail = f"{self._problem.cases[index].name}: {cases[index].detail or verdict.value}"
            if verdict == Verdict.COMPILE_ERROR:
                detail = compiler_message(report)
            elif self._stop_early:  # a checker, or a service, may have run further
                cases[index + 1 :] = [Case(Outcome.SKIPPED, verdict=Verdict.SKIPPED)] * len(
                    cases[index + 1 :]
                )
        graded = tuple(_kept(spec.name, case) for spec, case in zip(self._problem.cases, cases, strict=True))
        built = report.compile and _kept("", report.compile).case
        return Grade(path, verdict.value, len(cases), detail, report.language, built, graded)


def _kept(name: str, case: Case) -> GradedCase:
    truncated = max(len(case.stdout), len(case.stderr)) > _KEPT_BYTES
    short = replace(case, stdout=case.stdout[:_KEPT_BYTES], stderr=case.stderr[:_KEPT_BYTES])
    return GradedCase(name, short, truncated)
