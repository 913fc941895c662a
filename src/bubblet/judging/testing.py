"""Running Python tests against a solution, in two sandboxes or in one."""

from __future__ import annotations

import functools
import marshal
import os
import signal
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import failed, one_line
from bubblet.judging.futures import then
from bubblet.model import MIB, Case, Limits, Outcome, Report, Verdict
from bubblet.model.errors import InputError, SandboxError
from bubblet.model.tests import TEST_MODES, Mode

if TYPE_CHECKING:
    from bubblet.runner import Runner


_MARSHAL = 4  # a version that every supported interpreter reads. Only our own arguments go this way, inwards
_OLDEST_PYTHON = (3, 10)
_DEFAULT_LIMITS = Limits()
_VERDICTS = frozenset(Verdict)
_LIMIT_OUTCOMES = (Outcome.TIME_LIMIT, Outcome.MEMORY_LIMIT, Outcome.OUTPUT_LIMIT)


def submit_tests(
    runner: Backend,
    source: str,
    tests: str,
    *,
    setup: str = "",
    entry_points: Sequence[str] | None = None,
    mode: Mode = "separate",
    limits: Limits | None = None,
    group: str = "",
) -> Future[Report]:
    """Run `tests` against the Python solution `source`. The report has one judged case.

    `setup` is the tests' own helper code, which the solution is not given. `entry_points` are the names that
    the tests take from the solution; without it, they take any name that they lack. `group` is as for
    `Runner.submit`. The future raises `InputError` if the tests are broken in themselves.
    """
    if mode not in TEST_MODES:
        raise InputError(f"unknown test mode {mode!r}; choose from {', '.join(TEST_MODES)}")
    if not all(isinstance(code, str) for code in (source, tests, setup)):
        raise InputError("the solution, the tests and their setup must each be text")
    source, tests, setup = str(source), str(tests), str(setup)  # marshal would take numpy's strings for bytes
    if not tests.strip():
        raise InputError("the tests are empty, so any solution would pass")
    if isinstance(entry_points, str):
        raise InputError(f"entry_points is a list of names, such as [{entry_points!r}]")
    names = None if entry_points is None else list(map(str, entry_points))
    if delegate := getattr(runner, "submit_tests", None):
        remote: Future[Report] = delegate(
            source, tests, setup=setup, entry_points=names, mode=mode, limits=limits
        )
        return remote
    start = _submit_separate if mode == "separate" else _submit_inline
    local = cast("Runner", runner)
    if local._python_version < _OLDEST_PYTHON:
        raise InputError("tests need Python {}.{} or later; name another interpreter".format(*_OLDEST_PYTHON))
    return start(local, source, [tests, setup, names], limits or _DEFAULT_LIMITS, group)


def inside_source(name: str) -> str:
    """The text of a module of `guest.tests`. A sandbox has no bubblet package, so each has a flat name."""
    text = (Path(__file__).parents[1] / "guest" / "tests" / f"{name}.py").read_text(encoding="utf-8")
    return text.replace("from bubblet.guest.tests.", "from _bubblet_")


@functools.cache
def _modules() -> dict[str, str]:
    return {f"_bubblet_{name}": inside_source(name) for name in ("wire", "channel", "harness")}


def _program(function: str) -> str:
    return f"__import__('_bubblet_harness').{function}()"


def _submit_inline(
    runner: Runner, source: str, arguments: list[object], limits: Limits, group: str
) -> Future[Report]:
    token = os.urandom(16).hex()

    def conclude(report: Report) -> Report:
        stdout, result, detail = _take_result(report.cases[0].stdout, token)
        case = _judged(report.cases[0], stdout, result, detail)
        return Report(report.language, report.profile, None, (case,), report.policy_digest)

    stdin = marshal.dumps([token, *arguments, source], _MARSHAL)
    future = runner.submit(_program("run_inline"), [stdin], limits=limits, _modules=_modules(), group=group)
    return then(future, conclude)


def _submit_separate(
    runner: Runner, source: str, arguments: list[object], limits: Limits, group: str
) -> Future[Report]:
    from bubblet.runner.pair import Peer, submit_pair

    token = os.urandom(16).hex()

    def conclude(cases: tuple[Case, Case]) -> Report:
        _, result, detail = _take_result(cases[0].stdout, token)
        if result is None:
            result, detail = _silent_tester(cases[0])
        case = _judged(cases[1], cases[1].stdout, result, detail)
        return Report("python", runner.profile, None, (case,), runner.policy_digest)

    roomier = _tester_limits(limits, runner.memory_budget_bytes)
    tester = Peer(_program("run_separate"), roomier, marshal.dumps([token, *arguments], _MARSHAL), _modules())
    solution = Peer(_program("serve_solution"), limits, marshal.dumps([source], _MARSHAL), _modules())
    return then(submit_pair(runner, tester, solution, group=group), conclude)


@functools.lru_cache(maxsize=16)
def _tester_limits(limits: Limits, memory_budget_bytes: int) -> Limits:
    """The tests wait on the solution, so they must outlast it even on a host so busy that the runner
    stretches its wall limit tenfold. They also need room to report."""
    return replace(
        limits,
        memory_bytes=min(limits.memory_bytes, max(memory_budget_bytes - limits.memory_bytes, 32 * MIB)),
        wall_seconds=min(10 * limits.effective_wall_seconds + 1, 7 * 86_400),
        output_bytes=max(limits.output_bytes, MIB),
    )


def _take_result(stdout: bytes, token: str) -> tuple[bytes, str | None, str]:
    """Split what the program printed from the harness's result, which stands between two tokens."""
    parts = stdout.split(token.encode())
    if len(parts) != 3:
        return stdout, None, "the solution exited before the tests finished"
    result, _, detail = parts[1].decode(errors="replace").partition(" ")
    if result == "broken":
        raise InputError(f"the tests are broken: {one_line(detail)}")
    return parts[0] + parts[2], result, detail


def _silent_tester(tester: Case) -> tuple[str, str]:
    """The result where the tests gave none. A value from the solution can exhaust them, as it can inline."""
    if tester.outcome in _LIMIT_OUTCOMES:
        return tester.outcome.value, f"the tests reached the limit {', '.join(tester.limits_hit)}"
    if tester.signal == signal.SIGSEGV:
        return Verdict.RUNTIME_ERROR.value, "the tests overflowed their stack"
    raise SandboxError(f"the tests ended without a result: {failed(tester).detail or 'they exited early'}")


def _judged(case: Case, stdout: bytes, result: str | None, detail: str) -> Case:
    """The solution's case with its verdict. The kernel's word on a limit outranks the tests' result."""
    if case.outcome in _LIMIT_OUTCOMES:
        return replace(failed(case), stdout=stdout)
    if result is None or result not in _VERDICTS:
        crashed = case.outcome == Outcome.RUNTIME_ERROR
        result, detail = "runtime_error", f"{detail} ({failed(case).detail})" if crashed else detail
    verdict = Verdict(result)
    outcome = Outcome.OK if verdict in (Verdict.ACCEPTED, Verdict.WRONG_ANSWER) else Outcome(verdict.value)
    changes: dict[str, Any] = {"outcome": outcome, "verdict": verdict, "stdout": stdout}
    if detail:
        changes["detail"] = one_line(detail, 600) or None
    if case.outcome == Outcome.SKIPPED:  # killed by us, because the tests had ended
        changes |= {"exit_code": 0 if outcome == Outcome.OK else None, "signal": None}
    return Case(**vars(case) | changes)
