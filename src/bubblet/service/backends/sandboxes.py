"""The sandboxes that one host keeps open for its callers."""

import asyncio
import json
import time
import uuid
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bubblet.model import MIB, Limits
from bubblet.service.backends.refusals import Refusal
from bubblet.service.backends.sandbox_calls import SandboxRequest, in_thread, perform, refusal_for
from bubblet.service.logs import log, timestamp

if TYPE_CHECKING:
    from bubblet.runner import Runner
    from bubblet.runner.sandbox import Sandbox

_MOST_WAITING_CALLS = 256
_MOST_WAITING_BYTES = 256 * MIB
_REMEMBERED_CALLS = 256
_REMEMBERED_BYTES = 8 * MIB  # of answers, besides the latest


@dataclass
class _Known:
    """A call that a retry may ask for again. `task` is None once its answer has been let go."""

    digest: str
    task: "asyncio.Task[bytes] | None"
    size_bytes: int = 0  # of the request until it ends, and then of the answer

    @property
    def waiting(self) -> bool:
        return self.task is not None and not self.task.done()


@dataclass
class _Entry:
    owner: str
    id: str
    idle_seconds: float
    box: "asyncio.Future[Sandbox]"
    created_at: float = field(default_factory=time.time)
    used_at: float = field(default_factory=time.monotonic)
    paused: bool = False
    calls: dict[str, _Known] = field(default_factory=dict)  # by key, oldest first

    @property
    def is_busy(self) -> bool:
        return not self.paused and any(known.waiting for known in self.calls.values())

    @property
    def is_idle(self) -> bool:
        return not self.is_busy and time.monotonic() - self.used_at > self.idle_seconds


