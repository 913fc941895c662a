"""Performing a Sandbox's calls in its long job, replacing that when it ends, and keeping its totals."""

import errno
import os
import signal
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace

from bubblet.engine.policy import profiles
from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.process import End
from bubblet.engine.supervise.watch import Watch
from bubblet.guest.sandbox import wire
from bubblet.model import Case, Limits, Outcome
from bubblet.model.errors import BubbletError
from bubblet.model.files import LARGEST_CONTENT_BYTES
from bubblet.model.sandbox.calls import CodeCall, CommandCall, ReadCall, WriteCall
from bubblet.model.sandbox.results import CodeResult
from bubblet.runner.outcomes import case_of
from bubblet.runner.sandbox.job import Answer, SessionJob
from bubblet.runner.sandbox.results import parse_results
from bubblet.runner.sandbox.workspace import Workspace

_DAY_SECONDS = 86_400
_FILE_SECONDS = 30
_ERROR_BYTES = 64 << 10  # room for a traceback, however small the limit on output
_NO_PROCESS = (errno.EAGAIN, errno.EMFILE, errno.ENOMEM)
_UNWANTED = "unwanted"  # a reason to stop that is no limit


class RefusedError(Exception):
    """Carries what a call should raise, since an OSError that passes through a watch is our own fault."""


