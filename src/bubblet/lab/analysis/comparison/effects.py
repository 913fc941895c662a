"""In a sweep of several settings, the effect of each one, averaged over the others."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.comparison.factors import Factor
from bubblet.lab.analysis.run import Run

MIN_SEEDS = 3
EFFECTS_RULE = f"To give each setting's effect takes {MIN_SEEDS} seeds that have a run in every combination."

Cells = dict[tuple[str, ...], list[float]]
Measured = tuple[Run, Mapping[str, float | None]]


@dataclass(frozen=True)
class Effect:
    """The change in each metric when a factor goes from its first level to another."""

    factor: Factor
    base: str
    level: str
    estimates: dict[str, stats.Estimate]
    seeds: dict[str, int]

    @property
    def title(self) -> str:
        """For people."""
        return f"{self.factor.title}: {self.base} to {self.level}"

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        values = {name: value for value, name in self.factor.levels.items()}
        metrics = {
            metric: estimate.to_json() | {"seeds": self.seeds[metric], "differs": estimate.excludes_zero}
            for metric, estimate in self.estimates.items()
        }
        return {
            "setting": self.factor.setting,
            "from": values[self.base],
            "to": values[self.level],
            "metrics": metrics,
        }


def find_effects(factors: Sequence[Factor], runs: Sequence[Measured]) -> list[Effect]:
    """The main effects. Runs with one seed share their random draws, so each seed gives one value.

    A seed counts for a metric only if it has that metric in every combination of the factors.
    """
    if len(factors) < 2 or not runs:
        return []
    complete = {metric: list(_complete_seeds(factors, runs, metric)) for metric in runs[0][1]}
    complete = {metric: seeds for metric, seeds in complete.items() if len(seeds) >= MIN_SEEDS}
    effects = []
    for index, factor in enumerate(factors if complete else ()):
        base, *others = factor.levels.values()
        for level in others:
            estimates = {
                metric: mean
                for metric, seeds in complete.items()
                if (mean := stats.mean([_at(s, index, level) - _at(s, index, base) for s in seeds]))
            }
            effects.append(Effect(factor, base, level, estimates, {m: len(s) for m, s in complete.items()}))
    return effects


def _complete_seeds(factors: Sequence[Factor], runs: Sequence[Measured], metric: str) -> Iterator[Cells]:
    by_seed: dict[int | None, Cells] = defaultdict(lambda: defaultdict(list))
    for run, values in runs:
        if (value := values[metric]) is not None:
            by_seed[run.seed][tuple(factor.level(run) for factor in factors)].append(value)
    combinations = math.prod(len(factor.levels) for factor in factors)
    return (cells for cells in by_seed.values() if len(cells) == combinations)


def _at(cells: Cells, index: int, level: str) -> float:
    return statistics.fmean(
        statistics.fmean(values) for cell, values in cells.items() if cell[index] == level
    )
