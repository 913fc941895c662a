"""Choosing the warm fork server for a case, and which of them a box keeps.

A case is only ever forked from a server whose packages it would have imported itself. If no server has them
all, it takes the best that there is and imports the rest.
"""

from collections.abc import Callable

from bubblet.engine.policy.jobs import Job, Template
from bubblet.engine.supervise.box import Box
from bubblet.languages.imports import package_of
from bubblet.languages.programs import COMMON_MODULES
from bubblet.languages.toolchains import Toolchain
from bubblet.languages.warmth import SLOW_SECONDS, Warmth
from bubblet.runner.scheduler import Work
from bubblet.runner.vetting import Names, Vetting, provided, slow_ones

_SERVER_SECONDS = 0.05  # to start one, apart from its imports
_MOST_ACCOUNTS = 1 << 16


class WarmPackages:
    """`queue` gives work to the slots. The servers of one box may hold packages of at most `most_bytes`."""

    def __init__(self, queue: Callable[[Work], None], most_bytes: int) -> None:
        self.vetting, self._most_bytes = Vetting(queue, most_bytes), most_bytes
        self._kept: dict[Box, dict[Template, Warmth]] = {}
        self._lost: dict[object, tuple[object, float]] = {}  # what cases have spent for want of something

    def warmed(self, box: Box, toolchain: Toolchain, job: Job, names: Names) -> Job:
        """A case's job, moved to the server that has best made its leading imports, `names`."""
        base = job.template.preload
        common, packages = base[: len(COMMON_MODULES)], base[len(COMMON_MODULES) :]
        # A package may load its parts on demand, as numpy does with numpy.random.
        names = tuple(name for name in names if name not in packages and package_of(name) not in common)
        if not (names and job.template.python):
            return job
        parts = {part for path in job.files for part in path.split("/")}  # tests run in a folder further down
        own = parts | {part.partition(".")[0] for part in parts}
        known = self.vetting.meet(toolchain, own, (*packages, *names))
        if not (known and all(warmth.suits(own, job.limits) for warmth in known)):
            return job
        offers = {
            job.template._replace(preload=warmth.preload): warmth
            for warmth in self.vetting.worthwhile()
            if all(provided(name, known) for name in warmth.names)
            and warmth.provides.issuperset(base)
            and warmth.suits(own, job.limits)
        }
        chosen = self._choose(box, toolchain, slow_ones(known), offers)
        return job._replace(template=chosen or job.template._replace(preload=base or COMMON_MODULES))

    def _choose(
        self, box: Box, toolchain: Toolchain, needed: list[Warmth], offers: dict[Template, Warmth]
    ) -> Template | None:
        """A better server is started, or a set vetted, once doing without it has cost as much as that will.

        So submissions that keep changing their imports cannot keep it starting servers for little gain.
        """
        left = {each: sum(part.seconds_left(warmth) for part in needed) for each, warmth in offers.items()}
        ranked = sorted(offers, key=left.__getitem__)
        running = next((template for template in ranked if template in box.servers), None)
        all_seconds = sum(part.cpu_seconds for part in needed)
        seconds = left[running] if running else all_seconds
        for template in ranked:
            gain = seconds - left[template]
            if gain > 0 and self._admit(box, template, offers[template], gain, instead_of_cold=not running):
                return template
        together = tuple(sorted(part.names[0] for part in needed))
        if seconds and self._has_lost(together, seconds, _SERVER_SECONDS + all_seconds):
            self.vetting.suggest(toolchain, together)
        return running

    def _admit(
        self, box: Box, template: Template, warmth: Warmth, gain_seconds: float, *, instead_of_cold: bool
    ) -> bool:
        """Whether it is time for this server. If so, room has been made for it."""
        displaced = self._displaced(box, warmth)
        start, harm = _SERVER_SECONDS + warmth.cpu_seconds, sum(displaced.values())
        first = gain_seconds >= SLOW_SECONDS and (box, warmth.names) not in self._lost
        # A loss counts only while the servers that would have to go are idle.
        uses = [(each, box.servers[each].cases_run) for each in displaced]
        due = self._has_lost((box, warmth.names), gain_seconds, start + harm, uses)
        if admitted := due or (first and instead_of_cold and harm < start):
            for each in displaced:
                box.discard(each)
            kept = self._kept.get(box, {})
            self._kept[box] = {each: kept[each] for each in box.servers if each in kept} | {template: warmth}
        return admitted

    def _displaced(self, box: Box, coming: Warmth) -> dict[Template, float]:
        """The servers that one more would push out, and how long their imports took. The idlest go first."""
        kept = self._kept.get(box, {})
        displaced, servers, held_bytes = {}, 1, coming.memory_bytes
        for template in reversed(box.servers):
            warmth = kept.get(template)
            size = warmth.memory_bytes if warmth else 0
            if servers >= box.most_servers or (size and held_bytes + size > self._most_bytes):
                displaced[template] = warmth.cpu_seconds if warmth else 0
            else:
                servers, held_bytes = servers + 1, held_bytes + size
        return displaced

    def _has_lost(self, wanted: object, seconds: float, price: float, state: object = None) -> bool:
        """Add to an account. It starts again when it reaches `price`, and when `state` changes."""
        if len(self._lost) >= _MOST_ACCOUNTS:
            self._lost.clear()
        earlier, lost = self._lost.get(wanted, (state, 0))
        lost = seconds + lost * (earlier == state)
        self._lost[wanted] = state, lost * (lost < price)
        return lost >= price
