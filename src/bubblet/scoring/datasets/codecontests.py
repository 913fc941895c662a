"""CodeContests, as Hugging Face has it: public, private and generated cases, for any language."""

import re

from bubblet.judging.comparison import compare
from bubblet.model.comparison import parse_number
from bubblet.scoring.datasets.apps import checker_of
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Code
from bubblet.scoring.tasks.cases import CaseTask

_GROUPS = ("public_tests", "private_tests", "generated_tests")
FIELDS = (*_GROUPS, "checker")
ID_FIELD = "name"
IDS_REPEAT = LARGE = True
# Each by its number or its name. The data set's PYTHON is Python 2.
_LANGUAGES = {"python": ("3", "PYTHON3"), "cpp": ("2", "CPP"), "java": ("4", "JAVA")}
_TOLERANCE = 1e-5
_INTEGER = re.compile(rb"[+-]?[0-9]+")


def name_of(row: Row) -> str | None:
    return "CodeContests" if any(map(row.has, _GROUPS)) else None


def task_of(row: Row) -> CaseTask | None:
    if not (cases := [case for group in _GROUPS for case in row.inners(group)]):
        return None
    solutions = row.inners("solutions")
    references = (
        Code(solution.get("solution", str), "solution", language)
        for language, marks in _LANGUAGES.items()
        for solution in solutions
        if str(solution.fields.get("language")).upper().removesuffix(".0") in marks
    )
    return CaseTask(
        inputs=[case.get("input", str) for case in cases],
        outputs=[case.get("output", str) for case in cases],
        reference=next(references, None),
        match=_match,
        checker=checker_of(row),
        files=(row.get("input_file", str, ""), row.get("output_file", str, "")),
    )


def _match(expected: bytes, actual: bytes) -> str | None:
    """Tokens in any letter case, and numbers to within 0.00001."""
    wanted, given = expected.lower().split(), actual.lower().split()
    if len(wanted) == len(given) and (wanted == given or all(map(_close, wanted, given))):
        return None
    return compare(expected, actual)


def _close(expected: bytes, actual: bytes) -> bool:
    if expected == actual:
        return True
    if (want := parse_number(expected)) is None or (got := parse_number(actual)) is None:
        return False
    if _INTEGER.fullmatch(expected) and _INTEGER.fullmatch(actual):  # too long ones are equal as floats
        return want == got and expected.lstrip(b"+-0") == actual.lstrip(b"+-0")
    return abs(want - got) < _TOLERANCE
