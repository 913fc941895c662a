"""Making a compiler's cache once a runner has met enough submissions that it would help."""

import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from bubblet.engine.supervise.watch import Watch
from bubblet.languages import programs
from bubblet.languages.caches import Cache, cache_of
from bubblet.languages.toolchains import Toolchain
from bubblet.model.errors import BubbletError
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

_WORTH_MAKING = 4  # submissions. Making a cache costs about as much as compiling three


class Caches:
    """One runner's use of the compilers' caches. `queue` gives work to its slots."""

    def __init__(self, queue: Callable[[Work], None], memory_budget_bytes: int) -> None:
        self._queue, self._memory_budget_bytes = queue, memory_budget_bytes
        self._lock = threading.Lock()
        self._caches: dict[str, Cache | None] = {}
        self._using: dict[str, Toolchain] = {}
        self._asked = Counter[str]()

    def in_use(self, toolchain: Toolchain) -> Toolchain:
        """The toolchain with its cache, if that has been made."""
        name = toolchain.language.name
        with self._lock:
            if name not in self._caches:
                self._caches[name] = cache_of(toolchain)
            if name not in self._using and (cache := self._caches[name]) and cache.is_made:
                self._using[name] = cache.using()
        return self._using.get(name, toolchain)

    def compiler(self, toolchain: Toolchain, source: bytes) -> Toolchain:
        """What to compile this source with. It is asked as the compiling begins."""
        chosen, name = self.in_use(toolchain), toolchain.language.name
        cache = self._caches[name]
        if not (cache and cache.recipe.marker in source):
            return toolchain
        with self._lock:
            self._asked[name] += 1
            if chosen is toolchain and self._asked[name] == _WORTH_MAKING:
                work: Work = Work([lambda slot: self._make(cache, slot, work)], lambda: None, awaited=False)
                with suppress(BubbletError):  # the runner is closing
                    self._queue(work)
        return chosen

    def _make(self, cache: Cache, slot: Slot, work: Work) -> None:
        toolchain = cache.making()
        program = programs.prepare(toolchain, cache.recipe.source)
        job = programs.compile_job(toolchain, program, self._memory_budget_bytes)

        def attempt(watch: Watch) -> None:
            process = slot.box().start(job, watch)
            watch.run(lambda: process.kill() if work.cancelled else None)
            end = process.end()
            made, _ = process.collect(["out/cache"], job.limits.disk_bytes)
            if made and not (end.code or end.limits_hit):
                with suppress(OSError):  # no home, no room, or another runner was first
                    cache.store(made["out/cache"])

        slot.run(job.limits.memory_bytes, attempt)
