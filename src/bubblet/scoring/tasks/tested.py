"""Tasks that come with Python tests."""

import re
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, TypeVar

from bubblet.guest.wrappers.call import PRELUDE
from bubblet.judging.futures import ready, then
from bubblet.judging.harness import is_local
from bubblet.judging.plans import Tests, plan_ahead
from bubblet.judging.testing import submit_tests
from bubblet.model import Report, Verdict
from bubblet.model.errors import InputError
from bubblet.scoring.replies import python_code
from bubblet.scoring.tasks.base import (
    Code,
    MissingPackageError,
    Rules,
    Score,
    Task,
    after,
    missing_package,
    score_of,
    starts_indented,
)

T = TypeVar("T", bound=Task | None)
_READ_TOGETHER = 32

# The tests must not get a name such as `add` or `gcd` from here, when it is the solution's that they mean.
_TESTS_PRELUDE = "from typing import *\nfrom collections import *\nfrom math import inf, isclose"
_WORD = re.compile(r"(?<![.\w])[a-z]\w*\b(?!\.)")
_CALLED = re.compile(r"\b([A-Za-z_]\w*)\(")


@dataclass(frozen=True, kw_only=True)
class TestedTask:
    """`setup` and `entry_points` are as for `submit_tests`.

    Code that starts indented continues `prompt`, and with `continues` so does every completion. Each program
    stands between `preamble` and `ending`, as the data set promises. The code of a chat reply also follows
    `context`, the part of the prompt that it may count on, and should define one of `asks_for`. With
    `prelude`, both the program and the tests have the imports that LeetCode makes.
    """

    __test__ = False
    language = "python"

    place: str
    tests: str
    setup: str = ""
    entry_points: Sequence[str] | None = None
    prompt: str = ""
    continues: bool = True
    prelude: bool = False
    preamble: str = ""
    context: str = ""
    ending: str = ""
    asks_for: Sequence[str] = ()
    reference: Code | None = None
    limits: Mapping[str, Any] = field(default_factory=dict)

    def submit(self, code: Code, rules: Rules) -> Future[Score]:
        program = after(self.preamble, self._program(code)) + self.ending
        future = submit_tests(
            rules.runner,
            after(_prelude_for(self.tests, program), program) if self.prelude else program,
            self.tests,
            setup=self.as_tests().setup,
            entry_points=self.entry_points,
            mode=rules.mode,
            limits=rules.limits(self.limits),
        )
        return then(future, _score, recover=self._name_the_row)

    def as_tests(self) -> Tests:
        names = None if self.entry_points is None else list(self.entry_points)
        return Tests(self.tests, _TESTS_PRELUDE if self.prelude else self.setup, names)

    def _program(self, code: Code) -> str:
        text = code.text
        if code.form == "reply":
            text = python_code(text, self.asks_for or self.entry_points or _CALLED.findall(self.tests))
        if (code.form == "completion" and self.continues) or starts_indented(text):
            return self.prompt + text
        return after(self.context, text) if code.form == "reply" else text

    def _name_the_row(self, error: InputError) -> Score:
        if package := missing_package(str(error)):
            raise MissingPackageError(
                f"{self.place}: the tests need {package}; install it or name another interpreter"
                f" (ModuleNotFoundError: No module named {package!r})"
            ) from error
        raise InputError(f"{self.place}: {error}") from error


@dataclass(frozen=True)
class ExtendedTask:
    """A task of an older data set, `base`, with the further tests `plus`. A pass needs both."""

    language = "python"

    base: TestedTask
    plus: TestedTask | None

    @property
    def reference(self) -> Code | None:
        return self.base.reference

    def submit(self, code: Code, rules: Rules) -> Future[Score]:
        def go_on(first: Score) -> Future[Score]:
            if not (first.passed and self.plus):
                return ready(replace(first, base_passed=first.passed))
            return then(self.plus.submit(code, rules), lambda second: _together(first, second))

        return then(self.base.submit(code, rules), go_on)


def reading_ahead(tasks: Iterable[T], rules: Rules) -> Iterator[T]:
    """The same tasks. Their Python tests are read before their turn, many in one sandbox."""
    rest = iter(tasks)

    def take() -> list[T]:
        taken = list(islice(rest, _READ_TOGETHER))
        tests = [task.as_tests() for task in taken if isinstance(task, TestedTask)]
        if tests and is_local(rules.runner):
            plan_ahead(rules.runner, tests, rules.limits())
        return taken

    coming = take()
    while due := coming:
        coming = take()
        yield from due


def _prelude_for(tests: str, program: str) -> str:
    """The usual imports, less those that only the tests name. `operator.add` must not pass for `add`."""
    unused = set(_WORD.findall(tests)) - set(_WORD.findall(program))
    return f"{PRELUDE}\nfor _ in {sorted(unused)!r}: globals().pop(_, None)"


def _together(base: Score, plus: Score) -> Score:
    return replace(plus, base_passed=True, judged="inline" if base.judged == "inline" else plus.judged)


def _score(report: Report) -> Score:
    score = score_of(report)
    if report.cases[0].signal == getattr(signal, "SIGVTALRM", 26):  # a task's own limit on one call
        return replace(score, verdict=Verdict.TIME_LIMIT, detail="one call took too long")
    return score
