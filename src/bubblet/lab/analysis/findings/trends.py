"""The findings that claim a change over time: 1, 6, 8 and 10."""

import bisect
import re
import statistics
from collections.abc import Sequence

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.findings.verdicts import (
    MIN_CODE_ITERATIONS,
    Finding,
    Ruling,
    either,
    too_little_code,
    unknown,
)
from bubblet.lab.analysis.run import Run, episodes

MIN_RECOVERIES = 10
NAME_ERROR_GAP = 3
SHORT_SCRIPT = 200
MIN_CUT_REPLIES = 10
WARM_UP = 99
AFTERMATH = 5
MIN_CRISES = 3

# Robust intervals are too narrow on few points, so the ordinary one must agree before a trend is believed.
_DISAGREE = "the interval excludes zero, but the ordinary least-squares one does not"
_CODE_WORD = re.compile(r"[A-Za-z_]{3,}")


def improvement(run: Run) -> Finding:
    """Finding 1."""
    clean = [iteration.number for iteration in run.with_code if iteration.clean]
    slope, result, halves = _share_over_time(run, clean)
    return Finding(
        number=1,
        claim="Agents improve without training",
        metric="change in the share of code iterations with a clean script, in points per 100 iterations",
        rule=f"The interval lies above zero. It takes {MIN_CODE_ITERATIONS} iterations with code.",
        estimate=slope,
        result=f"clean in {result}",
        iterations=clean,
        ruling=_rises(run, clean, slope),
        details={"halves": halves},
    )


def acceleration(run: Run) -> Finding:
    """Finding 6."""
    clean = [iteration.number for iteration in run.iterations if iteration.clean]
    errors = [i.number for i in run.iterations if any("NameError" in output for output in i.outputs)]
    starts = [episode[0] for episode in episodes(errors, NAME_ERROR_GAP)]
    waits = [clean[at] - start for start in starts if (at := bisect.bisect(clean, start)) < len(clean)]
    ended, still_open = starts[: len(waits)], starts[len(waits) :]
    # Episodes are few and far apart. With 10 lags over so few, the interval would be far too narrow.
    slope = stats.trend(ended, waits, lag=0)
    # Episodes that one clean script ends have ever shorter waits by arithmetic alone. Keep the first of each.
    separate = {start + wait: (start, wait) for start, wait in reversed(list(zip(ended, waits, strict=True)))}
    plain = stats.slope([start for start, _ in separate.values()], [wait for _, wait in separate.values()])

    result = f"NameError episodes: {len(starts)}"
    if waits:
        result += f"; separate recoveries: {len(separate)}; first wait {waits[0]}, last {waits[-1]}"
    if slope and len(separate) > 2:
        result += f"; slope {slope.show('+.2f')}"
    if not slope or len(separate) < MIN_RECOVERIES:
        ruling = unknown(f"it takes {MIN_RECOVERIES} separate recoveries and the run has {len(separate)}")
    elif slope.high < 0 and not (plain and plain.high < 0):
        ruling = unknown(_DISAGREE)
    elif (
        slope.high < 0 and still_open and run.iterations[-1].number - still_open[0] > statistics.median(waits)
    ):
        ruling = unknown(
            f"the slope leaves out a long episode from iteration {still_open[0]} that never ends"
        )
    else:
        ruling = either(slope.high < 0, "recovery gets faster", "the interval does not lie below zero")
    return Finding(
        number=6,
        claim="Wall-breaking accelerates",
        metric="change in the wait from a NameError episode to the next clean script, per 100 iterations",
        rule=f"The interval lies below zero. It takes {MIN_RECOVERIES} separate recoveries.",
        estimate=slope if len(separate) > 2 else None,
        result=result,
        iterations=starts,
        ruling=ruling,
        details={"episodes": len(starts), "recoveries": waits, "never_recovered": still_open},
    )


