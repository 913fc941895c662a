"""Calls one function of a solution on the arguments in standard input, and prints what it returns as JSON.

The expected value is never here, so a solution gains nothing by printing a result itself.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

# Solutions to contest tasks count on the imports that LeetCode and the data sets' own harnesses make.
# `builtins` undoes what would hide `pow` or `open`, and the modules come last, so that `random` is one.
PRELUDE = """\
from typing import *; from string import *; from re import *; from datetime import *
from collections import *; from heapq import *; from bisect import *; from copy import *; from math import *
from random import *; from itertools import *; from functools import *; from operator import *
from io import *; from sys import *; from json import *; from builtins import *
import bisect, collections, copy, datetime, functools, heapq, io, itertools, json, math, operator, random, re
import string, sys
sys.setrecursionlimit(600_000)"""
# `statistics` is slow to import and seldom used, so only a program with a part of one of its names gets it.
_STATISTICS = """statistics Statistics mean median mode stdev variance quantiles NormalDist correlation
    linear_regression""".split()  # noqa: SIM905


def call(source: str, name: str, integer_keys: bool) -> None:
    """`name` is a function of the solution, or a method of its class `Solution`."""
    getattr(sys, "set_int_max_str_digits", int)(0)
    arguments = [_with_integer_keys(each) if integer_keys else each for each in json.load(sys.stdin)]
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the solution prints is not its result
    module = _load(source, "solution", name)
    owner = module.Solution() if hasattr(getattr(module, "Solution", None), name) else module
    with results:
        results.write(json.dumps(getattr(owner, name)(*arguments), default=_from_numpy))


def run_main(source: str) -> None:
    """Run a program that reads standard input, after the prelude."""
    getattr(sys, "set_int_max_str_digits", int)(0)
    _load(source, "__main__")


def _load(source: str, title: str, asked_for: str = "") -> Any:
    try:
        code = compile(source.removeprefix("\ufeff"), "solution.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        sys.exit(f"SyntaxError: {error}")
    module = sys.modules[title] = type(sys)(title)
    if any(word in source for word in _STATISTICS):
        exec("from statistics import *; import statistics", vars(module))
    exec(PRELUDE, vars(module))
    vars(module).pop(asked_for, None)
    exec(code, vars(module))
    return module


def _with_integer_keys(argument: Any) -> Any:
    """JSON has only strings for keys, so APPS lost these."""
    if isinstance(argument, dict) and all(key.removeprefix("-").isdecimal() for key in argument):
        return {int(key): value for key, value in argument.items()}
    return argument


def _from_numpy(value: Any) -> Any:
    if type(value).__module__ != "numpy":
        raise TypeError(f"the function returned a {type(value).__name__}, which is not a JSON value")
    return value.tolist()
