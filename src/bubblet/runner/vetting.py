"""Learning which of the imports that a runner's submissions keep making a fork server may make ahead."""

import sys
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence, Set
from concurrent.futures import Future
from contextlib import suppress
from itertools import takewhile

from bubblet.engine.supervise.watch import Watch
from bubblet.languages.imports import package_of
from bubblet.languages.toolchains import Toolchain
from bubblet.languages.warmth import SLOW_SECONDS, Warmth, vetting_job, warmth_of
from bubblet.model.errors import BubbletError
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot

Names = tuple[str, ...]

_CASES_FOR_A_PACKAGE, _CASES_FOR_A_STANDARD_MODULE = 4, 16  # after which it is worth vetting
_MOST_VETTED, _MOST_COUNTED = 256, 4096


class Vetting:
    """`queue` gives work to the slots. Imports that need more than `most_bytes` are unfit."""

    def __init__(self, queue: Callable[[Work], None], most_bytes: int) -> None:
        self._queue, self._most_bytes = queue, most_bytes
        self._lock = threading.RLock()
        self._cases = Counter[str]()
        self._latest: Future[object] | None = None
        self._vetted = OrderedDict[Names, Warmth | None]()  # None while it is tried, and if it is unfit

    def meet(self, toolchain: Toolchain, own: Set[str], names: Names) -> list[Warmth]:
        """Count a case's imports, and give what is known of each.

        The list stops at the first that might set something up for the others, as its `own` modules might.
        """
        known: list[Warmth] = []
        with self._lock:
            if len(self._cases) >= _MOST_COUNTED:
                self._cases.clear()
            self._cases.update(names)
            for name in takewhile(lambda name: package_of(name) not in own, names):
                if warmth := self._vetted.get((name,)):
                    self._vetted.move_to_end((name,))
                    if warmth.sets_up:
                        return [*known, warmth] if _overtakes_nothing(warmth, known) else known
                    known.append(warmth)
                elif not provided(name, known):
                    module, standard = name.partition(":")[0], package_of(name) in sys.stdlib_module_names
                    wanted = name if (module,) in self._vetted else module  # which tells of all its names
                    enough = _CASES_FOR_A_STANDARD_MODULE if standard else _CASES_FOR_A_PACKAGE
                    if self._cases[wanted] >= enough:
                        self.suggest(toolchain, (wanted,))
                    if not standard:
                        break
        return known

    def worthwhile(self) -> list[Warmth]:
        with self._lock:
            return [warmth for warmth in self._vetted.values() if warmth and warmth.worthwhile]

    def suggest(self, toolchain: Toolchain, names: Names) -> None:
        """Vet them if they are new. Only one set is tried at a time, so no flood of names takes the slots."""
        with self._lock:
            if names in self._vetted or (self._latest and not self._latest.done()):
                return
            if len(self._vetted) >= _MOST_VETTED:
                self._vetted.popitem(last=False)  # it is soon learnt again, if it still comes
            with suppress(BubbletError):  # the runner is closing
                self._latest = self.vet(toolchain, names)

    def vet(self, toolchain: Toolchain, names: Names) -> Future[object]:
        """Find out, in the background, whether `names` may be kept warm."""
        self._note(names, None)
        work: Work = Work([lambda slot: self._vet(toolchain, names, slot, work)], bool, awaited=False)
        self._queue(work)
        return work.future

    def forget(self, names: Names) -> None:
        with self._lock:
            self._vetted.pop(names, None)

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


def _overtakes_nothing(warmth: Warmth, earlier: Iterable[Warmth]) -> bool:
    names = (each.names[0] for each in earlier)
    return all(name in warmth.provides or package_of(name) in sys.stdlib_module_names for name in names)


def provided(name: str, known: Iterable[Warmth]) -> bool:
    return any(name in warmth.provides for warmth in known)


def slow_ones(known: Sequence[Warmth]) -> list[Warmth]:
    """Those that are worth a server, and that no other brings in anyway.

    Beside a slow one the quick ones are left out, or they would multiply the sets that want a server.
    """
    kept: list[Warmth] = []
    for warmth in known:
        if warmth.worthwhile and not provided(warmth.names[0], kept):
            kept = [*(each for each in kept if each.names[0] not in warmth.provides), warmth]
    return [each for each in kept if each.cpu_seconds >= SLOW_SECONDS] or kept
