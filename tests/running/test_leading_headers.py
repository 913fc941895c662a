"""A source is given only headers that g++ would read before anything else of it."""

import random
import re
import shutil
import subprocess

import pytest

from bubblet.languages.headers import leading_headers, options_for
from tests.conftest import need

COMMAND = ("g++", "-O2", "{includes}", "-o", "out/main", "{source}")
NAMES = ("vector", "string", "stdio.h", "math.h")
PIECES = (
    *(f"#include <{name}>" for name in NAMES),
    *("# include<cmath>", "#if 0", "#endif", "int before;", "#define BEFORE", "text"),
    *("\n", "\n", "\n", "\n", "\r\n", "\r", " ", "\t", "//", "/*", "*/", "/**/", "\\", "??/", "*", "/"),
)


def including(names):
    return "".join(f"#include <{name}>\n" for name in names.split()).encode()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (b"/* a\n#include <map>\n*/\n#include<stdio.h>\r\n\r\n  # include <set> // why?\n", "stdio.h set"),
        (b"#include <set>\nusing namespace std;\n#include <map>\n", "set"),
        (b"#include <set> #include <map>\n", ""),
        (b"#include <set>\n// C:\\\n#include <map>\n", "set"),
        (b"#define _GLIBCXX_DEBUG\n#include <set>\n", ""),
        (b'#pragma GCC optimize("O3")\n#include <set>\n', ""),
        (b'#include "mine.h"\n#include <set>\n', ""),
        (including("curses.h set"), ""),
        (including("complex.h set"), ""),
    ],
)
def test_the_leading_headers_end_at_whatever_could_change_them(source, expected):
    assert leading_headers(source) == set(expected.split())


@pytest.mark.parametrize(
    ("names", "folder", "first"),
    [
        ("assert.h bits/stdc++.h iostream", ".", "bits/stdc++.h"),
        ("algorithm cstdio iostream vector", "vector+algorithm", "iostream"),
        ("vector string iostream", ".", "iostream"),
        ("stdio.h vector", ".", "vector"),
    ],
)
def test_the_most_that_a_source_names_is_chosen(names, folder, first):
    assert options_for(including(names), COMMAND, "/c") == ("-iquote", f"/c/{folder}", "-include", first)


def test_nothing_is_given_that_it_does_not_name_or_that_another_source_would_get():
    assert options_for(including("cstdio map"), COMMAND, "/c") == ()
    assert options_for(including("vector"), (*COMMAND, "/opt/grader.cpp"), "/c") == ()


def test_the_preprocessor_agrees_on_what_comes_first(tmp_path):
    need(shutil.which("g++"), "g++")
    for name in (*NAMES, "cmath"):
        (tmp_path / name).write_text(f'#ifndef BEFORE\nREAD "{name}"\n#endif\n')
    generator, found = random.Random(22), {}
    while len(found) < 150:
        source = "".join(generator.choices(PIECES, k=generator.randrange(2, 25))).encode()
        if names := leading_headers(source):
            found[source] = names
    for source, names in found.items():
        command = ["g++", "-E", "-P", "-trigraphs", "-nostdinc", f"-I{tmp_path}", "-xc++", "-"]
        text = subprocess.run(command, input=source, capture_output=True).stdout.decode()
        assert names <= set(re.findall(r'"(.*?)"', re.match(r'(\s*READ ".*?")*', text)[0])), source
