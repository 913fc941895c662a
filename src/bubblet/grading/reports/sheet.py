"""Grades as a CSV file."""

import csv
import io
from collections.abc import Iterator

from bubblet.grading.grades import Grades
from bubblet.grading.points import plain
from bubblet.model.text import printable, without_formula

Row = list[str | float | None]


def to_csv(grades: Grades) -> str:
    """One row a program or student. Excel takes a file for UTF-8 only if a byte-order mark says so."""
    is_class = any(grade.student for grade in grades.programs)
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_cell, row) for row in (_students if is_class else _programs)(grades))
    text = buffer.getvalue()
    return f"\ufeff{text}" if is_class or not text.isascii() else text


def _students(grades: Grades) -> Iterator[Row]:
    """After the summary, the points of each case, or of each group where cases are scored together."""
    names = [part.name or "all" for part in grades.programs[0].points.terms()]
    yield [
        "student",
        "id",
        "score",
        "max_score",
        "late",
        "verdict",
        "passed",
        "total",
        "detail",
        "notes",
        *names,
    ]
    for grade in grades.programs:
        name, identifier, late = grade.student or (grade.program, None, False)
        summary: Row = [
            name,
            identifier,
            grade.score,
            grade.max_score,
            "yes" if late else "no",
            grade.verdict,
        ]
        points = [plain(part.score) for part in grade.points.terms()]
        yield [*summary, grade.passed, grade.total, grade.detail, "; ".join(grade.notes), *points]


def _programs(grades: Grades) -> Iterator[Row]:
    """After the summary, the verdict on each case. Points come last, where they are not a count of cases."""
    problem = grades.problem
    extra = ["score", "max_score"] * bool(problem.suite or problem.has_own_points)
    extra += ["expected", "agrees"] * any(grade.expected for grade in grades.programs)
    names = [case.name for case in problem.cases]
    yield ["program", "verdict", "passed", "total", "language", "cpu_seconds", "detail", *names, *extra]
    for grade in grades.programs:
        summary: Row = [grade.program, grade.verdict, grade.passed, grade.total, grade.language]
        verdicts = [str(graded.case.verdict) for graded in grade.cases] or [""] * grade.total
        yield [
            *summary,
            f"{grade.cpu_seconds:.3f}",
            grade.detail,
            *verdicts,
            *(getattr(grade, n) for n in extra),
        ]


def _cell(value: str | float | None) -> str | float | None:
    """Text that a spreadsheet will not take for a formula."""
    return without_formula(printable(value, keep="")) if isinstance(value, str) else value
