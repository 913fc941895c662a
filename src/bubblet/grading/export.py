"""A class's grades as a spreadsheet and as a page."""

import csv
import io
from collections import Counter
from pathlib import Path

from bubblet.grading.grades import Grades
from bubblet.model import Verdict
from bubblet.model.text import format_size, printable

_EXCERPT_BYTES = 1500
_EXCERPT_LINES = 30


def to_csv(grades: Grades) -> str:
    """One row a program, and after the summary one column a case."""
    names = [case.name for case in grades.problem.cases]
    rows = [["program", "verdict", "passed", "total", "language", "cpu_seconds", "detail", *names]]
    for grade in grades.programs:
        summary = [grade.program, grade.verdict, str(grade.passed), str(grade.total), grade.language or ""]
        verdicts = [str(graded.case.verdict) for graded in grade.cases] or [""] * grade.total
        rows.append([*summary, f"{grade.cpu_seconds:.3f}", grade.detail or "", *verdicts])
    text = io.StringIO()
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return text.getvalue()


def to_html(grades: Grades) -> str:
    """A page with no scripts and no outside resources. It shows secret cases, so it is for the teacher."""
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(printable=printable, excerpt=_excerpt, size=format_size, words=verdict_words)
    template = environment.from_string(Path(__file__).with_name("report.html").read_text(encoding="utf-8"))
    failing = Counter(
        graded.name
        for grade in grades.programs
        for graded in grade.cases
        if graded.case.verdict not in (Verdict.ACCEPTED, Verdict.SKIPPED, Verdict.COMPILE_ERROR)
    )
    return template.render(
        problem=grades.problem,
        programs=grades.programs,
        verdicts=Counter(grade.verdict for grade in grades.programs).most_common(),
        hardest=failing.most_common(5),
    )


def verdict_words(verdict: str) -> str:
    """A verdict as people write it."""
    return verdict.replace("_", " ")


def _cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = printable(text, keep="")
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _excerpt(content: bytes) -> str:
    start = b"".join(content[:_EXCERPT_BYTES].splitlines(keepends=True)[:_EXCERPT_LINES])
    return printable(start.replace(b"\r\n", b"\n")) + "\n[...]" * (len(start) < len(content))
