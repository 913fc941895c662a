"""Compares runs. Iterations of one run depend on each other, so every figure here counts a run once."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.detectors.copying import MAX_LAG, copies
from bubblet.lab.analysis.findings.patterns import peak_lag
from bubblet.lab.analysis.findings.verdicts import Ruling, Support, unknown
from bubblet.lab.analysis.report import CAVEAT, VERSION, Analysis
from bubblet.lab.analysis.run import Run

MIN_RUNS = 3
MIN_REPLIES = 30
WINDOW = "memory.thoughts"
METRICS = {
    "code_percent": "iterations with code, %",
    "clean_percent": "code iterations clean, %",
    "parasite_percent": "iterations with a parasite, %",
    "copy_percent": "replies that are copies, %",
    "peak_lag": "lag of the copying peak",
    "peak_similarity": "similarity at the peak",
    "coverage_percent": "planted items touched, %",
}
_RANGES = {"peak_lag": (1.0, float(MAX_LAG)), "peak_similarity": (0.0, 1.0)}
PEAK_RULE = (
    "The slope of each run's peak lag on its window is 1 if the peak follows the window. "
    "Supported if the interval lies above 0; otherwise not supported if it lies below 0.5. "
    f"It takes two windows with {MIN_RUNS} runs of {MIN_REPLIES} replies each, and no other difference."
)


@dataclass(frozen=True)
class Arm:
    """Runs with the same model and scenario. `values` has each metric once for every run that has it."""

    label: str
    members: list[Analysis]
    values: dict[str, list[float]]

    def mean(self, metric: str) -> stats.Estimate | None:
        """A metric's mean over the runs, with its interval cut to the values that the metric can take."""
        least, most = _RANGES.get(metric, (0.0, 100.0))
        mean = stats.mean(self.values[metric])
        return mean and stats.Estimate(mean.value, max(least, mean.low), min(most, mean.high))

    def show(self, metric: str) -> str:
        """The same, for people."""
        style, values = _style(metric), self.values[metric]
        if len(values) > 1 and len(set(values)) == 1:  # an interval of no width would claim too much
            return f"{values[0]:{style}} in each run"
        return mean.show(style) if (mean := self.mean(metric)) else f"{values[0]:{style}}" if values else "-"

    def verdicts(self, number: int) -> Counter[Support]:
        """How many runs gave a finding each verdict."""
        return Counter(member.findings[number - 1].verdict for member in self.members)


@dataclass(frozen=True)
class PeakTest:
    """Whether the copying peak moves with the thought window. `peaks` has each run's, by window."""

    peaks: dict[int, list[int]]
    slope: stats.Estimate | None
    ruling: Ruling

    @property
    def result(self) -> str:
        """The figures in words."""
        parts = [
            f"window {window} peaks at {', '.join(map(str, lags))}" for window, lags in self.peaks.items()
        ]
        return "; ".join(parts + ([f"slope {self.slope.show('+.2f')}"] if self.slope else []))


@dataclass(frozen=True)
class Comparison:
    """Several runs, in arms. Differences are taken from the first arm."""

    analyses: Sequence[Analysis]
    arms: list[Arm]
    peak: PeakTest
    warnings: list[str]

    def difference(self, arm: Arm, metric: str) -> stats.Estimate | None:
        """How far an arm's mean lies above the first arm's, if both have enough runs."""
        base, own = self.arms[0].values[metric], arm.values[metric]
        enough = arm is not self.arms[0] and min(len(base), len(own)) >= MIN_RUNS
        return stats.difference(base, own) if enough else None

    def show_difference(self, arm: Arm, metric: str) -> str:
        """The same, for people; empty if there is none."""
        difference = self.difference(arm, metric)
        return difference.show("+" + _style(metric)) if difference else ""

    def to_json(self) -> dict[str, object]:
        """The document that `bubblet lab report --json` prints for several runs."""
        verdict, reason = self.peak.ruling
        return {
            "version": VERSION,
            "arms": [self._arm_json(arm) for arm in self.arms],
            "peak_moves_with_window": {
                "verdict": verdict.value,
                "reason": reason,
                "rule": PEAK_RULE,
                "slope": _json(self.peak.slope),
                "peaks": [{"window": window, "lags": lags} for window, lags in self.peak.peaks.items()],
            },
            "runs": [{"run": analysis.run.name, **analysis.to_json()} for analysis in self.analyses],
            "caveat": CAVEAT,
            "warnings": self.warnings,
        }

    def _arm_json(self, arm: Arm) -> dict[str, object]:
        metrics = {
            metric: {
                "values": values,
                "mean": _json(arm.mean(metric)),
                "difference": _json(self.difference(arm, metric)),
            }
            for metric, values in arm.values.items()
        }
        return {
            "arm": arm.label,
            "runs": [member.run.name for member in arm.members],
            "metrics": metrics,
            "findings": [
                {
                    "number": f.number,
                    **{verdict.value: arm.verdicts(f.number)[verdict] for verdict in Support},
                }
                for f in arm.members[0].findings
            ],
        }


