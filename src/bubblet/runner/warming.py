"""Keeping warm the packages that a runner's submissions keep importing."""

from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress

from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.watch import Watch
from bubblet.languages import imports, programs
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Limits
from bubblet.model.errors import BubbletError
from bubblet.model.program import Program
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

_WORTH_VETTING = 4  # cases. Vetting costs one import, and each slot then pays for one more
_MOST_REMEMBERED = 1024
_VETTING_SECONDS = 30


class WarmPackages:
    """`queue` gives work to the slots. A fork server may hold packages of at most `most_bytes`."""

    def __init__(self, queue: Callable[[Work], None], most_bytes: int) -> None:
        self._queue, self._most_bytes = queue, most_bytes
        self._cases: dict[tuple[str, ...], int] = {}
        self._vetted: dict[tuple[str, ...], imports.Warmth | None] = {}

    def warmed(self, toolchain: Toolchain, program: Program, job: Job, names: tuple[str, ...]) -> Job:
        """A case's job, moved to a server that has imported `names` if they have been found fit for that."""
        if warmth := self._vetted.get(names):
            if not warmth.suits(program, job.limits) or job.files is not program._files:
                return job
            return job._replace(template=job.template._replace(preload=warmth.modules))
        if names not in self._vetted and len(self._vetted) < _MOST_REMEMBERED:
            if len(self._cases) >= _MOST_REMEMBERED:
                self._cases = {}
            self._cases[names] = cases = self._cases.get(names, 0) + 1
            if cases >= _WORTH_VETTING:
                with suppress(BubbletError):  # the runner is closing
                    self.vet(toolchain, names)
        return job

    def vet(self, toolchain: Toolchain, names: tuple[str, ...]) -> Future[object]:
        """Find out, in the background, whether `names` may be kept warm."""
        self._vetted[names] = None
        work: Work = Work([lambda slot: self._vet(toolchain, names, slot, work)], bool, awaited=False)
        self._queue(work)
        return work.future

    def forget(self, names: tuple[str, ...]) -> None:
        self._vetted.pop(names, None)

    def _vet(self, toolchain: Toolchain, names: tuple[str, ...], slot: Slot, work: Work) -> None:
        limits = Limits(cpu_seconds=_VETTING_SECONDS, memory_bytes=self._most_bytes)
        program = programs.prepare(toolchain, imports.vetting_source())
        job = programs.case_job(toolchain, program, limits, cold=True)._replace(args=names)

        def attempt(watch: Watch) -> None:
            process = slot.box().start(job, watch)
            watch.run(lambda: process.kill() if work.cancelled else None)
            self._vetted[names] = imports.warmth_of(process.end())

        slot.run(limits.memory_bytes, attempt)
