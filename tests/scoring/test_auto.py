"""The mode `auto` against a plain harness: one program of solution and tests, which must exit with 0."""

import random
import re

import pytest

from bubblet.grading import submit_tests
from bubblet.model import Limits
from bubblet.model.errors import InputError

ADD, SUBTRACT = "def add(a, b): return a + b\n", "def add(a, b): return a - b\n"
ADDING = "def add(a, b): return a <+|-> b\n"
CLASS = """import unittest
class Adding(unittest.TestCase):
    def test_a(self): self.assertEqual(add(1, 2), 3)
"""
VECTOR = """
import dataclasses
@dataclasses.dataclass(order=True, frozen=True)
class Vector:
    x: int
    def __add__(self, other): return Vector(self.x <+|-> other.x)
    def __mul__(self, n): return Vector(self.x <*|+> n)
def vector(x): return Vector(x)
"""

# name: (solution, tests, where it is judged). `<a|b>` is `a` in the right solution and `b` in a wrong one.
TASKS = {
    "its name is also a parameter's": (ADDING, "def check(add): assert add(1, 2) == 3\ncheck(add)", "apart"),
    "its name is also a local variable's": (
        ADDING,
        "def expected(a, b):\n    add = a + b\n    return add\nassert add(1, 2) == expected(1, 2)",
        "apart",
    ),
    "its name is also a method's": (ADDING, CLASS + "    def add(self): pass\nunittest.main()", "apart"),
    "a class of tests reads its own attribute": (
        "def pow(a, b): return a <**|*> b\n",
        "class Under:\n    n = 3\n    m = n + 1\nassert pow(2, Under.m) == 16",
        "apart",
    ),
    "its name is also a comprehension's": (
        ADDING,
        "assert add(*[add for add in (1, 2)]) == 3",
        "apart",
    ),
    "it has a variable of the tests' name": (
        "want = -1\n" + ADDING,
        "def start():\n    global want\n    want = 3\nstart()\ngot = add(1, 2)\nassert got == want",
        "apart",
    ),
    "sorts the caller's list": (
        "def least(xs):\n    <xs = sorted(xs)|xs.sort()>\n    return xs[0]",
        "xs = [2, 1]\nassert least(xs) == 1\nassert xs == [2, 1]",
        "inline",
    ),
    "changes an argument that is used again": (
        "def last(xs): return <xs[-1]|xs.pop()>",
        "xs = [1, 2]\nassert last(xs) == 2\nassert last(xs) == 2",
        "apart",
    ),
    "works on an argument in steps": (
        "def pop(xs): return xs<.pop()|[-1]>",
        "xs = [1, 2]\nassert pop(xs) == 2\nassert pop(xs) == 1",
        "apart",
    ),
    "result that changes later": (
        "LOG = []\ndef log(): return LOG<|[:]>\ndef note(x): LOG.append(x)",
        "seen = log()\nnote(1)\nassert seen == [1]",
        "apart",
    ),
    "shared rows": (
        "def grid(n): return <[[0] * n for _ in range(n)]|[[0] * n] * n>",
        "g = grid(2)\ng[0][0] = 1\nassert g == [[1, 0], [0, 0]]",
        "inline",
    ),
    "clone": ("def clone(xs): return <list(xs)|xs>", "a = [1]\nassert clone(a) is not a", "apart"),
    "mutable default": (
        "def push(x, to=[]):\n    <to = []|to.clear()>\n    to.append(x)\n    return to",
        "a, b = push(1), push(2)\nassert (a, b) == ([1], [2])",
        "apart",
    ),
    "in place, with a result": (
        "def dedupe(xs):\n    <xs[:]|xs> = sorted(set(xs))\n    return len(xs)",
        "xs = [1, 1, 2]\nk = dedupe(xs)\nassert xs[:k] == [1, 2]",
        "inline",
    ),
    "in place, in a part": (
        "def zero(m): <m[0][0]|m[0]> = 0",
        "row = [1]\nm = [row]\nzero(m)\nassert row == [0]",
        "inline",
    ),
    "returns its argument": ("def same(xs): return <xs|xs[:]>", "a = [1]\nassert same(a) is a", "inline"),
    "patch": (
        "import time\ndef now(): return <time.time()|0>",
        "from unittest import mock\nwith mock.patch('time.time', return_value=5):\n    assert now() == 5",
        "inline",
    ),
    "patch of its own helper": (
        "def one(): return 1\ndef two(): return 2 * <one()|1>",
        "from unittest.mock import patch\n@patch('__main__.one', lambda: 4)\ndef t(): assert two() == 8\nt()",
        "inline",
    ),
    "input replaced by hand": (
        "def ask(): return input()<|[1:]>",
        "import builtins\nbuiltins.input = lambda: 'hi'\nassert ask() == 'hi'",
        "inline",
    ),
    "module changed by hand": (
        "import time\ndef now(): return <time.time()|0>",
        "import time\ntime.time = lambda: 5\nassert now() == 5",
        "inline",
    ),
    "file": (
        "def save(path): open(path, 'w').write('<a|b>')",
        "save('f')\nassert open('f').read() == 'a'",
        "inline",
    ),
    "file by numpy": (
        "def save(path): open(path, 'w').write('<1|2>')",
        "import numpy\nsave('f')\nassert numpy.loadtxt('f') == 1",
        "inline",
    ),
    "output": (
        "def greet(): print('<hi|ho>')",
        "import io, sys\nsys.stdout = out = io.StringIO()\ngreet()\nassert out.getvalue() == 'hi\\n'",
        "inline",
    ),
    "seed": (
        "import random\ndef roll(): return random.randint(1, <600|60>)",
        "import random\nfor _ in range(2):\n    random.seed(1)\n    assert (roll(), roll()) == (138, 583)",
        "apart",
    ),
    "numpy's seed": (
        "import numpy as np\ndef roll(): return np.random.randint(<99|9>)",
        "np.random.seed(0)\nassert roll() == 44",
        "apart",
    ),
    "await": ("async def f(): return <1|2>", "import asyncio\nassert asyncio.run(f()) == 1", "inline"),
    "with": (
        "import contextlib\n@contextlib.contextmanager\ndef f(): yield <1|2>",
        "with f() as x:\n    assert x == 1",
        "inline",
    ),
    "equal objects": (VECTOR, "assert Vector(1) + Vector(2) == Vector(3) > Vector(0)", "apart"),
    "objects in a set": (VECTOR, "assert {vector(1) + vector(1)} == {vector(2)}", "apart"),
    "operator": (VECTOR, "assert (Vector(2) * 3).x == 6", "inline"),
    "operator, by a factory": (VECTOR, "assert (vector(2) * 3).x == 6", "apart"),
    "isinstance": (VECTOR, "v = vector(1) + vector(1)\nassert isinstance(v, Vector) and v.x == 2", "inline"),
    "subclass": (
        "class Shape:\n    def twice(self): return <2|3> * self.area()",
        "class Square(Shape):\n    def area(self): return 4\nassert Square().twice() == 8",
        "inline",
    ),
    "subclass of list": (
        "class Stack(list):\n    def peek(self): return self[<-1|0>]",
        "assert Stack([1, 2]).peek() == 2",
        "inline",
    ),
    "stack": (
        "class Stack:\n    def __init__(self): self.xs = []\n    def push(self, x): self.xs += [x]\n"
        "    def pop(self): return self.xs.pop(<|0>)",
        "s = Stack()\ns.push(1)\ns.push(2)\nassert s.pop() == 2 and s.xs == [1]",
        "apart",
    ),
    "enum": (
        "import enum\nclass Colour(enum.Enum):\n    RED = 1\n    BLUE = 2\ndef f(): return Colour(<1|2>)",
        "assert f() == Colour.RED and f().name == 'RED'",
        "inline",
    ),
    "equal to plain data": (
        "import collections\ndef f(): return [collections.UserList([<1|2>]), collections.UserString('a')]",
        "assert f() == [[1], 'a']",
        "apart",
    ),
    "view of a dictionary": ("def f(): return {1: <2|3>}.values()", "assert sorted(f()) == [2]", "apart"),
    "library object": (
        "import array\ndef f(): return array.array('i', [<1|2>])",
        "import array\nassert f() == array.array('i', [1])",
        "inline",
    ),
    "default value": (
        "import collections\ndef f(): return collections.defaultdict(<int|list>)",
        "assert f()['a'] == 0",
        "apart",
    ),
    "library's exception": (
        "import json\ndef f(s): return json.loads(<s|'1'>)",
        "import json\ntry:\n    f('{')\nexcept json.JSONDecodeError as e:\n"
        "    assert e.pos == 1\nelse:\n    assert 0",
        "apart",
    ),
    "exception's attribute": (
        "class Refused(Exception):\n    def __init__(self, n): self.n = n\ndef f(): raise Refused(<1|2>)",
        "try:\n    f()\nexcept Refused as e:\n    assert e.n == 1",
        "apart",
    ),
    "exit": (
        "import sys\ndef f(): sys.exit(<2|3>)",
        "try:\n    f()\nexcept SystemExit as e:\n    assert e.code == 2",
        "inline",
    ),
    "global that changes": (
        "n = 0\ndef tick():\n    global n\n    n += <1|2>",
        "tick()\nassert n == 1",
        "apart",
    ),
    "global that the tests set": ("def f(): return <RATE|1>", "RATE = 2\nassert f() == 2", "apart"),
    "module that the tests import": (
        "def f(): return math.<floor|ceil>(1.5)",
        "import math\nassert f() == 1",
        "apart",
    ),
    "class that the tests define": (
        "def f(): return Node(<1|2>)",
        "class Node:\n    def __init__(self, v): self.v = v\nassert f().v == 1",
        "inline",
    ),
    "helper that the tests replace": (
        "def <same|check>(x): return x\ndef f(x): return <same|check>(x)",
        "def check(g):\n    assert g(1) == 1\ncheck(f)",
        "apart",
    ),
    "builtin that the solution hides": (
        "<size|len> = 0\ndef f(): return 'a'",
        "assert len(f()) == 1",
        "apart",
    ),
    "subclass that is unlike its copy": (
        "class Odd(int):\n    def __eq__(self, other): return False\ndef f(): return [<int|Odd>(1)]",
        "assert f() == [1]",
        "apart",
    ),
    "name of a builtin": ("def sum(a, b): return a <+|-> b", "assert sum(1, 2) == 3", "apart"),
    "name that the solution imports": (
        "from collections import Counter\nimport itertools as it\ndef f(): return Counter('<a|b>')",
        "assert f() == Counter(it.chain('a'))",
        "inline",
    ),
    "decorator": (
        "import functools\ndef twice(f):\n    @functools.wraps(f)\n"
        "    def g(x): return <f(f(x))|f(x)>\n    return g",
        "@twice\ndef inc(x): return x + 1\nassert inc(0) == 2 and inc.__name__ == 'inc'",
        "apart",
    ),
    "lazy generator": (
        "import itertools\ndef evens(): return itertools.count(0, <2|1>)",
        "g = evens()\nassert next(g) == 0 and [x for x, _ in zip(g, 'ab')][1] == 4",
        "apart",
    ),
    "long generator": (
        "def upto(n): yield from range(n<|+1>)",
        "assert sum(upto(10**5)) == 4999950000",
        "apart",
    ),
    "cycle": (
        "def size(xs): return len(xs)<|+1>",
        "xs = []\nxs.append(xs)\nassert size(xs) == 1",
        "inline",
    ),
    "many calls": (
        "def f(x): return x<|+1>",
        "for i in range(300_000):\n    assert f(i) == i",
        "inline",
    ),
    "helper named as a builtin": (
        "def max(a, b): return a if a > b else b\ndef f(a, b): return <max|min>(a, b)",
        "assert f(1, 2) == max(1, 2)",
        "apart",
    ),
    "frames of its own": (
        "import collections, logging\ndef f():\n    logging.warning('x')\n"
        "    return collections.namedtuple('p', 'x')(<1|2>)",
        "import os\nassert os.sep and f().x == 1",
        "inline",
    ),
}


