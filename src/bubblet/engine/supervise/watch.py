"""Supervising running jobs: waiting on their descriptors, and looking at their limits at every tick."""

import select
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

from bubblet.engine.confine.kernel import monotonic
from bubblet.engine.host.descriptors import Descriptors
from bubblet.model.errors import SandboxError

if TYPE_CHECKING:
    from bubblet.engine.supervise.process import Process

_BRIEF_SECONDS = 0.004  # a job that fills a pipe, or makes a call that we must answer, can stall this long


class Watch:
    """One thread's view of the jobs that it has started. Leaving its block kills any that still run.

    Jobs on one watch work together: while one of them wants a core, no wall clock among them runs.
    """

    def __init__(self) -> None:
        self.processes: list[Process] = []
        self.descriptors = Descriptors()
        self._events = select.poll()
        self._handlers: dict[int, Callable[[int], object]] = {}
        self._releases: list[Callable[[], None]] = []
        self._next_tick = 0.0

    def add(self, fd: int, handler: Callable[[int], object], events: int = select.POLLIN) -> None:
        """Call `handler` with the poll events whenever `fd` is readable, or has these `events`."""
        self._handlers[fd] = handler
        self._events.register(fd, events)

    def remove(self, fd: int) -> None:
        if self._handlers.pop(fd, None):
            self._events.unregister(fd)

    def on_close(self, release: Callable[[], None]) -> None:
        self._releases.append(release)

    def run(self, steer: Callable[[], object] = bool, tick_seconds: float | None = None) -> None:
        """Supervise until every job has ended, or `steer`, which is called at each waking, returns true."""
        interval = tick_seconds or min([process.meter.tick_seconds for process in self.processes])
        if not self._next_tick:  # most end so soon that we need to wake only once, and not for their output
            self._next_tick = monotonic() + interval
            self._wait(_BRIEF_SECONDS)
        for process in self.processes:
            process.attend()
        self._next_tick = min(self._next_tick, monotonic() + interval)  # the last run's may be longer
        while not (all(process.done for process in self.processes) or steer()):
            if (now := monotonic()) >= self._next_tick:
                self._next_tick = now + interval
                self._tick(now)
            self._wait(min(self._next_tick - now, interval))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        try:
            while self._releases:
                self._releases.pop()()
        finally:
            self.descriptors.close()
            self._handlers.clear()  # they refer back to us, and the output must not wait for a collection
            self.processes.clear()
        if isinstance(error, OSError):
            raise SandboxError(f"could not run a case: {error}") from error

    def _wait(self, timeout_seconds: float) -> None:
        for fd, event in self._events.poll(timeout_seconds * 1000):
            if handler := self._handlers.get(fd):
                handler(event)

    def _tick(self, now: float) -> None:
        running = [process for process in self.processes if not process.done]
        waiting = [process.sample() for process in running]
        cpu_seconds = sum([process.cpu_seconds for process in self.processes])
        for process in running:
            process.check_clock(now, not any(waiting), cpu_seconds)
