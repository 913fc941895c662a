"""A program and a judge in two sandboxes at once, each reading what the other prints."""

import fcntl
import functools
import os
import select
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from bubblet.engine.confine.kernel import monotonic
from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.process import Process
from bubblet.engine.supervise.watch import Watch
from bubblet.languages.programs import case_job, making_room, with_input
from bubblet.model import MIB, Case, Input, Limits, Outcome, Submission
from bubblet.model.program import Program
from bubblet.runner.outcomes import case_of_job
from bubblet.runner.pipes import close_end, open_pipe
from bubblet.runner.runner import Runner
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

_F_SETPIPE_SZ = 1031
_NOT_RUN = Case(Outcome.SKIPPED)
_CHUNK_BYTES = 1 << 16
# How long a judge must have been idle to count as waiting for a program that has failed.
_LAST_WORDS_SECONDS = 0.1


class Speaker(NamedTuple):
    """One side: a compiled program, and its arguments and files in each dialogue."""

    program: Program
    limits: Limits
    inputs: Sequence[Input]


class Dialogue(NamedTuple):
    """How both sides ended. One that was stopped, because it no longer mattered, is `skipped`."""

    program: Case
    judge: Case


def submit_compile(runner: Runner, submission: Submission) -> Future[Program]:
    """`Runner.compile`, without the waiting."""
    batch = runner._batch(submission)
    batch.work.result = lambda: batch.program
    return runner._queue(batch.work, "")


def submit_dialogues(
    runner: Runner,
    program: Speaker,
    judge: Speaker,
    *,
    accepts: Sequence[int],
    collect: Sequence[str],
    stop_when: Callable[[int, Dialogue], bool],
) -> Future[list[Dialogue]]:
    """A dialogue for each pair of inputs. The judge's files in `collect` are kept.

    A judge that ends with a status outside `accepts` has decided, so the program is stopped. Once
    `stop_when(index, dialogue)` is true, later dialogues that have not begun are skipped.
    """
    memory_bytes = program.limits.memory_bytes + judge.limits.memory_bytes
    runner._budget.check(memory_bytes)
    jobs = list(zip(_jobs(runner, program), _jobs(runner, judge), strict=True))
    toolchain = runner._toolchain(program.program.language)
    dialogues = [Dialogue(_NOT_RUN, _NOT_RUN)] * len(jobs)
    spent_seconds: list[float] = []
    stops: list[int] = []

    def attempt(index: int, slot: Slot, watch: Watch) -> None:
        if work.cancelled or index > min(stops, default=index):
            return
        if sum(spent_seconds) >= program.limits.total_seconds:
            dialogues[index] = Dialogue(Case(Outcome.SKIPPED, limits_hit=("total_seconds",)), _NOT_RUN)
            return
        dialogue = dialogues[index] = _Talk(slot, watch, *jobs[index], accepts).run(work, collect)
        spent_seconds.append(min(dialogue.program.wall_seconds, program.limits.effective_wall_seconds))
        if stop_when(index, dialogue):
            stops.append(index)

    def step(index: int, slot: Slot) -> None:
        slot.run(memory_bytes, functools.partial(attempt, index, slot))
        runner._checks.check(slot, work, toolchain, dialogues[index].program)

    work = Work([functools.partial(step, index) for index in range(len(jobs))], lambda: dialogues)
    return runner._queue(work, "")


def _jobs(runner: Runner, speaker: Speaker) -> list[Job]:
    program = making_room(speaker.program, [item.files for item in speaker.inputs])
    job = case_job(runner._toolchain(program.language), program, speaker.limits)
    return [with_input(job, item)[0] for item in speaker.inputs]


