"""Bodies too large for a message, kept in the format of NATS's object store.

nats-py's own calls leave things behind: the chunks of an upload that was cut short, under a subject that
nobody knows; a marker for each deleted object; and the consumer of a download that was cancelled. Here an
object's chunks are stored under its own name, so whatever belongs to a run can be found and removed.
"""

import base64
import hashlib
import json
import uuid
from collections.abc import AsyncIterator
from contextlib import suppress

from nats.js import JetStreamContext, api
from nats.js.errors import APIError, NotFoundError

from bubblet.service.backends.nats.connection import BROKER_ERRORS

BUCKET = "bubblet-blobs"
STREAM = f"OBJ_{BUCKET}"
_CHUNKS = f"$O.{BUCKET}.C."


class Blobs:
    def __init__(self, streams: JetStreamContext) -> None:
        self._streams = streams

    async def put(self, prefix: str, body: bytes, chunk_bytes: int) -> str:
        """Store `body` under a new name that starts with `prefix`, and return the name."""
        name, starts = f"{prefix}.{uuid.uuid4().hex}", range(0, len(body), chunk_bytes)
        description = api.ObjectInfo(
            name=name, bucket=BUCKET, nuid=name, size=len(body), chunks=len(starts), digest=_digest(body)
        )
        try:
            for start in starts:
                await self._streams.publish(_CHUNKS + name, body[start : start + chunk_bytes])
            await self._streams.publish(_description_of(name), json.dumps(description.as_dict()).encode())
        except BaseException:
            with suppress(*BROKER_ERRORS):
                await self._remove(name, name)
            raise
        return name

    async def get(self, name: str) -> bytes:
        """Raises `NotFoundError` if any of it has expired or been removed."""
        description = await self._describe(name)
        chunks = [chunk async for _, chunk in self._messages(_CHUNKS + description.nuid)]
        if len(chunks) != description.chunks:
            raise NotFoundError
        return b"".join(chunks)

    async def drop(self, name: str) -> None:
        with suppress(NotFoundError):
            await self._remove(name, (await self._describe(name)).nuid)

    async def drop_all(self, prefix: str, but: str | None = None) -> None:
        """Remove every object whose name starts with `prefix`, whole or not."""
        state = (await self._streams.stream_info(STREAM, f"{_CHUNKS}{prefix}.>")).state
        for name in {subject.removeprefix(_CHUNKS) for subject in state.subjects or ()} - {but or ""}:
            await self._remove(name, name)

    async def _describe(self, name: str) -> api.ObjectInfo:
        return await (await self._streams.object_store(BUCKET)).get_info(name)

    async def _remove(self, name: str, chunks: str) -> None:
        """Message by message: NATS 2.9 goes on counting what was purged by subject, until it seems full."""
        for subject in (_description_of(name), _CHUNKS + chunks):
            async for sequence, _ in self._messages(subject):
                with suppress(APIError):  # someone was quicker
                    await self._streams.delete_msg(STREAM, sequence)

    async def _messages(self, subject: str) -> AsyncIterator[tuple[int, bytes]]:
        sequence = 0
        while True:
            try:
                found = await self._streams.get_msg(STREAM, seq=sequence + 1, subject=subject, next=True)
            except NotFoundError:
                return
            yield (sequence := found.seq or 0), found.data or b""


def _description_of(name: str) -> str:
    return f"$O.{BUCKET}.M.{base64.urlsafe_b64encode(name.encode()).decode()}"


def _digest(body: bytes) -> str:
    return f"SHA-256={base64.urlsafe_b64encode(hashlib.sha256(body).digest()).decode()}"
