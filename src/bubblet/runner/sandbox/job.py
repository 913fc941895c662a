"""A Sandbox's long job, from outside: starting it, timing each call, and stopping one that must not go on.

Time, memory and the list of processes come from the kernel. The dispatcher is asked to do the gentle things,
and when it does not, the whole job is killed.
"""

import functools
import marshal
import os
import signal
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from typing import NamedTuple

from bubblet.engine.confine.kernel import monotonic
from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.clock import WallClock
from bubblet.engine.supervise.meters import CgroupMeter
from bubblet.engine.supervise.process import End
from bubblet.engine.supervise.watch import Watch
from bubblet.guest.sandbox import wire
from bubblet.model import Limits
from bubblet.runner.sandbox.pipes import Pipes
from bubblet.runner.sandbox.workspace import Workspace

_PACKAGE = "_bubblet"
_BYTECODE = f"{_PACKAGE}/__pycache__"
_UNCHECKED = (1).to_bytes(12, "little")  # the rest of a .pyc header: do not compare it with the source
_MAIN = f"""import sys
sys.path.insert(0, __file__.rpartition("/")[0])
from {_PACKAGE}.dispatcher import main
del sys.path[0]
main()
"""
_OUR_PROCESSES = 2  # the dispatcher and the interpreter
_START_SECONDS = 60
_GRACE_SECONDS = 2  # for each step of stopping a call, not counting any wait for a core
_SETTLE_SECONDS = 0.2  # a job with nothing to do for this long is frozen
_FROZEN_TICK_SECONDS = 5


class Answer(NamedTuple):
    """How a call ended. Without an `ending` from the dispatcher, the job has ended."""

    ending: tuple[bytes, int, int] | None
    received: Mapping[int, bytes]
    stopped_for: str | None
    cpu_seconds: float
    wall_seconds: float


