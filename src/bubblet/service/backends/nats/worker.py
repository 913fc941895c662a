"""A worker: it leases a job for each free slot, runs it, publishes the ending, and only then acknowledges."""

import asyncio
import os
import signal
import time
import uuid
from contextlib import suppress
from typing import Any

from nats.aio.client import Client
from nats.aio.msg import Msg

from bubblet.model.errors import InputError, SandboxError
from bubblet.service.backends.backend import Ending, read_stored
from bubblet.service.backends.host import Host
from bubblet.service.backends.nats import broker
from bubblet.service.backends.nats.broker import Broker, header_of, lack_of_room
from bubblet.service.backends.nats.connection import BROKER_ERRORS
from bubblet.service.backends.nats.intake import Intake
from bubblet.service.backends.nats.relay import Receiver
from bubblet.service.logs import log

MOST_DELIVERIES = 5

_FRESH_SECONDS = 0.5
_WORTH_ANOTHER_WORKER = ("internal_error", "unsuitable_host", "no_capacity")


class Worker:
    """`host` must have passed its audit."""

    def __init__(self, client: Client, host: Host, *, audit_seconds: float, drain_seconds: float) -> None:
        self._client = client
        self._broker = Broker(client)
        self._host = host
        self._audit_seconds = audit_seconds
        self._drain_seconds = drain_seconds
        self._instance = uuid.uuid4().hex
        self._intake = Intake(self._broker, host.usable)
        self._free_slots = asyncio.Semaphore(host.runner.slots)
        self._leases: dict[asyncio.Task[None], Msg] = {}
        self._running: dict[str, asyncio.Task[Ending]] = {}
        self._receiver = Receiver(self._broker, host.sandboxes, self._announce)
        self._load: dict[str, Any] = {}
        self._draining = False

    async def work(self) -> None:
        """Work until SIGTERM or SIGINT, and then drain. Raises `HostError` if an audit fails."""
        signalled = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, signalled.set)
        await self._intake.listen()
        await self._receiver.listen()
        await self._client.subscribe(broker.CANCEL, cb=self._on_cancel)
        await self._client.subscribe(f"{broker.DESCRIBE}.{self._instance}", cb=self._on_describe)
        roll_call = await self._client.subscribe(broker.ROLL_CALL, cb=self._on_roll_call)
        await self._heartbeat()
        log("joined", name=self._host.name, pid=os.getpid())
        taking, upkeep = asyncio.create_task(self._take_jobs()), asyncio.create_task(self._keep_up())
        try:
            async with self._host.sandboxes:
                await _first_of(taking, upkeep, asyncio.create_task(signalled.wait()))
                taking.cancel()
                signalled.clear()
                self._draining = True
                log("draining", seconds=self._drain_seconds)
                endings = asyncio.create_task(self._drain()), asyncio.create_task(signalled.wait())
                await _first_of(*endings, timeout=self._drain_seconds)
        finally:
            taking.cancel()
            upkeep.cancel()
            await self._hand_back()
            with suppress(*BROKER_ERRORS):
                await roll_call.unsubscribe()
                await self._receiver.finish()
                await self._heartbeat(left=True)
                await self._client.flush(2)
            log("left", name=self._host.name)

    async def _take_jobs(self) -> None:
        while True:
            audit_due = time.monotonic() + self._audit_seconds
            while (remaining := audit_due - time.monotonic()) > 0:
                await self._take_job(remaining)
            await self._settle()  # the audit measures the host, so it gets the host to itself
            await asyncio.to_thread(self._host.audit)

    async def _take_job(self, patience: float) -> None:
        await self._free_slots.acquire()
        job = None
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._intake.wait()
            job = await self._intake.pull()
        if job is None:
            self._free_slots.release()
            return
        task = asyncio.create_task(self._handle(job))
        self._leases[task] = job
        task.add_done_callback(self._leases.pop)

    async def _handle(self, job: Msg) -> None:
        taken_at = time.monotonic()
        try:
            try:
                header = header_of(job.data)
                ending = await self._attempt(job, header)
            finally:
                self._free_slots.release()
            first = ending is not None and await self._conclude(job, header, ending, taken_at)
            if ending and not first:
                log("duplicate", id=header["id"], reason="the run had ended already, or is gone")
            if job.metadata.num_delivered > 1:  # an earlier worker may have died in the middle of an upload
                await self._broker.drop_lost_results(header["ticket"])
            await self._broker.drop_body(job.data)  # first, since nobody comes back to an acknowledged job
            if first or await self._broker.find_job(header["ticket"], job.metadata.sequence.stream):
                await job.ack()  # by its number, which a broker that lost its disk has given to another
        except (SandboxError, *BROKER_ERRORS) as error:
            log("returned", error=repr(error))
            with suppress(*BROKER_ERRORS):
                await job.nak(delay=1)

    async def _conclude(self, job: Msg, header: broker.Header, ending: Ending, taken_at: float) -> bool:
        """Keep trying while the broker is away. If it has no room for the result, the run fails instead."""
        ticket, offered = header["ticket"], ending

        async def is_wanted() -> bool:
            if time.monotonic() - taken_at < _FRESH_SECONDS and not self._broker.is_large(ending.report):
                return True  # the usual case, which is not worth a question
            record = await self._broker.find_record(header["owner"], header["id"])
            if record and header_of(record[1])["ticket"] == ticket:
                return True
            return bool(await self._broker.find_job(ticket, job.metadata.sequence.stream))  # stored before it

        while True:
            try:
                return await self._broker.conclude(ticket, offered, is_wanted)
            except BROKER_ERRORS as error:
                if (said := lack_of_room(error)) and ending.report and offered is ending:
                    offered = ending.too_large(f"the pool's broker refused it ({said})")
                    continue
            offered = ending  # a broker with no room even for the failure may have room for both later
            await asyncio.sleep(0.5)

    async def _attempt(self, job: Msg, header: broker.Header) -> Ending | None:
        """The ending, or None if the run needs none from us. Raises if another delivery should try."""
        ticket, deliveries = header["ticket"], job.metadata.num_delivered
        if deliveries > 1 and await self._broker.find_ending(ticket):
            return None
        if deliveries > MOST_DELIVERIES:
            message = f"the run was given to a worker {MOST_DELIVERIES} times, and none of them finished it"
            return Ending.failure(SandboxError(message))
        work = self._running[ticket] = asyncio.create_task(self._execute(job, header))
        try:
            await asyncio.wait([work])
        finally:
            work.cancel()
            self._running.pop(ticket, None)
        if work.cancelled():
            return None
        ending = work.result()
        if ending.code in _WORTH_ANOTHER_WORKER and deliveries < MOST_DELIVERIES:
            raise SandboxError(ending.error)
        return ending

    async def _execute(self, job: Msg, header: broker.Header) -> Ending:
        try:
            submission = read_stored(await self._broker.body_of(job.data))
        except InputError as error:  # an earlier release checked less before it stored a job
            return Ending.failure(error)
        return await self._host.execute(submission, header["owner"], header["id"])

    async def _keep_up(self) -> None:
        while True:
            with suppress(SandboxError, *BROKER_ERRORS):  # a job in a newer format is for a newer worker
                if self._client.is_connected:
                    for job in list(self._leases.values()):
                        await job.in_progress()
                    await self._heartbeat()
                    await asyncio.wait_for(self._intake.sweep(), 2)
            await asyncio.sleep(1)

    async def _heartbeat(self, *, left: bool = False) -> None:
        self._load = await self._host.load()
        await self._announce(left=left)

    async def _announce(self, *, left: bool = False) -> None:
        """A heartbeat, with the load as it was last measured."""
        sandboxes = self._host.sandboxes
        state = {
            "instance": self._instance,
            "load": self._load,
            "tickets": self._started_tickets(),
            "left": left,
            "sandboxes": {"place": sandboxes.place, "opens": not self._draining, "ids": sandboxes.ids()},
        }
        await self._client.publish(broker.HEARTBEAT, await self._broker.pack(state, b""))

    def _started_tickets(self) -> list[str]:
        """Those of the leased jobs that have had a slot, whether or not they still have one."""
        started, tickets = self._host.started(), []
        for job in self._leases.values():
            with suppress(SandboxError):  # a newer format, on its way back
                header = header_of(job.data)
                if header["ticket"] not in self._running or (header["owner"], header["id"]) in started:
                    tickets.append(header["ticket"])
        return tickets

    async def _on_roll_call(self, _: Msg) -> None:
        await self._heartbeat()

    async def _on_cancel(self, message: Msg) -> None:
        if work := self._running.get(message.data.decode()):
            work.cancel()

    async def _on_describe(self, message: Msg) -> None:
        await message.respond(await self._broker.pack(self._host.describe(), b""))

    async def _drain(self) -> None:
        await self._settle()
        await self._host.sandboxes.drain()

    async def _settle(self) -> None:
        while self._leases:
            await asyncio.wait(list(self._leases))

    async def _hand_back(self) -> None:
        """Kill what is still running, and let another worker have it without waiting for the lease."""
        leases = dict(self._leases)
        for task in leases:
            task.cancel()
        await self._settle()
        for job in leases.values():
            with suppress(*BROKER_ERRORS):
                await job.nak()


async def _first_of(*tasks: asyncio.Task[object], timeout: float | None = None) -> None:
    done, _ = await asyncio.wait(tasks, timeout=timeout, return_when="FIRST_COMPLETED")
    for task in done:
        task.result()
