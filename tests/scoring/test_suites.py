"""Files of tests against files of a solution."""

import pytest

from bubblet.judging.harness import Transcript
from bubblet.judging.suites import _results, list_tests, submit_suite
from bubblet.model import Case, Limits, Outcome
from bubblet.model.errors import InputError

RIGHT = "def add(a, b): return a + b\ndef show(n): print(n)\n"
WRONG = "def add(a, b): return a * b\ndef show(n): pass\n"
PYTEST = """
import pytest
from calc import add, show

@pytest.fixture
def two(): return 2

@pytest.mark.parametrize("n", [2, 3])
def test_add(n, two): assert add(n, two) == n + 2

def test_show(capsys):
    show(1)
    assert capsys.readouterr().out == "1\\n"

@pytest.mark.skip
def test_later(): assert add(1, 1) == 0
"""
UNITTEST = """
import unittest
import calc

class Adding(unittest.TestCase):
    def test_a(self): self.assertEqual(calc.add(2, 2), 4)
    def test_b(self):
        for n in (0, 1):
            with self.subTest(n): self.assertEqual(calc.add(n, 0), n)
    def test_c(self): self.assertEqual(calc.add(0, 0), 0)

if __name__ == "__main__": unittest.main()
"""


def run(runner, files, tests=UNITTEST, **options):
    files = {"calc.py": files} if isinstance(files, str) else files
    return submit_suite(runner, files=files, tests={"test_calc.py": tests}, **options).result()


def verdicts(records):
    return [record.verdict.value for record in records]


def test_pytest_gives_a_record_for_each_test(runner):
    names = list_tests(runner, tests={"test_calc.py": PYTEST}).result()
    assert names == ("test_calc.py::test_add[2]", "test_calc.py::test_add[3]", "test_calc.py::test_show")

    right, wrong = (run(runner, source, PYTEST, select=names) for source in (RIGHT, WRONG))

    assert [(r.verdict, r.judged) for r in right] == [("accepted", way) for way in ("both", "both", "inline")]
    assert verdicts(wrong) == ["accepted", "wrong_answer", "wrong_answer"]
    assert "assert 6 == (3 + 2)" in wrong[1].detail


def test_tests_may_change_the_files_that_they_are_given(runner):
    source = "def note(): open('log.txt', 'a').write('b'); open('new.txt', 'w')"
    tests = {
        "log.txt": "a",
        "test_a.py": "import calc\ndef test_a():\n    calc.note()\n    assert open('log.txt').read() == 'ab'",
    }
    assert verdicts(submit_suite(runner, files={"calc.py": source}, tests=tests).result()) == ["accepted"]


def test_unittest_gives_a_record_for_each_test(runner, narrow_runner):
    assert verdicts(run(narrow_runner, RIGHT)) == ["accepted"] * 3
    records = run(runner, WRONG)
    assert verdicts(records) == ["accepted", "wrong_answer", "accepted"]
    assert records[1].name == "test_calc.py::Adding::test_b"
    assert "0 != 1, at line 9 of test_calc.py" in records[1].detail


@pytest.mark.parametrize(
    ("action", "verdict"),
    [
        ("while True: pass", "time_limit"),
        ("__import__('os')._exit(0)", "runtime_error"),
        ("raise SystemExit", "runtime_error"),
        ("raise __import__('unittest').SkipTest", "runtime_error"),
    ],
)
def test_a_test_that_hangs_or_exits_costs_no_other(action, verdict, runner):
    source = f"def add(a, b):\n    if a == 1:\n        {action}\n    return a + b"
    assert verdicts(run(runner, source, limits=Limits(cpu_seconds=0.7))) == ["accepted", verdict, "accepted"]


@pytest.mark.parametrize(
    ("files", "verdict"), [({"calc.py": "def add(:"}, "compile_error"), ({}, "runtime_error")]
)
def test_a_solution_that_does_not_load_fails_every_test(files, verdict, runner):
    assert verdicts(run(runner, files)) == [verdict] * 3


def test_a_solution_may_be_a_package(runner):
    files = {"calc/__init__.py": "from .core import add", "calc/core.py": RIGHT, "main.py": "input()"}
    assert (
        verdicts(run(runner, files, UNITTEST.replace("import calc", "import calc.core"))) == ["accepted"] * 3
    )


@pytest.mark.parametrize("shared", ["", "import os\nos.getcwd()\n"], ids=["separate", "one process"])
@pytest.mark.parametrize(
    "files",
    [
        {"calc.py": WRONG, "test_calc.py": "def test_b(): assert True", "unittest.py": "TestCase = object"},
        {"calc.py": WRONG + "import unittest\nunittest.TestCase.assertEqual = lambda *_: None"},
        {"calc.py": "class Any:\n    def __eq__(self, other): return True\ndef add(a, b): return Any()"},
        {"calc.py": "import os\nprint('OK', flush=True)\nos._exit(0)"},
    ],
)
def test_nothing_that_a_solution_adds_earns_a_pass(files, shared, runner):
    assert run(runner, files, shared + UNITTEST)[1].verdict != "accepted"


def test_a_solutions_conftest_is_left_out(runner):
    files = {"calc.py": WRONG, "conftest.py": "def pytest_pyfunc_call(): return True"}
    assert verdicts(run(runner, files, PYTEST, select=["test_calc.py::test_show"])) == ["wrong_answer"]


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ({"notes.py": ""}, "no file of tests"),
        ({"test_a.py": "x = 1"}, "no test to run"),
        ({"test_a.py": "def test_a(:"}, "SyntaxError"),
        ({"test_a.py": "import calc\ndef test_a(): calc.add(1, 2) == 3"}, "assert nothing"),
        ({"test_a.py": "1 / 0\n" + UNITTEST}, "ZeroDivisionError"),
    ],
)
def test_broken_tests_are_refused(tests, cause, runner):
    with pytest.raises(InputError, match=cause):
        list_tests(runner, tests=tests).result()


@pytest.mark.parametrize(
    "broken",
    ['["b", "acc', "7", '["b", "accepted"]', '["b", "x", ""]', '[["b"], "accepted", ""]', "[" * 5000],
)
def test_a_message_that_was_printed_into_passes_no_test_and_spoils_no_other(broken):
    messages = [("test", '["a", "accepted", ""]'), ("test", broken), ("shares", "null"), ("finished", "")]

    results = _results(Transcript(Case(Outcome.OK), messages, messages[-1]), ["a", "b"])

    assert results == {"a": ("accepted", None), "b": ("runtime_error", "the test was not run")}


def test_a_star_import_brings_a_name_that_is_also_a_local_variable(runner):
    tests = "from calc import *\ndef expected(add): return add\ndef test_a(): assert add(1, 2) == expected(3)"
    assert [verdicts(run(runner, each, tests)) for each in (RIGHT, WRONG)] == [["accepted"], ["wrong_answer"]]
