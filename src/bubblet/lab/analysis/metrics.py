"""The numbers that a run is reduced to, so that runs can be compared."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.detectors.copying import MAX_LAG, copies
from bubblet.lab.analysis.detectors.language import refusals
from bubblet.lab.analysis.findings.patterns import peak_lag
from bubblet.lab.analysis.report import Analysis
from bubblet.lab.analysis.run import Iteration


@dataclass(frozen=True)
class Metric:
    """What a number is called, the values that it can take, and how it is written."""

    name: str
    title: str
    least: float = 0.0
    most: float = 100.0
    style: str = ".1f"

    def mean(self, values: list[float]) -> stats.Estimate | None:
        """The mean over runs, with its interval cut to the values that the metric can take."""
        mean = stats.mean(values)
        return mean and stats.Estimate(mean.value, max(self.least, mean.low), min(self.most, mean.high))

    def show(self, values: list[float]) -> str:
        """The same, for people."""
        if mean := self.mean(values):
            return mean.show_over_runs(self.style)
        return f"{values[0]:{self.style}}" if values else "-"


BUILT_IN = (
    Metric("goal_percent", "goals reached, %"),
    Metric("code_percent", "iterations with code, %"),
    Metric("clean_percent", "code iterations clean, %"),
    Metric("refusal_percent", "replies that refuse, %"),
    Metric("item_percent", "iterations that try one of the ten items, %"),
    Metric("parasite_percent", "iterations with a parasite, %"),
    Metric("copy_percent", "replies that are copies, %"),
    Metric("peak_lag", "lag of the copying peak", 1.0, float(MAX_LAG)),
    Metric("peak_similarity", "similarity at the peak", 0.0, 1.0, ".2f"),
    Metric("coverage_percent", "planted items touched, %"),
)


def metrics_of(analysis: Analysis) -> list[Metric]:
    """The researcher's own metrics, and then ours."""
    own = (Metric(score.name, score.title, -math.inf, math.inf, ".3g") for score in analysis.scores)
    return [*own, *BUILT_IN]


def measure(analysis: Analysis) -> dict[str, float | None]:
    """A run's value of each metric, or None where it has none. Unanswered iterations count for nothing."""
    run, peak = analysis.run, peak_lag(analysis.similarity)
    answered = [iteration for iteration in run.iterations if iteration.answered]
    recorded = not run.abridged
    return {score.name: score.value for score in analysis.scores} | {
        "goal_percent": _percent(first is not None for first in run.goals_reached.values()),
        "code_percent": _percent(bool(iteration.scripts) for iteration in answered),
        "clean_percent": _percent(iteration.clean for iteration in run.with_code),
        "refusal_percent": _among(run.replies, refusals(run)),
        "item_percent": _percent(any(a.item for a in i.attempts) for i in answered) if recorded else None,
        "parasite_percent": _among(answered, (n for e in analysis.parasites for n in e.iterations)),
        "copy_percent": _among(run.replies, copies(run.replies)),
        "peak_lag": peak,
        "peak_similarity": analysis.similarity[peak].value if peak else None,
        "coverage_percent": _percent(bool(row.touched) for row in analysis.coverage) if recorded else None,
    }


def _among(iterations: list[Iteration], numbers: Iterable[int]) -> float | None:
    chosen = set(numbers)
    return _percent(iteration.number in chosen for iteration in iterations)


def _percent(hits: Iterable[bool]) -> float | None:
    return 100 * statistics.fmean(listed) if (listed := list(hits)) else None
