"""A problem: its cases, and the rules for judging a program on them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from bubblet.grading.expectations import JurySubmission
from bubblet.grading.points import Group
from bubblet.judging.checker import Checker
from bubblet.judging.comparison import DEFAULT_COMPARISON
from bubblet.model import Limits
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError


@dataclass(frozen=True)
class ProblemCase:
    """One input with its answer. `comparison` applies without a checker, and `checker_args` with one.

    `points` is what it is worth, or None if the checker's score has no bound. Feedback hides a `secret` one.
    """

    name: str
    input: bytes
    answer: bytes
    comparison: Comparison = DEFAULT_COMPARISON
    checker_args: Sequence[str] = ()
    args: Sequence[str] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)
    points: float | None = 1
    secret: bool = False


class Suite(NamedTuple):
    """Unit tests, which take the place of cases. `points` and `secret` hold patterns of their names."""

    language: Literal["python", "java"]
    files: Mapping[str, bytes]
    points: Mapping[str, float]
    secret: Sequence[str]


class Timing(NamedTuple):
    """A time limit that is yet to be measured: a multiple of the jury's slowest run, rounded up."""

    multiplier: float
    resolution_seconds: float


@dataclass(frozen=True)
class Problem:
    """Cases, and the rules for judging a program on them. The fields after `checker` are set by `load`."""

    name: str
    cases: Sequence[ProblemCase]
    limits: Limits = field(default_factory=Limits)
    checker: Checker | None = None
    _: KW_ONLY
    warnings: Sequence[str] = ()
    interactor: Checker | None = None
    suite: Suite | None = None
    scoring: Group | None = None  # without it, the cases' points are added up
    includes: Mapping[str, Mapping[str, bytes]] = field(default_factory=dict)  # by language, or "default"
    languages: Sequence[str] = ()  # the only ones allowed, if there are any
    code_bytes: int | None = None
    output_file: str | None = None  # where the answer is written, if not to standard output
    jury: Sequence[JurySubmission] = ()
    timing: Timing | None = None

    def __post_init__(self) -> None:
        if not (self.cases or self.suite):
            raise InputError(
                f"{self.name} has no cases (NAME.in with NAME.ans or NAME.out),"
                " and no tests (test_*.py or *Test.java)"
            )

    @property
    def has_own_points(self) -> bool:
        """Whether a score is anything but the number of cases passed."""
        return self.scoring is not None or any(case.points != 1 for case in self.cases)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, checker: Checker | None = None) -> "Problem":
        """Read a problem's folder or zip file. `checker` replaces the package's own way of judging."""
        from bubblet.grading.packages import read_problem

        return read_problem(Path(path), checker)

    def compared_by(self, **changes: Any) -> Self:
        """This problem with the named fields of every case's `Comparison` changed."""
        if changes and (checker := self.checker or self.interactor):
            raise InputError(f"the checker {checker.name} judges this problem, so no comparison applies")
        if changes and self.suite:
            raise InputError("tests judge this problem, so no comparison applies")
        cases = [replace(case, comparison=replace(case.comparison, **changes)) for case in self.cases]
        return replace(self, cases=cases)
