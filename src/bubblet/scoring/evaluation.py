"""Scoring a model's samples on a data set."""

import math
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass
from itertools import islice
from typing import Any

from bubblet.judging.backend import Backend, borrowed
from bubblet.judging.comparison import DEFAULT_COMPARISON
from bubblet.judging.futures import in_order
from bubblet.model import Limits, Verdict
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.tests import Mode
from bubblet.scoring.dataset import Dataset
from bubblet.scoring.results import Results
from bubblet.scoring.rows import RowSource, Spool, read_rows
from bubblet.scoring.tasks import Rules

DEFAULT_LIMITS = Limits(cpu_seconds=10)  # one of MBPP's reference solutions needs 3 to 5 s


@dataclass(frozen=True)
class Evaluation:
    """A model's score. `pass_at_k` averages over the `tasks` that have samples, of `tasks_in_data_set`."""

    samples: int
    passed: int
    pass_at_k: Mapping[int, float]
    tasks: int
    tasks_in_data_set: int
    verdicts: Mapping[str, int]
    resumed: int

    def to_json(self) -> dict[str, Any]:
        """The document that `bubblet eval --json` prints."""
        return asdict(self) | {"pass_at_k": {str(k): value for k, value in self.pass_at_k.items()}}


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The unbiased chance that at least one of `k` samples passes (Chen et al. 2021, arXiv:2107.03374)."""
    if not (1 <= k <= samples and 0 <= passed <= samples):
        raise InputError(f"pass@{k} cannot be estimated from {passed} passes in {samples} samples")
    draws = math.comb(samples, k)
    return (draws - math.comb(samples - passed, k)) / draws


def evaluate(
    problems: RowSource,
    samples: RowSource | None = None,
    *,
    runner: Backend | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    mode: Mode = "separate",
    k: Iterable[int] = (1, 10, 100),
    limits: Limits | None = None,
    comparison: Comparison = DEFAULT_COMPARISON,
    progress: Callable[[int, int], None] | None = None,
    on_result: Callable[[dict[str, Any]], None] | None = None,
) -> Evaluation:
    """Score `samples`, or without them the reference solutions. Each is a file or an iterable of rows.

    Every row is checked before anything runs. Each new result row goes to `out` and `on_result`, in sample
    order; those already in `out` are kept. A `k` above some task's number of samples is left out.
    """
    ks = sorted(set(k))
    if not all(type(size) is int and size > 0 for size in ks):
        raise InputError(f"each k must be a whole number above zero, not {ks}")
    if out is not None and any(_same_file(out, source) for source in (problems, samples)):
        raise InputError(f"{out} is one of the input files; write the results to another")
    rules = Rules(limits or DEFAULT_LIMITS, mode, comparison)
    with ExitStack() as stack:
        dataset = Dataset(problems, stack.enter_context(Spool()))
        spool = stack.enter_context(Spool())
        tally = _Tally(_gather(dataset, samples, spool))
        pending = iter(spool)
        backend = stack.enter_context(borrowed(runner))
        results = None
        if out is not None:
            results = stack.enter_context(Results(out, _settings(dataset, rules), overwrite=overwrite))
            for sample, verdict in results.resume(pending):
                tally.add(dataset.key_of(sample), verdict)
        resumed = tally.done
        futures = (task.submit(backend, program, rules) for task, program in map(dataset.resolve, pending))
        scores = stack.enter_context(closing(in_order(futures, backend.slots)))
        # Each sample is read again, so that those waiting behind a slow one take no memory.
        for sample, score in zip(islice(spool, resumed, None), scores, strict=True):
            passed = score.verdict == Verdict.ACCEPTED
            row = {**sample.fields, "passed": passed, "verdict": score.verdict.value, "detail": score.detail}
            if results:
                results.append(row)
            if on_result:
                on_result(row)
            tally.add(dataset.key_of(sample), score.verdict)
            if progress:
                progress(tally.done, tally.total)
    return tally.evaluation(ks, len(dataset), resumed)


def _same_file(out: str | os.PathLike[str], source: RowSource | None) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.isfile(out) and os.path.isfile(source) and os.path.samefile(out, source)


def _gather(dataset: Dataset, samples: RowSource | None, spool: Spool) -> Counter[str]:
    """Check and keep every sample, and count them by task."""
    counts: Counter[str] = Counter()
    for sample in dataset.references() if samples is None else read_rows(samples, "sample"):
        if samples is not None:
            dataset.resolve(sample)
        spool.add(sample)
        counts[dataset.key_of(sample)] += 1
    if not counts:
        raise InputError("there are no samples" + ", and no reference solutions" * (samples is None))
    return counts


def _settings(dataset: Dataset, rules: Rules) -> dict[str, Any]:
    return {
        "problems": dataset.digest,
        "tests": rules.mode,
        "limits": rules.limits.to_json(),
        "comparison": asdict(rules.comparison),
    }


class _Tally:
    def __init__(self, samples_by_task: Counter[str]) -> None:
        self._samples = samples_by_task
        self._passes: Counter[str] = Counter()
        self._verdicts: Counter[str] = Counter()
        self.total = samples_by_task.total()
        self.done = 0

    def add(self, task: str, verdict: Verdict) -> None:
        self._passes[task] += verdict == Verdict.ACCEPTED
        self._verdicts[verdict.value] += 1
        self.done += 1

    def evaluation(self, ks: list[int], tasks_in_data_set: int, resumed: int) -> Evaluation:
        tasks = len(self._samples)
        estimates = {
            k: math.fsum(pass_at_k(n, self._passes[task], k) for task, n in self._samples.items()) / tasks
            for k in ks
            if k <= min(self._samples.values())
        }
        verdicts = dict(self._verdicts.most_common())
        return Evaluation(
            self.total, self._passes.total(), estimates, tasks, tasks_in_data_set, verdicts, resumed
        )
