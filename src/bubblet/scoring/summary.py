"""A model's score, added up from its samples' results."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from bubblet.model.errors import InputError
from bubblet.scoring.tasks.base import Score, missing_package


@dataclass(frozen=True)
class Evaluation:
    """A model's score. `pass_at_k` averages over the `tasks` that have samples, of `tasks_in_data_set`.

    `tests` counts the samples by how they were judged. The two `base_` fields are for HumanEval+ and MBPP+,
    and hold the score on the older tests alone. `reference_failures` says, by task id, why the data set's
    own solution fails here. `warnings` are what a reader of the score should know, as sentences.
    """

    samples: int
    passed: int
    pass_at_k: Mapping[int, float]
    tasks: int
    tasks_in_data_set: int
    verdicts: Mapping[str, int]
    resumed: int
    data_set: str = ""
    tests: Mapping[str, int] = field(default_factory=dict)
    base_passed: int | None = None
    base_pass_at_k: Mapping[int, float] | None = None
    reference_failures: Mapping[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """The document that `bubblet eval --json` prints."""
        document: dict[str, Any] = asdict(self) | {"warnings": list(self.warnings)}
        for name in ("pass_at_k", "base_pass_at_k"):
            document[name] = document[name] and {str(k): value for k, value in document[name].items()}
        return document


def pass_at_k(samples: int, passed: int, k: int) -> float:
    """The unbiased chance that at least one of `k` samples passes (Chen et al. 2021, arXiv:2107.03374)."""
    if not (1 <= k <= samples and 0 <= passed <= samples):
        raise InputError(f"pass@{k} cannot be estimated from {passed} passes in {samples} samples")
    draws = math.comb(samples, k)
    return (draws - math.comb(samples - passed, k)) / draws


class Tally:
    def __init__(self, samples_by_task: Counter[str]) -> None:
        self._samples = samples_by_task
        self._passes: Counter[str] = Counter()
        self._base_passes: Counter[str] = Counter()
        self._verdicts: Counter[str] = Counter()
        self._judged: Counter[str] = Counter()
        self._with_base = 0
        self.failures: dict[str, str] = {}  # of the tasks that no sample has passed, the most telling detail
        self.total = samples_by_task.total()
        self.done = 0

    def add(self, task: str, score: Score) -> None:
        self._passes[task] += score.passed
        self._base_passes[task] += bool(score.base_passed)
        self._with_base += score.base_passed is not None
        self._verdicts[score.verdict.value] += 1
        self._judged[score.judged] += 1
        self.done += 1
        if self._passes[task]:
            self.failures.pop(task, None)
        elif not missing_package(self.failures.get(task)):
            self.failures[task] = score.detail or score.verdict.value

    def evaluation(self, ks: list[int], **more: Any) -> Evaluation:
        has_base = self._with_base == self.total
        return Evaluation(
            samples=self.total,
            passed=self._passes.total(),
            pass_at_k=self._estimates(self._passes, ks),
            tasks=len(self._samples),
            verdicts=dict(self._verdicts.most_common()),
            tests=dict(self._judged.most_common()),
            base_passed=self._base_passes.total() if has_base else None,
            base_pass_at_k=self._estimates(self._base_passes, ks) if has_base else None,
            **more,
        )

    def _estimates(self, passes: Counter[str], ks: list[int]) -> dict[int, float]:
        return {
            k: math.fsum(pass_at_k(n, passes[task], k) for task, n in self._samples.items())
            / len(self._samples)
            for k in ks
            if k <= min(self._samples.values())
        }


def environment_warnings(failures: Mapping[str, str]) -> list[str]:
    """What to say of the tasks whose reference solutions fail here."""
    packages = Counter(map(missing_package, failures.values()))
    lines = [
        f"{count} {'task needs' if count == 1 else 'tasks need'} {package}; install it or pass --python."
        for package, count in packages.most_common()
        if package
    ]
    if others := [task for task, detail in failures.items() if not missing_package(detail)]:
        lines.append(
            f"The reference solution of {len(others)} task{'s' * (len(others) > 1)} fails here. Check the"
            f" limits and the versions of packages. The first is {others[0]}: {failures[others[0]]}"
        )
    if lines:
        lines.append("That is a fault of this environment or of the data, and the score is too low by it.")
    return lines
