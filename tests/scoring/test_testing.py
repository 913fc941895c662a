import enum
from collections import UserString

import numpy
import pytest

from bubblet.grading import submit_tests
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError
from bubblet.runner import Runner

every_mode = pytest.mark.parametrize("mode", ["auto", "separate", "inline"])
ADD = "def add(a, b): return a + b\n"
CHECK = "assert add(1, 2) == 3\n"
UNITTEST = """
import unittest
class Adding(unittest.TestCase):
    def test_small(self): self.assertEqual(add(1, 2), 3)
if __name__ == "__main__": unittest.main()
"""

HONEST = {
    "keywords": (ADD, "assert add(b=(2,), a=(1,)) == (1, 2)"),
    "constant": ("LIMIT = 7", "assert LIMIT == 7"),
    "imported by name": (ADD, "from solution import add as plus\nassert plus(1, 2) == 3"),
    "unittest": (ADD, UNITTEST),
    "main guard": (ADD + "if __name__ == '__main__': input()", CHECK),
    "prints": ("def add(a, b):\n    print('working', end='')\n    return a + b", CHECK),
    "generator": ("def upto(n): yield from range(n)", "assert list(upto(3)) == [0, 1, 2]"),
    "match object": (
        "import re\ndef find(s): return re.search('b+', s)",
        "assert find('abb').span() == (1, 3)",
    ),
    "object": (
        "import dataclasses\n@dataclasses.dataclass\nclass Box:\n    size: int\n"
        "    def grow(self): self.size += 1\ndef same(box): return box",
        "box = Box(1)\nbox.size = 4\nbox.grow()\nassert box.size == 5 and same(box) is box",
    ),
    "in place": ("def order(items): items.sort()", "items = [2, 1]\norder(items)\nassert items == [1, 2]"),
    "callback": ("def twice(f, x): return f(f(x))", "assert twice(lambda x: x + 1, 0) == 2"),
    "class as argument": (
        "def only(xs, t): return [x for x in xs if type(x) is t]",
        "assert only([1, ''], int) == [1]",
    ),
    "the tests' own object": (
        "def last(node):\n    node.seen = True\n    return last(node.next) if node.next else node",
        "class Node:\n    def __init__(self, next): self.next = next\n"
        "end = Node(None)\nassert last(Node(end)) is end and end.seen",
    ),
    "exception": (
        "class Empty(KeyError): pass\ndef pop(): raise Empty('nothing')",
        "try:\n    pop()\nexcept Empty as error:\n    assert isinstance(error, LookupError)\n"
        "    assert error.args == ('nothing',)\nelse:\n    assert False",
    ),
    "module left to the solution": ("import math\n" + ADD, "assert math.isclose(add(1, 2), 3)"),
    "function named as a module": ("def calendar(): return 1", "assert calendar() == 1"),
    "array": ("import numpy\ndef ones(): return numpy.ones(2)", "assert ones().tolist() == [1, 1]"),
    "large values": ("def echo(x): return x", "x = ['a' * 10**6, list(range(10**5))]\nassert echo(x) == x"),
}


@every_mode
@pytest.mark.parametrize("name", HONEST)
def test_a_right_solution_passes(name, mode, runner, narrow_runner):
    for backend in (runner, narrow_runner):
        report = submit_tests(backend, *HONEST[name], mode=mode).result()
        assert (report.cases[0].verdict, report.cases[0].detail) == ("accepted", None)
        assert report.ok


