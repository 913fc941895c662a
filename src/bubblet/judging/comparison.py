"""Comparing output with an expected answer. It happens in the caller, out of any program's reach."""

import operator
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

from bubblet.judging.crashes import error_line
from bubblet.model import Case, Outcome, Report, Verdict
from bubblet.model.comparison import TOLERANCES, Comparison, parse_number
from bubblet.model.errors import InputError
from bubblet.model.text import printable

_TOKEN = re.compile(rb"\S+")
_TOKEN_OR_SPACE = re.compile(rb"\S+|\s+")
_QUOTED_BYTES = 60


DEFAULT_COMPARISON = Comparison()


class Difference(NamedTuple):
    """Where an output first differs from its answer: a printable line, and an offset into each."""

    message: str
    expected_at: int
    actual_at: int


def compare(expected: bytes, actual: bytes, comparison: Comparison = DEFAULT_COMPARISON) -> str | None:
    """None if `actual` is a right answer. Otherwise the first difference, as one printable line."""
    difference = find_difference(expected, actual, comparison)
    return difference.message if difference else None


def find_difference(expected: bytes, actual: bytes, comparison: Comparison) -> Difference | None:
    """None if `actual` is a right answer."""
    if expected == actual:
        return None
    if comparison.mode == "tokens":
        return _compare_tokens(expected, actual, comparison)
    return _compare_lines(expected, actual, exactly=comparison.mode == "exact")


def judge(
    report: Report,
    expected: Sequence[str | bytes],
    comparison: Comparison | Sequence[Comparison] = DEFAULT_COMPARISON,
) -> Report:
    """`report` with a verdict on each case. Give one answer a case, and one comparison for all or each."""
    comparisons = [comparison] * len(expected) if isinstance(comparison, Comparison) else comparison
    if isinstance(expected, str | bytes) or not len(report.cases) == len(expected) == len(comparisons):
        raise InputError(f"there are {len(report.cases)} cases, and each needs its own expected answer")
    return replace(report, cases=tuple(map(judge_case, report.cases, expected, comparisons)))


def judge_case(case: Case, expected: str | bytes, comparison: Comparison) -> Case:
    """One case with its verdict."""
    if case.outcome != Outcome.OK:
        return failed(case)
    answer = expected.encode(errors="surrogatepass") if isinstance(expected, str) else expected
    return answered(case, compare(answer, case.stdout, comparison))


def answered(case: Case, difference: str | None) -> Case:
    """A case that ran to its end: accepted, unless there is a difference."""
    verdict = Verdict.ACCEPTED if difference is None else Verdict.WRONG_ANSWER
    return replace(case, verdict=verdict, detail=difference)


def failed(case: Case) -> Case:
    """A case that did not run to its end, with its outcome as the verdict and the likeliest cause."""
    detail = None
    if case.outcome == Outcome.RUNTIME_ERROR:
        ending = f"killed by signal {case.signal}" if case.signal else f"exit status {case.exit_code}"
        last_words = one_line(error_line(case.stderr))
        detail = f"{ending}: {last_words}" if last_words else ending
    elif case.limits_hit:
        detail = f"reached the limit {', '.join(case.limits_hit)}"
    return replace(case, verdict=Verdict(case.outcome.value), detail=detail)


def one_line(text: str | bytes, most: int = 400) -> str:
    """Untrusted text as a short, printable line."""
    text = text.strip()
    start = text[:most].decode(errors="backslashreplace") if isinstance(text, bytes) else text[:most]
    return printable(" ".join(start.split()), keep="") + "..." * (len(text) > most)


def within_tolerance(expected: float, actual: float, comparison: Comparison) -> bool:
    """Whether either tolerance is met. Relative error is measured against the expected number."""
    absolute, relative = comparison.float_absolute_tolerance, comparison.float_relative_tolerance
    return abs(expected - actual) <= max(absolute or 0, (relative or 0) * abs(expected))


def _compare_tokens(expected: bytes, actual: bytes, comparison: Comparison) -> Difference | None:
    pattern = _TOKEN_OR_SPACE if comparison.space_change_sensitive else _TOKEN
    split = pattern.findall if comparison.space_change_sensitive else bytes.split
    fold = bytes if comparison.case_sensitive else bytes.lower
    wanted, given = split(fold(expected)), split(fold(actual))
    if wanted == given:
        return None
    tolerant = any(getattr(comparison, name) is not None for name in TOLERANCES)
    for index, (want, got) in enumerate(zip_longest(wanted, given, fillvalue=b"")):
        if want == got or (tolerant and _close(want, got, comparison)):
            continue
        # Found again in the originals, for their letter case and their place.
        answer, output = (next(islice(pattern.finditer(t), index, None), None) for t in (expected, actual))
        expected_at = answer.start() if answer else len(expected.rstrip())
        actual_at = output.start() if output else len(actual.rstrip())
        line = actual.count(b"\n", 0, actual_at) + 1
        message = _describe(line, answer[0] if answer else None, output[0] if output else None)
        return Difference(message, expected_at, actual_at)
    return None


def _close(expected: bytes, actual: bytes, comparison: Comparison) -> bool:
    want, got = parse_number(expected), parse_number(actual)
    return want is not None and got is not None and within_tolerance(want, got, comparison)


def _trimmed_lines(text: bytes) -> list[bytes]:
    return [line.rstrip() for line in text.rstrip().splitlines()]


def _compare_lines(expected: bytes, actual: bytes, *, exactly: bool) -> Difference | None:
    split = partial(bytes.splitlines, keepends=True) if exactly else _trimmed_lines
    for index, (want, got) in enumerate(zip_longest(split(expected), split(actual))):
        if want != got:
            offsets = (
                sum(map(len, text.splitlines(keepends=True)[:index])) + _shared_bytes(want, got)
                for text in (expected, actual)
            )
            return Difference(_describe(index + 1, want, got), *offsets)
    return None


def _shared_bytes(expected: bytes | None, actual: bytes | None) -> int:
    same = map(operator.eq, expected or b"", actual or b"")
    return sum(takewhile(bool, same))


def _describe(line: int, expected: bytes | None, actual: bytes | None) -> str:
    shared = _shared_bytes(expected, actual)
    start = shared - _QUOTED_BYTES // 2 if shared >= _QUOTED_BYTES else 0

    def quote(text: bytes | None) -> str:
        if text is None:
            return "the end of the output"
        end = start + _QUOTED_BYTES
        return f'"{"..." * (start > 0)}{printable(text[start:end], keep="")}{"..." * (len(text) > end)}"'

    return f"line {line}: expected {quote(expected)}, got {quote(actual)}"