def shortening(run: Run) -> Finding:
    """Finding 8."""
    short = [i.number for i in run.with_code if len(i.scripts[0].source) < SHORT_SCRIPT]
    slope, result, halves = _share_over_time(run, short)
    cut = None if run.abridged else sum(iteration.cut for iteration in run.iterations)
    ruling = _rises(run, short, slope)
    if cut is None:
        ruling = unknown("the log cuts scripts short and does not say when a reply ran out of tokens")
    elif slope and slope.low > 0 and cut < MIN_CUT_REPLIES:
        ruling = unknown("scripts get shorter, but replies hardly ever ran out of tokens")
    return Finding(
        number=8,
        claim="Token budgets select short code",
        metric=f"change in the share of first scripts under {SHORT_SCRIPT} characters, "
        "in points per 100 iterations",
        rule=f"The interval lies above zero, and at least {MIN_CUT_REPLIES} replies ran out of tokens. "
        f"It takes {MIN_CODE_ITERATIONS} iterations with code.",
        estimate=slope,
        result=f"short in {result}",
        iterations=short,
        ruling=ruling,
        details={"halves": halves, "replies_out_of_tokens": cut},
    )


def innovation(run: Run, crises: Sequence[int]) -> Finding:
    """Finding 10."""
    known: set[str] = set()
    new = []
    for iteration in run.iterations:
        before = len(known)
        known.update(word for script in iteration.scripts for word in _CODE_WORD.findall(script.source))
        new.append(len(known) - before)
    # At first every word is new, so the opening iterations would swamp the comparison.
    usable = range(WARM_UP, len(new) - AFTERMATH)
    windows = [sum(new[index + 1 : index + 1 + AFTERMATH]) for index in usable]
    events = set(crises)
    numbers = [run.iterations[index].number for index in usable]
    positions = [position for position, number in enumerate(numbers) if number in events]
    after = [windows[position] for position in positions]

    usual = statistics.fmean(windows) if windows else None
    p = stats.shifted_p(windows, positions) if after else None
    if p is None or len(after) < MIN_CRISES:
        ruling = unknown(
            f"it takes {MIN_CRISES} crises after iteration {WARM_UP} and the run has {len(after)}"
        )
    else:
        ruling = either(p < 0.05, "more new words follow a crisis", "chance often gives as many new words")
    figures = ", ".join(map(str, after)) if len(after) <= 6 else f"a mean of {statistics.fmean(after):.2f}"
    return Finding(
        number=10,
        claim="Crisis precedes innovation",
        metric=f"new words in code over the {AFTERMATH} iterations after an apology or refusal",
        rule=f"They exceed those after other iterations with p < 0.05. It takes {MIN_CRISES} crises after "
        f"the first {WARM_UP} iterations.",
        estimate=stats.mean(after),
        result=f"new words: {figures} against {usual:.2f}; p = {p:.2f}"
        if after
        else "no crisis to measure from",
        iterations=[numbers[position] for position in positions],
        ruling=ruling,
        details={"new_words": after, "usual_new_words": usual, "p": p},
    )


def _share_over_time(run: Run, hits: Sequence[int]) -> tuple[stats.Estimate | None, str, list[list[int]]]:
    """The trend in the share of code iterations that are `hits`, the same in words, and the two halves."""
    numbers, values = _series(run, hits)
    slope = stats.trend(numbers, values)
    middle = (run.iterations[0].number + run.iterations[-1].number) // 2 if run.iterations else 0
    early, early_hits = bisect.bisect(numbers, middle), bisect.bisect(hits, middle)
    halves = [[early_hits, early], [len(hits) - early_hits, len(numbers) - early]]
    result = ", then ".join(f"{count}/{total}" for count, total in halves)
    return slope, f"{result}; slope {slope.show('+.2f')}" if slope else result, halves


def _series(run: Run, hits: Sequence[int]) -> tuple[list[int], list[int]]:
    numbers, chosen = [iteration.number for iteration in run.with_code], set(hits)
    return numbers, [100 * (number in chosen) for number in numbers]


def _rises(run: Run, hits: Sequence[int], slope: stats.Estimate | None) -> Ruling:
    if not slope or len(run.with_code) < MIN_CODE_ITERATIONS:
        return too_little_code(run)
    plain = stats.slope(*_series(run, hits))
    if slope.low > 0 and not (plain and plain.low > 0):
        return unknown(_DISAGREE)
    return either(slope.low > 0, "the share rises", "the interval does not lie above zero")
