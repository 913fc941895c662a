"""Rewards for reinforcement learning: a model's replies and their tests in, scores out.

A wrong, slow or cheating program scores zero. A fault of ours, or a broken test, raises instead.
"""

import functools
import os
import re
import textwrap
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import DEFAULT_COMPARISON
from bubblet.judging.futures import in_order
from bubblet.model import Limits, Verdict
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.tests import Mode
from bubblet.scoring.rows import Row, parse_json
from bubblet.scoring.tasks import Rules, Score, Task, TestedTask, task_of

__all__ = ["compute_score", "compute_score_batch", "extract_code", "score", "trl_reward"]

Reply = str | Sequence[Mapping[str, Any]]

# Models often open a fence at the end of a sentence, and close it at the end of a line of code.
_OPENING = re.compile(r"([ \t]*+)[^`]*+(`{3,}+)[ \t]*+([^`\s]*+)[^`]*+")
_PYTHON = ("python", "python3", "py")
_DEFINES = re.compile(r"^(?:async[ \t]+)?(?:def|class)[ \t]", re.MULTILINE)
_STARTING = threading.Lock()


def score(
    completions: Iterable[Reply],
    tests: Iterable[Any],
    *,
    runner: Backend | None = None,
    limits: Limits | Mapping[str, Any] | None = None,
    partial: bool = False,
    mode: Mode = "auto",
    comparison: Comparison = DEFAULT_COMPARISON,
) -> list[float]:
    """1.0 for each completion that passes its tests, else 0.0. They run in parallel.

    Each item of `tests` is Python source, a list of assertions, or a row of a data set that `bubblet eval`
    reads, or the JSON of either. With `partial`, a task that has cases scores the share that passed.
    Without `runner`, one is started on first use and kept until this process exits.
    """
    if isinstance(completions, str) or isinstance(tests, str | Mapping):
        raise InputError("completions and tests are lists, with one item for each reply")
    replies = [_text(completion) for completion in completions]
    tasks = [_task(given, f"tests[{index}]") for index, given in enumerate(tests)]
    if len(replies) != len(tasks):
        raise InputError(f"there are {len(replies)} completions but {len(tasks)} sets of tests")
    limits = limits if isinstance(limits, Limits) else Limits.from_json(limits or {})
    rules = Rules(limits, mode, comparison, every_case=partial)
    with _STARTING:
        backend = runner or _shared_runner(os.getpid())

    def submit(task: Task, reply: str) -> Future[Score]:
        code = extract_code(reply, needs_definition=isinstance(task, TestedTask) or bool(task.function))
        return task.submit(backend, task.program(code, whole=True), rules)

    with closing(in_order(map(submit, tasks, replies), backend.slots)) as scores:
        return [result.share if partial else float(result.verdict == Verdict.ACCEPTED) for result in scores]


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


def extract_code(reply: str, *, needs_definition: bool = False) -> str:
    """The last fenced Python block after any `</think>`, or else the last block with no language.

    A reply without a fence is taken as code. With `needs_definition`, blocks that define a function or class
    are preferred, so that an example of use after the solution is passed over.
    """
    answer = reply.rpartition("</think>")[2]
    blocks = _fenced_blocks(answer)
    usable = [code for name, code in blocks if name in _PYTHON] or [code for name, code in blocks if not name]
    defining = [code for code in usable if needs_definition and _DEFINES.search(code)]
    return (defining or usable or [answer])[-1]


def _fenced_blocks(text: str) -> list[tuple[str, str]]:
    """Each block's language and content. One that is never closed runs to the end."""
    blocks: list[tuple[re.Match[str], list[str]]] = []
    inside = False
    for line in text.replace("\r\n", "\n").split("\n"):
        if inside:
            opening, lines = blocks[-1]
            inside = not line.rstrip().endswith(opening[2])
            code = line if inside else line.rstrip().rstrip("`")
            if inside or code.strip():
                lines.append(code.removeprefix(opening[1]))
        elif fence := _OPENING.fullmatch(line):
            blocks.append((fence, []))
            inside = True
    return [(opening[3].lower(), "\n".join(lines) + "\n") for opening, lines in blocks]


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


def _text(completion: Reply) -> str:
    """A reply, or the last message of a conversation."""
    if isinstance(completion, str):
        return completion
    last = completion[-1] if isinstance(completion, Sequence) and completion else None
    if not (isinstance(last, Mapping) and isinstance(text := last.get("content") or "", str)):
        raise InputError("a completion is text, or a list of messages that each have text as 'content'")
    return text


def _task(given: Any, place: str) -> Task:
    if isinstance(given, str):
        if not re.match(r'\s*[\[{]\s*["\]}]', given):
            return TestedTask(place, textwrap.dedent(given))
        try:
            given = parse_json(given)
        except ValueError as error:
            raise InputError(f"{place} is not valid JSON: {error}") from error
    if isinstance(given, Mapping):
        fields = {"test_list": given["assert_case"]} if given.get("assert_case") else given
    elif isinstance(given, Iterable):
        fields = {"test_list": list(given)}
    else:
        raise InputError(f"{place} must be Python source, a list of assertions or a row of a data set")
    if (task := task_of(Row(place, fields))) is None:
        raise InputError(f"{place} has no cases, so any solution would pass")
    return task


@functools.cache
def _shared_runner(pid: int) -> Backend:
    """One for each process, since trainers fork workers and a runner does not cross a fork."""
    from bubblet.runner import Runner

    return Runner()