class Calls:
    """Used by one thread. Others may set `paused` and `closing`, and then call what `on_watch` arranged."""

    def __init__(self, workspace: Workspace, limits: Limits, on_watch: Callable[[Watch], None]) -> None:
        self.paused = self.closing = False
        self._workspace, self._limits, self._on_watch = workspace, limits, on_watch
        self._box: Box | None = None
        self._job: SessionJob | None = None
        self._watched = ExitStack()
        self._spent_seconds, self._spent_bytes = 0.0, 0  # the first is for jobs that have ended
        self._has_state = self._lost_state = False

    def perform(
        self, call: CodeCall | CommandCall | ReadCall | WriteCall, unwanted: Callable[[], bool]
    ) -> object:
        match call:
            case CodeCall():
                return self._run_code(call, unwanted)
            case CommandCall():
                return self._run_command(call, unwanted)
            case ReadCall(path, most):
                ample = min(max(self._limits.disk_bytes, self._limits.output_bytes), LARGEST_CONTENT_BYTES)
                most = ample if most is None else most
                return self._use_file("read_file", path, (most,), {wire.STDOUT: most})
            case WriteCall(path, content):
                if len(content) > self._limits.disk_bytes:
                    raise RefusedError(_os_error(errno.ENOSPC, path))
                is_mount = self._workspace.engine.policy.profile.scratch is profiles.TMPFS
                quota = None if is_mount else self._limits.disk_bytes
                self._use_file("write_file", path, (len(content), quota), {}, content)
                return None

    def acknowledge_loss(self) -> None:
        """The caller has been told that the state was lost."""
        self._lost_state = False

    def idle(self, until: Callable[[], bool]) -> None:
        """Supervise the job, if there is one, until that is true or the job ends."""
        if self._job:
            self._job.idle(until)
            if self._job.has_ended:
                self.end_job()

    def end_job(self) -> End | None:
        if not self._job:
            return None
        end = self._job.end()
        if not self._workspace.is_marked:  # so that none is left for the next Sandbox
            self._job.process.collect_sockets()
        self._job.process.cpu_seconds = end.cpu_seconds
        self.abandon_job(None)
        return end

    def abandon_job(self, fault: BaseException | None) -> None:
        """Leave the job's watch, which kills whatever still runs. An OSError is raised as SandboxError."""
        self._spent_seconds, self._job = self._cpu_seconds(), None
        self._lose_state()
        self._watched.__exit__(type(fault) if fault else None, fault, None)

    def _run_code(self, call: CodeCall, unwanted: Callable[[], bool]) -> CodeResult:
        cap = self._limits.output_bytes
        caps = {wire.STDOUT: cap, wire.STDERR: cap, wire.RESULTS: cap + _ERROR_BYTES}
        case, answer = self._run(("run_code", call.code), caps, call.timeout, unwanted)
        results = parse_results(answer.received[wire.RESULTS] if answer else b"", cap)
        if answer and (job := self._job):
            if job.replaced_interpreter or not job.interpreter:
                self._lose_state()
            self._has_state = bool(job.interpreter)
        if answer and not self._has_state and not (answer.ending and answer.ending[0] == wire.FAILED):
            self._lost_state = True  # at the least, what this call had set
        outcome, hit = case.outcome, case.limits_hit
        if outcome == Outcome.OK and not results.fitted:
            outcome, hit = Outcome.OUTPUT_LIMIT, (*hit, "output_bytes")
        elif outcome == Outcome.OK and results.error and results.error.name.endswith("MemoryError"):
            outcome, hit = Outcome.MEMORY_LIMIT, (*hit, "memory_bytes")
        elif outcome == Outcome.OK and (results.error or not self._has_state):
            outcome = Outcome.RUNTIME_ERROR
        return CodeResult(
            outcome,
            case.stdout,
            case.stderr,
            results.value,
            results.error,
            results.displays,
            not self._lost_state,
            hit,
            case.cpu_seconds,
            case.wall_seconds,
        )

    def _run_command(self, call: CommandCall, unwanted: Callable[[], bool]) -> Case:
        env = {_encode(name): _encode(value) for name, value in call.env.items()}
        request = ("run_command", [*map(_encode, call.argv)], call.stdin, _encode(call.cwd), env)
        caps = dict.fromkeys((wire.STDOUT, wire.STDERR), self._limits.output_bytes)
        case, answer = self._run(request, caps, call.timeout, unwanted)
        if (
            answer
            and answer.ending
            and answer.ending[0] == wire.FAILED
            and answer.ending[1] not in _NO_PROCESS
        ):
            raise RefusedError(_os_error(answer.ending[1], call.cwd))
        return case

    def _run(
        self,
        request: tuple[object, ...],
        caps: Mapping[int, int],
        timeout: float | None,
        unwanted: Callable[[], bool],
    ) -> tuple[Case, Answer | None]:
        """Run code or a command under the limits for one call, unless the Sandbox has spent its totals."""
        if spent := self._spent_totals():
            return Case(Outcome.SKIPPED, limits_hit=spent), None
        job, limits = self._ready(), self._limits

        def stop_for() -> str | None:
            if job.has_sent_more_than(caps):
                return "output_bytes"
            if timeout is None and job.cpu_seconds() > limits.cpu_seconds:
                return "cpu_seconds"
            if timeout is None and job.own_seconds() >= limits.effective_wall_seconds:
                return "wall_seconds"
            if timeout is not None and job.elapsed_seconds() >= timeout:
                return "wall_seconds"
            return _UNWANTED if unwanted() else None

        room = {place: cap + 1 for place, cap in caps.items()}  # one byte more shows that it did not fit
        answer = job.call((*request, room), room, stop_for, b"")
        self._spent_bytes += sum(map(len, answer.received.values()))
        return self._case_of(answer, caps), answer

    def _case_of(self, answer: Answer, caps: Mapping[int, int]) -> Case:
        stdout, stderr = (answer.received[place][: caps[place]] for place in (wire.STDOUT, wire.STDERR))
        hit = {answer.stopped_for} - {None, _UNWANTED}
        hit |= {"output_bytes" for place, cap in caps.items() if len(answer.received[place]) > cap}
        kind, code, peak_kib = answer.ending or (b"", -signal.SIGKILL, 0)
        peak_bytes, totals = peak_kib << 10, tuple[str, ...]()
        if kind == wire.FAILED:
            stderr, code = f"could not start a process: {os.strerror(code)}\n".encode(), 126
            hit.add("processes")
        elif not answer.ending and (end := self.end_job()):
            hit |= end.limits_hit
            peak_bytes, totals = end.memory_bytes, self._spent_totals()
        stopped = answer.stopped_for == _UNWANTED or (self.closing and not answer.ending)
        seconds = answer.cpu_seconds, answer.wall_seconds, answer.wall_seconds
        end = End(code, stopped, frozenset(filter(None, hit)), stdout, stderr, *seconds, peak_bytes, 0)
        case = case_of(end, self._limits)
        return replace(case, limits_hit=(*case.limits_hit, *totals))

    def _use_file(
        self,
        method: str,
        path: str,
        sizes: tuple[int | None, ...],
        room: Mapping[int, int],
        content: bytes = b"",
    ) -> bytes:
        """Make a request about a file. If the job ends under it, which others can cause, try a new one."""
        for _ in range(2):
            job = self._ready()

            def stop_for() -> str | None:
                return "wall_seconds" if job.own_seconds() > _FILE_SECONDS else None  # noqa: B023

            answer = job.call((method, _encode(path), *sizes), room, stop_for, content)
            if answer.ending and answer.ending[0] == wire.FAILED:
                raise RefusedError(_os_error(answer.ending[1], path))
            if answer.ending:
                return answer.received[wire.STDOUT]
            end = self.end_job()
            if self.closing:
                break
        hit = end.limits_hit if end else frozenset()
        number = errno.ENOMEM if "memory_bytes" in hit else errno.ENOSPC if "disk_bytes" in hit else errno.EIO
        raise RefusedError(
            BubbletError("this sandbox is closed") if self.closing else _os_error(number, path)
        )

    def _ready(self) -> SessionJob:
        """The job, or a new one if it has ended. That may end too, as its first call will find."""
        if self._job and not self._job.look():
            self.end_job()
        if not self._job:
            left = self._limits.total_seconds - self._spent_seconds
            # With no time left, no more code runs, and the job serves only files.
            cpu_seconds = min(max(left, 0.001), _DAY_SECONDS) if left > 0 else _DAY_SECONDS
            limits = replace(self._limits, cpu_seconds=cpu_seconds, wall_seconds=7 * _DAY_SECONDS)
            self._box = self._workspace.usable(self._box)
            watch = self._watched.enter_context(Watch())
            self._on_watch(watch)
            self._job = SessionJob(self._workspace, self._box, limits, watch, self._steer)
            self._job.wait_until_ready()
        return self._job

    def _steer(self) -> None:
        if self._job:
            self._job.paused = self.paused
            if self.closing:
                self._job.process.kill()

    def _lose_state(self) -> None:
        self._lost_state |= self._has_state
        self._has_state = False

    def _cpu_seconds(self) -> float:
        return self._spent_seconds + (self._job.process.cpu_seconds if self._job else 0)

    def _spent_totals(self) -> tuple[str, ...]:
        out_of_time = self._cpu_seconds() >= self._limits.total_seconds
        out_of_room = self._spent_bytes >= self._limits.total_output_bytes
        return ("total_seconds",) * out_of_time + ("total_output_bytes",) * out_of_room


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _os_error(number: int, path: str) -> OSError:
    return OSError(number, "Not a regular file" if number == errno.EINVAL else os.strerror(number), path)
