"""Calls one function of a solution on the arguments in standard input, and prints what it returns as JSON.

The expected value is never here, so a solution gains nothing by printing a result itself.
"""

from __future__ import annotations

import json
import os
import sys
from typing import Any

# Solutions in APPS and TACO were written for sites that make these imports for them.
_PRELUDE = """
from typing import *
import bisect, collections, functools, heapq, itertools, math, operator, re, string, sys
from bisect import bisect_left, bisect_right, insort
from collections import ChainMap, Counter, OrderedDict, defaultdict, deque
from functools import cache, lru_cache, reduce
from heapq import *
from itertools import accumulate, combinations, permutations, product
from math import ceil, cos, exp, fabs, floor, gcd, inf, log, log2, sin, sqrt, tan
"""


def call(source: str, name: str) -> None:
    """`name` is a function of the solution, or a method of its class `Solution`."""
    getattr(sys, "set_int_max_str_digits", int)(0)
    arguments = [_with_integer_keys(argument) for argument in json.load(sys.stdin)]
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what the solution prints is not its result
    module = sys.modules["solution"] = type(sys)("solution")
    exec(_PRELUDE, vars(module))
    vars(module).pop(name, None)
    try:
        code = compile(source.removeprefix("\ufeff"), "solution.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:
        sys.exit(f"SyntaxError: {error}")
    exec(code, vars(module))
    owner = module.Solution() if hasattr(getattr(module, "Solution", None), name) else module
    with results:
        results.write(json.dumps(getattr(owner, name)(*arguments), default=_from_numpy))


def _with_integer_keys(argument: Any) -> Any:
    """JSON has only strings for keys, so the data sets lost these."""
    if isinstance(argument, dict) and all(key.removeprefix("-").isdecimal() for key in argument):
        return {int(key): value for key, value in argument.items()}
    return argument


def _from_numpy(value: Any) -> Any:
    if type(value).__module__ != "numpy":
        raise TypeError(f"the function returned a {type(value).__name__}, which is not a JSON value")
    return value.tolist()