class SessionJob:
    """Used by one thread, which must always be in `call` or `idle`, since only they enforce the limits."""

    def __init__(
        self, workspace: Workspace, box: Box, limits: Limits, watch: Watch, steer: Callable[[], None]
    ):
        """`steer` is called at each waking, and may pause or kill `process`."""
        self._watch, self._steer = watch, steer
        self.interpreter = 0  # its pid, while it is known to live
        self.replaced_interpreter = False  # whether the last call met a new one
        self._cpu_before = 0.0
        self._resting = self.paused = False
        self._pipes = Pipes(watch, lambda: self.process.kill())
        job = workspace.job(_MAIN, replace(limits, processes=min(limits.processes + _OUR_PROCESSES, 4096)))
        job = job._replace(
            files={**job.files, **_guest()}, folders=(_PACKAGE, _BYTECODE), loopback=job.template.loopback
        )
        self.process = box.start(job, watch, channel=self._pipes.theirs)

    @property
    def has_ended(self) -> bool:
        return self.process.done is not None

    def wait_until_ready(self) -> None:
        if not self._wait(lambda: self._pipes.dispatcher > 0, _START_SECONDS):
            self.process.kill()

    def end(self) -> End:
        """Kill the job if it still runs, and return its account."""
        self.process.kill()
        self._watch.run()
        return self.process.end()

    def look(self) -> bool:
        """Bring the meters up to date. False if the job has ended, or is about to."""
        if not self.has_ended:
            self.process.sample()
        return not (self.has_ended or self.process.killed)

    def own_seconds(self) -> float:
        """The time since the call began, less any wait for a core."""
        return self.process.clock.own_seconds(monotonic(), self.cpu_seconds())

    def elapsed_seconds(self) -> float:
        return self.process.clock.elapsed_seconds(monotonic())

    def cpu_seconds(self) -> float:
        return self.process.cpu_seconds - self._cpu_before

    def has_sent_more_than(self, caps: Mapping[int, int]) -> bool:
        return any(len(self._pipes.received[place]) > cap for place, cap in caps.items())

    def call(
        self,
        request: tuple[object, ...],
        room: Mapping[int, int],
        stop_for: Callable[[], str | None],
        then: bytes,
    ) -> Answer:
        """Make a request, and wait for its end or until `stop_for` gives a reason."""
        pipes, is_code = self._pipes, request[0] == "run_code"
        older = {task.pid for task in self.process.tasks()}
        self._rest(False)
        self._cpu_before, self.process.clock = self.process.cpu_seconds, WallClock(monotonic())
        pipes.begin(room)
        pipes.request(*request, then=then)
        self._run(lambda: bool(pipes.ending or stop_for()))
        reason = None if pipes.ending else stop_for()
        if reason and not self.has_ended:
            self._stop(older, is_code)
        self._note_interpreter()
        if is_code and not (pipes.ending and pipes.ending[0] == wire.RETURNED):
            self.interpreter = 0
        wall_seconds = self.elapsed_seconds()
        ending = pipes.ending if self.look() else None
        return Answer(ending, pipes.finish(), reason, self.cpu_seconds(), wall_seconds)

    def idle(self, until: Callable[[], bool]) -> None:
        """Supervise between calls. A job with no work in the background is frozen, and then costs nothing."""
        while not (until() or self.has_ended):
            seconds = _FROZEN_TICK_SECONDS if (frozen := self._is_frozen()) else _SETTLE_SECONDS
            # A cgroup holds memory and processes by itself. Other meters must look as often as ever.
            tick = seconds if frozen or isinstance(self.process.meter, CgroupMeter) else None
            due = monotonic() + seconds
            self._run(lambda: until() or monotonic() >= due, tick)  # noqa: B023
            if not (until() or self.has_ended):
                ours = (self._pipes.dispatcher, self.interpreter)
                self._rest(all(task.tid in ours for task in self.process.tasks()))

    def _is_frozen(self) -> bool:
        """Whether the kernel has stopped every thread, so that nothing can pass a limit unseen."""
        if not self._resting or self.process.sample():
            return False
        return all(task.stopped for task in self.process.tasks())

    def _rest(self, resting: bool) -> None:
        if resting != self._resting:
            self._resting = resting
            self.process.paused = resting or self.paused
            self.process.check_clock(monotonic(), True, self.process.cpu_seconds)  # which acts on that

    def _stop(self, older: Collection[int], is_code: bool) -> None:
        """Interrupt the call; then kill its processes; then, if it has still not ended, kill the job."""
        pipes = self._pipes
        if is_code and self._wait(lambda: bool(pipes.started or pipes.ending), _GRACE_SECONDS):
            self._note_interpreter()
            if not pipes.ending:
                running = [self.interpreter, *self._newborn(older, is_code)]
                pipes.request("signal", int(signal.SIGINT), running)
                self._wait(lambda: bool(pipes.ending), _GRACE_SECONDS)
        doomed = [self.interpreter] if is_code and not pipes.ending else []
        due = 0.0

        def kill_the_rest() -> bool:
            nonlocal due
            if monotonic() < due:
                return False
            alive = {task.pid for task in self.process.tasks()}
            if victims := [*alive.intersection(doomed), *self._newborn(older, is_code)]:
                pipes.request("signal", int(signal.SIGKILL), victims)
            due = monotonic() + self.process.meter.tick_seconds / 2
            return bool(pipes.ending) and not victims

        if not self._wait(kill_the_rest, _GRACE_SECONDS):
            self.process.kill()
        if doomed:
            pipes.started, self.interpreter = None, 0

    def _newborn(self, older: Collection[int], is_code: bool) -> list[int]:
        """The processes that this call has started, however they have detached themselves."""
        parents = {task.pid: task.parent for task in self.process.tasks()}
        callers = (self._pipes.dispatcher, self.interpreter if is_code else 0)

        def is_newborn(pid: int) -> bool:
            for _ in parents:
                if pid in callers or pid not in parents:
                    break
                if pid in older:
                    return False  # a background process, or its child
                pid = parents[pid]
            return True

        return [pid for pid in parents if pid not in callers and is_newborn(pid)]

    def _note_interpreter(self) -> None:
        if started := self._pipes.started:
            self.interpreter, self.replaced_interpreter = started[0], bool(started[1])

    def _wait(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Whether `condition` came true in time. A paused job gets no time, since it could do nothing."""
        deadline, met = self.own_seconds() + seconds, list[bool]()

        def is_over() -> bool:
            met[:] = [condition()]
            return met[0] or self.own_seconds() > deadline or (self.paused and self._pipes.dispatcher > 0)

        self._run(is_over)
        return any(met)

    def _run(self, until: Callable[[], bool], tick_seconds: float | None = None) -> None:
        def steer() -> bool:
            self._steer()
            if self._pipes.held_up:  # time in which we were the slow side is not charged to the call
                self._pipes.held_up = False
                self.process.clock.note(monotonic(), idle=False, paused=self.paused)
            self.process.paused = self._resting or (self.paused and self._pipes.dispatcher > 0)
            return until()

        self._watch.run(steer, tick_seconds)


@functools.cache
def _guest() -> Mapping[str, bytes]:
    """The dispatcher's files, with our bytecode. A Python of another version ignores that, and compiles."""
    folder, files = os.path.dirname(wire.__file__), {}
    for name in os.listdir(folder):
        if name.endswith(".py"):
            loader = SourceFileLoader(name, f"{folder}/{name}")
            files[f"{_PACKAGE}/{name}"] = loader.get_data(loader.path)
            cached = f"{_BYTECODE}/{name.removesuffix('.py')}.{sys.implementation.cache_tag}.pyc"
            files[cached] = MAGIC_NUMBER + _UNCHECKED + marshal.dumps(loader.get_code(name))
    return files
