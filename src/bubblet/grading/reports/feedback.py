"""What a student may be told. Of a secret case, that is its verdict and its points.

Its name may spell out its data, and the program's own output and errors may repeat its input.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bubblet.grading.excerpts import Line, ends_of, start_of
from bubblet.grading.grades import NOT_GRADED, Grade, GradedCase, Grades
from bubblet.grading.points import Part, out_of
from bubblet.grading.problem import Problem, ProblemCase
from bubblet.grading.reports import verdict_words
from bubblet.model import Outcome, Verdict
from bubblet.model.text import printable

_MOST_EXPLAINED = 10
_LONGEST_NAME = 60


class Remark(NamedTuple):
    """One line of a student's feedback, and the explanation under it."""

    title: str
    part: Part
    secret: bool
    explanation: str


def feedback_files(grades: Grades) -> dict[str, Grade]:
    """A file name for each grade, without an extension. It is safe on any system, and no two are alike."""
    files: dict[str, Grade] = {}
    taken: set[str] = set()
    for grade in grades.programs:
        own = "_".join(filter(None, grade.student[:2])) if grade.student else grade.program
        name = stem = re.sub(r"[^\w .-]+", "_", own).strip("_ .-")[-_LONGEST_NAME:] or "program"
        for number in range(2, len(taken) + 3):
            if name.casefold() not in taken:
                break
            name = f"{stem}-{number}"
        taken.add(name.casefold())
        files[name] = grade
    return files


def to_feedback(problem: Problem, grade: Grade) -> str:
    """One student's feedback, as plain text."""
    points = out_of(grade.score, grade.max_score)
    lines = [f"{_inert(problem.name)}: {_inert(grade.label)}", f"Score: {points}", "", overview(grade)]
    for remark in remarks(problem, grade):
        part = remark.part
        lines.append(f"{remark.title}: {verdict_words(part.verdict)}, {out_of(part.score, part.max_score)}")
        lines += [f"    {line}" for line in remark.explanation.splitlines()] + [""] * bool(remark.explanation)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip() + "\n"


def overview(grade: Grade) -> str:
    """What concerns the whole hand-in: why it did not run, and what was left out of it."""
    lines = [f"Note: {note}" for note in grade.notes]
    if grade.verdict == NOT_GRADED:
        lines.insert(0, f"It could not be graded: {grade.detail}")
    elif grade.verdict == Verdict.JUDGE_ERROR:
        lines.insert(0, "The problem's own checker failed on some cases, so this score is not final.")
    elif grade.compile and grade.compile.outcome != Outcome.OK:
        messages = ends_of(grade.compile.stderr or grade.compile.stdout)
        lines += _block("The compiler's errors", messages) if messages else ["It does not compile."]
    return "".join(f"{line}\n" for line in lines)


def remarks(problem: Problem, grade: Grade) -> Iterator[Remark]:
    """A remark on each case, or on each group where cases are scored together."""
    if not grade.cases:
        return
    cases = {spec.name: (spec, graded) for spec, graded in zip(problem.cases, grade.cases, strict=True)}
    secrets = explained = 0
    for part in grade.points.terms():
        inside = [cases[name] for name in part.cases]
        secret, title = any(spec.secret for spec, _ in inside), _inert(part.name or "all cases")
        if secret and not part.parts:
            secrets += 1
            title = f"secret {'test' if problem.suite else 'case'} {secrets}"
        shown = [pair for pair in inside if not pair[0].secret and _is_explained(pair[1])]
        explained += bool(shown)
        lines = _explain(problem, *shown[0], briefly=explained > _MOST_EXPLAINED) if shown else []
        yield Remark(title, part, secret, "\n".join(lines))


def _is_explained(graded: GradedCase) -> bool:
    # A checker that fails may print the answer, or its own source.
    return graded.case.verdict not in (Verdict.ACCEPTED, Verdict.SKIPPED, Verdict.JUDGE_ERROR) and (
        graded.case.verdict != Verdict.COMPILE_ERROR or graded.case.detail is not None
    )


def _explain(problem: Problem, spec: ProblemCase, graded: GradedCase, *, briefly: bool) -> list[str]:
    case = graded.case
    lines = [case.detail] if case.detail else []
    if briefly:
        return lines
    expected, actual = graded.context or (start_of(spec.answer), start_of(case.stdout))
    if not (problem.suite or problem.interactor):
        lines += _block("Input", start_of(spec.input)) + _block("Expected", expected)
    if case.stdout or not (problem.suite or problem.interactor):
        lines += _block("Your output", actual)
    return lines + (_block("Errors", ends_of(case.stderr)) if case.stderr else [])


def _block(title: str, lines: Sequence[Line]) -> list[str]:
    def shown(line: Line) -> str:
        text = _inert(line.text.removesuffix(b"\n"))
        margin = "  |" if line.differs_at is None else "> |"
        return f"{margin} {'...' * line.cut_before}{text}{'...' * line.cut_after}" if line.number else "  ..."

    return [f"{title}:", *map(shown, lines)] if lines else [f"{title}: nothing"]


def _inert(text: str | bytes) -> str:
    return printable(text, keep="")
