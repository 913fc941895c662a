"""Calls to a sandbox, from any front end to the one worker that has it.

They are plain messages, which the broker may lose. So a front end repeats a call until it is answered, and
the worker knows a repeat by its key. Only a large body touches the broker's disk, and only on its way.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from nats.aio.msg import Msg
from nats.js.errors import NotFoundError

from bubblet.service.backends.nats import broker
from bubblet.service.backends.nats.broker import Broker, header_of, lack_of_room
from bubblet.service.backends.nats.connection import BROKER_ERRORS
from bubblet.service.backends.nats.heartbeats import Heartbeats
from bubblet.service.backends.refusals import Refusal
from bubblet.service.backends.sandbox_calls import SandboxRequest, decode_arguments
from bubblet.service.backends.sandboxes import Sandboxes

_NAMED = ("owner", "sandbox", "verb", "key")
_REPEAT_SECONDS = 2
_FETCH_SECONDS = 60  # after which a large answer is taken to have been abandoned


async def send(pool: Broker, heartbeats: Heartbeats, request: SandboxRequest) -> bytes:
    """The answer, however long it takes. Raises `Refusal` if the sandbox's worker is gone."""
    place = request.place
    heartbeats.require_place(place)
    named = {"ticket": uuid.uuid4().hex} | {name: getattr(request, name) for name in _NAMED}
    message = await pool.pack(named, request.encode_arguments())
    inbox, answer = await pool.client.subscribe(pool.client.new_inbox()), b""
    try:
        while not answer:
            if pool.client.is_connected:
                await pool.client.publish(f"{broker.SANDBOX}.{place}", message, inbox.subject)
            with suppress(TimeoutError):
                if not (answer := (await inbox.next_msg(_REPEAT_SECONDS)).data):
                    heartbeats.require_place(place, known=True, connected=False)  # so the broker says
                    await asyncio.sleep(0.5)
            if not answer:
                heartbeats.require_place(place, known=True)
        if refusal := header_of(answer).get("refusal"):
            raise Refusal(**refusal)
        return await pool.body_of(answer)
    finally:
        with suppress(*BROKER_ERRORS):
            await inbox.unsubscribe()
            for each in filter(None, (message, answer)):
                await pool.drop_body(each)


class Receiver:
    """The worker's end."""

    def __init__(self, pool: Broker, sandboxes: Sandboxes, announce: Callable[[], Awaitable[None]]) -> None:
        self._announce = announce
        self._broker = pool
        self._sandboxes = sandboxes
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._tidying: set[asyncio.Task[None]] = set()

    async def listen(self) -> None:
        await self._broker.client.subscribe(f"{broker.SANDBOX}.{self._sandboxes.place}", cb=self._on_call)

    async def finish(self) -> None:
        """Let the answers that are ready go out."""
        if self._serving:
            await asyncio.wait(self._serving.values(), timeout=2)

    async def _on_call(self, message: Msg) -> None:
        if (ticket := header_of(message.data)["ticket"]) not in self._serving:
            task = self._serving[ticket] = asyncio.create_task(self._serve(message, ticket))
            forget = asyncio.get_running_loop().call_later  # not at once: a repeat may cross the answer
            task.add_done_callback(lambda _: forget(_REPEAT_SECONDS / 2, self._serving.pop, ticket))

    async def _serve(self, message: Msg, ticket: str) -> None:
        with suppress(*BROKER_ERRORS):  # the call will be repeated
            answer = await self._answer(message, ticket)
            if header_of(message.data)["verb"] in ("open", "fork", "close"):
                await self._announce()  # first, so that every front end counts the quota from it
            await message.respond(answer)
            if "blob" in header_of(answer):
                self._tidying.add(task := asyncio.create_task(self._drop_later(answer)))
                task.add_done_callback(self._tidying.discard)

    async def _answer(self, message: Msg, ticket: str) -> bytes:
        header = header_of(message.data)
        try:
            arguments = decode_arguments(await self._broker.body_of(message.data))
            request = SandboxRequest(**{name: header[name] for name in _NAMED}, arguments=arguments)
            return await self._broker.pack({"ticket": ticket}, await self._sandboxes.serve(request))
        except Refusal as error:
            refusal = error
        except NotFoundError:
            refusal = Refusal(503, "unavailable", "the pool's broker lost the call; try again")
        except BROKER_ERRORS as error:
            if not (said := lack_of_room(error)):
                raise
            refusal = Refusal(
                507, "result_too_large", f"the pool's broker has no room for the answer: {said}"
            )
        facts = {"status": refusal.status, "code": refusal.code, "message": str(refusal)[:4000]}
        return await self._broker.pack({"refusal": facts | refusal.details}, b"")

    async def _drop_later(self, answer: bytes) -> None:
        await asyncio.sleep(_FETCH_SECONDS)
        with suppress(*BROKER_ERRORS):
            await self._broker.drop_body(answer)
