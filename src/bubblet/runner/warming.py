"""Keeping warm the packages that a runner's submissions keep importing.

A case is only ever forked from a server whose packages it would have imported itself. If no server has them
all, it takes the best that there is and imports the rest.
"""

import math
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from itertools import takewhile

from bubblet.engine.policy.jobs import Job, Template
from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.watch import Watch
from bubblet.languages.imports import package_of
from bubblet.languages.programs import COMMON_MODULES
from bubblet.languages.toolchains import Toolchain
from bubblet.languages.warmth import Warmth, vetting_job, warmth_of
from bubblet.model.errors import BubbletError
from bubblet.model.program import Program
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

Names = tuple[str, ...]

_CASES_FOR_A_PACKAGE, _CASES_FOR_A_STANDARD_MODULE = 4, 16  # after which it is worth vetting
_SERVER_SECONDS = 0.05  # to start one, apart from its imports
_MOST_VETTED, _MOST_COUNTED = 256, 4096


class WarmPackages:
    """`queue` gives work to the slots. The servers of one box may hold packages of at most `most_bytes`."""

    def __init__(self, queue: Callable[[Work], None], most_bytes: int) -> None:
        self._queue, self._most_bytes = queue, most_bytes
        self._lock = threading.RLock()
        self._cases = Counter[str]()
        self._vetting: Future[object] | None = None
        self._vetted: dict[Names, Warmth | None] = {}  # None while it is tried, and if it is unfit
        self._lost: dict[object, float] = {}  # the seconds that cases have spent for want of something

    def warmed(self, box: Box, toolchain: Toolchain, program: Program, job: Job, names: Names) -> Job:
        """A case's job, moved to the server that has best made its leading imports, `names`."""
        base = job.template.preload
        names = tuple(name for name in names if package_of(name) not in base)
        if not (names and job.template.python) or job.files is not program._files:
            return job
        with self._lock:
            parts = self._parts(toolchain, program, (*base[len(COMMON_MODULES) :], *names))
            if not (parts and all(part.suits(program, job.limits) for part in parts)):
                return job
            offers = {
                job.template._replace(preload=warmth.preload): warmth
                for warmth in self._within(parts)
                if warmth.provides.issuperset(base) and warmth.suits(program, job.limits)
            }
            chosen = self._choose(box, toolchain, _needed(parts), offers)
        return job._replace(template=chosen or job.template._replace(preload=base or COMMON_MODULES))

    def vet(self, toolchain: Toolchain, names: Names) -> Future[object]:
        """Find out, in the background, whether `names` may be kept warm."""
        self._note(names, None)
        work: Work = Work([lambda slot: self._vet(toolchain, names, slot, work)], bool, awaited=False)
        self._queue(work)
        return work.future

    def forget(self, names: Names) -> None:
        with self._lock:
            self._vetted.pop(names, None)

    def _parts(self, toolchain: Toolchain, program: Program, names: Names) -> list[Warmth]:
        """What is known of each import, up to the first that might set something up for those after it."""
        if len(self._cases) >= _MOST_COUNTED:
            self._cases.clear()
        self._cases.update(names)
        own = {path.partition("/")[0].partition(".")[0] for path in program._files}
        parts: list[Warmth] = []
        for name in takewhile(lambda name: package_of(name) not in own, names):
            if warmth := self._vetted.get((name,)):
                parts.append(warmth)
            elif not _provided(name, parts):
                standard, module = package_of(name) in sys.stdlib_module_names, name.partition(":")[0]
                wanted = name if (module,) in self._vetted else module  # which tells of all its names
                if self._cases[wanted] >= (
                    _CASES_FOR_A_STANDARD_MODULE if standard else _CASES_FOR_A_PACKAGE
                ):
                    self._vet_once(toolchain, (wanted,))
                if not standard:
                    break
        return parts

    def _within(self, parts: list[Warmth]) -> list[Warmth]:
        """Whatever is worth a server, and imports nothing that these would not."""
        known = (warmth for warmth in self._vetted.values() if warmth and warmth.worthwhile)
        return [warmth for warmth in known if all(_provided(name, parts) for name in warmth.names)]

    def _choose(
        self, box: Box, toolchain: Toolchain, needed: list[Warmth], offers: dict[Template, Warmth]
    ) -> Template | None:
        """A server is started, or a set vetted, once doing without it has cost as much as that will.

        So submissions that keep changing their imports cannot make it start servers for little gain.
        """
        left = {each: sum(part.seconds_left(warmth) for part in needed) for each, warmth in offers.items()}
        ranked = sorted(offers, key=left.__getitem__)
        best = next((template for template in ranked if template in box.servers), None)
        all_seconds = sum(part.cpu_seconds for part in needed)
        seconds = left[best] if best else all_seconds
        for template in ranked:
            warmth = offers[template]
            if left[template] >= seconds:
                break
            displaced = self._displaced(box, warmth)
            harm = sum(displaced.values())
            price, plain_gain = (
                _SERVER_SECONDS + warmth.cpu_seconds + harm,
                not best and harm < warmth.cpu_seconds,
            )
            if self._has_lost((box, warmth.names), seconds - left[template], price, at_once=plain_gain):
                for each in displaced:
                    box.discard(each)
                return template
        together = tuple(sorted(name for part in needed for name in part.names))
        if seconds and self._has_lost(together, seconds, all_seconds):
            self._vet_once(toolchain, together)
        return best

    def _has_lost(self, wanted: object, seconds: float, price: float, *, at_once: bool = False) -> bool:
        """Add to an account, and empty it if it has reached `price`. With `at_once`, a new one has."""
        if len(self._lost) >= _MOST_COUNTED:
            self._lost.clear()
        lost = self._lost.get(wanted, math.inf if at_once else 0) + seconds
        self._lost[wanted] = lost if lost < price else 0
        return lost >= price

    def _displaced(self, box: Box, coming: Warmth) -> dict[Template, float]:
        """The servers that one more would push out, and how long their imports took. The idlest go first."""
        by_preload = {
            warmth.preload: warmth for warmth in self._vetted.values() if warmth and warmth.worthwhile
        }
        displaced, servers, held_bytes = {}, 1, coming.held_bytes
        for template in reversed(box.servers):
            warmth = by_preload.get(template.preload)
            size = warmth.held_bytes if warmth else 0
            if servers >= box.most_servers or (size and held_bytes + size > self._most_bytes):
                displaced[template] = warmth.cpu_seconds if warmth else 0
            else:
                servers, held_bytes = servers + 1, held_bytes + size
        return displaced

    def _vet_once(self, toolchain: Toolchain, names: Names) -> None:
        """Only one at a time, so that no flood of names can take the slots."""
        if names in self._vetted or (self._vetting and not self._vetting.done()):
            return
        if len(self._vetted) >= _MOST_VETTED:  # the unfit include the names of submissions' own modules
            self._vetted = {key: warmth for key, warmth in self._vetted.items() if warmth}
        if len(self._vetted) < _MOST_VETTED:
            with suppress(BubbletError):  # the runner is closing
                self._vetting = self.vet(toolchain, names)

    def _vet(self, toolchain: Toolchain, names: Names, slot: Slot, work: Work) -> None:
        job = vetting_job(toolchain, names, self._most_bytes)

        def attempt(watch: Watch) -> None:
            process = slot.box().start(job, watch)
            watch.run(lambda: process.kill() if work.cancelled else None)
            self._note(names, warmth_of(names, process.end()))

        slot.run(job.limits.memory_bytes, attempt)

    def _note(self, names: Names, warmth: Warmth | None) -> None:
        with self._lock:
            self._vetted[names] = warmth


def _provided(name: str, parts: list[Warmth]) -> bool:
    return any(name in part.provides for part in parts)


def _needed(parts: list[Warmth]) -> list[Warmth]:
    """Those that are slow, and that no other brings in anyway."""
    kept: list[Warmth] = []
    for part in parts:
        if part.worthwhile and not _provided(part.names[0], kept):
            kept = [*(each for each in kept if each.names[0] not in part.provides), part]
    return kept
