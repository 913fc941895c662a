"""Supervising running cases: feeding them, draining them, timing them, and naming the outcome."""

import functools
import os
import select
import shutil
import signal
import time
from _socket import MSG_DONTWAIT
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bubblet.confine import wire
from bubblet.model import Case, Outcome
from bubblet.model.errors import SandboxError
from bubblet.runner.cell import Cell
from bubblet.runner.descriptors import Descriptors, sealed_file
from bubblet.runner.files import collect
from bubblet.runner.forkserver import ServerDiedError, fields_of
from bubblet.runner.meters import CgroupMeter, ProcMeter, Usage
from bubblet.runner.procfs import Processes
from bubblet.runner.programs import Job
from bubblet.runner.streams import Stream, Watch

_TRIES = 3
_SETUP_SECONDS = 300  # only for a host that has stalled
_WALL_STRETCH = 10  # however busy the host, a case ends within this many times its wall limit
_BRIEF_SECONDS = 0.005
_STALL_SECONDS = 0.25
_LIMITS = ("cpu_seconds", "wall_seconds", "memory_bytes", "processes", "output_bytes", "disk_bytes")
_OUTCOMES = {  # of the limits that end a case, the first that it hit names the outcome
    "memory_bytes": Outcome.MEMORY_LIMIT,
    "output_bytes": Outcome.OUTPUT_LIMIT,
    "cpu_seconds": Outcome.TIME_LIMIT,
    "wall_seconds": Outcome.TIME_LIMIT,
}


@dataclass
class Steering:
    """What other threads want of a running case. It is read at every tick."""

    cancelled: bool = False
    paused: bool = False
    on_notification: Callable[[int, int], None] | None = (
        None  # gets the seccomp listener and the case's /proc
    )
    frozen: bool = field(default=False, init=False)  # whether the pause has been passed on


def execute(cells: Sequence[Cell], jobs: Sequence[tuple[Job, bytes]], steering: Steering) -> list[Case]:
    """Run one job on its input, or two joined by pipes, and return when all their processes are dead.

    When the first ends, the second is killed. A case that we killed for no fault of its own is `skipped`.
    """
    tries = 1 if cells[0].policy.keeps_workspace else _TRIES
    while True:
        try:
            return _attempt(cells, jobs, steering)
        except BaseException as error:
            for cell, (job, _) in zip(cells, jobs, strict=False):
                cell.recover(job.template)
            tries -= 1
            if isinstance(error, OSError):
                raise SandboxError(f"could not run a case: {error}") from error
            if not (tries and isinstance(error, ServerDiedError)):
                raise


def _attempt(cells: Sequence[Cell], jobs: Sequence[tuple[Job, bytes]], steering: Steering) -> list[Case]:
    watch, owned, running = Watch(), Descriptors(), []
    try:
        for number, (job, stdin) in enumerate(jobs):
            running.append(_Execution(cells[number], job, stdin, steering, watch, owned))
        _start(running)
        _supervise(running, watch)
        return [execution.finish() for execution in running]
    finally:
        owned.close()
        watch.close()
        for execution in running:
            execution.release()


def _start(running: list["_Execution"]) -> None:
    if len(running) == 1:
        running[0].start([])
        return
    with Descriptors() as pipes:  # closed here, so that each side sees the other's end
        first_reads, second_writes, second_reads, first_writes = (
            pipes.add(fd) for _ in "12" for fd in os.pipe()
        )
        running[0].start([first_reads, first_writes])
        running[1].start([second_reads, second_writes])


def _supervise(running: list["_Execution"], watch: Watch) -> None:
    """Wait until all are done. Most are so soon that we need to wake only once, and not for their output."""
    first, last = running[0], running[-1]
    tick_seconds = first.meter.tick_seconds
    watch.wait(_BRIEF_SECONDS if first is last else tick_seconds)
    for execution in running:
        if not execution.done:
            execution.watch_output()
    next_tick = first.last_tick + tick_seconds
    while not (first.done and last.done):
        if first.done:
            last.kill()
        watch.wait(tick_seconds)
        if (now := time.monotonic()) >= next_tick:
            next_tick = now + tick_seconds / 2
            for execution in running:
                execution.tick(now)


