"""A teacher's own points and secrets, given in problem.yaml as patterns of names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bubblet.grading.problem import ProblemCase
from bubblet.model.errors import InputError

_SECRET_WORDS = re.compile(r"(?i)secret|hidden|private")


def is_named_secret(name: str) -> bool:
    return bool(_SECRET_WORDS.search(name))


def weighted(
    cases: Sequence[ProblemCase], points: Mapping[str, float], secret: Sequence[str]
) -> list[ProblemCase]:
    """`cases` with the points of the last pattern that matches each. `secret` adds to the secret ones."""
    names = [case.name for case in cases]
    worth = {
        name: number for pattern, number in points.items() for name in _matching("points", pattern, names)
    }
    hidden = {name for pattern in secret for name in _matching("secret", pattern, names)}
    return [
        replace(case, points=worth.get(case.name, case.points), secret=case.secret or case.name in hidden)
        for case in cases
    ]


def _matching(key: str, pattern: str, names: Sequence[str]) -> list[str]:
    """A pattern is a whole name or a run of its parts, such as a folder, a file or a function."""
    body = ".*".join(map(re.escape, re.split(r"\*+", re.sub(r"(?i)\.(in|java)$|/$", "", pattern))))
    search = re.compile(rf"(?i)(?:^|/|::|(?<=[a-z])\.){body}(?:$|/|::|\[|\.py::)").search
    if not (found := list(filter(search, names))):
        example = f"; the names look like {names[-1]}" if names else ""
        raise InputError(f"problem.yaml: {pattern!r} under {key} matches no case{example}")
    return found
