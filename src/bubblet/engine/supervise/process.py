"""One running job: its streams, its meter, and its end."""

import functools
import os
import select
import signal
from _socket import MSG_DONTWAIT
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from bubblet.engine.confine import wire
from bubblet.engine.confine.kernel import O_PATH, collect_sockets, monotonic
from bubblet.engine.host.descriptors import sealed_file
from bubblet.engine.policy.jobs import Job
from bubblet.engine.policy.policy import Policy
from bubblet.engine.supervise import sockets
from bubblet.engine.supervise.calls import Call, Observer, observed, report_no_lock, serve_call
from bubblet.engine.supervise.clock import WallClock
from bubblet.engine.supervise.files import collect
from bubblet.engine.supervise.forkserver import ForkServer, ServerDiedError, StepFailedError, fields_of
from bubblet.engine.supervise.meters import CgroupMeter, ProcMeter
from bubblet.engine.supervise.planning import PlanFile
from bubblet.engine.supervise.procfs import Processes, Task
from bubblet.engine.supervise.scratch import Scratch
from bubblet.engine.supervise.streams import Stream
from bubblet.engine.supervise.watch import Watch
from bubblet.model.errors import SandboxError

_SETUP_SECONDS = 300  # only for a host that has stalled


class End(NamedTuple):
    """How a job ended, by the kernel's account. Every process of it is dead."""

    code: int  # the exit status, or minus the signal
    stopped: bool  # whether we killed it at the caller's wish
    limits_hit: frozenset[str]
    stdout: bytes
    stderr: bytes
    cpu_seconds: float
    wall_seconds: float
    own_seconds: float  # the wall time without the waiting for a core
    memory_bytes: int
    largest_allocation_bytes: int  # of those that are large enough to be heard of


