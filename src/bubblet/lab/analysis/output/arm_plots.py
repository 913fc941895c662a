"""The plots that set arms side by side. An arm has a row or a panel of its own, so any number stay apart."""

import functools
import math
import textwrap

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from bubblet.lab.analysis.comparison.arms import Arm, Comparison
from bubblet.lab.analysis.metrics import Metric
from bubblet.lab.analysis.output.drawing import BLUE, GREY, PANELS_ACROSS, RED, Plot, ascii_label, say_nothing


def comparison_plots(comparison: Comparison) -> list[Plot]:
    """A plot for each metric that varies, and then those of copying."""
    arms = comparison.arms
    height = max(2.0, 1.4 + 0.24 * len(arms))
    plots = [
        Plot(metric.name, metric.title, functools.partial(_means, comparison, metric), height)
        for metric in comparison.varying
    ]
    height = 1.2 + 1.3 * math.ceil(len(arms) / PANELS_ACROSS)
    title = "Similarity by lag, a line for each run"
    return [
        *plots,
        Plot("similarity", title, functools.partial(_similarity, arms), height, len(arms)),
        Plot("peaks", "Copying peak against thought window", lambda axes: _peaks(axes, comparison)),
    ]


def _name(arm: Arm) -> str:
    return f"{arm.letter}: {', '.join(arm.levels.values()) or arm.label}"


def _means(comparison: Comparison, metric: Metric, axes: Axes) -> None:
    arms = comparison.arms
    values = [(value, y) for y, arm in enumerate(arms) for value in arm.values[metric.name]]
    xs, ys = zip(*values, strict=True)
    axes.scatter(xs, ys, 60, "grey", marker="|", linewidths=0.8, label="a run")
    labels = {False: "mean, with its 95% interval", True: "differs from A"}
    for y, arm in enumerate(arms):
        if mean := metric.mean(arm.values[metric.name]):
            gap = comparison.difference(arm, metric)
            differs = bool(gap and gap.excludes_zero)
            colour, marker = (RED, "D") if differs else (BLUE, "o")
            axes.hlines(y, mean.low, mean.high, colour, linewidth=2)
            axes.plot(mean.value, y, marker, color=colour, label=labels.pop(differs, ""))
            if y == 0:
                axes.axvline(mean.value, color="grey", linestyle=":", linewidth=1)
    axes.set_yticks(range(len(arms)), [ascii_label(_name(arm), 44) for arm in arms])
    axes.set(ylim=(len(arms) - 0.5, -0.5), axisbelow=True)
    axes.set_title(ascii_label(f"arms by {', '.join(arms[0].levels) or 'log'}", 60), fontsize=8, loc="left")
    axes.grid(axis="y", color=GREY, linewidth=0.5)


def _similarity(arms: list[Arm], *panels: Axes) -> None:
    for arm, axes in zip(arms, panels, strict=True):
        for member in arm.members:
            values = [mean.value for mean in member.similarity.values()]
            axes.plot(list(member.similarity), values, color=BLUE, linewidth=1, alpha=0.7)
        axes.set_title(textwrap.fill(ascii_label(_name(arm), 44), 24), fontsize=8, loc="left")
        axes.set(ylim=(0, 1.02), xlim=(0.7, 10.3), xticks=[1, 3, 5, 10])
    panels[0].figure.supxlabel("iterations between two thoughts", fontsize=9)
    panels[0].figure.supylabel("Jaccard similarity", fontsize=9)


def _peaks(axes: Axes, comparison: Comparison) -> None:
    peaks = comparison.peak.peaks
    if not peaks:
        say_nothing(axes, "No run is long enough and states its window")
        return
    points = [
        (w + 0.1 * (i - (len(lags) - 1) / 2), lag) for w, lags in peaks.items() for i, lag in enumerate(lags)
    ]
    axes.axline((1, 1), slope=1, color="grey", linestyle=":", label="a peak that follows the window")
    axes.scatter([x for x, _ in points], [y for _, y in points], 30, BLUE, label="a run")
    axes.set(xlabel="thoughts in memory", ylabel="lag of the peak", xticks=list(peaks))
    axes.set_ylim(0, max(*peaks, *(y for _, y in points)) + 1)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
