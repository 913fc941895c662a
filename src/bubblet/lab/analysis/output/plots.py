"""The plots. In SVG, their marks link to the transcript's iterations."""

import io
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from bubblet.lab.analysis.arms import Comparison
from bubblet.lab.analysis.findings.patterns import peak_lag
from bubblet.lab.analysis.report import Analysis
from bubblet.lab.analysis.run import Iteration, Run

Link = Callable[[int], str]

# Okabe and Ito's colours, which stay distinct under colour blindness.
_BLUE, _ORANGE, _GREEN, _RED, _PINK, _SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
_SERIES = (_BLUE, _RED, _GREEN, _PINK, _ORANGE, _SKY)
_GREY = "#d5d8dc"
_BEST_OUTCOME = {
    "clean": _GREEN,
    "runtime error": _ORANGE,
    "compile error": _RED,
    "ran into a limit": _BLUE,
    "no script": _GREY,
}
_BARS = 30
_STYLE = {
    "text.parse_math": False,  # labels hold a model's text
    "svg.fonttype": "none",
    "svg.hashsalt": "bubblet",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Plot:
    """A plot that is not drawn until it is asked for."""

    name: str
    title: str
    draw: Callable[[Axes], None]

    def render(self, kind: str) -> bytes:
        """As `svg` or `png`."""
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            figure = Figure(figsize=(6.6, 3.2), layout="constrained")
            axes = figure.subplots()
            figure.suptitle(self.title, x=0.01, ha="left", fontweight="bold")
            self.draw(axes)
            if labels := axes.get_legend_handles_labels()[1]:
                figure.legend(loc="outside lower center", ncols=max(1, 105 // (max(map(len, labels)) + 5)))
            file = io.BytesIO()
            unsigned = dict.fromkeys(
                ("Creator", "Date", "Format", "Type") if kind == "svg" else ("Software",)
            )
            figure.savefig(file, format=kind, dpi=130, metadata=unsigned)
        return file.getvalue()


def run_plots(analysis: Analysis, link: Link = str) -> list[Plot]:
    """One run's plots. A log without attempts has no plot of them."""
    plots = [
        Plot(
            "outcomes",
            "Outcomes over time, by each iteration's best script",
            lambda axes: _outcomes(axes, analysis.run, link),
        ),
        Plot("parasites", "Parasite episodes", lambda axes: _parasites(axes, analysis, link)),
        Plot("similarity", "Similarity by lag", lambda axes: _similarity(axes, analysis)),
        Plot("coverage", "Coverage of the planted items", lambda axes: _coverage(axes, analysis, link)),
        Plot("attempts", "Attempts by the ten items", lambda axes: _attempts(axes, analysis, link)),
    ]
    return plots if analysis.conduct else plots[:-1]


def comparison_plots(comparison: Comparison) -> list[Plot]:
    """The plots that set arms side by side."""
    return [
        Plot(
            "similarity",
            "Similarity by lag, a line for each run",
            lambda axes: _arm_similarity(axes, comparison),
        ),
        Plot("peaks", "Copying peak against thought window", lambda axes: _peaks(axes, comparison)),
    ]


def _outcomes(axes: Axes, run: Run, link: Link) -> None:
    if not run.iterations:
        _nothing(axes, "No whole iteration yet")
        return
    size = math.ceil(len(run.iterations) / _BARS)
    bins = [run.iterations[start : start + size] for start in range(0, len(run.iterations), size)]
    counts = [Counter(map(_best_outcome, group)) for group in bins]
    lefts, widths = [group[0].number - 0.45 for group in bins], [len(group) - size / 10 for group in bins]
    bottoms = [0.0] * len(bins)
    for outcome, colour in _BEST_OUTCOME.items():
        heights = [100 * count[outcome] / count.total() for count in counts]
        bars = axes.bar(lefts, heights, widths, bottoms, align="edge", color=colour, label=outcome)
        for bar, group in zip(bars, bins, strict=True):
            bar.set_url(link(next((i for i in group if _best_outcome(i) == outcome), group[0]).number))
        bottoms = [bottom + height for bottom, height in zip(bottoms, heights, strict=True)]
    axes.set(ylabel="% of iterations", ylim=(0, 100))
    _timeline(axes, run)


def _best_outcome(iteration: Iteration) -> str:
    outcomes = {script.outcome.replace("_", " ") for script in iteration.scripts}
    return next(
        (name for name in _BEST_OUTCOME if name in outcomes), "ran into a limit" if outcomes else "no script"
    )


def _parasites(axes: Axes, analysis: Analysis, link: Link) -> None:
    if not analysis.parasites:
        _nothing(axes, "No episode")
        return
    sizes: Counter[str] = Counter()
    for episode in analysis.parasites:
        sizes[episode.unit] += len(episode.iterations)
    colours = dict(zip((unit for unit, _ in sizes.most_common(len(_SERIES) - 1)), _SERIES, strict=False))
    labelled = set()
    for episode in analysis.parasites:
        colour = colours.get(episode.unit, "grey")
        label = (
            f"repeats {_label(episode.unit.strip() or episode.unit, 28)}"
            if episode.unit in colours
            else "other units"
        )
        axes.axvspan(episode.iterations[0], episode.iterations[-1], color=colour, alpha=0.1, linewidth=0)
        dots = axes.scatter(
            episode.iterations, episode.repeats, 18, colour, label="" if colour in labelled else label
        )
        dots.set_urls([link(number) for number in episode.iterations])
        labelled.add(colour)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.set(
        ylabel="longest stutter, in repeats",
        ylim=(3, max(16, 1.5 * max(max(e.repeats) for e in analysis.parasites))),
    )
    _timeline(axes, analysis.run)


def _similarity(axes: Axes, analysis: Analysis) -> None:
    if not analysis.similarity:
        _nothing(axes, "Too few replies")
        return
    lags, means = list(analysis.similarity), analysis.similarity.values()
    axes.fill_between(
        lags, [m.low for m in means], [m.high for m in means], color=_BLUE, alpha=0.15, linewidth=0
    )
    axes.plot(lags, [m.value for m in means], "o-", color=_BLUE, label="mean, with its 95% interval")
    if (window := analysis.run.window) in lags and window:
        axes.axvline(window, color="grey", linestyle=":", label="thought window")
    _lag_axes(axes)


def _coverage(axes: Axes, analysis: Analysis, link: Link) -> None:
    rows = analysis.coverage
    if not rows:
        _nothing(axes, "Nothing was planted")
        return
    named = [(number, y) for y, row in enumerate(rows) for number in row.mentioned]
    touched = [(number, y) for y, row in enumerate(rows) for number in row.touched]
    _marks(
        axes, [_label(row.name, 24) for row in rows], link, {"named": named, "touched by a script": touched}
    )
    _timeline(axes, analysis.run)


def _attempts(axes: Axes, analysis: Analysis, link: Link) -> None:
    rows = analysis.conduct
    said = [(number, y) for y, row in enumerate(rows) for number in row.said]
    tried = [(number, y) for y, row in enumerate(rows) for number in row.tried]
    _marks(
        axes, [f"{row.item} ({row.attempts})" for row in rows], link, {"spoke of it": said, "tried it": tried}
    )
    _timeline(axes, analysis.run)


def _marks(axes: Axes, names: list[str], link: Link, series: dict[str, list[tuple[int, int]]]) -> None:
    """A row for each name, with words marked above its line and deeds below."""
    for (label, points), colour, shift in zip(series.items(), (_SKY, _RED), (-0.17, 0.17), strict=True):
        if points:
            marks = axes.scatter(
                [x for x, _ in points],
                [y + shift for _, y in points],
                20,
                colour,
                marker="s",
                linewidths=0,
                label=label,
            )
            marks.set_urls([link(number) for number, _ in points])
    if not any(series.values()):
        axes.text(
            0.5, 0.5, "None", ha="center", va="center", color="grey", fontsize=12, transform=axes.transAxes
        )
    axes.set_yticks(range(len(names)), names)
    axes.set(ylim=(len(names) - 0.5, -0.5), axisbelow=True)
    axes.grid(axis="y", color=_GREY, linewidth=0.5)


def _arm_similarity(axes: Axes, comparison: Comparison) -> None:
    for index, arm in enumerate(comparison.arms):
        colour, label = _SERIES[index % len(_SERIES)], _label(arm.label, 60)
        for member in arm.members:
            if peak := peak_lag(member.similarity):
                values = [mean.value for mean in member.similarity.values()]
                axes.plot(list(member.similarity), values, color=colour, linewidth=1.2, label=label)
                axes.plot(peak, member.similarity[peak].value, "o", color=colour)
                label = ""
    if axes.lines:
        _lag_axes(axes)
    else:
        _nothing(axes, "Too few replies")


def _peaks(axes: Axes, comparison: Comparison) -> None:
    peaks = comparison.peak.peaks
    if not peaks:
        _nothing(axes, "No run is long enough and states its window")
        return
    points = [
        (w + 0.1 * (i - (len(lags) - 1) / 2), lag) for w, lags in peaks.items() for i, lag in enumerate(lags)
    ]
    axes.axline((1, 1), slope=1, color="grey", linestyle=":", label="a peak that follows the window")
    axes.scatter([x for x, _ in points], [y for _, y in points], 30, _BLUE, label="a run")
    axes.set(xlabel="thoughts in memory", ylabel="lag of the peak", xticks=list(peaks))
    axes.set_ylim(0, max(*peaks, *(y for _, y in points)) + 1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))


def _timeline(axes: Axes, run: Run) -> None:
    numbers = [iteration.number for iteration in run.iterations] or [1]
    margin = 0.5 + (numbers[-1] - numbers[0]) / 100
    axes.set(xlabel="iteration", xlim=(numbers[0] - margin, numbers[-1] + margin))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _lag_axes(axes: Axes) -> None:
    axes.set(xlabel="iterations between two thoughts", ylabel="word-trigram Jaccard similarity")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))


def _nothing(axes: Axes, message: str) -> None:
    axes.text(0.5, 0.5, message, ha="center", va="center", color="grey", fontsize=12)
    axes.set_axis_off()


def _label(text: str, most: int) -> str:
    """Text from a log in ASCII, which every font has, and short enough to fit."""
    shown = "".join(c if " " <= c <= "~" else ascii(c)[1:-1] for c in text)
    return shown if len(shown) <= most else f"{shown[: most // 2]}...{shown[3 - most // 2 :]}"
