"""Tests are read in a sandbox, once for all the solutions that they judge. What that gives is kept here."""

import threading
from collections.abc import Iterable
from concurrent.futures import Future
from dataclasses import replace
from hashlib import sha256
from typing import NamedTuple
from weakref import WeakKeyDictionary

from bubblet.guest.tests.wire import SIMPLE
from bubblet.judging.backend import Backend
from bubblet.judging.comparison import one_line
from bubblet.judging.futures import ready, then, watched
from bubblet.judging.harness import Call, Transcript, local_runner, submit_alone
from bubblet.judging.tables import Table
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError

_KEPT_BYTES = 64 * MIB
_SMALL_CHARACTERS = 8000


class Tests(NamedTuple):
    """As for `submit_tests`."""

    text: str
    setup: str
    entry_points: list[str] | None


class Plan(NamedTuple):
    """`packed` is for the sandbox, and is never unpacked here. `shared` tests need the solution's process."""

    packed: bytes
    shared: bool
    table: Table | None

    @property
    def size_bytes(self) -> int:
        return len(self.packed) * (5 if self.table else 1)  # a table's values are objects, and take more room


class _Plans:
    """One runner's, since they hold its interpreter's bytecode. The oldest make room."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: dict[bytes, Future[Plan]] = {}
        self._kept: dict[bytes, Plan] = {}
        self._bytes = 0

    def claim(self, tests: Tests) -> tuple[Future[Plan], bool]:
        """The future of their plan, and whether it is new, so that the caller must settle it."""
        text, setup, names = tests
        key = sha256(f"{len(text)} {len(setup)} {text}{setup}{names}".encode(errors="surrogatepass")).digest()
        with self._lock:
            if plan := self._kept.get(key):
                return ready(plan), False
            if future := self._pending.get(key):
                return future, False
            future = self._pending[key] = Future()
        future.add_done_callback(lambda done: self._keep(key, done))
        return future, True

    def _keep(self, key: bytes, done: Future[Plan]) -> None:
        with self._lock:
            del self._pending[key]
            if not done.cancelled() and not done.exception():
                self._kept[key] = done.result()
                self._bytes += done.result().size_bytes
            while self._bytes > _KEPT_BYTES:
                self._bytes -= self._kept.pop(next(iter(self._kept))).size_bytes


_PLANS: WeakKeyDictionary[Backend, _Plans] = WeakKeyDictionary()


def plan_of(runner: Backend, tests: Tests, limits: Limits, group: str) -> Future[Plan]:
    """The future raises InputError if the tests are broken, or cannot fail."""
    found, unread = _plans_of(runner).claim(tests)
    if unread:
        _read(runner, [(tests, found)], limits, group)
    return watched(found)


def plan_ahead(runner: Backend, many: Iterable[Tests], limits: Limits) -> None:
    """Start to read tests that will soon be needed. Small ones share a sandbox, since none of them runs."""
    plans = _plans_of(runner)
    claims = (
        (tests, *plans.claim(tests)) for tests in many if len(tests.text + tests.setup) < _SMALL_CHARACTERS
    )
    if unread := [(tests, future) for tests, future, is_new in claims if is_new]:
        _read(runner, unread, limits, "")


def _plans_of(runner: Backend) -> _Plans:
    local_runner(runner)
    return _PLANS.get(runner) or _PLANS.setdefault(runner, _Plans())


def _read(runner: Backend, wanted: list[tuple[Tests, Future[Plan]]], limits: Limits, group: str) -> None:
    """Settle each future. If the sandbox ends early, each text that it left gets another to itself."""
    cpu_seconds = max(limits.cpu_seconds, 10)
    roomy = replace(limits, cpu_seconds=cpu_seconds, wall_seconds=None, output_bytes=2 * _KEPT_BYTES)
    call = Call("planning.read_tests", [[tuple(tests) for tests, _ in wanted]])

    def conclude(transcript: Transcript) -> None:
        messages = [message for message in transcript.messages if message[0] != "finished"]
        for (_, future), (word, detail) in zip(wanted, messages, strict=False):
            if word == "plan":
                future.set_result(_plan(detail))
            else:
                future.set_exception(InputError(f"the tests are broken: {one_line(detail)}"))
        if len(wanted) == 1 and not messages:
            raise InputError(f"the tests are too large to read: {transcript.judged().detail}")
        for left in wanted[len(messages) :]:
            _read(runner, [left], limits, group)

    def pass_on_failure(done: Future[None]) -> None:
        for _, future in wanted:
            if done.cancelled():
                future.cancel()
            elif done.exception() and not future.done():
                future.set_exception(done.exception())

    started: Future[Transcript] = then(ready(None), lambda _: submit_alone(runner, call, roomy, group))
    then(started, conclude).add_done_callback(pass_on_failure)


def _plan(detail: str) -> Plan:
    packed, table, place = detail.split(" ")
    return Plan(
        bytes.fromhex(packed),
        place == "shared",
        Table(*SIMPLE.decode(bytes.fromhex(table))) if table else None,
    )
