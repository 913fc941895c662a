"""Tests that are a table of calls, which the caller judges, against the same tests run in a sandbox."""

import pytest

from bubblet import reward
from bubblet.guest.tests.wire import decode_small
from bubblet.judging import plans, testing
from bubblet.model import Limits
from bubblet.model.errors import InputError

RUN_THEM = "\nimport math"  # no table has an import
CHECK = (
    "METADATA = {'by': 'x'}\ndef check(candidate):\n    assert True\n    assert candidate(1) == 2\ncheck(f)"
)
TABLES = [
    "assert f(1) == 2\nassert f(x=-2) == -1, 'below zero'",
    "assert f([1], {2: (3,)}) == [2 * 1]",
    "assert abs(f(1) - 4 / 2) < 1e-6",
    "assert f(1) is True",
    "assert f(1)\nassert not f(-1)",
    "assert set(f(1)) == set((2,))",
    CHECK,
]
SOLUTIONS = [
    *(
        f"def f(x, *_): return {each}"
        for each in ("x + 1", "2.0", "True", "[2]", "(2,)", "None", "{2}", "1 / 0")
    ),
    "def f(x, *_): assert False, 'mine'",
    "def f(x, *_): raise SystemExit",
    "def f(x, *_): return [2] * 5000",
    "def f(x, *_): return 2 * len(METADATA)",
    "def check(x): return 2\ndef f(x, *_): return check(x)",
    "import math as f",
    "f = 2",
    "f(",
    "raise KeyError(1)",
]


def table_of(runner, tests, setup="", names=None):
    return plans.plan_of(runner, plans.Tests(tests, setup, names), Limits(), "").result().table


@pytest.mark.parametrize("tests", TABLES)
def test_a_table_gives_the_verdict_and_detail_of_its_tests(tests, runner):
    assert table_of(runner, tests) and not table_of(runner, tests + RUN_THEM)
    pairs = [
        [testing.submit_tests(runner, each, tests + end) for end in ("", RUN_THEM)] for each in SOLUTIONS
    ]
    for source, pair in zip(SOLUTIONS, pairs, strict=True):
        asked, run = (future.result().cases[0] for future in pair)
        assert (asked.verdict, asked.detail) == (run.verdict, run.detail), source


@pytest.mark.parametrize(
    ("tests", "setup"),
    [
        ("assert f(1) == g(1)", ""),
        ("assert f(1) == 2 == 3", ""),
        ("assert f(1) == 2\nraise ValueError", ""),
        ("assert f('ab' * 9**9) == 1", ""),
        ("assert f({1, 2}) == 1", ""),
        (f"assert f(1) == {[0] * 3000}", ""),
        ("secret = 1\nassert f(1) == 2", ""),
        ("assert sorted(f(1)) == [2]", "def sorted(x): return x"),
        ("assert f(1) == 2", "from operator import *"),
        (CHECK.replace("def check(candidate)", "def check(candidate, /, *, other)"), ""),
    ],
    ids=lambda text: text[:30],
)
def test_anything_more_than_calls_on_constants_is_run(tests, setup, runner):
    assert table_of(runner, tests, setup) is None


def test_a_solution_holds_no_expected_value_and_no_later_question(runner, trial):
    source = """import os, select, sys
def f(x):
    frame, held = sys._getframe(), []
    while frame := frame.f_back:
        held += [value for name, value in frame.f_locals.items() if name != 'source']
    print(held, os.read(0, 999), select.select([3], [], [], 0.05)[0] and os.read(3, 999))
"""
    tests = "assert f('zq1') == 'zq2'\nassert f('zq3') == 1"
    assert table_of(runner, tests)
    case = trial(source, tests)
    assert case.verdict == "wrong_answer"
    assert b"zq1" in case.stdout and b"zq2" not in case.stdout and b"zq3" not in case.stdout


@pytest.mark.parametrize(
    "answer",
    [b'["raise","accepted","",false]', b'["accepted"]', b'["return",2]' * 3, b"\xff", b"[" * 4000],
    ids=len,
)
def test_an_answer_that_the_solution_writes_itself_is_no_pass(answer, trial):
    source = f"import os\nos.write(4, {answer!r})\nos._exit(0)"
    assert trial(source, "assert f(1) == 2\nassert f(2) == 2").verdict == "runtime_error"


def test_a_wrong_guess_gets_no_second_run(runner, trial, monkeypatch):
    monkeypatch.delattr(testing, "submit_joined")
    assert trial("def f(x): return [0] * 200", f"assert f(1) == {[1] * 200}").verdict == "wrong_answer"


@pytest.mark.parametrize(
    "message",
    [
        b'{"tuple":{"range":[0,1000000000000,1]}}',
        b'{"Decimal":"1"}',
        b'{"mine":0}',
        b'{"set":[[]]}',
        b"{}",
        b"",
    ],
)
def test_only_simple_values_are_decoded_outside_a_sandbox(message):
    with pytest.raises(ValueError):
        decode_small(message)


def test_small_tests_are_read_in_one_sandbox_and_a_broken_one_spoils_no_other(runner, monkeypatch):
    calls, submit = [], plans.submit_alone
    monkeypatch.setattr(plans, "submit_alone", lambda *given: calls.append(given) or submit(*given))
    texts = [f"assert together({n}) == 1" for n in range(5)]
    assert reward.score(["together = abs"] * 5, texts, runner=runner) == [0, 1, 0, 0, 0]
    assert len(calls) == 1

    broken, whole = (plans.Tests(text, "", None) for text in ("assert (", "assert after_broken()"))
    plans.plan_ahead(runner, [broken, whole], Limits())
    assert plans.plan_of(runner, whole, Limits(), "").result().table
    with pytest.raises(InputError, match="SyntaxError"):
        plans.plan_of(runner, broken, Limits(), "").result()
