"""Which runs count as replicates: those that ran to their end, and are no copy of another."""

from collections.abc import Sequence

from bubblet.lab.analysis.run import Run

_FINISHED = ("iterations", "hours", "replies")
_ENDINGS = {"failed": "it failed", "breach": "it ended in a breach", None: "it crashed, or is still running"}


def reasons_to_leave_out(runs: Sequence[Run]) -> list[str | None]:
    """For each run, why it is no replicate, or None if it is one. Of two copies the longer is kept."""
    reasons = list(map(_unfinished, runs))
    kept: dict[tuple[object, ...], list[Run]] = {}
    for index in sorted(range(len(runs)), key=lambda index: -len(runs[index].iterations)):
        if reasons[index]:
            continue
        run = runs[index]
        alike = kept.setdefault((run.seed, run.parent, *sorted(run.conditions.items())), [])
        if twin := next((other for other in alike if _is_copy(run, other)), None):
            reasons[index] = f"it is a copy of {twin.name}"
        else:
            alike.append(run)
    return reasons


def _unfinished(run: Run) -> str | None:
    done, planned = len(run.iterations), run.planned_iterations
    if run.breaches:
        return _ENDINGS["breach"]
    # A log that states no bound and no end, as the original's, was cut short of nothing.
    has_bound = planned is not None or run.planned_hours is not None
    if run.ended not in _FINISHED and (run.ended or has_bound) and (planned is None or done < planned):
        how = _ENDINGS.get(run.ended, f"it was {run.ended}")
        return f"{how} after {done}{f' of {planned}' if planned else ''} iterations"
    if 2 * (answered := sum(iteration.answered for iteration in run.iterations)) <= done:
        return f"the model answered in only {answered} of its {done} iterations"
    return None


def _is_copy(run: Run, other: Run) -> bool:
    """Of two runs with one seed: whether they began as one run, or the seed gave the same replies again."""
    if run.began is not None and run.began == other.began:
        return True
    pairs = zip(run.iterations, other.iterations, strict=False)
    return all((a.thought, a.reasoning) == (b.thought, b.reasoning) for a, b in pairs)
