"""The queue in front of the slots."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from operator import attrgetter
from typing import Any

from bubblet.engine.confine.kernel import monotonic
from bubblet.engine.opening import Engine
from bubblet.engine.policy.jobs import Template
from bubblet.model.errors import BubbletError
from bubblet.runner.slots import Budget, Slot

# Twice what a fork server takes to start. A slot that would need one joins in only after this long.
_WORTH_HELPING_SECONDS = 0.1
_SHARE_HAD = attrgetter("running", "seconds")


Step = Callable[[Slot], "Iterable[Step] | None"]
"""Something for a slot to do. It may return further steps, which other slots can share."""


class Work:
    """Steps, and the future that gets `result()` when they are all done. Cancelling that kills them."""

    def __init__(self, steps: Iterable[Step], result: Callable[[], Any], *, awaited: bool = True) -> None:
        self.awaited = awaited  # whether leaving the runner's `with` block waits for it
        self.steps = deque(steps)
        self.result = result
        self.template: Template | None = None
        self._ended = ended = list[None]()  # the future must not refer back to us
        self.future: Future[Any] = Future()
        self.future.add_done_callback(lambda _: ended.append(None))
        self.owner: object = None  # kept alive, and so open, until the work is settled
        self.running = 0
        self.began = 0.0
        self.error: BaseException | None = None

    @property
    def cancelled(self) -> bool:
        return bool(self._ended)

    def cancel(self) -> None:
        self._ended.append(None)

    def settle(self) -> None:
        # The future stays pending until now, which is what lets it be cancelled while it runs.
        if self.cancelled and not self.error:
            self.future.cancel()
        if self.future.set_running_or_notify_cancel():
            try:
                if self.error:
                    raise self.error
                result = self.result()
            except BaseException as error:
                self.future.set_exception(error)
            else:
                self.future.set_result(result)
        self.owner = self.result = None  # type: ignore[assignment]  # frees the inputs without a collection


class _Group:
    """One client's work, oldest first, and how much of the slots it has and has had."""

    def __init__(self, name: str, seconds: float) -> None:
        self.name, self.seconds, self.running = name, seconds, 0
        self.queue = OrderedDict[Work, None]()

    def pick(self, slot: Slot) -> Work | None:
        """The oldest work that nobody is on, or else a share of the oldest."""
        shared = None
        for work in self.queue:  # passes over at most one work for each other slot
            if work.steps and not work.running:
                return work
            if work.steps and not shared:
                worthwhile = slot.has(work.template) or monotonic() - work.began > _WORTH_HELPING_SECONDS
                shared = work if worthwhile else None
        return shared


class Scheduler:
    """Gives each free slot one step, from the group that has had least."""

    def __init__(self, engine: Engine, slots: int, most_servers: int, budget: Budget) -> None:
        self._engine, self._slots, self._most_servers, self._budget = engine, slots, most_servers, budget
        self._lock = threading.Lock()
        self._emptied = threading.Condition(self._lock)
        self._groups: dict[str, _Group] = {}  # only those with work
        self._unsettled = 0
        self._idle: list[threading.Condition] = []  # a stack, so that light load stays on warm slots
        self._threads: list[threading.Thread] = []
        self._closed = False

    def add(self, work: Work, group: str) -> None:
        with self._lock:
            if self._closed:
                raise BubbletError("this runner is closed")
            if group not in self._groups:  # level with the others: having been idle earns no credit
                self._groups[group] = _Group(
                    group, min((g.seconds for g in self._groups.values()), default=0)
                )
            self._wake()  # first, since it can fail; the slot that it wakes waits for the lock
            self._groups[group].queue[work] = None
            self._unsettled += work.awaited

    def started(self) -> dict[str, int]:
        """For each group, how many of its unfinished works have had a slot."""
        with self._lock:
            return {name: sum(bool(w.began) for w in group.queue) for name, group in self._groups.items()}

    def drain(self) -> None:
        with self._lock:
            self._emptied.wait_for(lambda: not self._unsettled)

    def close(self) -> None:
        """Cancel all work, and return when its processes are dead and the host is tidy."""
        if threading.current_thread() in self._threads:  # from a callback: a slot cannot wait for itself
            threading.Thread(target=self.close).start()
            return
        with self._lock:
            self._closed = True
            for work in self._works():
                work.cancel()
            for waiting in self._idle:
                waiting.notify()
        for thread in self._threads:
            thread.join()
        self._engine.close()

    def _wake(self) -> None:
        if self._idle:
            self._idle.pop().notify()
        elif len(self._threads) < self._slots and not self._closed:
            slot = Slot(
                self._engine,
                self._budget,
                [] if self._threads else self._engine.boxes[:1],
                self._most_servers,
            )
            thread = threading.Thread(target=self._serve, args=(slot,), name="bubblet-slot", daemon=True)
            try:
                thread.start()
                self._threads.append(thread)
            except RuntimeError:  # the host has no thread to give, so make do with the slots we have
                if not self._threads:
                    raise

    def _serve(self, slot: Slot) -> None:
        waiting = threading.Condition(self._lock)
        while self._step(slot, waiting):
            pass

    def _step(self, slot: Slot, waiting: threading.Condition) -> bool:
        with self._lock:
            while (picked := self._pick(slot)) is None:
                if self._closed:
                    return False
                self._idle.append(waiting)
                waiting.wait(_WORTH_HELPING_SECONDS / 4 if self._has_steps() else None)
                if waiting in self._idle:
                    self._idle.remove(waiting)
            (group, work), began = picked, monotonic()
            step = work.steps.popleft()
            work.running += 1
            group.running += 1
            work.began = work.began or began
            if (self._idle or len(self._threads) < self._slots) and self._has_steps():
                self._wake()
        more = None
        try:
            more = None if work.cancelled else step(slot)
        except BaseException as error:
            work.error = work.error or error
            work.cancel()
        with self._lock:
            work.running -= 1
            group.running -= 1
            group.seconds += monotonic() - began
            work.steps.extend(more or ())
            if work.cancelled:
                work.steps.clear()
            if work.steps or work.running:
                return True
            del group.queue[work]
            if not group.queue:
                del self._groups[group.name]
        work.settle()
        with self._lock:
            self._unsettled -= work.awaited
            self._emptied.notify_all()
        return True

    def _works(self) -> Iterator[Work]:
        return (work for group in self._groups.values() for work in group.queue)

    def _has_steps(self) -> bool:
        return any(work.steps for work in self._works())

    def _pick(self, slot: Slot) -> tuple[_Group, Work] | None:
        for group in sorted(self._groups.values(), key=_SHARE_HAD):
            if work := group.pick(slot):
                return group, work
        return None
