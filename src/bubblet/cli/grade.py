"""`bubblet grade`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bubblet.cli._scoring import OpenBackend, progress_bar, scoring_options
from bubblet.cli.options import print_json
from bubblet.grading.export import to_csv, to_html, verdict_words
from bubblet.grading.grades import NOT_GRADED, Grades, grade
from bubblet.grading.problem import Problem
from bubblet.judging.checker import Checker, Convention
from bubblet.judging.files import accessing
from bubblet.model.errors import InputError
from bubblet.model.text import printable

_COLOURS = {"accepted": "green", NOT_GRADED: "yellow", "skipped": "yellow"}
_REPORT = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)


@click.command("grade")
@click.argument("folder", metavar="PROBLEM")
@click.argument("programs", metavar="PROGRAM...", nargs=-1, required=True)
@click.option("--csv", "csv_file", type=_REPORT, help="Write a row for each program.")
@click.option("--html", "html_file", type=_REPORT, help="Write a page that shows every failure.")
@click.option("--language", metavar="NAME", help="The language of every program. Default: by extension.")
@click.option("--stop-at-first-failure", is_flag=True, help="Skip a program's cases after one has failed.")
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
    csv_file: Path | None,
    html_file: Path | None,
    language: str | None,
    stop_at_first_failure: bool,
    checker: str | None,
    checker_convention: Convention | None,
    comparison: dict[str, Any],
    open_backend: OpenBackend,
    limits: dict[str, Any],
    as_json: bool,
) -> None:
    """Grade programs against a problem's cases.

    PROBLEM is a Kattis package, or a folder of NAME.in files with NAME.ans or NAME.out.
    Each PROGRAM is a source file or a folder of them.
    """
    if checker_convention and not checker:
        raise InputError("--checker-convention needs --checker")
    for path in filter(None, (csv_file, html_file)):
        _check_report_path(path, programs)
    problem = Problem.load(folder, checker=Checker.load(checker, checker_convention) if checker else None)
    problem = problem.compared_by(**comparison)
    with open_backend() as runner, progress_bar("programs") as progress:
        grades = grade(
            problem,
            programs,
            runner=runner,
            limits=replace(problem.limits, **limits),
            language=language,
            stop_at_first_failure=stop_at_first_failure,
            progress=progress,
        )
    if as_json:
        print_json(grades.to_json())
    else:
        _print_table(grades)
    for report, render in ((csv_file, to_csv), (html_file, to_html)):
        if report:
            with accessing(report, "write"):
                report.write_bytes(render(grades).encode())
    sys.exit(0 if grades.ok else 1)


def _check_report_path(path: Path, programs: tuple[str, ...]) -> None:
    """Before the class is run, not after."""
    if not (path.exists() or os.access(path.parent, os.W_OK)):
        raise InputError(f"cannot write {path}: its folder is missing or read-only")
    if any(os.path.realpath(path) == os.path.realpath(program) for program in programs):
        raise InputError(f"{path} is one of the programs; write the report to another file")


def _print_table(grades: Grades) -> None:
    names = [printable(result.program, keep="") for result in grades.programs]
    width = max(len("program"), *map(len, names))
    click.secho(
        f"{'program':{width}}  {'verdict':13}  {'passed':>7}  {'slowest':>8}  first failure", bold=True
    )
    for name, result in zip(names, grades.programs, strict=True):
        verdict = click.style(f"{verdict_words(result.verdict):13}", _COLOURS.get(result.verdict, "red"))
        passed = f"{result.passed}/{result.total}" if result.cases else "-"
        slowest = f"{result.cpu_seconds:.3f} s" if result.cpu_seconds else "-"
        detail = printable(result.detail or "", keep="")
        click.echo(f"{name:{width}}  {verdict}  {passed:>7}  {slowest:>8}  {detail}".rstrip())
    accepted = sum(result.verdict == "accepted" for result in grades.programs)
    click.echo(f"\n{printable(grades.problem.name, keep='')}: {accepted} of {len(names)} accepted")