class Sandboxes:
    """Each id starts with `place`, by which a pool finds this host. Leaving `async with` closes them all."""

    def __init__(self, runner: "Runner", host_name: str) -> None:
        self.place = uuid.uuid4().hex[:12]
        self._runner = runner
        self._host_name = host_name
        self._entries: dict[str, _Entry] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._entries)

    def opened(self) -> list["Sandbox"]:
        boxes = (entry.box for entry in self._entries.values())
        return [box.result() for box in boxes if box.done() and not box.exception()]

    def ids(self) -> dict[str, list[str]]:
        """By owner."""
        ids: dict[str, list[str]] = {}
        for entry in self._entries.values():
            ids.setdefault(entry.owner, []).append(entry.id)
        return ids

    async def serve(self, request: SandboxRequest) -> bytes:
        """The call's answer. Cancelling this leaves the call alone, and the same key finds it again."""
        try:
            return await self._serve(request)
        except Exception as error:
            raise refusal_for(error, request.verb) from error

    async def _serve(self, request: SandboxRequest) -> bytes:
        if request.verb == "open" and request.sandbox not in self._entries:
            limits = Limits.from_json(request.arguments["limits"])
            opening = in_thread(lambda: self._runner.sandbox(limits=limits, cpus=request.arguments["cpus"]))
            self._add(request.owner, request.sandbox, request.arguments["idle_seconds"], opening)
        entry = self._entries.get(request.sandbox)
        if entry is None or entry.owner != request.owner:
            raise Refusal.unknown_sandbox()
        if request.verb != "describe":
            entry.used_at = time.monotonic()
        match request.verb:
            case "open" | "describe":
                return await self._describe(entry)
            case "close":
                await asyncio.shield(self._remove(entry, "closed"))
            case "cancel":  # which may overtake its call
                known = entry.calls.setdefault(request.arguments["key"], _Known("", None))
                if known.task and known.task.cancel():
                    await asyncio.wait([known.task])
                _forget_old_calls(entry)
            case _:
                return await self._answer(entry, request)
        return b"{}"

    def _add(self, owner: str, id: str, idle_seconds: float, box: "asyncio.Future[Sandbox]") -> _Entry:
        entry = self._entries[id] = _Entry(owner, id, idle_seconds, box)
        box.add_done_callback(lambda _: box.exception() and self._remove(entry, "failed"))
        log("sandbox", id=id, owner=owner, status="opened")
        return entry

    async def _describe(self, entry: _Entry) -> bytes:
        box = await asyncio.shield(entry.box)
        facts = {
            "id": entry.id,
            "host": self._host_name,
            "profile": box.profile,
            "workspace": str(box.workspace),
            "created_at": timestamp(entry.created_at),
            "idle_seconds": entry.idle_seconds,
            "limits": box.limits.to_json(),
        }
        return json.dumps(facts).encode()

    async def _answer(self, entry: _Entry, request: SandboxRequest) -> bytes:
        digest, size_bytes = request.digest()
        known = entry.calls.get(request.key) or self._start(entry, request, _Known(digest, None, size_bytes))
        if known.digest not in ("", digest):
            raise Refusal.key_reused()
        if task := known.task:
            await asyncio.wait([task])
            if self._entries.get(entry.id) is not entry:
                raise Refusal.unknown_sandbox()
            if not task.cancelled():
                return task.result()
        raise Refusal(
            409, "call_ended", "the call was cancelled, or ended so long ago that its answer is gone"
        )

    def _start(self, entry: _Entry, request: SandboxRequest, known: _Known) -> _Known:
        waiting = [each.size_bytes for each in entry.calls.values() if each.waiting]
        is_full = len(waiting) >= _MOST_WAITING_CALLS or sum(waiting) > _MOST_WAITING_BYTES
        if is_full and request.verb not in ("kill", "resume"):
            raise Refusal(429, "queue_full", "too many calls are waiting for this sandbox; try again shortly")

        def note_end(task: asyncio.Task[bytes]) -> None:
            known.size_bytes = 0 if task.cancelled() or task.exception() else len(task.result())
            entry.used_at = time.monotonic()
            entry.calls[request.key] = entry.calls.pop(request.key, known)
            _forget_old_calls(entry)

        entry.calls[request.key], known.task = known, asyncio.create_task(self._perform(entry, request))
        known.task.add_done_callback(note_end)
        return known

    async def _perform(self, entry: _Entry, request: SandboxRequest) -> bytes:
        box = await asyncio.shield(entry.box)
        if request.verb == "fork":
            copy = self._add(entry.owner, request.arguments["id"], entry.idle_seconds, in_thread(box.fork))
            return await self._describe(copy)
        if request.verb in ("pause", "resume"):
            entry.paused = request.verb == "pause"
        return await perform(box, request)

    def _remove(self, entry: _Entry, status: str) -> "asyncio.Task[None]":
        async def close() -> None:
            await asyncio.wait([entry.box])
            if not entry.box.exception():  # or else it never opened, and whoever asked was told
                await in_thread(entry.box.result().close)

        if self._entries.pop(entry.id, None):
            log("sandbox", id=entry.id, owner=entry.owner, status=status)
        for known in entry.calls.values():
            if known.task:
                known.task.cancel()
        self._closing.add(task := asyncio.create_task(close()))
        task.add_done_callback(self._closing.discard)
        return task

    async def drain(self) -> None:
        """Return once no call is under way."""
        while any(entry.is_busy for entry in self._entries.values()):
            await asyncio.sleep(0.05)

    async def __aenter__(self) -> None:
        self._expiry = asyncio.create_task(self._expire())

    async def __aexit__(self, *_: object) -> None:
        self._expiry.cancel()
        for entry in list(self._entries.values()):
            self._remove(entry, "closed")
        await asyncio.gather(*self._closing)

    async def _expire(self) -> None:
        while True:
            await asyncio.sleep(1)
            for entry in [entry for entry in self._entries.values() if entry.is_idle]:
                self._remove(entry, "expired")


def _forget_old_calls(entry: _Entry) -> None:
    ended = [key for key, known in entry.calls.items() if not known.waiting]
    for key in ended[:-_REMEMBERED_CALLS]:
        del entry.calls[key]
    room = _REMEMBERED_BYTES
    for key in reversed(ended[-_REMEMBERED_CALLS:-1]):
        if (room := room - entry.calls[key].size_bytes) < 0:
            entry.calls[key] = _Known(entry.calls[key].digest, None)