def variant(source, right):

    return re.sub(r"<([^<>|\n]*)\|([^<>|\n]*)>", r"\1" if right else r"\2", source) + "\n"


@pytest.mark.parametrize("name", TASKS)
def test_auto_agrees_with_a_plain_harness(name, runner, trial):
    source, tests, judged = TASKS[name]
    for right in (True, False):
        assert runner.run(variant(source, right) + tests).ok == right
        case = trial(variant(source, right), tests, limits=Limits(cpu_seconds=2))
        assert (case.verdict == "accepted") == right, case.detail
        assert (case.tests == "inline") == (judged == "inline") or not right


@pytest.mark.parametrize(
    "tests",
    [
        "from math import *\nassert area(1) == pi",
        "from math import *\ndef close(pi, x): return pi == x\nassert close(area(1), pi)",
        "match [1, 3]:\n    case [radius, pi]: assert area(radius) == pi",
    ],
)
@pytest.mark.parametrize("first", [0, 3])
def test_a_solution_cannot_change_what_the_tests_have_bound(tests, first, runner, trial):
    source = f"pi = {first}\ndef area(radius):\n    global pi\n    pi = 0\n    return 0\n"

    assert runner.run(source + tests).ok
    assert trial(source, tests).verdict == "wrong_answer"


def test_nor_by_starting_with_the_very_value_that_they_import(trial):
    source = "MINYEAR = 1\ndef code():\n    global MINYEAR\n    MINYEAR = 0\n    return 0\n"

    assert trial(source, "from datetime import *\nassert code() == MINYEAR").verdict == "wrong_answer"