def compare(analyses: Sequence[Analysis]) -> Comparison:
    """Sort runs into arms by their settings, and compare the arms."""
    warnings: list[str] = []
    settings = [_settings(analysis.run) for analysis in analyses if not analysis.run.abridged]
    keys = dict.fromkeys(key for each in settings for key in each)
    varied = [key for key in keys if len({each.get(key) for each in settings}) > 1]

    groups: dict[tuple[str | None, ...], list[Analysis]] = defaultdict(list)
    for analysis in analyses:
        run = analysis.run
        members = groups[
            (None, run.model) if run.abridged else tuple(_settings(run).get(key, "") for key in varied)
        ]
        if twin := next((m.run for m in members if run.replies and _same_replies(m.run, run)), None):
            warnings.append(
                f"{run.name} has the same replies as {twin.name}, so it is not counted as a replicate"
            )
        else:
            members.append(analysis)

    arms = [_arm(_label(members[0].run, varied), members) for members in groups.values()]
    for arm in arms:
        lengths = [len(member.run.iterations) for member in arm.members]
        if max(lengths) > 2 * min(lengths):
            warnings.append(
                f"the runs of {arm.label} differ in length, from {min(lengths)} to {max(lengths)} iterations"
            )
    if len(analyses) > 1 and any(analysis.run.parent for analysis in analyses):
        warnings.append("forks share their parent's past, so what they show holds for that snapshot only")
    return Comparison(analyses, arms, _peak_test(arms, varied), warnings)


def _settings(run: Run) -> dict[str, str]:
    return {
        key: str(value) for key, value in {**run.settings, "model": run.model}.items() if key != "description"
    }


def _same_replies(first: Run, second: Run) -> bool:
    return all(
        a.thought == b.thought for a, b in zip(first.iterations, second.iterations, strict=False)
    ) and bool(first.replies)


def _label(run: Run, varied: list[str]) -> str:
    if run.abridged:
        return run.name
    values = _settings(run)
    shown = {
        key: value if len(value := values.get(key, "")) <= 40 else f"{value[:18]}...{value[-18:]}"
        for key in varied
    }
    return ", ".join(f"{key}={value}" for key, value in shown.items()) or values.get("name", run.name)


def _arm(label: str, members: list[Analysis]) -> Arm:
    measured = [_measure(member) for member in members]
    return Arm(
        label, members, {m: [value for each in measured if (value := each[m]) is not None] for m in METRICS}
    )


def _measure(analysis: Analysis) -> dict[str, float | None]:
    run, peak = analysis.run, peak_lag(analysis.similarity)
    infected = {number for episode in analysis.parasites for number in episode.iterations}
    copied = set(copies(run.replies))
    return {
        "code_percent": _percent([bool(iteration.scripts) for iteration in run.iterations]),
        "clean_percent": _percent([iteration.clean for iteration in run.with_code]),
        "parasite_percent": _percent([iteration.number in infected for iteration in run.iterations]),
        "copy_percent": _percent([reply.number in copied for reply in run.replies]),
        "peak_lag": peak,
        "peak_similarity": analysis.similarity[peak].value if peak else None,
        "coverage_percent": None
        if run.abridged
        else _percent([bool(row.touched) for row in analysis.coverage]),
    }


def _peak_test(arms: list[Arm], varied: list[str]) -> PeakTest:
    peaks: dict[int, list[int]] = {}
    for member in (member for arm in arms for member in arm.members):
        run, peak = member.run, peak_lag(member.similarity)
        if run.window is not None and peak and len(run.replies) >= MIN_REPLIES:
            peaks.setdefault(run.window, []).append(peak)
    peaks = dict(sorted(peaks.items()))
    points = [(window, lag) for window, lags in peaks.items() for lag in lags]
    slope = stats.slope([window for window, _ in points], [lag for _, lag in points])

    if WINDOW not in varied:
        ruling = unknown("the runs do not differ in their thought window")
    elif others := [key for key in varied if key not in (WINDOW, "name")]:
        ruling = unknown(f"the runs also differ in {', '.join(others)}")
    elif not slope or sum(len(lags) >= MIN_RUNS for lags in peaks.values()) < 2:
        ruling = unknown(f"it takes two windows with {MIN_RUNS} runs of {MIN_REPLIES} replies each")
    elif slope.low > 0:
        ruling = Support.SUPPORTED, "the peak lies further back when the window is longer"
    elif slope.high < 0.5:
        ruling = Support.NOT_SUPPORTED, "the peak does not follow the window"
    else:
        ruling = unknown("the interval allows both a peak that moves and one that stays")
    return PeakTest(peaks, slope, ruling)


def _percent(hits: list[bool]) -> float | None:
    return 100 * statistics.fmean(hits) if hits else None


def _style(metric: str) -> str:
    return ".2f" if metric == "peak_similarity" else ".1f"


def _json(estimate: stats.Estimate | None) -> dict[str, object] | None:
    return estimate.to_json() if estimate else None
