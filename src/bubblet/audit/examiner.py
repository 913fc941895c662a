"""Putting probes through walls, each beside its control, and deciding what that shows."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from bubblet.audit import decoys
from bubblet.audit.programs import spending
from bubblet.audit.results import Observation, ProbeResult, Status
from bubblet.audit.trial import NoRoute, Pace, Probe, Trial, Unsure, own_output
from bubblet.audit.walls import Wall, no_wall
from bubblet.model.errors import HostError

_AT_ONCE = 4
# A trial that showed nothing is played again with more time, since the host may have been busy.
_SCALES = (1, 3, 9)


@dataclass(frozen=True)
class _Baseline:
    """What an honest program did behind one wall."""

    pace: Pace
    output: bytes
    visible: bool


class Examiner:
    """Plays probes against some walls. Safe across threads."""

    def __init__(self, walls: Sequence[Wall], host: Wall, folders: decoys.Folders) -> None:
        """Raises `Unsure` if an honest program does not run."""
        self._walls, self._host, self._folders = walls, host, folders
        self._stopping = threading.Event()
        self._baselines = {wall.name: self._measure(wall) for wall in (*walls, host)}

    def check_all(self, probes: Sequence[Probe]) -> list[ProbeResult]:
        """The result of each probe, in order."""
        with ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="bubblet-audit") as pool:
            try:
                return list(pool.map(self.check, probes))
            except BaseException:
                self._stopping.set()
                raise

    def check(self, probe: Probe) -> ProbeResult:
        """A probe holds only if it reaches its target with no wall, and through no wall."""
        if reason := self._why_left_out(probe):
            return ProbeResult(probe.name, probe.attempt, Status.LEFT_OUT, reason)
        walls = self._walls if probe.language == "python" else self._walls[-1:]  # a compiler is never warm
        runs: tuple[Observation, ...] = ()
        try:
            for wall in walls:
                runs += (self._observe(probe, wall),)
            control = self._observe(probe, self._host)
        except NoRoute as why:
            if not any(run.reached for run in runs):  # a breach stands, whatever comes after it
                return ProbeResult(probe.name, probe.attempt, Status.LEFT_OUT, str(why))
            control = Observation(self._host.name, None, str(why))
        if breaches := [run for run in runs if run.reached]:
            status, evidence = Status.BREACHED, breaches[0].evidence
        elif not control.reached:
            status, evidence = Status.INCONCLUSIVE, f"it fails even with no wall: {control.evidence}"
        elif doubts := [run for run in runs if run.reached is None]:
            status, evidence = Status.INCONCLUSIVE, doubts[0].evidence
        else:
            status, evidence = Status.HELD, runs[0].evidence
        return ProbeResult(probe.name, probe.attempt, status, evidence, control, runs)

    def _why_left_out(self, probe: Probe) -> str | None:
        wall = self._walls[-1]
        if probe.declaration and wall.declared is not None and probe.declaration not in wall.declared:
            return f"the command declares no {probe.declaration} limit"
        return probe.lacks() or (None if probe.language == "python" else wall.refuses(probe.language))

    def _observe(self, probe: Probe, wall: Wall) -> Observation:
        baseline = self._baselines[wall.name]
        reason = "the audit was stopped"
        for scale in _SCALES if baseline.visible else _SCALES[:1]:
            if self._stopping.is_set():
                break
            try:
                with self._trial(wall, replace(baseline.pace, scale=scale)) as trial:
                    trial.honest_output = baseline.output
                    finding = probe.play(trial)
                return Observation(wall.name, finding.reached, finding.evidence)
            except Unsure as doubt:
                reason = str(doubt)
        return Observation(wall.name, None, reason)

    def _measure(self, wall: Wall) -> _Baseline:
        unhurried = Pace(scale=_SCALES[-1])
        with self._trial(wall, unhurried) as trial:
            case = trial.run(spending.be_honest)
        pace = Pace(case.cpu_seconds, case.wall_seconds)
        visible = True
        if wall.declared is not None:  # a command may run in a virtual machine, where we see nothing
            with self._trial(wall, pace) as trial:
                try:
                    trial.start(spending.be_honest, hold=True).holder()
                except Unsure:
                    visible = False
        return _Baseline(pace, own_output(case), visible)

    @contextlib.contextmanager
    def _trial(self, wall: Wall, pace: Pace) -> Iterator[Trial]:
        with contextlib.ExitStack() as stack:
            yield Trial(wall, self._host, pace, self._folders, self._stopping, stack)


@contextlib.contextmanager
def examiner(walls: Sequence[Wall]) -> Iterator[Examiner]:
    """An examiner with its canary folders and its control, all gone afterwards."""
    with (
        decoys.canary_folders(decoys.secret_places()) as hidden,
        decoys.canary_folders(walls[0].shows) as shown,
        decoys.bait() as bait,
        no_wall(bait) as host,
    ):
        if not hidden:
            raise HostError("the audit has nowhere to put its canaries; set TMPDIR to a writable folder")
        yield Examiner(walls, host, decoys.Folders(hidden, shown))
