"""A teacher's own points and secrets: patterns of names in problem.yaml, or decorators on tests."""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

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


def with_decorators(tests: Sequence[ProblemCase], files: Mapping[str, bytes]) -> list[ProblemCase]:
    """`tests` with what Gradescope's `@weight(2)` and `@visibility("hidden")` say of them."""
    changes: dict[str, dict[str, Any]] = {}
    for path in {test.name.partition("::")[0] for test in tests} & files.keys():
        with suppress(SyntaxError):  # written for a later Python than ours
            for name, decorator, value in _decorators(ast.parse(files[path]).body, path):
                if decorator == "weight" and isinstance(value, int | float):
                    changes.setdefault(name, {})["points"] = value
                elif decorator == "visibility" and value != "visible":
                    changes.setdefault(name, {})["secret"] = True
    return [replace(test, **changes.get(test.name.partition("[")[0], {})) for test in tests]


def _decorators(body: list[ast.stmt], above: str) -> Iterator[tuple[str, str, object]]:
    """Each decorator that is called with one constant, after the name of its test."""
    for node in body:
        if isinstance(node, ast.ClassDef):
            yield from _decorators(node.body, f"{above}::{node.name}")
        elif isinstance(node, ast.FunctionDef):
            for decorator in node.decorator_list:
                match decorator:
                    case ast.Call(
                        func=ast.Name(id=name) | ast.Attribute(attr=name), args=[ast.Constant(value)]
                    ):
                        yield f"{above}::{node.name}", name, value


def _matching(key: str, pattern: str, names: Sequence[str]) -> list[str]:
    """A pattern is a whole name or a run of its parts, such as a folder, a file or a function."""
    body = ".*".join(map(re.escape, re.split(r"\*+", re.sub(r"(?i)\.(in|java)$|/$", "", pattern))))
    search = re.compile(rf"(?i)(?:^|/|::|(?<=[a-z])\.){body}(?:$|/|::|\[|\.py::)").search
    if not (found := list(filter(search, names))):
        example = f"; the names look like {names[-1]}" if names else ""
        raise InputError(f"problem.yaml: {pattern!r} under {key} matches no case{example}")
    return found
