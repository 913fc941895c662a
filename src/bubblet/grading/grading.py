"""Grading programs, a class or a jury's own submissions against a problem."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from bubblet.grading.classes import find_students
from bubblet.grading.grader import Grader, Options
from bubblet.grading.grades import Grade, Grades
from bubblet.grading.handins import HandIn, StrPath, from_jury, from_paths, from_upload
from bubblet.grading.packages import read_problem
from bubblet.grading.problem import Problem
from bubblet.judging.backend import Backend, borrowed
from bubblet.judging.checker import CheckerError
from bubblet.model import Limits, Outcome, Verdict
from bubblet.model.errors import InputError
from bubblet.model.text import first_few
from bubblet.projects.trees import listing

Progress = Callable[[int, int], None]

_MEASURING_CPU_SECONDS = 60


def grade(
    problem: Problem | StrPath,
    programs: StrPath | Iterable[StrPath] | None = None,
    *,
    runner: Backend | None = None,
    limits: Limits | None = None,
    language: str | None = None,
    stop_at_first_failure: bool = False,
    progress: Progress | None = None,
    download: StrPath | None = None,
    projects: bool = False,
    entry: str | None = None,
    ignore_prompts: bool = False,
    loopback: bool = False,
) -> Grades:
    """Grade each of `programs`, or each student in a class's `download`, or with neither the jury's own.

    A folder among `programs` holds one in each file, or with `projects` is one. `progress(done, total)`
    counts programs. One that cannot be read or run is `not_graded`. A case on which the checker fails is a
    `judge_error`, but a checker that never gives a verdict raises `CheckerError`.
    """
    given = (
        programs
        if programs is None
        else [programs]
        if isinstance(programs, str | os.PathLike)
        else [*programs]
    )
    if not isinstance(problem, Problem):
        problem = read_problem(Path(problem), None, apart_from=[*(given or ()), *filter(None, [download])])
    if limits:
        problem = replace(problem, limits=limits, timing=None)
    options = Options(
        language=language,
        entry=entry,
        stop_at_first_failure=stop_at_first_failure,
        ignore_prompts=ignore_prompts,
        loopback=loopback,
    )
    with borrowed(runner) as backend, hand_ins(backend, problem, given, download, projects=projects) as found:
        grades = grade_all(backend, problem, *found, options, progress)
    cases = [each for result in grades.programs for each in result.cases if each.case.outcome == Outcome.OK]
    if cases and all(each.case.verdict == Verdict.JUDGE_ERROR for each in cases):
        raise CheckerError(f"on {cases[0].name}, {cases[0].case.detail}")
    return grades


@contextmanager
def hand_ins(
    backend: Backend,
    problem: Problem,
    programs: Iterable[StrPath] | None,
    download: StrPath | None,
    *,
    projects: bool,
) -> Iterator[tuple[list[HandIn], list[str]]]:
    """What there is to grade, and warnings about what is not. It can be read until the block ends."""
    if download is not None:
        if programs is not None:
            raise InputError("give either programs or a class, not both")
        with listing(Path(download)) as items:
            uploads, warnings = find_students(items, Path(download).name, backend.language_of)
            if not uploads:
                raise InputError("; ".join([f"there are no students in {download}", *warnings[:3]]))
            yield list(map(from_upload, uploads)), warnings
    elif programs is not None:
        if not (found := from_paths(programs, projects=projects)):
            raise InputError("there are no programs to grade")
        yield found, []
    elif problem.jury:
        yield list(map(from_jury, problem.jury)), []
    else:
        raise InputError("name programs to grade or a class, since the problem has no submissions of its own")


def grade_all(
    backend: Backend,
    problem: Problem,
    found: Sequence[HandIn],
    warnings: Sequence[str],
    options: Options,
    progress: Progress | None,
) -> Grades:
    """Grade everything that was found, after measuring the time limit if the problem has none."""
    problem, known = _timed(backend, problem, options.loopback)
    known = known if options == Options() and found[0].jury else {}
    grader = Grader(backend, problem, options)
    results: list[Grade] = []
    with closing(grader.grade(each for each in found if each.program not in known)) as graded:
        for hand_in in found:
            results.append(known.get(hand_in.program) or next(graded))
            if progress:
                progress(len(results), len(found))
    return Grades(grader.problem, tuple(results), (*grader.problem.warnings, *warnings, *_forgeable(results)))


def _forgeable(results: Sequence[Grade]) -> list[str]:
    names = {each.name for result in results for each in result.cases if each.case.tests == "inline"}
    warning = "ran in one process with the students' code, where a determined student could forge a result"
    return [f"{first_few(sorted(names))} {warning}"] if names else []


def _timed(backend: Backend, problem: Problem, loopback: bool) -> tuple[Problem, dict[str, Grade]]:
    """`problem` with the time limit that its format works out, and the jury's grades that it came from."""
    if problem.timing is None:
        return problem, {}
    ample = replace(problem.limits, cpu_seconds=_MEASURING_CPU_SECONDS, wall_seconds=None)
    grader = Grader(backend, replace(problem, limits=ample), Options(loopback=loopback))
    with closing(grader.grade(from_jury(each) for each in problem.jury if each.sets_time_limit)) as graded:
        measured = {result.program: result for result in graded if result.agrees}
    if not measured:
        warning = "no time limit is given, and no accepted submission passed to set one; the default is used"
        return replace(problem, timing=None, warnings=[*problem.warnings, warning]), {}
    multiplier, step = problem.timing
    slowest = max(result.cpu_seconds for result in measured.values())
    seconds = round(step * max(math.ceil(slowest * multiplier / step), 1), 6)
    return replace(problem, timing=None, limits=replace(problem.limits, cpu_seconds=seconds)), measured
