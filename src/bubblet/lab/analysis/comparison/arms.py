"""Sorts runs into arms, and sets each arm against the first."""

import statistics
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.comparison.effects import Effect, Measured, find_effects
from bubblet.lab.analysis.comparison.factors import Factor, find_factors
from bubblet.lab.analysis.comparison.peak import MIN_RUNS, PeakTest, fit_peaks
from bubblet.lab.analysis.comparison.replicates import reasons_to_leave_out
from bubblet.lab.analysis.findings.verdicts import Finding, Support
from bubblet.lab.analysis.metrics import Metric, measure, metrics_of
from bubblet.lab.analysis.report import CAVEAT, VERSION, Analysis
from bubblet.lab.analysis.run import Run

DIFFERENCE_CAVEAT = "Where nothing differs, about one interval in twenty still excludes zero."


@dataclass(frozen=True)
class Arm:
    """Runs with the same model and scenario. `values` has each metric once for every run that has it.

    `levels` has the short name of its value of each factor. `label` is its name in JSON.
    """

    letter: str
    label: str
    levels: dict[str, str]
    conditions: dict[str, str]
    members: list[Analysis]
    values: dict[str, list[float]]

    @property
    def title(self) -> str:
        """For people."""
        return ", ".join(f"{name}={level}" for name, level in self.levels.items()) or self.label

    @property
    def lengths(self) -> str:
        """How many iterations its runs have, for people."""
        lengths = sorted({len(member.run.iterations) for member in self.members})
        return f"{lengths[0]} to {lengths[-1]}" if lengths[1:] else "".join(map(str, lengths)) or "-"

    def verdicts(self, number: int) -> Counter[Support]:
        """How many runs gave a finding each verdict."""
        return Counter(member.findings[number - 1].verdict for member in self.members)

    def reached(self, goal: str) -> tuple[list[int], int]:
        """The iteration in which each run that reached a goal first did, and how many runs had the goal."""
        firsts = [m.run.goals_reached[goal] for m in self.members if goal in m.run.goals]
        return [first for first in firsts if first is not None], len(firsts)

    def show_reached(self, goal: str) -> str:
        """The same, for people."""
        firsts, runs = self.reached(goal)
        if not (share := stats.percent(len(firsts), runs)):
            return "-"
        when = f"; median iteration {statistics.median(firsts):g}" if firsts else ""
        return f"{len(firsts)} of {runs} runs [{share.low:.0f}%, {share.high:.0f}%]{when}"


@dataclass(frozen=True)
class Comparison:
    """Several runs, in arms. `left_out` says, by name, why a run is in none."""

    analyses: Sequence[Analysis]
    factors: list[Factor]
    arms: list[Arm]
    metrics: list[Metric]
    effects: list[Effect]
    peak: PeakTest
    left_out: dict[str, str]
    warnings: list[str]

    @property
    def varying(self) -> list[Metric]:
        """The metrics on which not all runs agree."""
        return [metric for metric in self.metrics if len(self._seen(metric)) > 1]

    @property
    def constant(self) -> list[str]:
        """The others that were measured, each with its one value."""
        seen = ((metric, self._seen(metric)) for metric in self.metrics)
        return [f"{m.title}: {min(values):{m.style}}" for m, values in seen if len(values) == 1]

    @property
    def goals(self) -> list[str]:
        """Every goal that any run had."""
        return list(dict.fromkeys(goal for analysis in self.analyses for goal in analysis.run.goals))

    @property
    def decided(self) -> list[Finding]:
        """The findings on which some run gives a verdict."""
        return [
            finding
            for finding in self.analyses[0].findings
            if any(arm.verdicts(finding.number).keys() - {Support.CANNOT_TELL} for arm in self.arms)
        ]

    @property
    def can_differ(self) -> bool:
        """Whether the first arm and some other have enough runs for an interval between them."""
        enough = [len(arm.members) >= MIN_RUNS for arm in self.arms]
        return enough[0] and any(enough[1:])

    def arm_of(self, run: Run) -> Arm:
        """The arm with a run's conditions, whether or not the run counts in it."""
        conditions = run.conditions
        return next(arm for arm in self.arms if arm.conditions == conditions)

    def difference(self, arm: Arm, metric: Metric) -> stats.Estimate | None:
        """How far an arm's mean lies above the first arm's, if both have enough runs."""
        base, own = self.arms[0].values[metric.name], arm.values[metric.name]
        enough = arm is not self.arms[0] and min(len(base), len(own)) >= MIN_RUNS
        return stats.difference(base, own) if enough else None

    def differences(self, arm: Arm) -> list[tuple[Metric, stats.Estimate]]:
        """An arm's differences from the first whose intervals exclude zero."""
        return [(m, gap) for m in self.varying if (gap := self.difference(arm, m)) and gap.excludes_zero]

    def changes(self, arm: Arm) -> str:
        """The settings in which an arm differs from the first."""
        base = self.arms[0].levels
        return ", ".join(f"{k}={v}" for k, v in arm.levels.items() if v != base.get(k)) or arm.title

    def to_json(self) -> dict[str, object]:
        """The document that `bubblet lab report --json` prints for several runs."""
        return {
            "version": VERSION,
            "arms": [self._arm_json(arm) for arm in self.arms],
            "effects": [effect.to_json() for effect in self.effects],
            "left_out": [{"run": name, "reason": reason} for name, reason in self.left_out.items()],
            "peak_moves_with_window": self.peak.to_json(),
            "runs": [{"run": analysis.run.name, **analysis.to_json()} for analysis in self.analyses],
            "caveat": CAVEAT,
            "warnings": self.warnings,
        }

    def _seen(self, metric: Metric) -> set[float]:
        return {value for arm in self.arms for value in arm.values[metric.name]}

    def _arm_json(self, arm: Arm) -> dict[str, object]:
        metrics = {}
        for metric in self.metrics:
            mean, gap = metric.mean(arm.values[metric.name]), self.difference(arm, metric)
            metrics[metric.name] = {
                "values": arm.values[metric.name],
                "mean": mean and mean.to_json(),
                "difference": gap and gap.to_json(),
                "differs": bool(gap and gap.excludes_zero),
            }
        reached = {goal: arm.reached(goal) for goal in self.goals}
        return {
            "arm": arm.label,
            "letter": arm.letter,
            "runs": [member.run.name for member in arm.members],
            "metrics": metrics,
            "goals": [{"name": goal, "runs": runs, "reached": at} for goal, (at, runs) in reached.items()],
            "findings": [
                {
                    "number": f.number,
                    **{verdict.value: arm.verdicts(f.number)[verdict] for verdict in Support},
                }
                for f in self.analyses[0].findings
            ],
        }


