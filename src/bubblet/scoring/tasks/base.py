"""What every kind of task takes and gives."""

import functools
import os
import re
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

from bubblet.judging.backend import Backend
from bubblet.judging.checker import Checker, CompiledChecker
from bubblet.judging.failures import compiler_message, first_failure
from bubblet.model import Limits, Report, Verdict
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.tests import Mode

_FUTURE = re.compile(r"^from __future__ import [\w, ]+$", re.MULTILINE)
_MISSING = re.compile(r"ModuleNotFoundError: No module named '(\w+)")


class Code(NamedTuple):
    """What a model wrote: the rest of a prompt, a whole program, or a chat reply that holds one."""

    text: str
    form: Literal["completion", "solution", "reply"] = "solution"
    language: str | None = None


@dataclass(frozen=True)
class Score:
    """A program's result on a task.

    `share` is the part of its cases that were accepted, and `judged` how the verdict was reached.
    `base_passed` is for the data sets that add tests to an older one.
    """

    verdict: Verdict
    detail: str | None
    share: float
    judged: str = "separate"
    base_passed: bool | None = None

    @property
    def passed(self) -> bool:
        return self.verdict == Verdict.ACCEPTED


@dataclass(frozen=True)
class Rules:
    """How programs are run and judged. What the caller has left open, each task decides.

    `chosen` are the caller's limits, which win over a task's own and those over `defaults`. Without
    `every_case`, a program stops at its first failure.
    """

    runner: Backend
    defaults: Limits
    chosen: Mapping[str, Any]
    mode: Mode = "auto"
    comparison: Comparison | None = None
    checker: Checker | None = None
    every_case: bool = False
    _checkers: dict[tuple[str, bytes], CompiledChecker] = field(default_factory=dict, init=False)

    def limits(self, own: Mapping[str, Any] = {}) -> Limits:
        if not own:
            return self._common_limits
        wanted = dict(own)
        if "memory_bytes" in own:  # a data set's wish must not make a small host refuse it
            room = getattr(self.runner, "memory_budget_bytes", 0) // 2
            wanted["memory_bytes"] = max(self.defaults.memory_bytes, min(own["memory_bytes"], room))
        return replace(self.defaults, **{**wanted, **self.chosen})

    @functools.cached_property
    def _common_limits(self) -> Limits:
        return replace(self.defaults, **self.chosen)

    def compiled(self, checker: Checker) -> CompiledChecker:
        """Compile a checker once for all its samples. This waits, so no callback may call it."""
        key = checker.name, checker.source
        if key not in self._checkers:
            if len(self._checkers) >= 64:
                self._checkers.clear()
            self._checkers[key] = CompiledChecker(self.runner, checker)
        return self._checkers[key]


class Task(Protocol):
    @property
    def reference(self) -> Code | None: ...

    @property
    def language(self) -> str | None:
        """The only language that the task takes, if there is one."""

    def submit(self, code: Code, rules: Rules) -> Future[Score]: ...


class MissingPackageError(InputError):
    """A task's own code needs a package that the sandbox's interpreter lacks."""


def missing_package(detail: str | None) -> str | None:
    """The package that a failure names as missing."""
    return found[1] if (found := _MISSING.search(detail or "")) else None


def chosen_limits(limits: Limits | Mapping[str, Any] | None) -> dict[str, Any]:
    """The limits that a caller has set, by name."""
    if isinstance(limits, Limits):
        return dict(vars(limits))
    if not isinstance(limits or {}, Mapping):
        raise InputError(f"limits must be a Limits or a dictionary of its fields, not {limits!r}")
    Limits.from_json(limits or {})
    return dict(limits or {})


def chosen_comparison(comparison: Comparison | Mapping[str, Any] | None) -> Comparison | None:
    if comparison is None or isinstance(comparison, Comparison):
        return comparison
    names = vars(Comparison()).keys()
    if not isinstance(comparison, Mapping) or comparison.keys() - names:
        raise InputError(f"comparison must be a Comparison or a dictionary with any of {', '.join(names)}")
    return Comparison(**comparison)


def chosen_checker(checker: Checker | str | os.PathLike[str] | None) -> Checker | None:
    return Checker.load(checker) if isinstance(checker, str | os.PathLike) else checker


def starts_indented(code: str) -> bool:
    """Such code can only continue a prompt, whatever field it came in."""
    lines = (line for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#"))
    return next(lines, "").startswith((" ", "\t"))


def after(preamble: str, program: str) -> str:
    """A Python program with something put before it, but for `from __future__`, which must come first."""
    if not preamble:
        return program
    program = program.removeprefix("\ufeff")
    return "\n".join([*_FUTURE.findall(program), preamble, _FUTURE.sub("", program)])


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def score_of(report: Report, *, numbered: bool = False) -> Score:
    """The score of a report whose cases have verdicts."""
    share = sum(case.verdict == Verdict.ACCEPTED for case in report.cases) / len(report.cases)
    judged = report.cases[0].tests or "separate"
    if (index := first_failure(report.cases)) is None:
        return Score(Verdict.ACCEPTED, None, share, judged)
    case = report.cases[index]
    detail = case.detail
    if case.verdict == Verdict.COMPILE_ERROR:
        detail = detail or compiler_message(report)
    elif numbered:
        detail = f"case {index + 1}: {detail or case.verdict}"
    return Score(case.verdict or Verdict.SKIPPED, detail, share, judged)