class _Pipe:
    """We hold both ends too. So no side sees an end of file, or gets SIGPIPE, unless we choose."""

    def __init__(self, watch: Watch, *, for_other_user: bool) -> None:
        self.reader, self.writer = ends = open_pipe()
        self._watch, self._open = watch, set(ends)
        watch.on_close(self._close)
        if for_other_user:
            os.fchmod(self.writer, 0o666)  # or neither side could open /dev/stdin
        with suppress(OSError):  # room for a side that writes much before it reads, if the host allows it
            fcntl.fcntl(self.writer, _F_SETPIPE_SZ, MIB)

    @property
    def has_unread(self) -> bool:
        events = select.poll()
        events.register(self.reader, select.POLLIN)
        return any(event & select.POLLIN for _, event in events.poll(0))

    def hang_up(self) -> None:
        """Let the reader see the end, now that the writer is dead."""
        if self.writer in self._open:
            self._open.remove(self.writer)
            close_end(self.writer)

    def discard(self) -> None:
        """Take what is written, now that the reader is dead."""
        os.set_blocking(self.reader, False)
        self._watch.add(self.reader, self._drain)

    def _drain(self, _: int) -> None:
        with suppress(BlockingIOError):
            if not os.read(self.reader, _CHUNK_BYTES):
                self._watch.remove(self.reader)

    def _close(self) -> None:
        while self._open:
            close_end(self._open.pop())


class _Talk:
    """One dialogue. Neither side can notice the other's end before we have, so the order is certain."""

    def __init__(self, slot: Slot, watch: Watch, program: Job, judge: Job, accepts: Sequence[int]) -> None:
        self._watch, self._accepts = watch, accepts
        boxes = slot.box(0), slot.box(1)
        self._profile = boxes[0].policy.profile
        self._questions, self._replies = (
            _Pipe(watch, for_other_user=boxes[0].policy.own_uids) for _ in boxes
        )
        self._program = boxes[0].start(program, watch, self._replies.reader, stdout=self._questions.writer)
        self._judge = boxes[1].start(judge, watch, self._questions.reader, stdout=self._replies.writer)

    def run(self, work: Work, collect: Sequence[str]) -> Dialogue:
        program, judge = self._program, self._judge

        def until(*processes: Process) -> None:
            def steer() -> bool:
                if work.cancelled:
                    program.kill()
                    judge.kill()
                return any(process.done for process in processes)

            self._watch.run(steer)

        until(program, judge)
        if judge.done:
            ruling = self._ended(judge, collect)
            if ruling.exit_code not in self._accepts:
                program.kill()
            self._questions.discard()
            self._replies.hang_up()
            until(program)
            return Dialogue(self._ended(program), ruling)
        case = self._ended(program)
        self._replies.discard()
        if case.outcome == Outcome.OK:
            self._questions.hang_up()
        else:
            judge_took_the_time = 2 * judge.cpu_seconds > program.job.limits.effective_wall_seconds
            if case.outcome != Outcome.TIME_LIMIT or judge_took_the_time:
                self._hear_last_words(work)
            judge.kill()
        until(judge)
        return Dialogue(case, self._ended(judge, collect))

    def _hear_last_words(self, work: Work) -> None:
        """Let the judge finish with what a failed program had printed. It is not told of the end.

        A judge that is waiting for more has nothing against the program. One that never stops working is
        why the program ran out of time, and meets its own limit.
        """
        judge, busy_at, seen = self._judge, monotonic(), self._judge.cpu_seconds

        def is_waiting() -> bool:
            nonlocal busy_at, seen
            if judge.done or judge.sample() or judge.cpu_seconds > seen or self._questions.has_unread:
                busy_at, seen = monotonic(), judge.cpu_seconds
            return work.cancelled or monotonic() - busy_at > _LAST_WORDS_SECONDS

        self._watch.run(is_waiting)

    def _ended(self, process: Process, collect: Sequence[str] = ()) -> Case:
        end = process.end()
        files, fitted = process.collect(collect, process.job.limits.disk_bytes) if collect else ({}, True)
        return case_of_job(end, process.job, self._profile, files, fitted=fitted, joined=True)
