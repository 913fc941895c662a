"""Starting the programs of `guest.tests` in one sandbox or two, and reading what they report."""

from __future__ import annotations

import functools
import marshal
import os
import signal
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import failed, one_line
from bubblet.judging.futures import then
from bubblet.judging.inside import IMPORTED_INSIDE, inside_call, inside_modules
from bubblet.languages.imports import package_of
from bubblet.model import MIB, Case, Limits, Outcome, Report, Verdict
from bubblet.model.errors import InputError, SandboxError

if TYPE_CHECKING:
    from bubblet.runner import Runner
    from bubblet.runner.pairs.testing import Peer

LIMIT_OUTCOMES = (Outcome.TIME_LIMIT, Outcome.MEMORY_LIMIT, Outcome.OUTPUT_LIMIT)
_MARSHAL = 4  # a version that every supported interpreter reads. Only our own arguments go this way, inwards
_OLDEST_PYTHON = (3, 10)
_GONE = ("gone", "the solution exited before the tests finished")
VERDICTS = frozenset(Verdict) - {Verdict.JUDGE_ERROR}


class Call(NamedTuple):
    """A program, as `module.function`, its arguments, the files in its working folder, and its imports."""

    program: str
    arguments: Sequence[Any]
    files: Mapping[str, bytes] = {}
    imports: Sequence[str] = ()  # of the code that it runs first, as `leading_imports` gives them


class Transcript(NamedTuple):
    """The solution's case, and the words that the tests reported, each with its detail."""

    case: Case
    messages: list[tuple[str, str]]
    ending: tuple[str, str]

    def said(self, word: str) -> list[str]:
        return [detail for said, detail in self.messages if said == word]

    def judged(self) -> Case:
        """The case with its verdict. The kernel's word on a limit outranks the tests' result."""
        case, (result, detail) = self.case, self.ending
        if case.outcome in LIMIT_OUTCOMES:
            return failed(case)
        if result not in VERDICTS:
            crashed = case.outcome == Outcome.RUNTIME_ERROR
            result, detail = "runtime_error", f"{detail} ({failed(case).detail})" if crashed else detail
        verdict = Verdict(result)
        outcome = (
            Outcome.OK if verdict in (Verdict.ACCEPTED, Verdict.WRONG_ANSWER) else Outcome(verdict.value)
        )
        changes: dict[str, Any] = {"outcome": outcome, "verdict": verdict}
        if detail:
            changes["detail"] = one_line(detail, 600) or None
        if case.outcome == Outcome.SKIPPED:  # killed by us, because the tests had ended
            changes |= {"exit_code": 0 if outcome == Outcome.OK else None, "signal": None}
        return Case(**vars(case) | changes)


def is_local(runner: Backend) -> bool:
    """Whether this is a `Runner`, which can join two sandboxes, and not the client of a service."""
    return not hasattr(runner, "submit_tests")


def submit_alone(runner: Backend, call: Call, limits: Limits, group: str = "") -> Future[Transcript]:
    """Run a program that reports, in one sandbox."""
    token = os.urandom(16).hex()
    source, modules = inside_call(call.program), _modules(runner)
    stdin = marshal.dumps([token, *call.arguments], _MARSHAL)

    def conclude(report: Report) -> Transcript:
        stdout, messages = _split(report.cases[0].stdout, token)
        return Transcript(replace(report.cases[0], stdout=stdout), messages, _ending(messages) or _GONE)

    if is_local(runner):
        future = local_runner(runner).submit(
            source,
            [stdin],
            limits=limits,
            files=call.files,
            group=group,
            _modules=modules,
            _imports=_imports(call),
        )
    else:
        files = {f"{name}.py": text.encode() for name, text in modules.items()}
        future = runner.submit(source, [stdin], limits=limits, files={**files, **call.files})
    return then(future, conclude)


def submit_joined(
    runner: Backend, tests: Call, solution: Call, limits: Limits, group: str = ""
) -> Future[Transcript]:
    """Run the tests' program, which reports, and the solution's in another sandbox."""
    from bubblet.runner.pairs.testing import submit_pair

    local, token = local_runner(runner), os.urandom(16).hex()

    def conclude(cases: tuple[Case, Case]) -> Transcript:
        _, messages = _split(cases[0].stdout, token)
        return Transcript(cases[1], messages, _ending(messages) or _silent_tester(cases[0]))

    tester = _peer(runner, tests, _tester_limits(limits, local.memory_budget_bytes), token)
    return then(submit_pair(local, tester, _peer(runner, solution, limits), group=group), conclude)


def submit_questioned(
    runner: Backend,
    call: Call,
    questions: Callable[[], Generator[bytes, bytes, tuple[str, str]]],
    limits: Limits,
    group: str = "",
) -> Future[Transcript]:
    """Run the solution's program, and put questions to it from here. They return the ending."""
    from bubblet.runner.pairs import testing

    future = testing.submit_questioned(
        local_runner(runner), _peer(runner, call, limits), questions, group=group
    )
    return then(future, lambda ended: Transcript(ended[0], [], ended[1] or _GONE))


def local_runner(runner: Backend) -> Runner:
    """Raises InputError if its interpreter is too old for these programs."""
    local = cast("Runner", runner)
    if local._python_version < _OLDEST_PYTHON:
        raise InputError("tests need Python {}.{} or later; name another interpreter".format(*_OLDEST_PYTHON))
    return local


def _peer(runner: Backend, call: Call, limits: Limits, *first: str) -> Peer:
    from bubblet.runner.pairs.testing import Peer

    stdin = marshal.dumps([*first, *call.arguments], _MARSHAL)
    return Peer(inside_call(call.program), limits, stdin, _modules(runner), call.files, _imports(call))


def _imports(call: Call) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(call.imports) if package_of(name) not in IMPORTED_INSIDE)


def _modules(runner: Backend) -> dict[str, str]:
    """Bytecode is long. It pays only where a fork server loads it once, and not as files for every case."""
    return inside_modules(precompiled=is_local(runner) and local_runner(runner)._toolchain("python").warm)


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


def _split(stdout: bytes, token: str) -> tuple[bytes, list[tuple[str, str]]]:
    """Part what the program printed from the harness's messages, which each stand between two tokens."""
    parts = stdout.split(token.encode())
    messages = (part.decode(errors="replace").partition(" ") for part in parts[1:-1:2])
    return b"".join(parts[::2]), [(word, detail) for word, _, detail in messages]


def _ending(messages: list[tuple[str, str]]) -> tuple[str, str] | None:
    word, detail = messages[-1] if messages else ("", "")
    if word == "broken":
        raise InputError(f"the tests are broken: {one_line(detail)}")
    return (
        (word, detail) if word in VERDICTS or word in ("gone", "shared", "finished", "unconfirmed") else None
    )


def _silent_tester(tester: Case) -> tuple[str, str]:
    """The result where the tests gave none. A value from the solution can exhaust them, as it can inline."""
    if tester.outcome in LIMIT_OUTCOMES:
        return tester.outcome.value, f"the tests reached the limit {', '.join(tester.limits_hit)}"
    if tester.signal == signal.SIGSEGV:
        return Verdict.RUNTIME_ERROR.value, "the tests overflowed their stack"
    raise SandboxError(f"the tests ended without a result: {failed(tester).detail or 'they exited early'}")
