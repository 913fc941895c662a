"""What every family of routes does with a submission: accept it, and wait for it."""

import asyncio
import hashlib
import time
import uuid
from collections import defaultdict
from collections.abc import Coroutine
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request

from bubblet.model.submission import Submission
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.api.metrics import Metrics
from bubblet.service.backends.backend import Backend, Run
from bubblet.service.backends.refusals import Refusal

T = TypeVar("T")


@dataclass(frozen=True)
class Quota:
    """How many sandboxes one token may have open, and how long each may be idle."""

    count: int
    idle_seconds: float


class Service:
    """The state that the routes share."""

    def __init__(self, backend: Backend, ceilings: Ceilings, queue_size: int, quota: Quota) -> None:
        self.backend = backend
        self.ceilings = ceilings
        self.queue_size = queue_size
        self.quota = quota
        self.opening: defaultdict[str, set[str]] = defaultdict(set)  # sandboxes, by owner
        self.metrics = Metrics()
        self.draining = False
        self.waits: set[asyncio.Task[Any]] = set()

    def refuse_if_draining(self) -> None:
        if self.draining:
            raise Refusal(503, "unavailable", "the service is shutting down")


class Caller:
    """One request's view of the service. All that it does, it does as the token's owner."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.service: Service = request.app.state.service
        self.backend: Backend = self.service.backend
        self.owner: str = request.scope["owner"]

    async def accept(self, submission: Submission, *, key: str | None = None, context: bytes = b"") -> Run:
        """Queue a submission. A key fixes the run's id, so that a retry finds the run that it made before."""
        self.service.refuse_if_draining()
        await self.backend.check(submission.language)
        encoded = submission.encode()
        id = uuid.uuid4()
        if key is not None:
            id = uuid.UUID(bytes=hashlib.sha256(f"{self.owner} {key}".encode()).digest()[:16], version=4)
        run = Run(
            owner=self.owner,
            id=str(id),
            language=submission.language,
            digest="" if key is None else hashlib.sha256(encoded).hexdigest(),
            created_at=time.time(),
            context=context,
        )
        accepted = await self.backend.add(run, submission, encoded)
        if accepted.digest != run.digest:
            raise Refusal.key_reused()
        return accepted

    async def get(self, id: str) -> Run:
        return await self.backend.get(self.owner, run_id(id))

    async def wait(self, run: Run, timeout: float | None = None) -> Run:
        """The run once it has ended, or as it stands when the time is up or the caller has hung up."""
        if run.ending:
            return run
        ended = await self.attend(self.backend.wait(run), timeout, f"the run {run.id} is kept")
        return ended or await self.get(run.id)

    async def attend(
        self, work: Coroutine[Any, Any, T], timeout: float | None = None, advice: str = "try again"
    ) -> T | None:
        """Its result, or None if the time is up or the caller has hung up first. It is then cancelled."""
        ended = asyncio.create_task(work)
        hung_up = asyncio.create_task(self._hang_up())
        self.service.waits.add(ended)
        try:
            done, _ = await asyncio.wait([ended, hung_up], timeout=timeout, return_when="FIRST_COMPLETED")
        finally:
            self.service.waits.discard(ended)
            ended.cancel()
            hung_up.cancel()
        if ended not in done:
            return None
        if ended.cancelled():
            raise Refusal(503, "unavailable", f"the service is shutting down; {advice}")
        return ended.result()

    async def _hang_up(self) -> None:
        while (await self.request.receive())["type"] != "http.disconnect":
            pass


def run_id(text: str) -> str:
    """An id from a request, in its one spelling. Nothing else may reach a backend."""
    try:
        return str(uuid.UUID(text))
    except ValueError as error:
        raise Refusal.unknown_run() from error


async def _caller(request: Request) -> Caller:
    return Caller(request)  # in a coroutine, or FastAPI would build it in a thread


CurrentCaller = Annotated[Caller, Depends(_caller)]
