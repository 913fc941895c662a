"""Tests are read in a sandbox, once for all the solutions that they judge. What that gives is kept here."""

import hashlib
import threading
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bubblet.judging.backend import Backend
from bubblet.judging.futures import ready, then, watched
from bubblet.judging.harness import Call, Transcript, local_runner, submit_alone
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError

_KEPT_BYTES = 64 * MIB


class Plan(NamedTuple):
    """`packed` is for the sandbox, and is never unpacked here. `shared` tests need the solution's process."""

    packed: bytes
    shared: bool


class _Plans:
    """One runner's, since they hold its interpreter's bytecode. The oldest make room."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pending: dict[bytes, Future[Plan]] = {}
        self.kept: dict[bytes, Plan] = {}
        self._bytes = 0

    def settle(self, key: bytes, done: Future[Plan]) -> None:
        with self.lock:
            del self.pending[key]
            if not done.cancelled() and not done.exception():
                self.kept[key] = done.result()
                self._bytes += len(done.result().packed)
            while self._bytes > _KEPT_BYTES:
                self._bytes -= len(self.kept.pop(next(iter(self.kept))).packed)


_PLANS: WeakKeyDictionary[Backend, _Plans] = WeakKeyDictionary()


def plan_of(
    runner: Backend, tests: str, setup: str, names: list[str] | None, limits: Limits, group: str
) -> Future[Plan]:
    """The future raises InputError if the tests are broken, or cannot fail."""
    local_runner(runner)
    plans = _PLANS.get(runner) or _PLANS.setdefault(runner, _Plans())
    key = hashlib.sha256(
        f"{len(tests)} {len(setup)} {tests}{setup}{names}".encode(errors="surrogatepass")
    ).digest()
    start: Future[None] = Future()  # so that the runner is not called with the lock held

    def read(_: None) -> Future[Plan]:
        cpu_seconds = max(limits.cpu_seconds, 10)
        roomy = replace(limits, cpu_seconds=cpu_seconds, wall_seconds=None, output_bytes=2 * _KEPT_BYTES)
        call = Call("planning.read_tests", [tests, setup, names])
        return then(submit_alone(runner, call, roomy, group), _plan)

    with plans.lock:
        if plan := plans.kept.get(key):
            return ready(plan)
        if future := plans.pending.get(key):
            return watched(future)
        future = plans.pending[key] = then(start, read)
    future.add_done_callback(lambda done: plans.settle(key, done))
    start.set_result(None)
    return watched(future)


def _plan(transcript: Transcript) -> Plan:
    if transcript.ending[0] not in ("finished", "shared"):
        raise InputError(f"the tests are too large to read: {transcript.judged().detail}")
    return Plan(bytes.fromhex(transcript.said("plan")[0]), transcript.ending[0] == "shared")
