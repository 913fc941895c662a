"""How a worker finds its next job.

Jobs wait in lanes, one for each language and token. A standing pull on every lane could bring more jobs
than there are free slots, so a worker pulls one job at a time, from lanes that it has reason to try, in
turn. That also makes the tokens take turns. A front end's bell gives the reason at once, and a sweep finds
what no bell announces: jobs whose lease ran out, those whose bell was lost, and those that the broker has
miscounted.
"""

import asyncio
import random
from collections.abc import Iterable
from contextlib import suppress

from nats.aio.msg import Msg
from nats.js import api
from nats.js.errors import NotFoundError

from bubblet.service.backends.nats import broker
from bubblet.service.backends.nats.broker import Broker, header_of
from bubblet.service.backends.nats.connection import BROKER_ERRORS

LEASE_SECONDS = 10

_PULL = b'{"batch": 1, "no_wait": true}'
_PATIENT_PULL = b'{"batch": 1, "expires": 5000000}'  # nanoseconds
_MOST_PASSES = 3
_SHARE_TIDIED = 0.3  # of sweeps: there is no hurry, and every worker does it


class Intake:
    def __init__(self, pool: Broker, languages: Iterable[str]) -> None:
        self._broker = pool
        self._languages = {broker.token_of(language) for language in languages}
        self._lanes: dict[str, None] = {}  # worth trying, in order
        self._declared: set[str] = set()
        self._doubted: set[str] = set()
        self._news = asyncio.Event()
        self._idle = False

    async def listen(self) -> None:
        for language in self._languages:  # in a queue group, so that a bell wakes one worker and not all
            await self._broker.client.subscribe(f"{broker.BELL}.{language}", "workers", self._on_bell)

    async def _on_bell(self, bell: Msg) -> None:
        lane, *passes = bell.data.decode().split()
        if not self._idle and lane not in self._lanes and len(passes) < _MOST_PASSES:
            await self._broker.client.publish(bell.subject, bell.data + b" +")  # another may be free sooner
        self._note(lane)

    def _note(self, lane: str) -> None:
        self._lanes[lane] = None
        self._news.set()

    async def sweep(self) -> None:
        state = (await self._broker.inspect(broker.JOBS, ">")).state
        for subject in state.subjects or ():
            lane = subject.removeprefix("bubblet.jobs.")
            if lane.partition(".")[0] in self._languages:
                self._note(lane)
                if random.random() < _SHARE_TIDIED:
                    await self._tidy(subject)
                    await self._doubt(lane)

    async def _doubt(self, lane: str) -> None:
        """A broker can lose count of a lane's jobs, and it answers a pull that will not wait from that count.

        A pull that waits looks for itself. Asking about the lane has NATS 2.9 count again.
        """
        with suppress(NotFoundError):
            await self._broker.streams.consumer_info(broker.JOBS, _consumer_of(lane))
        self._doubted.add(lane)
        self._note(lane)

    async def _tidy(self, subject: str) -> None:
        """Remove a lane's oldest jobs if they have ended. A broker that is killed can remember that a job
        was acknowledged and forget that it was removed, and it would then take up room for good."""
        while job := await self._broker.find(broker.JOBS, seq=1, subject=subject, next=True):
            if not await self._broker.find_ending(header_of(job[1])["ticket"]):
                return
            await self._broker.erase(broker.JOBS, *job)

    async def wait(self) -> None:
        """Return once some lane is worth trying."""
        self._idle = True
        try:
            while not self._lanes:
                self._news.clear()
                await self._news.wait()
        finally:
            self._idle = False

    async def pull(self) -> Msg | None:
        """A job from the lane whose turn it is, if it has one."""
        lane = next(iter(self._lanes))
        del self._lanes[lane]
        name, pull = _consumer_of(lane), _PATIENT_PULL if lane in self._doubted else _PULL
        self._doubted.discard(lane)
        with suppress(*BROKER_ERRORS):  # the next sweep brings the lane back
            if name not in self._declared:
                await self._declare(name, lane)
            self._declared.discard(name)  # until it answers: a broker may come back without it
            subject = f"$JS.API.CONSUMER.MSG.NEXT.{broker.JOBS}.{name}"
            answer = await self._broker.client.request(subject, pull, timeout=3, old_style=True)
            self._declared.add(name)
            if answer.reply:  # otherwise it is a status, saying that the lane is empty
                self._lanes.pop(lane, None)
                self._note(lane)
                return answer
        return None

    async def _declare(self, name: str, lane: str) -> None:
        await self._broker.streams.add_consumer(
            broker.JOBS,
            durable_name=name,
            filter_subject=f"bubblet.jobs.{lane}",
            ack_policy=api.AckPolicy.EXPLICIT,
            ack_wait=LEASE_SECONDS,
            max_deliver=-1,  # workers count deliveries themselves, so that the last one ends the run
            max_ack_pending=-1,
        )


def _consumer_of(lane: str) -> str:
    return lane.replace(".", "-")
