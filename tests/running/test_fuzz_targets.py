"""The fuzzer's targets still fit the parsers, and what it has found stays fixed."""

import json

import pytest

from benchmarks.fuzz import targets
from bubblet import InputError
from bubblet.projects.notebooks import notebook_script

TARGETS = targets()
FOUND = {
    "junit": [b"T A\n", b"!unknown a::one\n"],
}


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_takes_its_samples_and_what_once_broke_it(name):
    for data in (*TARGETS[name].samples, *FOUND.get(name, ())):
        TARGETS[name].check(data)


@pytest.mark.parametrize("metadata", [None, {"kernelspec": None}, {"kernelspec": {"language": ""}}], ids=str)
def test_a_notebook_that_names_no_language_is_python(metadata):
    notebook = {"metadata": metadata, "cells": [{"cell_type": "code", "source": "a"}]}

    assert notebook_script("a.ipynb", json.dumps(notebook).encode()) == b"a\n"


def test_a_notebook_with_a_merge_conflict_is_refused_by_its_line():
    with pytest.raises(InputError, match="line 2"):
        notebook_script("a.ipynb", b'{"cells": [\n<<<<<<< HEAD')