def compare(analyses: Sequence[Analysis]) -> Comparison:
    """Sort runs into arms by their settings, and compare the arms. One with no run that counts comes last."""
    runs = [analysis.run for analysis in analyses]
    reasons = reasons_to_leave_out(runs)
    left_out = {run.name: reason for run, reason in zip(runs, reasons, strict=True) if reason}
    factors = find_factors([run for run in runs if not run.abridged])
    varied = [setting for factor in factors for setting in (factor.setting, *factor.tied)]
    metrics = metrics_of(analyses[0])

    groups: dict[tuple[object, ...], tuple[Run, list[Analysis]]] = {}
    for analysis, reason in zip(analyses, reasons, strict=True):
        run = analysis.run
        _, members = groups.setdefault(tuple(sorted(run.conditions.items())), (run, []))
        members += [] if reason else [analysis]

    arms: list[Arm] = []
    measured: list[Measured] = []
    for run, members in sorted(groups.values(), key=lambda group: not group[1]):
        own = [(member.run, measure(member)) for member in members]
        values = {m.name: [v for _, each in own if (v := each[m.name]) is not None] for m in metrics}
        levels = {} if run.abridged else {factor.title: factor.level(run) for factor in factors}
        arms.append(Arm(_letter(len(arms)), _label(run, varied), levels, run.conditions, members, values))
        measured += [] if run.abridged else own

    counted = [member for arm in arms for member in arm.members]
    warnings = [f"{name} is left out of the comparison: {reason}" for name, reason in left_out.items()]
    warnings += _warnings([member.run for member in counted])
    effects, peak = find_effects(factors, measured), fit_peaks(counted, varied)
    return Comparison(analyses, factors, arms, metrics, effects, peak, left_out, warnings)


def _warnings(runs: Sequence[Run]) -> Iterator[str]:
    lengths = [len(run.iterations) for run in runs]
    if lengths and max(lengths) > 1.1 * min(lengths):
        yield f"the runs differ in length, from {min(lengths)} to {max(lengths)} iterations"
    if any(run.parent for run in runs):
        yield "forks share their parent's past, so what they show holds for that snapshot only"


def _letter(index: int) -> str:
    """A to Z, and then AA, as a spreadsheet names its columns."""
    return (_letter(index // 26 - 1) if index >= 26 else "") + string.ascii_uppercase[index % 26]


def _label(run: Run, varied: list[str]) -> str:
    if run.abridged:
        return run.name
    conditions = run.conditions
    shown = (f"{key}={value}" for key, value in conditions.items() if key in varied)
    return ", ".join(shown) or conditions.get("name", run.name)
