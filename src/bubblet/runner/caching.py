"""Making a compiler's cache once a runner has met enough submissions that it would help."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from bubblet.engine.supervise.watch import Watch
from bubblet.languages import programs
from bubblet.languages.caches import Cache, cache_of
from bubblet.languages.toolchains import Toolchain
from bubblet.model.errors import BubbletError
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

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
        with self._lock:
            if name not in self._caches:
                cache = cache_of(toolchain)
                self._caches[name] = cache if cache and cache.is_needed else None
            if not ((cache := self._caches[name]) and cache.is_made):
                return toolchain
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

    def compiler(self, toolchain: Toolchain, source: bytes) -> Toolchain:
        """What to compile this source with. It is asked as the compiling begins."""
        chosen, name = self.in_use(toolchain), toolchain.language.name
        cache = self._caches[name]
        if not (cache and cache.recipe.marker in source):
            return toolchain
        with self._lock:
            self._asked[name] += 1
            if chosen is toolchain and self._asked[name] == cache.recipe.submissions:
                work: Work = Work([lambda slot: self._make(cache, slot, work)], lambda: None, awaited=False)
                with suppress(BubbletError):  # the runner is closing
                    self._queue(work)
        return chosen

    def _make(self, cache: Cache, slot: Slot, work: Work) -> None:
        toolchain = cache.making()
        program = programs.prepare(toolchain, cache.recipe.source)
        job = programs.compile_job(toolchain, program, self._memory_budget_bytes)
        room = 2 * job.limits.disk_bytes  # Go keeps three copies as it works
        job = job._replace(limits=replace(job.limits, cpu_seconds=_MAKING_SECONDS, disk_bytes=room))

        def attempt(watch: Watch) -> None:
            process = slot.box().start(job, watch)
            watch.run(lambda: process.kill() if work.cancelled else None)
            end = process.end()
            made, fitted = process.collect(["cache/"], room)
            if f"cache/{cache.recipe.path}" in made and fitted and not (end.code or end.limits_hit):
                with suppress(OSError):  # no home, no room, or another runner was first
                    cache.store({path.removeprefix("cache/"): content for path, content in made.items()})

        slot.run(job.limits.memory_bytes, attempt)
