"""The backend of a pool's front end. All its state is on the broker, so any front end answers for any run."""

import asyncio
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.errors import APIError, NoStreamResponseError, NotFoundError

from bubblet.model.errors import InputError, LanguageError
from bubblet.model.submission import Submission
from bubblet.service.backends.backend import Ending, Run
from bubblet.service.backends.host import merge_languages, require_language
from bubblet.service.backends.nats import broker, relay
from bubblet.service.backends.nats.broker import Broker, header_of, lack_of_room
from bubblet.service.backends.nats.connection import BROKER_ERRORS
from bubblet.service.backends.nats.heartbeats import Heartbeats
from bubblet.service.backends.refusals import Refusal
from bubblet.service.backends.sandbox_calls import SandboxRequest
from bubblet.service.logs import log

_RECHECK_SECONDS = 2  # an ending's announcement is lost if we are disconnected just then
_RECORDED = ("owner", "id", "language", "digest", "created_at", "ticket", "job")


@dataclass(frozen=True, kw_only=True)
class _PoolRun(Run):
    ticket: str
    job: int  # its sequence number in the stream of jobs


class FrontEnd:
    """A `Backend`. While it is entered, it makes the pool's streams whenever they are not there."""

    def __init__(self, client: Client, *, queue_size: int, retention_seconds: float) -> None:
        self._client = client
        self._broker = Broker(client)
        self._heartbeats = Heartbeats()
        self._bounds = (queue_size, retention_seconds)
        self._streams_in_doubt = False

    async def __aenter__(self) -> Self:
        try:
            await self._broker.declare(*self._bounds)
        except BROKER_ERRORS as error:
            hint = "it must be NATS 2.9 or later, started with JetStream (nats-server -js)"
            raise InputError(f"cannot make the pool's streams on the broker ({error}); {hint}") from error
        await self._client.subscribe(broker.HEARTBEAT, cb=self._hear)
        await self._client.publish(broker.ROLL_CALL)
        await asyncio.sleep(0.3)  # for the answers, or the first requests would be refused
        self._upkeep = asyncio.create_task(self._keep_streams())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._upkeep.cancel()

    async def _keep_streams(self) -> None:
        """Notice our own absences. A broker that has been away may be back without its disk."""
        reconnects = 0
        while True:
            dozed_at = time.monotonic()
            await asyncio.sleep(0.2)
            self._streams_in_doubt |= reconnects != (reconnects := self._client.stats["reconnects"])
            if not self._client.is_connected or time.monotonic() - dozed_at > 2:
                self._heartbeats.note_deafness()
            if self._streams_in_doubt and self._client.is_connected:
                try:
                    await self._broker.declare(*self._bounds)
                    self._streams_in_doubt = False
                except (InputError, *BROKER_ERRORS) as error:
                    log("broker", error=f"cannot make the pool's streams: {error}")
                    await asyncio.sleep(1)

    async def _hear(self, message: Msg) -> None:
        self._heartbeats.hear(header_of(message.data))

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Turn the broker's troubles into refusals."""
        if not self._client.is_connected:
            raise Refusal(503, "unavailable", "the pool's broker cannot be reached")
        try:
            yield
        except BROKER_ERRORS as error:
            self._streams_in_doubt |= isinstance(error, NotFoundError | NoStreamResponseError)
            if isinstance(error, APIError) and "maximum messages" in (error.description or ""):
                raise Refusal.queue_full() from error
            if said := lack_of_room(error):
                raise Refusal(507, "disk_full", f"the pool's broker is out of storage: {said}") from error
            raise Refusal(503, "unavailable", f"the pool's broker did not answer: {error!r}") from error

    async def add(self, run: Run, submission: Submission, encoded: bytes) -> Run:
        with self._asking():
            if run.digest and (earlier := await self._find(run.owner, run.id)):
                return earlier
            # The job goes first. If we die between the two, it runs for nobody, and the caller had no answer.
            ticket = uuid.uuid4().hex
            accepted = _PoolRun(**vars(run), ticket=ticket, job=await self._publish_job(run, ticket, encoded))
            try:
                record = await self._broker.pack(
                    {key: getattr(accepted, key) for key in _RECORDED}, run.context
                )
                if await self._broker.publish_first(f"bubblet.runs.{run.owner}.{run.id}", record):
                    return accepted
            except APIError:
                await self._discard(accepted)
                raise
            await self._discard(accepted)  # the same key arrived twice at once
        return await self.get(run.owner, run.id)

    async def _publish_job(self, run: Run, ticket: str, encoded: bytes) -> int:
        language = broker.token_of(run.language)
        job = await self._broker.pack({"ticket": ticket, "owner": run.owner, "id": run.id}, encoded)
        try:
            stored = await self._broker.streams.publish(f"bubblet.jobs.{language}.{run.owner}", job)
        except (APIError, NoStreamResponseError):
            await self._broker.drop_body(job)
            raise
        await self._client.publish(f"{broker.BELL}.{language}", f"{language}.{run.owner}".encode())
        return stored.seq

    async def _find(self, owner: str, id: str) -> _PoolRun | None:
        found = await self._broker.find_record(owner, id)
        if found is None:
            return None
        return await self._refresh(_read_record(found[1], await self._broker.body_of(found[1])))

    async def _refresh(self, run: _PoolRun, *, with_report: bool = True) -> _PoolRun:
        found = await self._broker.find_ending(run.ticket)
        if found is None and self._heartbeats.has_lost(run.language):
            error = LanguageError(f"the last worker that had the language {run.language!r} has left the pool")
            await self._withdraw(run, Ending.failure(error))
            found = await self._broker.find_ending(run.ticket)
        if found is None:
            return replace(run, started=self._heartbeats.is_running(run.ticket))
        return replace(run, ending=await self._broker.read_ending(found[1], with_report=with_report))

    async def _withdraw(self, run: _PoolRun, ending: Ending) -> None:
        """End a run before any worker does, and take its job away."""
        if await self._broker.conclude(run.ticket, ending):
            await self._take_back_job(run)
            await self._broker.drop_lost_results(run.ticket)

    async def _take_back_job(self, run: _PoolRun) -> None:
        if job := await self._broker.find_job(run.ticket, run.job):
            await self._broker.erase(broker.JOBS, *job)
        await self._client.publish(broker.CANCEL, run.ticket.encode())

    async def _discard(self, run: _PoolRun) -> None:
        """Remove what is left of a run that has no record. A worker still at it will store nothing."""
        await self._take_back_job(run)
        if ending := await self._broker.find_ending(run.ticket):
            await self._broker.erase(broker.ENDINGS, *ending)
        await self._broker.blobs.drop_all(run.ticket)

    async def get(self, owner: str, id: str) -> _PoolRun:
        with self._asking():
            run = await self._find(owner, id)
        if run is None:
            raise Refusal.unknown_run()
        return run

    async def wait(self, run: Run) -> Run:
        current = run if isinstance(run, _PoolRun) else await self.get(run.owner, run.id)
        with self._asking():
            announced = await self._client.subscribe(f"bubblet.ended.{current.ticket}")
        try:
            with suppress(Refusal), self._asking():
                current = await self._refresh(current)  # it may have ended before we subscribed
            while not current.ending:
                try:
                    message = await announced.next_msg(_RECHECK_SECONDS)
                    current = replace(current, ending=await self._broker.read_ending(message.data))
                except BROKER_ERRORS as error:
                    if self._client.is_closed:  # for good, and every further try would fail without a pause
                        raise Refusal(503, "unavailable", "the pool's broker cannot be reached") from error
                    current = await self._look_again(current)
            return current
        finally:
            with suppress(*BROKER_ERRORS):
                await announced.unsubscribe()

    async def _look_again(self, run: _PoolRun) -> _PoolRun:
        try:
            return await self.get(run.owner, run.id)
        except Refusal as refusal:
            if refusal.status == 404:
                raise
            return run

    async def page(self, owner: str, after: int, limit: int) -> list[tuple[int, Run]]:
        page: list[tuple[int, Run]] = []
        with self._asking():
            while len(page) < limit:
                subject = f"bubblet.runs.{owner}.*"
                found = await self._broker.find(broker.RUNS, seq=after + 1, subject=subject, next=True)
                if found is None:
                    break
                after = found[0]
                page.append((after, await self._refresh(_read_record(found[1]), with_report=False)))
        return page

    async def cancel(self, owner: str, id: str) -> _PoolRun:
        run = await self.get(owner, id)
        if run.ending:
            return run
        with self._asking():
            await self._withdraw(run, Ending("cancelled"))
            return await self._refresh(run)

    async def delete(self, owner: str, id: str) -> None:
        with self._asking():
            if not (record := await self._broker.find_record(owner, id)):
                raise Refusal.unknown_run()
            run = _read_record(record[1])
            with suppress(APIError):  # for those who wait. A full broker must still let runs be deleted
                await self._broker.conclude(run.ticket, Ending("cancelled"))
            await self._broker.erase(broker.RUNS, *record)
            await self._discard(run)

    async def queued(self) -> int:
        with self._asking():
            unfinished = (await self._broker.streams.stream_info(broker.JOBS)).state.messages
        return max(0, unfinished - sum(int(host["running"]) for host in self._heartbeats.hosts()))

    async def hosts(self) -> list[dict[str, Any]]:
        with self._asking():
            return self._heartbeats.hosts()

    async def describe(self, name: str) -> dict[str, Any]:
        with self._asking():
            answer = await self._client.request(
                f"{broker.DESCRIBE}.{self._heartbeats.instance_of(name)}", timeout=5
            )
        return header_of(answer.data)

    async def check(self, language: str) -> None:
        if self._heartbeats.offers(language):
            return
        if not (hosts := await self.hosts()):
            raise Refusal(503, "unavailable", "the pool has no worker; start one with `bubblet worker`")
        require_language(language, merge_languages(hosts), "no worker in the pool has")

    async def places(self) -> list[str]:
        with self._asking():
            return self._heartbeats.places()

    async def sandboxes_of(self, owner: str) -> list[str]:
        with self._asking():
            return self._heartbeats.sandboxes_of(owner)

    async def ask_sandbox(self, request: SandboxRequest) -> bytes:
        with self._asking():
            return await relay.send(self._broker, self._heartbeats, request)

    async def drain(self) -> None:
        """The runs are the workers', and go on without this front end."""


def _read_record(message: bytes, context: bytes = b"") -> _PoolRun:
    header = header_of(message)
    return _PoolRun(**{key: header[key] for key in _RECORDED}, context=context)
