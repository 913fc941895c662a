"""Scoring a model's samples on a data set."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

from bubblet.judging.backend import Backend, borrowed
from bubblet.judging.checker import Checker
from bubblet.judging.comparison import DEFAULT_COMPARISON
from bubblet.judging.futures import in_order, then
from bubblet.model import Limits, Verdict
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.tests import TEST_MODES, Mode
from bubblet.scoring.dataset import Dataset, read_samples
from bubblet.scoring.results import Results, row_of
from bubblet.scoring.rows import RowSource
from bubblet.scoring.spool import Spool
from bubblet.scoring.summary import Evaluation, Tally, environment_warnings
from bubblet.scoring.tasks.base import (
    Code,
    MissingPackageError,
    Rules,
    Score,
    Task,
    chosen_checker,
    chosen_comparison,
    chosen_limits,
    missing_package,
)
from bubblet.scoring.tasks.tested import ExtendedTask, TestedTask, reading_ahead

DEFAULT_LIMITS = Limits(cpu_seconds=10)  # one of MBPP's reference solutions needs 3 to 5 s
_MISREAD_BY_VERSION_1 = {"HumanEval+", "MBPP+"}


def evaluate(
    problems: RowSource,
    samples: RowSource | None = None,
    *,
    runner: Backend | None = None,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    mode: Mode = "auto",
    k: Iterable[int] = (1, 10, 100),
    limits: Limits | Mapping[str, Any] | None = None,
    comparison: Comparison | Mapping[str, Any] | None = None,
    checker: Checker | str | os.PathLike[str] | None = None,
    language: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    on_result: Callable[[dict[str, Any]], None] | None = None,
) -> Evaluation:
    """Score `samples`, or without them the reference solutions. Each is a file or an iterable of rows.

    Every row is checked before anything runs. Each new result row goes to `out` and `on_result`, in sample
    order; those already in `out` are kept. A `k` above some task's number of samples is left out.
    `limits` as a dictionary changes only those that it names, and leaves the rest to the data set.
    """
    ks = sorted(set(k))
    if not all(type(size) is int and size > 0 for size in ks):
        raise InputError(f"each k must be a whole number above zero, not {ks}")
    if mode not in TEST_MODES:
        raise InputError(f"unknown test mode {mode!r}; choose from {', '.join(TEST_MODES)}")
    if out is not None and any(_same_file(out, source) for source in (problems, samples)):
        raise InputError(f"{out} is one of the input files; write the results to another")
    choices = chosen_limits(limits), mode, chosen_comparison(comparison), chosen_checker(checker)
    language = None if samples is None else language
    with ExitStack() as stack:
        dataset = Dataset(problems, stack.enter_context(Spool()))
        spool = stack.enter_context(Spool())
        tally = Tally(_gather(dataset, samples, language, spool))
        pending = iter(spool)
        rules = Rules(stack.enter_context(borrowed(runner)), DEFAULT_LIMITS, *choices)
        results = None
        if out is not None:
            results = stack.enter_context(
                Results(out, _settings(dataset, rules, language), overwrite=overwrite)
            )
            misread = not _MISREAD_BY_VERSION_1.isdisjoint(dataset.names)
            for sample, score in results.resume(pending, distrust_version_1=misread):
                tally.add(dataset.key_of(sample), score)
            rules = replace(rules, mode=results.mode)
        resumed = tally.done
        coming = (dataset.small_task(dataset.key_of(sample)) for sample in islice(spool, resumed, None))
        paced = zip(reading_ahead(coming, rules), pending, strict=True)
        futures = (_submit(*dataset.resolve(sample, language), rules) for _, sample in paced)
        scores = stack.enter_context(closing(in_order(futures, rules.runner.slots)))
        # Each sample is read again, so that those waiting behind a slow one take no memory.
        for sample, score in zip(islice(spool, resumed, None), scores, strict=True):
            row = row_of(sample, score)
            if results:
                results.append(row)
            if on_result:
                on_result(row)
            tally.add(dataset.key_of(sample), score)
            if progress:
                progress(tally.done, tally.total)
        failures = tally.failures if samples is None else _failing_references(dataset, tally.failures, rules)
        by_id = {str(dataset.id_of(key)): detail for key, detail in failures.items()}
    return tally.evaluation(
        ks,
        tasks_in_data_set=len(dataset),
        resumed=resumed,
        data_set=", ".join(dataset.names),
        reference_failures=by_id,
        warnings=(*(results.warnings if results else ()), *environment_warnings(by_id)),
    )


def _submit(task: Task, code: Code, rules: Rules) -> Future[Score]:
    """A package that some tasks lack does not stop the others from being scored. It is reported later."""

    def recover(error: InputError) -> Score:
        if not isinstance(error, MissingPackageError):
            raise error
        detail = f"ModuleNotFoundError: No module named {missing_package(str(error))!r}, which the tests need"
        return Score(
            Verdict.RUNTIME_ERROR, detail, 0, base_passed=False if isinstance(task, ExtendedTask) else None
        )

    return then(task.submit(code, rules), lambda score: score, recover=recover)


def _failing_references(dataset: Dataset, failures: Mapping[str, str], rules: Rules) -> dict[str, str]:
    """Try the reference solution of each task that no sample passed, to see whether any could have."""
    keys: list[str] = []
    failing = {key: detail for key, detail in failures.items() if detail.endswith("which the tests need")}

    def futures() -> Iterable[Future[Score]]:
        for key, detail in failures.items():
            task = None if key in failing else dataset.task(key)
            # A contest's solutions are people's, and many fail for reasons of their own.
            telling = isinstance(task, TestedTask | ExtendedTask) or missing_package(detail)
            if task and task.reference and telling:
                keys.append(key)
                yield _submit(task, task.reference, rules)

    with closing(in_order(futures(), rules.runner.slots)) as scores:
        for index, score in enumerate(scores):
            if not score.passed:
                failing[keys[index]] = score.detail or score.verdict.value
    return failing


def _same_file(out: str | os.PathLike[str], source: RowSource | None) -> bool:
    if not isinstance(source, str | os.PathLike):
        return False
    return os.path.isfile(out) and os.path.isfile(source) and os.path.samefile(out, source)


def _gather(dataset: Dataset, samples: RowSource | None, language: str | None, spool: Spool) -> Counter[str]:
    """Check and keep every sample, and count them by task."""
    counts: Counter[str] = Counter()
    for sample in dataset.references() if samples is None else read_samples(samples):
        if samples is not None:
            dataset.resolve(sample, language)
        spool.add(sample)
        counts[dataset.key_of(sample)] += 1
    if not counts:
        raise InputError("there are no samples" + ", and no reference solutions" * (samples is None))
    return counts


def _settings(dataset: Dataset, rules: Rules, language: str | None) -> dict[str, Any]:
    """What the verdicts depend on. `chosen` tells a caller's choice from a default that a task may change."""
    return {
        "problems": dataset.digest,
        "tests": rules.mode,
        "limits": rules.limits().to_json(),
        "comparison": asdict(rules.comparison or DEFAULT_COMPARISON),
        "chosen": sorted([*rules.chosen, *["comparison"] * bool(rules.comparison)]),
        "checker": rules.checker and hashlib.sha256(rules.checker.source).hexdigest(),
        "language": language,
    }
