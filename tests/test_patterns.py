"""Before Python 3.11.5, a possessive repeat of a plain group keeps what a failed last round had consumed.

`(?:ab?c)*+` matches all of `aca` there. `(?>ab?c)*+` means the same, and is right in every version.
"""

import ast
import re
from pathlib import Path

import pytest

import bubblet

TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?:\?>)?|\)(?:(?:[*+?]|\{[\d,]+\})\+)?", re.DOTALL)


def repeats_a_plain_group(pattern):
    opened = []
    for token in TOKEN.findall(pattern):
        if token.startswith("("):
            opened.append(token)
        elif token.startswith(")") and (opened.pop() if opened else None) != "(?>" and token != ")":
            return True
    return False


def texts(node):
    """Each string in the code. The fixed parts of an f-string count as one."""
    if isinstance(node, ast.JoinedStr):
        yield "_".join(part.value for part in node.values if isinstance(part, ast.Constant))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.value.decode("latin-1") if isinstance(node.value, bytes) else node.value
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        (r"(?:ab?c)*+", True),
        (r"(a(?>b)){1,9}+", True),
        (r"(?>a(?:b)?+)", True),
        (r"(?>a(?:b|[)]))++", False),
        (r"(?:a\)*+[^()]*+)*", False),
    ],
)
def test_such_a_repeat_is_recognised(pattern, found):
    assert repeats_a_plain_group(pattern) == found


def test_only_atomic_groups_are_repeated_possessively():
    faulty = [
        (path.name, text)
        for path in Path(bubblet.__file__).parent.rglob("*.py")
        for text in texts(ast.parse(path.read_bytes()))
        if repeats_a_plain_group(text)
    ]

    assert faulty == []
