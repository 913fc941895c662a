"""The backend of a single host: a queue for each token before the runner, and every run in the store."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

from bubblet.model.errors import BubbletError
from bubblet.model.submission import Submission
from bubblet.model.text import format_size
from bubblet.service.backends.backend import Ending, Run, read_stored
from bubblet.service.backends.embedded.store import Store
from bubblet.service.backends.host import Host, require_language
from bubblet.service.backends.refusals import Refusal
from bubblet.service.backends.sandbox_calls import SandboxRequest
from bubblet.service.logs import log

T = TypeVar("T")

_QUEUED_BYTES = 1 << 30  # of one token's unfinished submissions, which are also held in memory


@dataclass
class _Share:
    """One token's part of the queue. `turns` bounds what it has in the runner, which shares the slots."""

    turns: asyncio.Semaphore
    runs: int = 0
    size_bytes: int = 0


@dataclass
class _Job:
    run: Run
    size_bytes: int
    work: asyncio.Task[Ending] = field(init=False)
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class Embedded:
    """A `Backend`. Entering it takes up the runs that the last process left unfinished."""

    def __init__(self, host: Host, store: Store, *, queue_size: int, retention_seconds: float) -> None:
        self._host = host
        self._store = store
        self._largest_run_bytes = store.largest_run_bytes
        self._queue_size = queue_size
        self._retention_seconds = retention_seconds
        self._disk = ThreadPoolExecutor(1, "bubblet-store")
        self._admitting = asyncio.Lock()
        self._jobs: dict[tuple[str, str], _Job] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        # One more than the slots, so that a slot never waits for this loop to hand over the next submission.
        self._shares = defaultdict[str, _Share](lambda: _Share(asyncio.Semaphore(host.runner.slots + 1)))

    async def __aenter__(self) -> Self:
        unusable = []
        for run, encoded in self._store.unfinished():
            try:
                self._enqueue(run, read_stored(encoded), len(encoded))
            except BubbletError as error:  # an earlier release checked less before it stored a run
                unusable.append((run, Ending.failure(error)))
        for run, ending in unusable:
            self._store.finish(run, ending)
        if self._jobs:
            log("resumed", runs=len(self._jobs))
        await self._host.sandboxes.__aenter__()
        self._expiry = asyncio.create_task(self._expire())
        return self

    async def __aexit__(self, *_: object) -> None:
        tasks = [self._expiry, *self._tasks]
        for task in tasks:
            task.cancel()  # the store still has each run as unfinished
        await asyncio.wait(tasks)
        self._disk.shutdown()
        await self._host.sandboxes.__aexit__()

    async def _on_disk(self, method: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._disk, method, *arguments)

    async def add(self, run: Run, submission: Submission, encoded: bytes) -> Run:
        share = self._shares[run.owner]

        def admit(full: bool) -> Run | None:
            if earlier := self._store.get(run.owner, run.id):
                return earlier
            if full:
                raise Refusal.queue_full()
            self._store.add(run, encoded)
            return None

        async with self._admitting:
            full = share.runs >= self._queue_size or share.size_bytes > _QUEUED_BYTES
            if earlier := await self._on_disk(admit, full):
                return self._current(earlier)
            self._enqueue(run, submission, len(encoded))
        return run

    def _enqueue(self, run: Run, submission: Submission, size_bytes: int) -> None:
        job = self._jobs[run.owner, run.id] = _Job(run, size_bytes)
        share = self._shares[run.owner]
        share.runs += 1
        share.size_bytes += size_bytes
        job.work = asyncio.create_task(self._work(job, submission))
        task = asyncio.create_task(self._see_through(job))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _work(self, job: _Job, submission: Submission) -> Ending:
        async with self._shares[job.run.owner].turns:
            return await self._host.execute(submission, job.run.owner, job.run.id)

    async def _see_through(self, job: _Job) -> None:
        try:
            await asyncio.wait([job.work])
        finally:
            job.work.cancel()
        job.run = replace(job.run, started=True)  # it is not to look queued while its ending is stored
        ending = Ending("cancelled") if job.work.cancelled() else job.work.result()
        if len(ending.report) + len(job.run.context) > self._largest_run_bytes:
            ending = ending.too_large(f"SQLite holds up to {format_size(self._largest_run_bytes)} for a run")
        if not await self._record(job, ending):
            job.size_bytes += len(ending.report)
            self._shares[job.run.owner].size_bytes += len(ending.report)
            log("unsaved", id=job.run.id, reason="the store cannot be written; the result waits in memory")
            while not await self._record(job, ending):
                await asyncio.sleep(1)
        share = self._shares[job.run.owner]
        share.runs -= 1
        share.size_bytes -= job.size_bytes
        self._forget(job)

    async def _record(self, job: _Job, ending: Ending) -> bool:
        """Store the ending, and only then show it: a result that was seen is not replaced after a crash."""
        try:
            if self._jobs.get((job.run.owner, job.run.id)) is job:  # or else it was deleted meanwhile
                await self._on_disk(self._store.finish, job.run, ending)
        except Refusal:
            return False
        finally:
            job.run = replace(job.run, ending=ending)
            job.ended.set()
        return True

    def _forget(self, job: _Job) -> None:
        if self._jobs.get((job.run.owner, job.run.id)) is job:
            del self._jobs[job.run.owner, job.run.id]

    def _current(self, stored: Run) -> Run:
        job = self._jobs.get((stored.owner, stored.id))
        if job is None:
            return stored
        self._note_starts()
        return job.run

    def _note_starts(self) -> None:
        for key in self._host.started():
            if (job := self._jobs.get(key)) and not job.run.started:
                job.run = replace(job.run, started=True)

    async def get(self, owner: str, id: str) -> Run:
        if job := self._jobs.get((owner, id)):
            return self._current(job.run)
        if run := await self._on_disk(self._store.get, owner, id):
            return run
        raise Refusal.unknown_run()

    async def wait(self, run: Run) -> Run:
        while not run.ending:
            if job := self._jobs.get((run.owner, run.id)):
                await job.ended.wait()
                return job.run
            run = await self.get(run.owner, run.id)
        return run

    async def page(self, owner: str, after: int, limit: int) -> list[tuple[int, Run]]:
        stored = await self._on_disk(self._store.page, owner, after, limit)
        return [(position, self._current(run)) for position, run in stored]

    async def cancel(self, owner: str, id: str) -> Run:
        run = await self.get(owner, id)
        if job := self._jobs.get((owner, id)):
            job.work.cancel()
        return await self.wait(run)

    async def delete(self, owner: str, id: str) -> None:
        await self.cancel(owner, id)
        job = self._jobs.get((owner, id))
        await self._on_disk(self._store.delete, owner, id)
        if job:
            self._forget(job)

    async def queued(self) -> int:
        self._note_starts()
        return sum(job.run.status == "queued" for job in self._jobs.values())

    async def hosts(self) -> list[dict[str, Any]]:
        return [await self._host.load()]

    async def describe(self, name: str) -> dict[str, Any]:
        return self._host.describe()

    async def check(self, language: str) -> None:
        if language not in self._host.dialects:
            require_language(language, self._host.languages, "this service cannot run")

    async def places(self) -> list[str]:
        return [self._host.sandboxes.place]

    async def sandboxes_of(self, owner: str) -> list[str]:
        return self._host.sandboxes.ids().get(owner, [])

    async def ask_sandbox(self, request: SandboxRequest) -> bytes:
        return await self._host.sandboxes.serve(request)

    async def drain(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def _expire(self) -> None:
        while True:
            with suppress(Refusal):  # a full disk; the next round tries again
                while await self._on_disk(self._store.expire, self._retention_seconds):
                    pass
            await asyncio.sleep(min(60, max(1, self._retention_seconds / 10)))