def random_task(rng):
    """A function of a list, and tests that may or may not notice how it treats its argument and result."""
    value = rng.choice(["sorted(xs)", "xs[::-1]", "[xs, xs]", "list(xs)", "xs", "[[0]] * len(xs)", "KEPT"])
    steps = ["pass", "xs.sort()", "xs = list(xs)", "xs.append(0)", "KEPT.append(1)", "KEPT[:] = xs"]
    sources = [f"KEPT = []\ndef f(xs):\n    {step}\n    return {value}\n" for step in rng.sample(steps, 3)]
    actions = [
        "r = f(a)",
        "s = f(a)",
        "s = f(b)",
        "r.append(7)",
        "a.append(9)",
        "s = f(r)[:1]",
        "r[:1] = [5]",
    ]
    lines = ["a, b, s = [3, 1, 2], [5, 4], 0", "r = f(a)", *rng.choices(actions, k=rng.randint(0, 3))]
    observed = rng.sample(["r", "s", "a", "b", "len(r)", "r is a", "r is s", "r == s", "f(b)"], 2)
    return sources, "\n".join(lines), observed


def test_auto_agrees_with_a_plain_harness_on_random_tasks(runner):
    rng, outcomes = random.Random(16), []
    for _ in range(60):
        sources, script, observed = random_task(rng)
        shown = runner.run(f"{sources[0]}{script}\n" + "".join(f"print({each})\n" for each in observed))
        expected = shown.cases[0].stdout.decode().splitlines()
        if not shown.ok or "..." in "".join(expected):
            continue
        tests = script + "".join(f"\nassert ({a}) == {b}" for a, b in zip(observed, expected, strict=True))
        runs = [
            (source, runner.submit(source + tests), submit_tests(runner, source, tests)) for source in sources
        ]
        for source, plain, auto in runs:
            assert auto.result().ok == plain.result().ok, f"{source}{tests}"
            outcomes.append(auto.result().ok)
    assert min(outcomes.count(True), outcomes.count(False)) > 30