class Process:
    """What `Box.start` gives. The limits are enforced for as long as its watch runs."""

    def __init__(
        self,
        policy: Policy,
        job: Job,
        plan: PlanFile,
        server: ForkServer,
        meter: CgroupMeter | ProcMeter,
        scratch: Scratch,
        watch: Watch,
        observer: Observer | None,
    ) -> None:
        self.job, self.meter, self.cpu_seconds = job, meter, 0.0
        self.stdout = Stream(job.limits.output_bytes, watch.descriptors, for_other_user=policy.own_uids)
        self.stderr = Stream(job.limits.output_bytes, watch.descriptors, for_other_user=policy.own_uids)
        self.paused = False  # set it from any thread; it takes effect at the next tick
        self.done: tuple[Any, ...] | None = None
        self.accounted = False
        self._policy, self._plan, self._server, self._scratch = policy, plan, server, scratch
        self._watch, self._observer = watch, observer
        self._hit: set[str] = set()
        self._killed = self._stopped = self._frozen = self._drained = False
        self._processes: Processes | None = None  # set, with what follows, once the job is confined
        self._folders: list[int] = []
        self._network: list[int] = []
        self._listener: int | None = None
        self._watching = False
        self._largest_allocation_bytes = 0
        self.clock = WallClock(monotonic())

    def launch(self, stdin: bytes | int, stdout: int | None, channel: Sequence[int]) -> None:
        if isinstance(stdin, bytes):
            stdin = self._watch.descriptors.add(sealed_file([stdin]))
        streams = stdin, self.stdout.writer if stdout is None else stdout, self.stderr.writer
        plan, *bytecode = self._plan.fds
        self._server.send(self._plan.request, [plan, *self.meter.join_fds, *streams, *channel, *bytecode])
        self._watch.processes.append(self)
        self._watch.add(self._server.control.fileno(), self._on_done)
        if self._observer:
            self._watch.add(self._server.report.fileno(), lambda _: self.attend())

    def kill(self, limit: str | None = None) -> None:
        """End it, for passing this limit or for no fault of its own. It has ended once it is `done`."""
        if not (self._killed or self.done):
            self._killed, self._stopped = True, limit is None
            self._hit.update([limit] if limit else [])
            self._server.send(wire.KILL, [])

    @property
    def killed(self) -> bool:
        return self._killed

    def tasks(self) -> list[Task]:
        """Its living threads, with the ids that it knows them by."""
        return self._processes.tasks() if self._processes and not self.done else []

    def sample(self) -> bool:
        """Measure it, and kill it if it has passed a limit. True if it waits for a core, or for us."""
        self.attend()
        if self._killed:
            return True
        if (processes := self._processes) is None:
            if self.clock.elapsed_seconds(monotonic()) > _SETUP_SECONDS:
                raise SandboxError(f"a case was still not confined after {_SETUP_SECONDS} s")
            return True
        waiting, self._drained = self._drained or processes.wants_core(), False
        overfull = self._measure_scratch(processes)
        self.cpu_seconds, out_of_memory = self.meter.sample(processes, *self._socket_bytes())
        if out_of_memory:
            self.kill("memory_bytes")
        elif self.cpu_seconds > self.job.limits.cpu_seconds:
            self.kill("cpu_seconds")
        elif overfull:
            self.kill("disk_bytes")
        return waiting

    def check_clock(self, now: float, idle: bool, cpu_seconds: float) -> None:
        if self._killed or self._processes is None:
            return
        self.clock.note(now, idle=idle, paused=self._frozen)
        if (paused := self.paused) or self._frozen:  # again at each tick, in case one process woke another
            self._server.send(wire.STOP if paused else wire.CONTINUE, [])
        self._frozen = paused
        if self.clock.own_seconds(now, cpu_seconds) >= self.job.limits.effective_wall_seconds:
            self.kill("wall_seconds")

    def end(self) -> End:
        """Its account, to be taken once it is `done`."""
        if self.done is None:
            raise SandboxError("a case was scored before it had ended")
        ended, status, user, user_micro, system, system_micro, resident_kib = self.done
        self._read_reports(to_the_end=status != 0)  # a step that fails after the report ends in a status
        if not self._scratch.place.workspace:  # through which a job that still runs may have been given one
            self.collect_sockets()
        stdout, stderr = self.stdout.finish(), self.stderr.finish()
        usage = self.meter.final(user + system + (user_micro + system_micro) / 1e6, resident_kib * 1024)
        code, hit, limits = os.waitstatus_to_exitcode(status), self._hit, self.job.limits
        if self._processes:
            self._measure_scratch(None)
        elif code == -signal.SIGSYS:
            raise StepFailedError("a system call filter killed a case before it was confined", code="SIGSYS")
        elif not (self._killed or usage.out_of_memory):
            raise ServerDiedError(f"a case died with status {status} before it was confined")
        wall_seconds = self.clock.elapsed_seconds(ended)
        if hit and wall_seconds < limits.effective_wall_seconds and code != -signal.SIGKILL:
            hit.discard("wall_seconds")  # it had ended in time, and we were late to hear
        for name, passed in (
            ("cpu_seconds", usage.cpu_seconds > limits.cpu_seconds),
            ("memory_bytes", usage.out_of_memory),
            ("processes", usage.refused_processes),
            ("output_bytes", self.stdout.room < 0 or self.stderr.room < 0),
            ("disk_bytes", code == -signal.SIGXFSZ),
        ):
            if passed:
                hit.add(name)
        self.accounted = True
        return End(
            code,
            self._stopped and code == -signal.SIGKILL,
            frozenset(hit),
            stdout,
            stderr,
            usage.cpu_seconds,
            wall_seconds,
            self.clock.own_seconds(ended, usage.cpu_seconds),
            usage.memory_bytes,
            self._largest_allocation_bytes,
        )

    def collect_sockets(self) -> None:
        """Once it is `done`, wait until its own network is empty. Its server sees only to a shared one."""
        if self._network:
            collect_sockets(table := self._network[1], os.pread(table, 4096, 0).index(b"\n") + 1)

    def collect(self, paths: Iterable[str], most_bytes: int) -> tuple[dict[str, bytes], bool]:
        """Files from its own folder, and whether they all fitted. Only after its `end`."""
        if not self.accounted:
            raise SandboxError("files were asked of a case that may still be running")
        return collect(self._folders[0], paths, most_bytes) if self._folders else ({}, True)

    def attend(self) -> None:
        """Start to listen to what a job that ends at once never needs us for."""
        if self.done:
            return
        self._read_reports()
        if not self._watching:
            self._watching = True
            self._watch.add(self._server.ended, self._on_done)
            self._watch.add(self._server.report.fileno(), lambda _: self.attend())
            for stream in (self.stdout, self.stderr):
                self._watch.add(stream.reader, functools.partial(self._on_output, stream))
        if self._listener is not None:
            self._watch.add(self._listener, functools.partial(self._on_call, self._listener))
            self._listener = None

    def _on_done(self, _: int) -> None:
        self.done = self._server.expect(wire.DONE)
        for fd in (self._server.control.fileno(), self._server.report.fileno(), self._server.ended):
            self._watch.remove(fd)

    def _on_output(self, stream: Stream, _: int) -> None:
        self._drained |= stream.drain()
        if stream.room < 0:
            self._watch.remove(stream.reader)
            self.kill("output_bytes")

    def _on_call(self, listener: int, event: int) -> None:
        if event & select.POLLIN and self._processes:
            serve_call(listener, self._processes.proc, self._decide)
        else:
            self._watch.remove(listener)

    def _decide(self, call: Call) -> int | None:
        if call.name == "mmap":
            self._largest_allocation_bytes = max(self._largest_allocation_bytes, call.arguments[1])
            return None
        if call.name == "fcntl":
            return report_no_lock(call) if self._server.inert_locks else None
        refusal = observed(call, self._observer) if self._observer else None
        return self._scratch.emulate(call) if call.name in self._scratch.emulated else refusal

    def _read_reports(self, *, to_the_end: bool = True) -> None:
        """Take what the case said while it was still ours: that it is confined, or which step failed."""
        while to_the_end or self._processes is None:
            try:
                message, fds = wire.receive(self._server.report, MSG_DONTWAIT)
            except BlockingIOError:
                return
            self._watch.descriptors += fds
            if not message:
                raise ServerDiedError("the fork server died")
            if message[:1] == wire.CALL_FAILED:
                self._on_failed_call(*fields_of(message, wire.CALL_FAILED))
                continue
            pid, seconds, nanoseconds = fields_of(message, wire.READY)
            self._listener = fds.pop() if self._policy.listens else None
            if not self._policy.own_root:  # what a server imports could send any folder of the host's
                place = self._scratch.place
                paths = "/proc", place.scratch, place.workspace or place.scratch
                flags = O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY
                fds = [self._watch.descriptors.add(os.open(path, flags)) for path in paths]
            proc, scratch, folder, *self._network = fds
            self._folders = [scratch, folder] if self._scratch.place.workspace else [scratch]
            self._processes = Processes(proc, self._server.ledger, None if self._policy.own_root else pid)
            self.clock = WallClock(seconds + nanoseconds / 1e9)

    def _on_failed_call(self, index: int, error: int) -> None:
        failure, command = self._plan.failure(index, error), self.job.argv[0]
        if failure.step != "execute" or command.startswith(("/", "{")):  # a toolchain's, so the fault is ours
            raise failure
        self.stderr.content.write(os.fsencode(f"cannot execute {command}: {os.strerror(error)}\n"))

    def _measure_scratch(self, processes: Processes | None) -> bool:
        full, overfull = self._scratch.measure(self.job, self._folders, processes)
        if full:
            self._hit.add("disk_bytes")
        return overfull

    def _socket_bytes(self) -> tuple[int, int]:
        """What its Unix sockets may hold, and what its IP sockets do."""
        if self._network:
            full = sockets.full_bytes(self._network[0])
            # To list even an empty network, the kernel spends milliseconds on the whole host's table.
            return full, full and sockets.queued_bytes(self._network[2:])
        if self._policy.own_root and isinstance(self.meter, ProcMeter):
            return sockets.full_bytes_in_network_of(self._server.keeper.pid), 0
        return self._scratch.sockets * sockets.buffer_bytes(), 0
