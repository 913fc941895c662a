"""Opening sandboxes within a token's quota, and putting requests to them."""

import hashlib
import re
import uuid
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from bubblet.model import Limits
from bubblet.service.api.admission import Caller
from bubblet.service.backends.refusals import Refusal
from bubblet.service.backends.sandbox_calls import SandboxRequest

_ID = re.compile(r"[0-9a-f]{12}-[0-9a-f]{24}")  # its host's place, and a part of its own
_MOST_HOSTS_TRIED = 4


async def ask(
    caller: Caller, id: str, verb: str, arguments: Mapping[str, Any] = {}, key: str | None = None
) -> bytes:
    if not _ID.fullmatch(id):
        raise Refusal.unknown_sandbox()
    request = SandboxRequest(caller.owner, id, verb, arguments, key or uuid.uuid4().hex)
    return await caller.backend.ask_sandbox(request)


async def open_sandbox(
    caller: Caller, limits: Limits, idle_seconds: float, cpus: float | None = None, key: str | None = None
) -> str:
    """The id of a new sandbox, or of the one that this key has opened already."""
    name, settings = (
        _name_for(caller, key),
        {"limits": limits.to_json(), "idle_seconds": idle_seconds, "cpus": cpus},
    )
    if id := await _find(caller, name):
        return id
    refusal = Refusal(503, "unavailable", "the pool has no worker that opens sandboxes")
    for place in (await caller.backend.places())[:_MOST_HOSTS_TRIED]:
        try:
            async with _within_quota(caller, id := f"{place}-{name}"):
                await ask(caller, id, "open", settings)
            return id
        except Refusal as error:
            if error.code not in ("no_capacity", "sandbox_lost"):
                raise
            refusal = error
    raise refusal


async def fork_sandbox(caller: Caller, original: str, key: str | None) -> str:
    name = _name_for(caller, key and f"{original} {key}")
    if not (id := await _find(caller, name)):
        await ask(caller, original, "describe")  # so that a wrong id is not blamed on the quota
        async with _within_quota(caller, id := f"{original.partition('-')[0]}-{name}"):
            await ask(caller, original, "fork", {"id": id}, name)
    return id


def _name_for(caller: Caller, key: str | None) -> str:
    return hashlib.sha256(f"{caller.owner} {key or uuid.uuid4()}".encode()).hexdigest()[:24]


async def _find(caller: Caller, name: str) -> str:
    return next((id for id in await caller.backend.sandboxes_of(caller.owner) if id.endswith(name)), "")


@asynccontextmanager
async def _within_quota(caller: Caller, id: str) -> AsyncIterator[None]:
    caller.service.refuse_if_draining()
    most, opening = caller.service.quota.count, caller.service.opening[caller.owner]
    full = Refusal(429, "too_many_sandboxes", f"a token may have {most} sandboxes open here; close one first")
    if len({id, *await caller.backend.sandboxes_of(caller.owner), *opening}) > most:
        raise full
    opening.add(id)
    try:
        yield
    finally:
        opening.discard(id)
    if len(await caller.backend.sandboxes_of(caller.owner)) > most:  # another front end took the same room
        await ask(caller, id, "close")
        raise full
