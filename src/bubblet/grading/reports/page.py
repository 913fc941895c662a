"""Grades as one web page, with no scripts and no outside resources."""

import itertools
from collections import Counter
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from bubblet.grading.excerpts import Line, ends_of, start_of
from bubblet.grading.grades import Grades
from bubblet.grading.points import out_of
from bubblet.grading.reports import verdict_words
from bubblet.model import Verdict
from bubblet.model.text import format_size, printable

_inert = partial(printable, keep="")


def to_html(grades: Grades) -> str:
    """The page shows secret cases, so it is for the teacher."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(inert=_inert, marked=_marked, size=format_size, words=verdict_words)
    environment.globals.update(start_of=start_of, ends_of=ends_of, out_of=out_of)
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
        warnings=grades.warnings,
        verdicts=Counter(grade.verdict for grade in grades.programs).most_common(),
        hardest=failing.most_common(5),
    )


def _marked(line: Line) -> Markup:
    """A line of a stream. The one that differs shows its spaces and its ending, and is marked from there."""
    if line.differs_at is None:
        text = _spelt(line.text.removesuffix(b"\n"), spaces=False)
    else:
        rest = _spelt(line.text[line.differs_at :], spaces=True) or Markup('<i class="end">end</i>')
        text = _spelt(line.text[: line.differs_at], spaces=True) + Markup("<mark>{}</mark>").format(rest)
    cut = Markup("<i>…</i>")
    return cut * line.cut_before + text + cut * line.cut_after


def _spelt(content: bytes, *, spaces: bool) -> Markup:
    """Every control character, and every byte that is not text, is the escape that details use for it."""

    def kind(character: str) -> str:
        return "space" if spaces and character == " " else "plain" if character.isprintable() else "control"

    pieces = []
    for name, run in itertools.groupby(content.decode(errors="surrogateescape"), kind):
        text = "".join(run)
        if name == "control":
            pieces.append(Markup("<i>{}</i>").format(_inert(text.encode(errors="surrogateescape"))))
        else:
            pieces.append(Markup("<u>{}</u>").format(text) if name == "space" else escape(text))
    return Markup("").join(pieces)
