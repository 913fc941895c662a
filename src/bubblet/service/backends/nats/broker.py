"""What the pool keeps on the broker, and in what form.

Each acceptance of a run has a random *ticket*, which ties together its record, its job and its ending.
"""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from nats.aio.client import Client
from nats.errors import MaxPayloadError
from nats.js import api
from nats.js.errors import APIError, NotFoundError

from bubblet.model.errors import InputError, SandboxError
from bubblet.service.backends.backend import Ending
from bubblet.service.backends.nats import blobs

VERSION = 1

JOBS = "bubblet-jobs"  # bubblet.jobs.LANE: submissions to run. A lane is LANGUAGE.OWNER
RUNS = "bubblet-runs"  # bubblet.runs.OWNER.ID: a record of each accepted run
ENDINGS = "bubblet-endings"  # bubblet.endings.TICKET, repeated on bubblet.ended.TICKET once it is stored

# Subjects that are not stored.
BELL = "bubblet.bell"  # .LANGUAGE: a lane has a new job
CANCEL = "bubblet.cancel"  # a ticket whose job should be killed
HEARTBEAT = "bubblet.heartbeat"  # a worker's load
ROLL_CALL = "bubblet.roll-call"  # asks for heartbeats now
DESCRIBE = "bubblet.describe"  # .INSTANCE: asks a worker for its audit and policy
SANDBOX = "bubblet.sandbox"  # .PLACE: a request to one of a worker's sandboxes

_FORMAT_PREFIX = "bubblet format "
_WRONG_LAST_SEQUENCE = 10071
_NO_ROOM = ("resource", "maximum bytes", "no space", "message size exceeds", "message to large")
_RESULT = "result"

Header = dict[str, Any]


def token_of(language: str) -> str:
    """A language's name as one token of a subject, whatever characters the operator put in it."""
    return "".join(c if c.isascii() and c.isalnum() else f"_{ord(c):x}_" for c in language)


