"""Whether the copying peak moves with the thought window."""

from collections.abc import Sequence
from dataclasses import dataclass

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.findings.patterns import peak_lag
from bubblet.lab.analysis.findings.verdicts import Ruling, Support, unknown
from bubblet.lab.analysis.report import Analysis

MIN_RUNS = 3
MIN_REPLIES = 30
WINDOW = "memory.thoughts"
PEAK_RULE = (
    "The slope of each run's peak lag on its window is 1 if the peak follows the window. "
    "Supported if the interval lies above 0; otherwise not supported if it lies below 0.5. "
    f"It takes two windows with {MIN_RUNS} runs of {MIN_REPLIES} replies each, and no other difference."
)


@dataclass(frozen=True)
class PeakTest:
    """The answer. `peaks` has each run's peak lag, by window. It `applies` if the runs' windows differ."""

    peaks: dict[int, list[int]]
    slope: stats.Estimate | None
    ruling: Ruling
    applies: bool

    @property
    def result(self) -> str:
        """The figures in words."""
        parts = [
            f"window {window} peaks at {', '.join(map(str, lags))}" for window, lags in self.peaks.items()
        ]
        return "; ".join(parts + ([f"slope {self.slope.show('+.2f')}"] if self.slope else []))

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        return {
            "verdict": self.ruling[0].value,
            "reason": self.ruling[1],
            "rule": PEAK_RULE,
            "slope": self.slope and self.slope.to_json(),
            "peaks": [{"window": window, "lags": lags} for window, lags in self.peaks.items()],
        }


def fit_peaks(analyses: Sequence[Analysis], varied: Sequence[str]) -> PeakTest:
    """Fit the runs' peak lags to their windows. `varied` names the settings in which they differ."""
    peaks: dict[int, list[int]] = {}
    for analysis in analyses:
        run, peak = analysis.run, peak_lag(analysis.similarity)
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
    return PeakTest(peaks, slope, ruling, WINDOW in varied)
