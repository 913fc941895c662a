"""Reading what a Python source begins by importing, with no parser."""

import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.languages.imports import leading_imports


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (
            '#!/bin/python\n"""A "doc"."""\nimport os, pandas as pd  # a\r\n\nimport a.b\nf()\nimport c',
            "pandas a.b",
        ),
        ("r'''import no\n\\''''\nfrom __future__ import annotations\nimport a", "a"),
        ("from scipy import stats as s, linalg\nfrom a import *", "scipy scipy:stats scipy:linalg a"),
        ("from a import (  # b, (c)\n    d,\n    e as f,\n)\nimport g, \\\n    h", "a a:d a:e g h"),
        ("import sys; import a; b()\nimport c", "a"),
        (
            "import sys\ninput = sys.stdin.readline\nsys.setrecursionlimit(10**6)\nM = 10**9 + 7\nimport a",
            "a",
        ),
        (
            "import matplotlib\nmatplotlib.use('Agg')\nimport matplotlib.pyplot",
            "matplotlib matplotlib.pyplot",
        ),
        ("import matplotlib\nmatplotlib.use('svg')\nimport matplotlib.pyplot", "matplotlib"),
        ("import os\nos.environ['A'] = 'b'\nimport a", ""),
        ("import sys\nsys.path = paths\nimport a", ""),
        ("x = setup()\nimport a", ""),
        ("import _own, a", ""),
        ("import pip.__main__", ""),
        ("from pip import __main__\nimport a", "pip"),
        ("from . import a", ""),
        ("import a\ntry:\n    from os import nothing\n    import b\nexcept ImportError: pass", "a"),
        ("if 0:\n    import a", ""),
        ("#" * 16_000 + "\nimport " + "a" * 1000, ""),
    ],
    ids=lambda value: value[:30],
)
def test_leading_imports(source, names):
    assert leading_imports(source) == leading_imports(source.encode()) == tuple(names.split())


def test_a_later_source_counts_only_if_the_earlier_ones_do_nothing_else():
    assert leading_imports("", "import a  # b", "import c\nd()", "import e") == ("a", "c")


STATEMENTS = ["import a", "import b.c as d", "from e import f, g", "from h import(\n i,)", "x = 1", "f()", ""]
PIECES = [
    "import ",
    "from ",
    "a",
    "b.c",
    " as ",
    ",",
    " ",
    "\n",
    "\r",
    "#",
    '"""',
    "'",
    "\\",
    "*",
    ";",
    "(",
    ")",
]


@given(st.lists(st.tuples(st.sampled_from(STATEMENTS + PIECES), st.sampled_from(["\n", "", ";", "\r\n"]))))
def test_only_what_python_imports_before_any_call_is_named(pieces):
    source = "".join(map("".join, pieces))
    names = leading_imports(source)
    assert all(part.isidentifier() for name in names for part in name.replace(":", ".").split("."))
    try:
        statements = compile(source, "", "exec", ast.PyCF_ONLY_AST).body
    except SyntaxError:
        return
    imported = set()
    for node in statements:
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {node.module, *(f"{node.module}:{alias.name}" for alias in node.names)}
        elif any(isinstance(part, ast.Call) for part in ast.walk(node)):
            break
    assert set(names) <= imported
