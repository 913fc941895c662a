"""A program in a sandbox, joined by pipes and by nothing else to a second such program, or to the caller."""

import functools
import os
import select
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.watch import Watch
from bubblet.languages.programs import case_job, prepare
from bubblet.model import Case, Limits, Outcome
from bubblet.model.files import checked_files
from bubblet.runner.outcomes import case_of
from bubblet.runner.pipes import close_end, open_pipe
from bubblet.runner.runner import Runner
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

T = TypeVar("T")


@dataclass(frozen=True)
class Peer:
    """One side, in Python. Its descriptor 3 reads what the other writes to its descriptor 4."""

    source: str | bytes
    limits: Limits
    stdin: bytes = b""
    modules: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    imports: tuple[str, ...] = ()  # what it begins by importing


def submit_pair(runner: Runner, first: Peer, second: Peer, *, group: str = "") -> Future[tuple[Case, Case]]:
    """Run both in one slot. When `first` ends, `second` is killed: `skipped`, unless it hit a limit."""
    peers = first, second
    memory_bytes = first.limits.memory_bytes + second.limits.memory_bytes
    runner._budget.check(memory_bytes)
    planners = [_planner(runner, peer) for peer in peers]
    cases = [Case(Outcome.SKIPPED)] * 2

    def attempt(slot: Slot, watch: Watch) -> None:
        jobs = [plan(slot.box(side)) for side, plan in enumerate(planners)]
        (first_reads, second_writes), (second_reads, first_writes) = open_pipe(), open_pipe()
        channels = (first_reads, first_writes), (second_reads, second_writes)
        try:
            leader, follower = (
                slot.box(side).start(jobs[side], watch, peers[side].stdin, channel=channels[side])
                for side in (0, 1)
            )
        finally:  # so that each side sees the other's end
            for fd in (*channels[0], *channels[1]):
                close_end(fd)

        def steer() -> None:
            if work.cancelled:
                leader.kill()
            if work.cancelled or leader.done:
                follower.kill()

        watch.run(steer)
        cases[:] = (case_of(process.end(), process.job.limits) for process in (leader, follower))

    work = Work(
        [lambda slot: slot.run(memory_bytes, lambda watch: attempt(slot, watch))], lambda: tuple(cases)
    )
    return runner._queue(work, group)


def submit_questioned(
    runner: Runner, peer: Peer, questions: Callable[[], Generator[bytes, bytes, T]], *, group: str = ""
) -> Future[tuple[Case, T | None]]:
    """Send each question that the generator yields, and give it the answer. Each is one write to a pipe.

    When it returns, the program is killed. The result has its value, or None if the program ended first.
    """
    runner._budget.check(peer.limits.memory_bytes)
    plan = _planner(runner, peer)
    result: list[Any] = [Case(Outcome.SKIPPED), None]

    def attempt(slot: Slot, watch: Watch) -> None:
        # We keep all four ends, so that neither a SIGPIPE nor an end of file is ours to deal with.
        (reads, asks), (hears, writes) = open_pipe(), open_pipe()
        for fd in (reads, asks, hears, writes):
            watch.on_close(functools.partial(close_end, fd))
        os.set_blocking(asks, False)
        os.set_blocking(hears, False)
        asking, result[1] = questions(), None
        os.write(asks, next(asking))
        process = slot.box().start(plan(slot.box()), watch, peer.stdin, channel=(reads, writes))

        def hear(_: int) -> None:
            try:
                with suppress(BlockingIOError):  # it took its answer back, or leaves the questions unread
                    os.write(asks, asking.send(os.read(hears, select.PIPE_BUF)))
            except StopIteration as ending:
                result[1] = ending.value
                watch.remove(hears)
                process.kill()

        watch.add(hears, hear)
        watch.run(lambda: process.kill() if work.cancelled else None)
        if result[1] is None:
            hear(0)  # its last answer may have come with its end
        result[0] = case_of(process.end(), peer.limits)

    work = Work(
        [lambda slot: slot.run(peer.limits.memory_bytes, lambda watch: attempt(slot, watch))],
        lambda: tuple(result),
    )
    return runner._queue(work, group)


def _planner(runner: Runner, peer: Peer) -> Callable[[Box], Job]:
    """Checks the peer now. Its job depends on the fork servers of the box that it gets."""
    python = runner._toolchain("python")
    program = prepare(python, peer.source, checked_files(peer.files))
    job = case_job(python, program, peer.limits, modules=peer.modules)
    return lambda box: runner._packages.warmed(box, python, job, peer.imports)