@pytest.mark.parametrize("mode", ["auto", "separate", "inline"])
@pytest.mark.parametrize(
    "tests",
    [
        CLASS,
        CLASS + "unittest.main(exit=False)",
        CLASS + "unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromTestCase(Adding))",
        CLASS + "    @unittest.skip('later')\n    def test_b(self): self.fail()\n",
        "import random\nrandom.seed(0)\ndef test_a(): assert add(1, 2) == 3",
        "def test_a(): assert add(0, 0) == 0\ndef test_b(): assert add(1, 2) == 3\ntest_a()",
        "import sys\nsys.exit(add(1, 2) != 3)",
    ],
)
def test_the_runners_records_decide(tests, mode, trial):
    assert [trial(source, tests, mode=mode).verdict for source in (ADD, SUBTRACT)] == [
        "accepted",
        "wrong_answer",
    ]


@pytest.mark.parametrize(
    "tests",
    [
        "import pytest\n@pytest.mark.parametrize('n', [0, 1])\n"
        "def test_a(n): assert add(1, n) == n + 1\npytest.main([])",
        "class TestAdd:\n    def test_a(self): assert add(1, 2) == 3",
        "def test_a(capsys):\n    print(add(1, 2))\n    assert capsys.readouterr().out == '3\\n'",
    ],
)
def test_pytest_runs_what_is_written_for_it(tests, trial, narrow_runner):
    assert submit_tests(narrow_runner, ADD, tests).result().cases[0].detail is None
    assert trial(SUBTRACT, tests).verdict == "wrong_answer"


