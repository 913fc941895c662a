import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.grading import Comparison, compare, judge
from bubblet.model import Case, Outcome, Report
from bubblet.model.errors import InputError

TOKENS, LINES, EXACT = Comparison(), Comparison("lines"), Comparison("exact")
NEAR = Comparison.from_flags(["float_tolerance", "1e-3"])


@pytest.mark.parametrize(
    ("expected", "actual", "comparison", "right"),
    [
        (b"3.1415926\n", b"3.142\n", Comparison(float_absolute_tolerance=1e-3), True),
        (b"3.1415926\n", b"3.14\n", Comparison(float_absolute_tolerance=1e-3), False),
        (b"3.1415926\n", b"nan\n", NEAR, False),
        (b"1e308\n", b"inf\n", NEAR, False),
        (b"10\n", b"1_0\n", NEAR, False),
        (b"nan\n", b"NaN\n", NEAR, True),
        (b"200\n", b"2.0e2\n", NEAR, True),
        (b"200\n", b"200.0\n", TOKENS, False),
        (b"100", b"90.5", Comparison(float_relative_tolerance=0.1), True),
        (b"90.5", b"100", Comparison(float_relative_tolerance=0.1), False),
        (b"1 2\n3\n", b"1 2 \r\n3\r\n\r\n", TOKENS, True),
        (b"1 2\n3\n", b"1 2 \r\n3\r\n\r\n", LINES, True),
        (b"1 2\n3\n", b"1 2\r\n3\r\n", EXACT, False),
        (b"1 2\n3\n", b"1\n2\n3\n", TOKENS, True),
        (b"1 2\n3\n", b"1\n2\n3\n", LINES, False),
        (b"a\n\nb\n", b"a\nb\n", LINES, False),
        (b"YES", b"yes", TOKENS, True),
        (b"YES", b"yes", LINES, False),
        (b"a b", b"a\x0b\x0cb", TOKENS, True),
        (b"a b", "a\N{NO-BREAK SPACE}b".encode(), TOKENS, False),
        (b"a", b"a\0b", TOKENS, False),
        (b"", b"\n", TOKENS, True),
    ],
)
def test_output_is_right_by_the_rules_in_force(expected, actual, comparison, right):
    assert (compare(expected, actual, comparison) is None) == right


@pytest.mark.parametrize(
    ("expected", "actual", "comparison", "message"),
    [
        (b"1\nTwo\n", b"1\n\nThree\n", TOKENS, 'line 3: expected "Two", got "Three"'),
        (b"1 2", b"1\n", TOKENS, 'line 1: expected "2", got the end of the output'),
        (b"1", b"1\n\x1b[2J\xff", TOKENS, r'line 2: expected the end of the output, got "\x1b[2J\xff"'),
        (b"1\n", b"1\r\n", EXACT, r'line 1: expected "1\n", got "1\r\n"'),
        (b"a" * 99 + b"b", b"a" * 100, LINES, f'line 1: expected "...{"a" * 30}b", got "...{"a" * 31}"'),
    ],
)
def test_the_first_difference_is_named(expected, actual, comparison, message):
    assert compare(expected, actual, comparison) == message


def test_the_published_validator_cases_match_their_labels(data):
    rows = list(
        map(json.loads, (data / "comparison/kattis-default-validator.jsonl").read_bytes().splitlines())
    )
    assert len(rows) == 24
    for row in rows:
        answer, output = (base64.b64decode(row[f"{name}_base64"]) for name in ("judge_ans", "user_out"))
        assert (compare(answer, output, Comparison.from_flags(row["args"])) is None) == row["accepted"], row


outputs = st.lists(st.sampled_from([b" ", b"\n", b"\r", b"a", b"A", b"1", b".", b"e", b"\xff"])).map(b"".join)


@given(outputs, outputs)
def test_each_mode_accepts_all_that_a_stricter_one_does(expected, actual):
    results = [compare(expected, actual, comparison) for comparison in (EXACT, LINES, TOKENS, NEAR)]
    accepted = [result is None for result in results]
    assert accepted == sorted(accepted)
    assert accepted[0] == (expected == actual)
    assert all(result.isprintable() for result in results if result)


@given(st.lists(st.integers(), min_size=1), st.text(" \t\r\n", min_size=1))
def test_spacing_never_matters_and_a_lost_token_always_does(numbers, space):
    answer = " ".join(map(str, numbers)).encode()
    assert compare(answer, (space + space.join(map(str, numbers))).encode()) is None
    assert compare(answer, space.join(map(str, numbers[1:])).encode()) is not None


@pytest.mark.parametrize(
    "flags", [["float_tolerance"], ["float_tolerance", "nan"], ["float_tolerance", "-1"], ["ignore_case"]]
)
def test_bad_flags_are_refused(flags):
    with pytest.raises(InputError):
        Comparison.from_flags(flags)


def test_right_output_does_not_excuse_a_crash():
    cases = (
        Case(Outcome.OK, 0, stdout=b"1"),
        Case(Outcome.RUNTIME_ERROR, 3, stdout=b"1", stderr=b"a\nboom\n"),
    )
    report = Report("python", "full", None, cases)
    assert [(case.verdict, case.detail) for case in judge(report, ["1", "1"]).cases] == [
        ("accepted", None),
        ("runtime_error", "exit status 3: boom"),
    ]
    with pytest.raises(InputError, match="2 cases"):
        judge(report, ["1"])
