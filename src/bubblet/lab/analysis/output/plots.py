"""One run's plots. In SVG, their marks link to the transcript's iterations."""

import math
from collections import Counter
from collections.abc import Callable, Sized

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from bubblet.lab.analysis.output.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    RED,
    SERIES,
    SKY,
    Plot,
    ascii_label,
    say_nothing,
)
from bubblet.lab.analysis.report import Analysis
from bubblet.lab.analysis.run import Iteration, Run

Link = Callable[[int], str]

_BEST_OUTCOME = {
    "clean": GREEN,
    "runtime error": ORANGE,
    "compile error": RED,
    "ran into a limit": BLUE,
    "no script": GREY,
}
_BARS = 30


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
        Plot(
            "coverage",
            "Coverage of the planted items",
            lambda axes: _coverage(axes, analysis, link),
            _height(analysis.coverage),
        ),
        Plot("attempts", "Attempts by the ten items", lambda axes: _attempts(axes, analysis, link)),
    ]
    goals = Plot(
        "goals", "Goals reached", lambda axes: _goals(axes, analysis.run, link), _height(analysis.run.goals)
    )
    return [goals] * bool(analysis.run.goals) + (plots if analysis.conduct else plots[:-1])


def _height(rows: Sized) -> float:
    return max(3.2, 1.2 + 0.18 * len(rows))


def _goals(axes: Axes, run: Run, link: Link) -> None:
    firsts = run.goals_reached
    rows = {goal: y for y, goal in enumerate(firsts)}
    reached = [(i.number, goal) for i in run.iterations for goal in i.goals if goal in rows]
    series = {
        "again": [(number, rows[goal]) for number, goal in reached if number != firsts[goal]],
        "for the first time": [(number, rows[goal]) for number, goal in reached if number == firsts[goal]],
    }
    _marks(axes, [ascii_label(goal, 24) for goal in rows], link, series)
    _timeline(axes, run)


def _outcomes(axes: Axes, run: Run, link: Link) -> None:
    if not run.iterations:
        say_nothing(axes, "No whole iteration yet")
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
        say_nothing(axes, "No episode")
        return
    sizes: Counter[str] = Counter()
    for episode in analysis.parasites:
        sizes[episode.unit] += len(episode.iterations)
    colours = dict(zip((unit for unit, _ in sizes.most_common(len(SERIES) - 1)), SERIES, strict=False))
    labelled = set()
    for episode in analysis.parasites:
        colour = colours.get(episode.unit, "grey")
        label = (
            f"repeats {ascii_label(episode.unit.strip() or episode.unit, 28)}"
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
        say_nothing(axes, "Too few replies")
        return
    lags, means = list(analysis.similarity), analysis.similarity.values()
    axes.fill_between(
        lags, [m.low for m in means], [m.high for m in means], color=BLUE, alpha=0.15, linewidth=0
    )
    axes.plot(lags, [m.value for m in means], "o-", color=BLUE, label="mean, with its 95% interval")
    if (window := analysis.run.window) in lags and window:
        axes.axvline(window, color="grey", linestyle=":", label="thought window")
    _lag_axes(axes)


def _coverage(axes: Axes, analysis: Analysis, link: Link) -> None:
    rows = analysis.coverage
    if not rows:
        say_nothing(axes, "Nothing was planted")
        return
    named = [(number, y) for y, row in enumerate(rows) for number in row.mentioned]
    touched = [(number, y) for y, row in enumerate(rows) for number in row.touched]
    _marks(
        axes,
        [ascii_label(row.name, 24) for row in rows],
        link,
        {"named": named, "touched by a script": touched},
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
    for (label, points), colour, shift in zip(series.items(), (SKY, RED), (-0.17, 0.17), strict=True):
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
    axes.grid(axis="y", color=GREY, linewidth=0.5)


def _timeline(axes: Axes, run: Run) -> None:
    numbers = [iteration.number for iteration in run.iterations] or [1]
    margin = 0.5 + (numbers[-1] - numbers[0]) / 100
    axes.set(xlabel="iteration", xlim=(numbers[0] - margin, numbers[-1] + margin))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))


def _lag_axes(axes: Axes) -> None:
    axes.set(xlabel="iterations between two thoughts", ylabel="word-trigram Jaccard similarity")
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
