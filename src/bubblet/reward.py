"""Rewards for reinforcement learning: a model's replies and their tests in, scores out.

A wrong, slow or cheating program scores zero. A fault of ours, or a broken test, raises instead.
"""

import functools
import os
import re
import sys
import textwrap
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from bubblet.judging.backend import Backend
from bubblet.judging.checker import Checker
from bubblet.judging.futures import in_order
from bubblet.model import Limits
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.tests import Mode
from bubblet.scoring.datasets import task_of
from bubblet.scoring.replies import Reply, any_code, language_named, python_code, text_of
from bubblet.scoring.rows import Row, parse_json, plain
from bubblet.scoring.tasks.base import Code, Rules, Task, chosen_checker, chosen_comparison, chosen_limits
from bubblet.scoring.tasks.tested import TestedTask, reading_ahead

if (
    sys.platform == "linux"
):  # now, since a fork in the middle of another thread's import could never finish it
    import bubblet.runner  # noqa: F401

__all__ = ["compute_score", "compute_score_batch", "extract_code", "score", "trl_reward"]

_STARTING = threading.Lock()


def score(
    completions: Iterable[Reply],
    tests: Iterable[Any],
    *,
    runner: Backend | None = None,
    limits: Limits | Mapping[str, Any] | None = None,
    partial: bool = False,
    mode: Mode = "auto",
    comparison: Comparison | Mapping[str, Any] | None = None,
    checker: Checker | str | os.PathLike[str] | None = None,
    language: str | None = None,
) -> list[float]:
    """1.0 for each completion that passes its tests, else 0.0. They run in parallel.

    Each item of `tests` is Python source, a list of assertions or of cases, or a row of a data set that
    `bubblet eval` reads, or the JSON of either. With `partial`, a task that has cases scores the share that
    passed. Without `runner`, one is started on first use and kept until this process exits.
    """
    if isinstance(completions, str) or isinstance(tests, str | Mapping):
        raise InputError("completions and tests are lists, with one item for each reply")
    language = language and language_named(language)
    codes = [Code(text_of(completion), "reply", language) for completion in completions]
    tasks = _tasks(list(tests), language)
    if len(codes) != len(tasks):
        raise InputError(f"there are {len(codes)} completions but {len(tasks)} sets of tests")
    choices = chosen_limits(limits), mode, chosen_comparison(comparison), chosen_checker(checker)
    rules = Rules(runner or _default_runner(), Limits(), *choices, every_case=partial)
    coming = reading_ahead(tasks, rules)
    futures = (task.submit(code, rules) for task, code in zip(coming, codes, strict=True))
    with closing(in_order(futures, rules.runner.slots)) as scores:
        return [float(result.share if partial else result.passed) for result in scores]


def compute_score(
    data_source: object, solution_str: str, ground_truth: Any, extra_info: object = None, **options: Any
) -> float:
    """verl's reward function. `ground_truth` holds the tests. It takes the options of `score`."""
    return compute_score_batch([data_source], [solution_str], [ground_truth], **options)[0]


def compute_score_batch(
    data_sources: object,
    solution_strs: Iterable[str],
    ground_truths: Iterable[Any],
    extra_infos: object = None,
    **options: Any,
) -> list[float]:
    """`compute_score` for verl's batch reward manager, which lets a whole batch run in parallel."""
    ours = {name: value for name, value in options.items() if name in (score.__kwdefaults__ or ())}
    return score(solution_strs, ground_truths, **ours)


def trl_reward(column: str = "tests", **options: Any) -> Callable[..., list[float]]:
    """A reward function for TRL's trainers, with the tests in the data set's `column`. See `score`."""
    return _ColumnReward(column, options)


def extract_code(reply: str, *, needs_definition: bool = False, language: str = "python") -> str:
    """The program in a reply: its last block after any thinking, with what that needs from the others.

    A reply without a block is taken as code. With `needs_definition`, Python blocks that define a function
    or class are preferred, so that an example or a test after the solution is passed over.
    """
    if needs_definition and language_named(language) == "python":
        return python_code(reply, ())
    return any_code(reply, language_named(language))[0]


@dataclass(frozen=True, eq=False)
class _ColumnReward:
    """A class, because a closure cannot be pickled and TRL ignores the name of a partial."""

    column: str
    options: Mapping[str, Any]
    __name__ = "bubblet"  # TRL logs each reward under its name

    def __call__(self, /, completions: Iterable[Reply], **columns: Any) -> list[float]:
        if self.column not in columns:
            passed = ", ".join(columns)
            raise InputError(f"the data set has no column {self.column!r}; the trainer passed {passed}")
        return score(completions, columns[self.column], **self.options)


def _tasks(tests: list[Any], language: str | None) -> list[Task]:
    """A trainer scores several replies to each prompt in a row, and they share one task."""
    tasks: list[Task] = []
    for index, given in enumerate(tests):
        before = tests[index - 1] if index else None
        repeats = index and (given is before or (isinstance(given, str) and given == str(before)))
        tasks.append(tasks[-1] if repeats else _task(plain(given), f"tests[{index}]"))
        if language and tasks[-1].language not in (None, language):
            raise InputError(f"tests[{index}] is for {tasks[-1].language}, but the language is {language}")
    return tasks


def _task(given: Any, place: str) -> Task:
    if isinstance(given, str):
        if not re.match(r'\s*[\[{]\s*["\]{}]', given):
            return TestedTask(place=place, tests=textwrap.dedent(given))
        try:
            given = parse_json(given)
        except ValueError as error:
            raise InputError(f"{place} is not valid JSON: {error}") from error
    if not isinstance(given, Iterable):
        raise InputError(f"{place} must be Python source, a list of assertions or cases, or a data set's row")
    if not isinstance(given, Mapping):
        items = list(given)
        given = {"cases" if items and isinstance(items[0], Mapping) else "test_list": items}
    if (task := task_of(Row(place, given))) is None:
        raise InputError(f"{place} has no cases, so any solution would pass")
    return task


def _default_runner() -> Backend:
    with _STARTING:
        return _runner_of(os.getpid())


@functools.cache
def _runner_of(pid: int) -> Backend:
    """One for each process, since trainers fork workers and a runner does not cross a fork."""
    from bubblet.runner import Runner

    return Runner()


def _renew_lock() -> None:
    """The thread that held it is not in the child of a fork."""
    global _STARTING
    _STARTING = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