class Broker:
    """The streams, over one connection."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.streams = client.jetstream()
        self.blobs = blobs.Blobs(self.streams)

    async def declare(self, queue_size: int, retention_seconds: float) -> None:
        """Make the streams, or bring their bounds up to date. What else their operator has set is kept."""
        wanted: dict[str, dict[str, Any]] = {
            JOBS: {
                "subjects": ["bubblet.jobs.>"],
                "retention": api.RetentionPolicy.WORK_QUEUE,
                "max_msgs_per_subject": queue_size,
                "discard": api.DiscardPolicy.NEW,
                "discard_new_per_subject": True,
            },
            RUNS: {"subjects": ["bubblet.runs.>"]},
            ENDINGS: {
                "subjects": ["bubblet.endings.>"],
                "republish": api.RePublish(src="bubblet.endings.>", dest="bubblet.ended.>"),
            },
        }
        age: dict[str, Any] = {"max_age": retention_seconds, "duplicate_window": min(retention_seconds, 1)}
        for name, settings in wanted.items():
            try:
                config = (await self.inspect(name)).config
            except NotFoundError:
                await self.streams.add_stream(
                    name=name, description=f"{_FORMAT_PREFIX}{VERSION}", **settings, **age
                )
            else:
                await self.streams.update_stream(config, **settings, **age)
        try:
            config = (await self.streams.stream_info(blobs.STREAM)).config
        except NotFoundError:
            await self.streams.create_object_store(blobs.BUCKET, ttl=retention_seconds)
        else:
            await self.streams.update_stream(config, **age)

    async def inspect(self, stream: str, subjects: str | None = None) -> api.StreamInfo:
        """A stream's state. Raises `InputError` if a later release made it."""
        found = await self.streams.stream_info(stream, subjects)
        version = (found.config.description or "").removeprefix(_FORMAT_PREFIX)
        if not version.isdecimal() or int(version) > VERSION:
            raise InputError(
                f"the stream {stream} is in format {version!r}, and this bubblet reads up to {VERSION}"
            )
        return found

    async def pack(self, header: Header, body: bytes, kind: str = "body") -> bytes:
        """A message: a line of JSON, then the body. A large body goes to the object store instead."""
        if self.is_large(body):
            name = await self.blobs.put(f"{header['ticket']}.{kind}", body, self.client.max_payload // 2)
            header, body = header | {"blob": name}, b""
        return json.dumps({"version": VERSION, **header}).encode() + b"\n" + body

    def is_large(self, body: bytes) -> bool:
        return len(body) > self.client.max_payload // 2

    async def body_of(self, message: bytes) -> bytes:
        name = header_of(message).get("blob")
        return await self.blobs.get(name) if name else message.partition(b"\n")[2]

    async def drop_body(self, message: bytes) -> None:
        if name := header_of(message).get("blob"):
            await self.blobs.drop(name)

    async def publish_first(self, subject: str, message: bytes) -> bool:
        """Store the message unless its subject has one already. The broker decides, so there is no race."""
        try:
            await self.streams.publish(subject, message, headers={"Nats-Expected-Last-Subject-Sequence": "0"})
        except APIError as error:
            if error.err_code != _WRONG_LAST_SEQUENCE:
                raise
            return False
        return True

    async def find(self, stream: str, **where: Any) -> tuple[int, bytes] | None:
        """A stored message and its sequence number, by `subject`, `seq`, or both with `next`."""
        try:
            found = await self.streams.get_msg(stream, **where)
        except NotFoundError:
            return None
        return found.seq or 0, found.data or b""

    async def erase(self, stream: str, sequence: int, message: bytes) -> None:
        with suppress(APIError):  # someone was quicker
            await self.streams.delete_msg(stream, sequence)
        await self.drop_body(message)

    async def find_job(self, ticket: str, sequence: int) -> tuple[int, bytes] | None:
        job = await self.find(JOBS, seq=sequence)
        return (
            job if job and header_of(job[1])["ticket"] == ticket else None
        )  # lost data's numbers are reused

    async def find_record(self, owner: str, id: str) -> tuple[int, bytes] | None:
        return await self.find(RUNS, subject=f"bubblet.runs.{owner}.{id}")

    async def conclude(
        self, ticket: str, ending: Ending, is_wanted: Callable[[], Awaitable[bool]] | None = None
    ) -> bool:
        """Publish a run's ending, and say whether it was the first. Only the first counts, or takes up room.

        `is_wanted` says whether the run still exists. It is asked again after an upload, which takes time.
        """
        header = {
            "ticket": ticket,
            "status": ending.status,
            "code": ending.code,
            "error": ending.error[:4000],
            "finished_at": ending.finished_at,
        }
        large = self.is_large(ending.report)
        if is_wanted and not await is_wanted():
            return False
        if large and await self.drop_lost_results(ticket):
            return False
        message = await self.pack(header, ending.report, _RESULT)
        try:
            wanted = not (large and is_wanted) or await is_wanted()
            first = wanted and await self.publish_first(f"bubblet.endings.{ticket}", message)
        except APIError:  # a refusal. After a silence it may have been stored, and the next try finds out
            await self.drop_body(message)
            raise
        if not first:
            await self.drop_body(message)
        elif large:
            await self.drop_lost_results(ticket)
        return first

    async def drop_lost_results(self, ticket: str) -> bool:
        """If the run has ended, remove every other upload of a result, whole or not, and return True."""
        if ending := await self.find_ending(ticket):
            await self.blobs.drop_all(f"{ticket}.{_RESULT}", but=header_of(ending[1]).get("blob"))
        return ending is not None

    async def find_ending(self, ticket: str) -> tuple[int, bytes] | None:
        return await self.find(ENDINGS, subject=f"bubblet.endings.{ticket}")

    async def read_ending(self, message: bytes, *, with_report: bool = True) -> Ending:
        header = header_of(message)
        report = await self.body_of(message) if with_report else b""
        return Ending(header["status"], report, header["code"], header["error"], header["finished_at"])


def header_of(message: bytes) -> Header:
    header: Header = json.loads(message[: message.index(b"\n")])
    if header["version"] > VERSION:
        raise SandboxError(f"a message is in format {header['version']}; this bubblet reads up to {VERSION}")
    return header


def lack_of_room(error: Exception) -> str | None:
    """The broker's words, if it refused a message for its size or for want of storage."""
    if isinstance(error, MaxPayloadError):
        return str(error)
    said = (error.description or "") if isinstance(error, APIError) else ""
    return said if any(words in said for words in _NO_ROOM) else None
