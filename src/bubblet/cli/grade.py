"""`bubblet grade`."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bubblet.cli.options import entry_option, loopback_option, print_json
from bubblet.cli.results import display_width, padded
from bubblet.cli.scoring import OpenBackend, progress_bar, scoring_options
from bubblet.grading.grader import Options
from bubblet.grading.grades import NOT_GRADED, Grade, Grades
from bubblet.grading.grading import grade_all, hand_ins
from bubblet.grading.packages import read_problem
from bubblet.grading.points import out_of
from bubblet.grading.reports import verdict_words
from bubblet.grading.reports.feedback import feedback_files, to_feedback
from bubblet.grading.reports.gradescope import to_gradescope
from bubblet.grading.reports.sheet import to_csv
from bubblet.judging.checker import Checker, CheckerError, Convention
from bubblet.judging.files import accessing
from bubblet.model import Verdict
from bubblet.model.errors import InputError
from bubblet.model.text import printable

_COLOURS = {"accepted": "green", NOT_GRADED: "yellow", "skipped": "yellow", "judge_error": "blue"}
_FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
_FOLDER = click.Path(file_okay=False, writable=True, path_type=Path)
_WIDEST = 60  # one long name does not widen every row
_NUMBER_COLUMNS = ("score", "passed", "slowest")


@click.command("grade")
@click.argument("folder", metavar="PROBLEM")
@click.argument("programs", metavar="[PROGRAM]...", nargs=-1)
@click.option("--class", "download", metavar="FOLDER_OR_ZIP", help="A class's work, as it was downloaded.")
@click.option("--csv", "csv_file", type=_FILE, help="Write a row for each student or program.")
@click.option("--html", "html_file", type=_FILE, help="Write a page that shows every failure.")
@click.option("--feedback", type=_FOLDER, help="Write a file for each student, without secret cases.")
@click.option("--gradescope", type=_FILE, help="Write the results.json of one submission.")
@click.option("--project", "projects", is_flag=True, help="Each PROGRAM that is a folder is one program.")
@entry_option
@click.option(
    "--language", type=str.lower, metavar="NAME", help="The language of every program. Default: by extension."
)
@click.option("--ignore-prompts", is_flag=True, help='Leave out prompts such as input("Number: ").')
@click.option("--stop-at-first-failure", is_flag=True, help="Skip a program's cases after one has failed.")
@loopback_option
@click.option("--checker", metavar="PATH", help="A program that judges the output.")
@click.option(
    "--checker-convention",
    type=click.Choice(["kattis", "testlib"], case_sensitive=False),
    help="How to call the checker. Default: testlib if it includes testlib.h, else kattis.",
)
@scoring_options
def command(
    folder: str,
    programs: tuple[str, ...],
    download: str | None,
    csv_file: Path | None,
    html_file: Path | None,
    feedback: Path | None,
    gradescope: Path | None,
    projects: bool,
    checker: str | None,
    checker_convention: Convention | None,
    comparison: dict[str, Any],
    open_backend: OpenBackend,
    limits: dict[str, Any],
    as_json: bool,
    **options: Any,
) -> None:
    """Grade a class, or programs, against a problem.

    PROBLEM is a folder of NAME.in files with NAME.ans or NAME.out, a folder of pytest, unittest or JUnit
    tests, or a Kattis or Polygon package. Each PROGRAM is a source file, a notebook, a zipped project, or a
    folder of them. With neither programs nor --class, the package's own submissions are checked.
    """
    if checker_convention and not checker:
        raise InputError("--checker-convention needs --checker")
    graded = [*programs, *filter(None, [download])]
    reports = [*filter(None, (csv_file, html_file, feedback, gradescope))]
    for path in reports:
        _check_report_path(path, [*graded, folder])
    own_checker = Checker.load(checker, checker_convention) if checker else None
    problem = read_problem(Path(folder), own_checker, apart_from=[*graded, *reports])
    problem = replace(
        problem.compared_by(**comparison),
        limits=replace(problem.limits, **limits),
        timing=None if "cpu_seconds" in limits else problem.timing,
    )
    projects = projects or gradescope is not None
    with (
        open_backend() as runner,
        hand_ins(runner, problem, programs or None, download, projects=projects) as (found, warnings),
    ):
        if gradescope and len(found) > 1:
            raise InputError(f"--gradescope writes the results of one submission, and there are {len(found)}")
        with progress_bar("students" if download else "programs") as progress:
            progress(0, len(found))
            grades = grade_all(runner, problem, found, warnings, Options(**options), progress)
    if as_json:
        print_json(grades.to_json())
    else:
        _print_table(grades)
        _print_summary(grades, measured=problem.timing is not None)
    for warning in grades.warnings:
        click.echo(f"Warning: {printable(warning, keep='')}", err=True)
    _write_reports(grades, csv_file, html_file, feedback, gradescope)
    if feedback and not as_json:
        cases = grades.problem.cases
        click.echo(
            f"The feedback hides {sum(case.secret for case in cases)} of {len(cases)} cases as secret."
        )
    if open_grades := [grade for grade in grades.programs if grade.verdict == Verdict.JUDGE_ERROR]:
        first = open_grades[0]
        raise CheckerError(
            f"{len(open_grades)} of the grades are not final; for {first.label} on {first.detail}"
        )
    sys.exit(0 if grades.ok else 1)


def _check_report_path(path: Path, sources: Sequence[str]) -> None:
    """Before the class is run, not after."""
    if not (path.exists() or os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    if any(os.path.realpath(path) == os.path.realpath(source) for source in sources):
        raise InputError(f"{path} is being graded; write the report to another place")


def _write_reports(
    grades: Grades,
    csv_file: Path | None,
    html_file: Path | None,
    feedback: Path | None,
    gradescope: Path | None,
) -> None:
    def write(path: Path, text: str) -> None:
        with accessing(path, "write"):
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(text.encode())

    if csv_file:
        write(csv_file, to_csv(grades))
    if gradescope:
        write(gradescope, to_gradescope(grades.problem, grades.programs[0]))
    if feedback:
        for name, grade in feedback_files(grades).items():
            write(feedback / f"{name}.txt", to_feedback(grades.problem, grade))
    if html_file:
        from bubblet.grading.reports.page import to_html

        write(html_file, to_html(grades))


def _print_table(grades: Grades) -> None:
    first = grades.programs[0]
    columns: dict[str, Callable[[Grade], str]] = {
        "student" if first.student else "program": lambda g: (
            g.label + " late" * bool(g.student and g.student.late)
        ),
        "verdict": lambda g: verdict_words(g.verdict),
    }
    if first.student or grades.problem.has_own_points:
        columns["score"] = lambda g: out_of(g.score, g.max_score)
    if not first.student:
        columns["passed"] = lambda g: f"{g.passed}/{g.total}" if g.cases else "-"
        columns["slowest"] = lambda g: f"{g.cpu_seconds:.3f} s" if g.cpu_seconds else "-"
    if first.expected:
        columns["agrees"] = lambda g: {True: "yes", False: "NO", None: "-"}[g.agrees]
    rows = [[printable(cell(grade), keep="") for cell in columns.values()] for grade in grades.programs]
    widths = [min(max(map(display_width, column)), _WIDEST) for column in zip(columns, *rows, strict=True)]
    numbers = [index for index, name in enumerate(columns) if name in _NUMBER_COLUMNS]
    click.secho("  ".join([*padded(list(columns), widths, numbers), "first failure"]), bold=True)
    for grade, row in zip(grades.programs, rows, strict=True):
        name, verdict, *rest = padded(row, widths, numbers)
        verdict = click.style(verdict, _COLOURS.get(grade.verdict, "red"))
        click.echo("  ".join([name, verdict, *rest, printable(grade.detail or "", keep="")]).rstrip())
        for note in grade.notes:
            click.echo(f"  note: {note}")


def _print_summary(grades: Grades, *, measured: bool) -> None:
    programs = grades.programs
    summary = f"{sum(grade.verdict == Verdict.ACCEPTED for grade in programs)} of {len(programs)} accepted"
    if programs[0].expected:
        summary = (
            f"{sum(grade.agrees is True for grade in programs)} of {len(programs)} agree with the package"
        )
        if disagreeing := sum(grade.agrees is False for grade in programs):
            summary += f", {disagreeing} disagree"
    if not_graded := sum(grade.verdict == NOT_GRADED for grade in programs):
        summary += f", {not_graded} not graded"
    if measured:
        summary += f"; the time limit was worked out as {grades.problem.limits.cpu_seconds:g} s"
    click.echo(f"\n{printable(grades.problem.name, keep='')}: {summary}")
