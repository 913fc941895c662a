"""Estimates with 95% intervals. Each is None where there are too few values to make it.

scipy and statsmodels take two seconds to import, so that waits until there is something to estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

SERIAL_LAG = 10


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def show(self, style: str) -> str:
        """As `value [low, high]`, each in a `format` style."""
        return f"{self.value:{style}} [{self.low:{style}}, {self.high:{style}}]"

    def show_over_runs(self, style: str) -> str:
        """The same, unless all runs agree: an interval of no width would claim too much."""
        return f"{self.value:{style}} in each run" if self.low == self.high else self.show(style)

    @property
    def excludes_zero(self) -> bool:
        """Whether the whole interval lies on one side of zero."""
        return self.low > 0 or self.high < 0

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        return {"value": self.value, "interval": [self.low, self.high]}


def _estimate(value: float, low: float, high: float) -> Estimate:
    # Rounding keeps the last bit of a perfect fit from putting an interval on one side of zero.
    return Estimate(*(round(float(number), 6) + 0.0 for number in (value, low, high)))


def _last_coefficient(values: Sequence[float], columns: list[Sequence[float]], lag: int | None) -> Estimate:
    """By least squares: with a Newey-West interval over `lag` neighbours, or Student's if it is None."""
    from statsmodels.regression.linear_model import OLS

    model = OLS(np.array(values, float), np.column_stack([np.ones(len(values)), *columns]))
    robust = {"cov_type": "HAC", "cov_kwds": {"maxlags": lag, "use_correction": False}}
    fit = model.fit() if lag is None else model.fit(**robust)
    return _estimate(fit.params[-1], *fit.conf_int()[-1])


def trend(numbers: Sequence[int], values: Sequence[float], *, lag: int = SERIAL_LAG) -> Estimate | None:
    """The change in a value per 100 iterations, allowing for neighbours that resemble each other."""
    return _last_coefficient(values, [[n / 100 for n in numbers]], lag) if len(values) > lag + 2 else None


def serial_mean(values: Sequence[float]) -> Estimate | None:
    """The mean of a series, allowing for neighbours that resemble each other."""
    return _last_coefficient(values, [], SERIAL_LAG) if len(values) > SERIAL_LAG + 2 else None


def mean(values: Sequence[float]) -> Estimate | None:
    """The mean of independent values."""
    return _last_coefficient(values, [], None) if len(values) > 1 else None


def slope(causes: Sequence[float], values: Sequence[float]) -> Estimate | None:
    """The change in independent values per unit of their cause."""
    return _last_coefficient(values, [causes], None) if len(values) > 2 and len(set(causes)) > 1 else None


def difference(first: Sequence[float], second: Sequence[float]) -> Estimate | None:
    """The second mean less the first, with Welch's interval. That has no width if neither has any spread."""
    from scipy import stats

    if min(len(first), len(second)) < 2:
        return None
    gap = float(np.mean(second) - np.mean(first))
    if np.ptp(first) == np.ptp(second) == 0:
        return _estimate(gap, gap, gap)
    errors = np.array([np.var(group, ddof=1) / len(group) for group in (first, second)])
    freedom = errors.sum() ** 2 / (errors**2 / [len(first) - 1, len(second) - 1]).sum()
    return _estimate(gap, *stats.t.interval(0.95, freedom, gap, np.sqrt(errors.sum())))


def percent(count: int, total: int) -> Estimate | None:
    """A share in percent, with Wilson's interval."""
    from scipy import stats

    if not total:
        return None
    low, high = stats.binomtest(count, total).proportion_ci(method="wilson")
    return _estimate(100 * count / total, 100 * low, 100 * high)


def shifted_p(series: Sequence[int], positions: Sequence[int]) -> float:
    """The share of all rotations of `series` that put as large a sum at `positions`.

    Rotating keeps the series' bursts and the events' spacing, which shuffling would destroy.
    """
    marks = np.zeros(len(series))
    marks[list(positions)] = 1
    sums = np.fft.irfft(np.fft.rfft(series) * np.fft.rfft(marks).conj(), len(series)).round()
    return float(np.mean(sums >= sums[0]))
