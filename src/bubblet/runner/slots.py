"""A slot runs one step at a time, within the memory budget that all slots share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from bubblet.engine.opening import Engine
from bubblet.engine.policy.jobs import Template
from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.forkserver import ServerDiedError
from bubblet.engine.supervise.watch import Watch
from bubblet.model.errors import CapacityError, InputError
from bubblet.model.text import format_size

T = TypeVar("T")
_TRIES = 3
_SHARE_FOR_SANDBOXES = 0.75  # so that they cannot shut out every case


class Budget:
    """Memory that running cases may be promised, given out in order of asking."""

    def __init__(self, total_bytes: int) -> None:
        self.total_bytes = self._free_bytes = total_bytes
        self._kept_bytes = 0  # what Sandboxes hold, which no waiting will bring back
        self._turn, self._lock = threading.Lock(), threading.Lock()
        self._returned = threading.Condition(self._lock)

    def check(self, memory_bytes: int) -> None:
        if memory_bytes > self.total_bytes:
            raise InputError(
                f"a memory limit of {format_size(memory_bytes)} is more than this host's budget of "
                f"{format_size(self.total_bytes)}; lower the limit or raise the budget"
            )

    def take(self, memory_bytes: int) -> None:
        with self._turn, self._lock:  # whoever waits keeps the turn, so small cases cannot starve it
            while memory_bytes > self._free_bytes:
                if memory_bytes > self.total_bytes - self._kept_bytes:
                    raise self._full(memory_bytes)
                self._returned.wait()
            self._free_bytes -= memory_bytes

    @contextmanager
    def taken(self, memory_bytes: int) -> Iterator[None]:
        self.take(memory_bytes)
        try:
            yield
        finally:
            self.give_back(memory_bytes)

    @contextmanager
    def kept(self, memory_bytes: int) -> Iterator[None]:
        """Hold memory for a Sandbox's whole life. This waits for running cases, but not for Sandboxes."""
        most = int(self.total_bytes * _SHARE_FOR_SANDBOXES)
        if memory_bytes > most:
            raise InputError(
                f"a Sandbox's memory and disk limits add up to {format_size(memory_bytes)}, and this host's "
                f"budget has {format_size(most)} for Sandboxes; lower the limits or raise the budget"
            )
        with self.taken(memory_bytes):
            with self._lock:
                if self._kept_bytes + memory_bytes > most:
                    raise self._full(memory_bytes)
                self._kept_bytes += memory_bytes
                self._returned.notify()
            try:
                yield
            finally:
                with self._lock:
                    self._kept_bytes -= memory_bytes

    def give_back(self, memory_bytes: int) -> None:
        with self._lock:
            self._free_bytes += memory_bytes
            if self._turn.locked():
                self._returned.notify()

    def _full(self, memory_bytes: int) -> CapacityError:
        return CapacityError(
            f"there is no room for {format_size(memory_bytes)}: open Sandboxes hold "
            f"{format_size(self._kept_bytes)} of this host's budget of {format_size(self.total_bytes)}; "
            "close some, lower the limits or raise the budget"
        )


class Slot:
    """One thread's box, and a second for when it runs two programs."""

    def __init__(self, engine: Engine, budget: Budget, boxes: list[Box], most_servers: int) -> None:
        self._engine, self._budget, self._boxes, self._most_servers = engine, budget, boxes, most_servers

    def has(self, template: Template | None) -> bool:
        return bool(self._boxes) and template in self._boxes[0].servers

    def box(self, number: int = 0) -> Box:
        while len(self._boxes) <= number:
            self._boxes.append(self._engine.new_box(*self._boxes[:1]))
        self._boxes[number].most_servers = self._most_servers
        return self._boxes[number]

    def run(self, memory_bytes: int, attempt: Callable[[Watch], T]) -> T:
        """Make an attempt once there is memory for it, and again if a fork server dies under it."""
        self._budget.take(memory_bytes)
        try:
            for _ in range(_TRIES - 1):
                try:
                    with Watch() as watch:
                        return attempt(watch)
                except ServerDiedError:
                    continue
            with Watch() as watch:
                return attempt(watch)
        finally:
            self._budget.give_back(memory_bytes)
