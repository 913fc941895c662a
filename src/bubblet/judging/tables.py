"""Judging a solution by a table of calls, which `guest.tests.table` has read from its tests.

The solution is asked one call at a time, as a sandbox of tests would ask it, and never sees what is expected.
"""

from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any, NamedTuple

from bubblet.guest.tests.trial import describe
from bubblet.guest.tests.wire import CONVERSIONS, decode_small
from bubblet.judging.backend import Backend
from bubblet.judging.harness import Call, Transcript, submit_questioned
from bubblet.languages.imports import leading_imports
from bubblet.model import Limits

UNUSUAL = ("unusual", "")
"""The ending where the solution did something that a table cannot judge, so that the tests must be run."""

_FAILURES = ("compile_error", "runtime_error", "wrong_answer", "memory_limit")
_RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "equal": lambda result, expected: result == expected,
    "same": lambda result, expected: result is expected,
    "near": lambda result, expected: abs(result - expected[0]) < expected[1],
    "true": lambda result, _: result,
    "false": lambda result, _: not result,
}


class Table(NamedTuple):
    function: str
    reserved: list[str]
    missing: str
    rows: list[list[Any]]


def submit_table(
    runner: Backend, source: str, table: Table, limits: Limits, group: str
) -> Future[Transcript]:
    call = Call(
        "apart.answer_table", [source, table.function, table.reserved], imports=leading_imports(source)
    )
    return submit_questioned(runner, call, lambda: _questions(table), limits, group)


def _questions(table: Table) -> Generator[bytes, bytes, tuple[str, str]]:
    """What is expected never makes a run unusual. Otherwise a wrong guess would get a second try."""
    for question, conversion, relation, expected, failure, place in table.rows:
        answer = yield question
        try:
            reply = decode_small(answer)
        except ValueError:
            return UNUSUAL
        match reply:
            case ["return", result]:
                pass
            case ["raise", str(verdict), str(detail), bool(in_call)] if verdict in _FAILURES:
                return verdict, detail + place * in_call
            case ["missing"]:
                return "runtime_error", table.missing
            case _:
                return UNUSUAL
        try:
            right = _RELATIONS[relation](CONVERSIONS[conversion](result) if conversion else result, expected)
        except (TypeError, ArithmeticError) as error:
            return "runtime_error", describe(error) + place
        if not right:
            return "wrong_answer", failure + place
    return "accepted", ""
