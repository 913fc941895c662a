"""From the verdict on each case to a score."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bubblet.model import Verdict

Aggregation = Literal["sum", "avg", "min", "max", "pass-fail"]
VerdictRule = Literal["first_error", "worst_error", "always_accept"]

_AGGREGATE: dict[str, Callable[[Sequence[float]], float]] = {
    "sum": math.fsum,
    "pass-fail": math.fsum,
    "avg": lambda scores: math.fsum(scores) / len(scores),
    "min": min,
    "max": max,
}
_WORST_FIRST = (
    *(Verdict.JUDGE_ERROR, Verdict.COMPILE_ERROR, Verdict.RUNTIME_ERROR, Verdict.MEMORY_LIMIT),
    *(Verdict.TIME_LIMIT, Verdict.OUTPUT_LIMIT, Verdict.WRONG_ANSWER, Verdict.SKIPPED),
)


@dataclass(frozen=True)
class Group:
    """Cases, by name, and smaller groups that are scored together."""

    name: str
    members: Sequence["str | Group"]
    aggregation: Aggregation = "sum"
    max_score: float | None = None  # None: what its members add up to
    requires: Sequence[str] = ()  # groups that must be accepted for this one to count
    counts: bool = True  # towards the verdict and score of the group above
    verdict_rule: VerdictRule = "first_error"
    accepts_any: bool = False
    stops_at_failure: bool = False
    reject_score: float = 0  # of each failed case
    scores_if_rejected: bool = True


@dataclass(frozen=True)
class Part:
    """The points of one case, or of one group. `max_score` is None where there is no bound."""

    name: str
    verdict: Verdict
    score: float
    max_score: float | None
    cases: tuple[str, ...]
    parts: tuple["Part", ...] = ()
    is_sum: bool = False

    def everything(self) -> Iterator["Part"]:
        """This part and all beneath it."""
        yield self
        for part in self.parts:
            yield from part.everything()

    def terms(self) -> list["Part"]:
        """The smallest parts whose scores add up to this one's."""
        return [term for part in self.parts for term in part.terms()] if self.is_sum else [self]

    def without_points(self, *, bound_too: bool = False) -> "Part":
        parts = tuple(part.without_points(bound_too=bound_too) for part in self.parts)
        return replace(self, score=0, max_score=0 if bound_too else self.max_score, parts=parts)


def add_up(group: Group, cases: Mapping[str, Part]) -> Part:
    """The score of `group`, given that of each case."""
    passed: dict[str, bool] = {}

    def note(group: Group) -> list[str]:
        names = [
            n for member in group.members for n in ([member] if isinstance(member, str) else note(member))
        ]
        passed[group.name] = all(cases[name].verdict == Verdict.ACCEPTED for name in names)
        return names

    note(group)
    return _score(group, cases, passed)


def plain(number: float) -> float:
    """A score as people write it: `3` and not `3.0`, and without the noise of binary fractions."""
    rounded = round(number, 6)
    return int(rounded) if rounded == int(rounded) else rounded


def out_of(score: float, max_score: float | None) -> str:
    """`3/4`, or `3` where there is no bound."""
    return "/".join(str(plain(round(number, 2))) for number in (score, max_score) if number is not None)


def _score(group: Group, cases: Mapping[str, Part], passed: dict[str, bool]) -> Part:
    parts: list[Part] = []
    counted: list[Part] = []
    bounds: list[float | None] = []
    stopped = False
    for member in group.members:
        part = cases[member] if isinstance(member, str) else _score(member, cases, passed)
        failed = part.verdict != Verdict.ACCEPTED
        if isinstance(member, str) and failed and group.reject_score:
            part = replace(part, score=group.reject_score)
        if not isinstance(member, str) and not member.counts:
            parts.append(part.without_points(bound_too=True))
            continue
        bounds.append(part.max_score)
        parts.append(part.without_points() if stopped else part)
        counted += [] if stopped else [part]
        stopped = stopped or (failed and group.stops_at_failure)
    aggregate, verdict = _AGGREGATE[group.aggregation], _verdict(group, counted)
    bound = group.max_score
    if bound is None and None not in bounds:
        bound = aggregate([each or 0 for each in bounds] or [0])
    score = aggregate([part.score for part in counted] or [0])
    if group.aggregation == "pass-fail":
        score = (bound or 0) if passed[group.name] else 0
    names = tuple(name for part in parts for name in part.cases)
    result = Part(group.name, verdict, score, bound, names, tuple(parts), group.aggregation == "sum")
    if not all(passed[name] for name in group.requires):
        passed[group.name] = False
        return replace(result.without_points(), verdict=Verdict.SKIPPED if verdict == "accepted" else verdict)
    return result if verdict == Verdict.ACCEPTED or group.scores_if_rejected else result.without_points()


def _verdict(group: Group, parts: Sequence[Part]) -> Verdict:
    failures = [part.verdict for part in parts if part.verdict != Verdict.ACCEPTED]
    if not failures or group.verdict_rule == "always_accept":
        return Verdict.ACCEPTED
    if group.accepts_any and len(failures) < len(parts):
        return Verdict.ACCEPTED
    return min(failures, key=_WORST_FIRST.index) if group.verdict_rule == "worst_error" else failures[0]