class _Execution:
    def __init__(
        self, cell: Cell, job: Job, stdin: bytes, steering: Steering, watch: Watch, owned: Descriptors
    ) -> None:
        self.cell, self.job, self.steering, self.watch, self.owned = cell, job, steering, watch, owned
        self.stdin = owned.add(sealed_file([stdin]))
        self.server = cell.server(job.template)
        self.cgroup = cell.cgroup(job.limits)
        self.meter = CgroupMeter(self.cgroup) if self.cgroup else ProcMeter(job.limits)
        self.stdout = Stream(job.limits.output_bytes, owned, for_other_user=cell.policy.own_uids)
        self.stderr = Stream(job.limits.output_bytes, owned, for_other_user=cell.policy.own_uids)
        self.done: tuple[Any, ...] | None = None
        self.hit: set[str] = set()
        self.killed = False
        self.processes: Processes | None = None  # set, with `scratch`, once the case is confined
        self.scratch = self.folder = -1
        self.started = self.last_tick = time.monotonic()
        self.paused_seconds = self.waited_seconds = self.stalled_seconds = 0.0
        cell.busy = True

    def start(self, channel: list[int]) -> None:
        joins = self.cgroup.join_fds if self.cgroup else []
        recorded = self.steering.on_notification is not None
        plan, *bytecode = self.cell.plan.descriptors(self.job, recorded=recorded)
        streams = self.stdin, self.stdout.writer, self.stderr.writer
        self.server.send(wire.RUN + bytes([len(joins)]), [*joins, plan, *streams, *channel, *bytecode])
        self.watch.add(self.server.control.fileno(), self._on_done)
        if recorded:
            self.watch.add(self.server.report.fileno(), lambda _: self._read_reports())

    def watch_output(self) -> None:
        for stream in (self.stdout, self.stderr):
            self.watch.add(stream.reader, functools.partial(self._on_output, stream))

    def kill(self, limit: str | None = None) -> None:
        if not (self.killed or self.done):
            self.killed = True
            self.hit.update([limit] if limit else [])
            self.server.send(wire.KILL, [])

    def tick(self, now: float) -> None:
        if self.done or self.killed:
            return
        if self.steering.cancelled:
            self.kill()
            return
        self._read_reports()
        if self.processes is None:
            if now - self.started > _SETUP_SECONDS:
                raise SandboxError(f"a case was still not confined after {_SETUP_SECONDS} s")
            return
        self._steer(now)
        limits = self.job.limits
        cpu_seconds, out_of_memory = self.meter.sample(self.processes)
        self._measure_scratch()
        if out_of_memory:
            self.kill("memory_bytes")
        elif cpu_seconds > limits.cpu_seconds:
            self.kill("cpu_seconds")
        elif self._out_of_wall_time(self.processes, now - self.started - self.paused_seconds, cpu_seconds):
            self.kill("wall_seconds")

    def finish(self) -> Case:
        if self.done is None:
            raise SandboxError("a case was scored before it had ended")
        ended, status, user, user_micro, system, system_micro, resident_kib = self.done
        self._read_reports(to_the_end=status != 0)  # a step that fails after the report ends in a status
        stdout, stderr = self.stdout.finish(), self.stderr.finish()
        cpu_seconds = user + system + (user_micro + system_micro) / 1e6
        usage = self.meter.final(cpu_seconds, resident_kib * 1024, stderr[-300:] if status else b"")
        if self.processes is None and not (self.killed or usage.out_of_memory):
            raise ServerDiedError(f"a case died with status {status} before it was confined")
        files: dict[str, bytes] = {}
        code, fitted = os.waitstatus_to_exitcode(status), True
        if self.processes:
            self._measure_scratch()
            if self.job.collect:
                files, fitted = collect(self.scratch, self.job.collect, self.job.collect_bytes)
        wall_seconds = max(ended - self.started - self.paused_seconds, 0)
        hit = self._limits_hit(usage, code, wall_seconds, fitted)
        return Case(
            outcome=self._outcome(hit, code),
            exit_code=code if code >= 0 else None,
            signal=-code if code < 0 else None,
            limits_hit=hit,
            stdout=stdout,
            stderr=stderr,
            cpu_seconds=usage.cpu_seconds,
            wall_seconds=wall_seconds,
            memory_bytes=usage.memory_bytes,
            files=files,
        )

    def _limits_hit(self, usage: Usage, code: int, wall_seconds: float, fitted: bool) -> tuple[str, ...]:
        limits, hit = self.job.limits, self.hit
        if usage.cpu_seconds > limits.cpu_seconds:
            hit.add("cpu_seconds")
        if hit and wall_seconds < limits.effective_wall_seconds and code != -signal.SIGKILL:
            hit.discard("wall_seconds")  # it had ended in time, and we were late to hear
        if usage.out_of_memory:
            hit.add("memory_bytes")
        if usage.refused_processes:
            hit.add("processes")
        if not fitted or self.stdout.room < 0 or self.stderr.room < 0:
            hit.add("output_bytes")
        if code == -signal.SIGXFSZ:
            hit.add("disk_bytes")
        return tuple(sorted(hit, key=_LIMITS.index))

    def _outcome(self, hit: tuple[str, ...], code: int) -> Outcome:
        for name in _OUTCOMES if hit else ():
            if name in hit:
                return _OUTCOMES[name]
        if self.killed and code == -signal.SIGKILL:
            return Outcome.SKIPPED
        return Outcome.RUNTIME_ERROR if code else Outcome.OK

    def _on_done(self, _: int) -> None:
        self.done = self.server.expect(wire.DONE)
        self.watch.remove(self.server.control.fileno())

    def _on_output(self, stream: Stream, _: int) -> None:
        stream.drain()
        if stream.room < 0:
            self.watch.remove(stream.reader)
            self.kill("output_bytes")

    def _on_notification(self, listener: int, proc: int, event: int) -> None:
        if event & select.POLLIN and self.steering.on_notification:
            self.steering.on_notification(listener, proc)
        else:
            self.watch.remove(listener)

    def _read_reports(self, *, to_the_end: bool = True) -> None:
        """Take what the case said while it was still ours: that it is confined, or which step failed."""
        while to_the_end or self.processes is None:
            try:
                message, fds = wire.receive(self.server.report, MSG_DONTWAIT)
            except BlockingIOError:
                return
            self.owned += fds
            if not message:
                raise ServerDiedError("the fork server died")
            pid, self.started = fields_of(message, wire.READY)
            if len(fds) < 3:
                raise SandboxError("bubblet is out of descriptors; raise `ulimit -n`")
            proc, self.scratch, self.folder, *listeners = fds
            own = self.cell.policy.profile.namespaces
            self.processes = (
                Processes(proc, keeper=self.server.keeper.pid) if own else Processes(proc, only=pid)
            )
            for listener in listeners:
                self.watch.add(listener, functools.partial(self._on_notification, listener, proc))

    def _steer(self, now: float) -> None:
        paused = self.steering.paused
        if self.steering.frozen:
            self.paused_seconds += now - self.last_tick
        elif (gap := now - max(self.last_tick, self.started)) > _STALL_SECONDS:
            self.stalled_seconds += gap  # we were not there to drain its output, or to see it end
        if paused or self.steering.frozen:  # again at each tick, in case one process woke another
            self.server.send(wire.STOP if paused else wire.CONTINUE, [])
        self.steering.frozen, self.last_tick = paused, now

    def _out_of_wall_time(self, processes: Processes, elapsed: float, cpu_seconds: float) -> bool:
        """Time spent waiting for a core, or for us, does not count against the case."""
        limit = self.job.limits.effective_wall_seconds
        if elapsed < limit:
            return False
        if elapsed - self.stalled_seconds - self.waited_seconds >= limit:
            self.waited_seconds = max(self.waited_seconds, processes.waited_seconds())
        own_seconds = elapsed - self.stalled_seconds - self.waited_seconds
        return max(own_seconds, cpu_seconds, elapsed / _WALL_STRETCH) >= limit

    def _measure_scratch(self) -> None:
        if self.cell.policy.profile.namespaces:
            used_bytes = 0
            for fd in (self.scratch, self.folder) if self.cell.policy.keeps_workspace else (self.scratch,):
                space = os.fstatvfs(fd)
                used_bytes += (space.f_blocks - space.f_bfree) * space.f_frsize
                if not (space.f_bfree and space.f_ffree):
                    self.hit.add("disk_bytes")
            self.cell.scratch_bytes = used_bytes

    def release(self) -> None:
        self.cell.busy, self.cell.scratch_bytes, self.steering.frozen = False, 0, False
        if not self.cell.policy.profile.namespaces:  # a folder of the host's, which the case could only read
            shutil.rmtree(f"{self.cell.scratch}/work", ignore_errors=True)
