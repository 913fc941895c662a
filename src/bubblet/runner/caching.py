"""Making a compiler's cache: on request, or once a runner has met enough submissions that it would help."""

import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from bubblet.languages import programs
from bubblet.languages.caches import Cache, cache_of
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Outcome
from bubblet.model.errors import BubbletError, HostError
from bubblet.model.program import Program
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot
from bubblet.runner.steps import run_job

_MAKING_SECONDS = 120


class Caches:
    """One runner's use of the compilers' caches. `queue` gives work to its slots."""

    def __init__(self, queue: Callable[[Work], None], memory_budget_bytes: int) -> None:
        self._queue, self._memory_budget_bytes = queue, memory_budget_bytes
        self._lock = threading.Lock()
        self._caches: dict[str, Cache | None] = {}
        self._using: dict[str, tuple[object, Toolchain]] = {}
        self._asked = Counter[str]()

    def in_use(self, toolchain: Toolchain) -> Toolchain:
        """The toolchain with its cache, if that has been made.

        One that has been made again is left alone, since our fork servers may have no right to read it.
        """
        name = toolchain.language.name
        if not ((cache := self._cache(toolchain)) and cache.is_made):
            return toolchain
        cache.note_use()
        with self._lock:
            if name not in self._using:
                self._using[name] = cache.identity, cache.using()
            identity, using = self._using[name]
        return using if cache.identity == identity else toolchain

    def for_cases(self, toolchain: Toolchain) -> Toolchain:
        """What to run cases with. They see no cache that only the compiler needs."""
        if not toolchain.language.compile:
            return toolchain
        chosen = self.in_use(toolchain)
        return toolchain if chosen.language.run == toolchain.language.run else chosen

    def compiler(self, toolchain: Toolchain, program: Program) -> Toolchain:
        """What to compile this program with. It is asked as the compiling begins."""
        chosen, name = self.in_use(toolchain), toolchain.language.name
        cache = self._cache(toolchain)
        if not cache or (options := cache.options_for(program)) is None:
            return toolchain
        with self._lock:
            self._asked[name] += 1
            if chosen is toolchain and self._asked[name] == cache.recipe.submissions:
                with suppress(BubbletError):  # the runner is closing
                    self.make(toolchain)  # if that fails, compiling is only slower
        if chosen is toolchain:
            return toolchain
        return chosen._replace(language=replace(chosen.language, compile=chosen.language.compile + options))

    def make(self, toolchain: Toolchain) -> Future[str] | None:
        """Have its cache made, if it needs one. The future gives the folder, or raises HostError."""
        if not (cache := self._cache(toolchain)):
            return None
        cache.note_use()
        work: Work = Work([lambda slot: self._make(cache, slot, work)], lambda: cache.folder, awaited=False)
        self._queue(work)
        return work.future

    def _cache(self, toolchain: Toolchain) -> Cache | None:
        if (name := toolchain.language.name) not in self._caches:
            cache = cache_of(toolchain)
            self._caches.setdefault(name, cache if cache and cache.is_needed else None)
        return self._caches[name]

    def _make(self, cache: Cache, slot: Slot, work: Work) -> None:
        if cache.is_made:
            return
        toolchain = cache.making()
        program = programs.prepare(toolchain, cache.recipe.source)
        job = programs.compile_job(toolchain, program, self._memory_budget_bytes)
        room = 2 * job.limits.disk_bytes  # Go keeps three copies as it works
        job = job._replace(limits=replace(job.limits, cpu_seconds=_MAKING_SECONDS, disk_bytes=room))
        case, _ = run_job(slot, work, job, b"", ["cache/"], room)
        if case.limits_hit:
            raise HostError(f"making it reached the limit {', '.join(case.limits_hit)}")
        if case.outcome != Outcome.OK or f"cache/{cache.recipe.path}" not in case.files:
            said = (case.stderr or case.stdout)[-300:].decode(errors="replace").strip()
            raise HostError(f"the compiler did not make it: {said or 'it gave no reason'}")
        try:
            cache.store({path.removeprefix("cache/"): content for path, content in case.files.items()})
        except BlockingIOError:
            pass  # another runner is storing the same
        except OSError as error:
            raise HostError(f"{error}; set XDG_CACHE_HOME to a writable folder with room") from error