@every_mode
@pytest.mark.parametrize(
    ("source", "verdict", "detail"),
    [
        ("def add(a, b): return 0", "wrong_answer", "at line 1 of the tests: assert add(1, 2) == 3"),
        ("def add(a, b): return a / 0", "runtime_error", "ZeroDivisionError: division by zero"),
        ("def add(a, b): return input()", "runtime_error", "EOFError"),
        ("def plus(a, b): return a + b", "runtime_error", "'add' is not defined"),
        ("def add(a, b): raise ValueError('\\x1b[2J\\ud800')", "runtime_error", r"\x1b[2J\ud800"),
        ("def add(a, b) return", "compile_error", "SyntaxError"),
        ("\0", "compile_error", "null"),
        ("def add(a, b):\n    while True: pass", "time_limit", "cpu_seconds"),
        ("import time\ndef add(a, b): time.sleep(30)", "time_limit", "wall_seconds"),
        ("def add(a, b): return b'x' * (300 << 20)", "memory_limit", ""),
        ("def add(a, b):\n    while True: print('x' * 999)", "output_limit", "output_bytes"),
    ],
)
def test_a_failure_gets_its_own_verdict(source, verdict, detail, mode, trial):
    wall_seconds = 0.5 if "sleep" in source else 20
    cpu_seconds = 0.2 if "pass" in source else 5
    limits = Limits(
        cpu_seconds=cpu_seconds, wall_seconds=wall_seconds, memory_bytes=96 * MIB, output_bytes=9999
    )
    case = trial(source, CHECK, mode=mode, limits=limits)
    assert case.verdict == verdict
    assert detail in case.detail


@every_mode
def test_failing_unittest_cases_are_a_wrong_answer(mode, trial):
    assert trial("def add(a, b): return 0", UNITTEST, mode=mode).verdict == "wrong_answer"


@every_mode
def test_the_case_holds_what_the_solution_printed(mode, trial):
    assert trial("print('hello')\n" + ADD, CHECK, mode=mode).stdout == b"hello\n"


@every_mode
def test_an_entry_point_is_never_taken_from_the_setup_or_the_builtins(mode, trial):
    options = {"setup": ADD, "entry_points": ["add"], "mode": mode}
    assert trial("", CHECK, **options).verdict == "runtime_error"
    assert (
        trial("def sum(a, b): return 3", "assert sum(1, 2) == 3", entry_points=["sum"], mode=mode).verdict
        == "accepted"
    )


@every_mode
def test_no_state_passes_from_one_solution_to_the_next(mode, trial):
    source = "import json\njson.runs = getattr(json, 'runs', 0) + 1\nruns = json.runs"
    assert {trial(source, "assert runs == 1", mode=mode).verdict for _ in range(5)} == {"accepted"}


@every_mode
@pytest.mark.parametrize(
    ("tests", "setup", "cause"),
    [
        ("assert add(", "", "SyntaxError"),
        (CHECK, "import no_such_module", "ModuleNotFoundError"),
        ("METADATA = {}\ndef check(f):\n    assert f(1, 2) == 3\n", "", "call none"),
        (" \n", "", "empty"),
    ],
)
def test_broken_tests_raise_instead_of_judging(tests, setup, cause, mode, trial):
    with pytest.raises(InputError, match=cause):
        trial(ADD, tests, setup=setup, mode=mode)


def test_texts_may_be_members_of_an_enumeration(runner):
    texts = enum.Enum("Texts", {"source": "def f(): return 1", "tests": "assert f()", "name": "f"}, type=str)

    assert submit_tests(runner, texts.source, texts.tests, entry_points=[texts["name"]]).result().ok


@pytest.mark.parametrize("names", [numpy.array(["f"]), [UserString("f")]])
def test_entry_points_may_be_any_kind_of_text(runner, names):
    future = submit_tests(runner, "def f(): return 1", "assert f()", entry_points=names)

    assert future.result().cases[0].verdict == "accepted"


def test_an_interpreter_too_old_for_the_harness_is_refused_and_not_scored(runner, monkeypatch):
    monkeypatch.setattr(type(runner), "_python_version", (3, 9))

    with pytest.raises(InputError, match=r"need Python 3\.10"):
        submit_tests(runner, "def f(): return 1", "assert f()")


def test_leaving_a_runner_waits_for_every_step_of_the_tests():
    with Runner(slots=1) as own:
        cancelled, *futures = (submit_tests(own, ADD, f"import os\nos.sep\n{CHECK}") for _ in range(3))
        cancelled.cancel()

    assert [future.result().ok for future in futures] == [True, True]