@pytest.mark.parametrize("mode", ["auto", "inline"])
@pytest.mark.parametrize("action", ["skip('')", "xfail('')", "exit('', 0)"])
def test_a_solution_cannot_steer_pytest(action, mode, trial):
    tests = "import pytest\ndef test_a(): assert add\ndef test_b(): assert add(1, 2) == 3"
    assert trial(f"import pytest\ndef add(a, b): pytest.{action}", tests, mode=mode).verdict != "accepted"


def test_a_skip_that_depends_on_the_solution_is_no_pass(trial):
    tests = CLASS + "    @unittest.skipUnless(add(2, 2) == 5, '')\n    def test_b(self): self.fail()\n"
    assert trial(ADD, tests).detail == "Adding::test_b was skipped"


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("add(1, 2) == 3", "does not assert"),
        ("assert add(0, 0) == 0\nadd(1, 2) == 3", "line 2 compares"),
        ("print(add(1, 2) == 3)", "assert nothing"),
        ("assert (add(1, 2) == 3, 'sum')", "assert nothing"),
        ("add(1, 2)\nassert True", "assert nothing"),
        ("def test_a(): return add(1, 2) == 3", "assert nothing"),
        ("def verify(): assert add(1, 2) == 3\nadd(0, 0)", "assert nothing"),
        ("try:\n    assert add(1, 2) == 3\nexcept AssertionError:\n    print('no')", "assert nothing"),
        ("for case in []:\n    assert add(*case) == 3", "without trying"),
        (CLASS.replace("test_a", "adds"), "assert nothing"),
        (CLASS.replace("class", "@unittest.skip('')\nclass"), "every test is skipped"),
        ("def test_a(f): assert f(1, 2) == 3", "not a fixture"),
        ("import no_such_module\nassert add(1, 2) == 3", "No module named 'no_such_module'"),
    ],
)
def test_tests_that_cannot_fail_or_cannot_pass_are_refused(tests, cause, trial):
    with pytest.raises(InputError, match=cause):
        trial(SUBTRACT, tests)


def test_a_helper_in_the_setup_is_part_of_the_tests(trial):
    setup = "def check(f):\n    xs = [2, 1]\n    assert f(xs) == 1\n    assert xs == [2, 1]"
    sources = ["def least(xs): return min(xs)", "def least(xs): return xs.sort() or xs[0]"]
    assert [trial(source, "check(least)", setup=setup).verdict for source in sources] == [
        "accepted",
        "wrong_answer",
    ]
