"""Running one text of Python tests against a solution: in two sandboxes, in one, or both."""

import sys
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from bubblet.judging.backend import Backend
from bubblet.judging.futures import driven
from bubblet.judging.harness import Call, Transcript, is_local, submit_alone, submit_joined
from bubblet.judging.plans import Plan, Tests, plan_of
from bubblet.judging.tables import UNUSUAL, submit_table
from bubblet.languages.imports import leading_imports, package_of
from bubblet.model import Limits, Report
from bubblet.model.errors import InputError
from bubblet.model.tests import TEST_MODES, Judged, Mode

_DEFAULT_LIMITS = Limits()


def submit_tests(
    runner: Backend,
    source: str,
    tests: str,
    *,
    setup: str = "",
    entry_points: Sequence[str] | None = None,
    mode: Mode = "auto",
    limits: Limits | None = None,
    group: str = "",
) -> Future[Report]:
    """Run `tests` against the Python solution `source`. The report has one judged case.

    `setup` is the tests' own helper code, which the solution is not given. `entry_points` are the names that
    the tests take from the solution; without it, they take any name that they lack. `group` is as for
    `Runner.submit`. The future raises `InputError` if the tests are broken in themselves.
    """
    if mode not in TEST_MODES:
        raise InputError(f"unknown test mode {mode!r}; choose from {', '.join(TEST_MODES)}")
    if isinstance(entry_points, str):
        raise InputError(f"entry_points is a list of names, such as [{entry_points!r}]")
    if not all(isinstance(code, str) for code in (source, tests, setup)):
        raise InputError("the solution, the tests and their setup must each be text")
    source, tests, setup = map(_plain_text, (source, tests, setup))
    if not tests.strip():
        raise InputError("the tests are empty, so any solution would pass")
    names = None if entry_points is None else list(map(_plain_text, entry_points))
    backend: Any = runner
    if not is_local(runner):
        remote: Future[Report] = backend.submit_tests(
            source, tests, setup=setup, entry_points=names, mode=mode, limits=limits
        )
        return remote
    budget = limits or _DEFAULT_LIMITS

    def report(transcript: Transcript, judged: Judged) -> Report:
        case = replace(transcript.judged(), tests=judged)
        return Report("python", backend.profile, None, (case,), backend.policy_digest)

    def steps() -> Generator[Future[Any], Any, Report]:
        plan: Plan = yield planned
        shared = mode == "inline" or (mode == "auto" and plan.shared)
        if plan.table and not shared:
            asked = yield submit_table(runner, source, plan.table, budget, group)
            if asked.ending != UNUSUAL:
                return report(asked, "separate")
        standard = [name for name in leading_imports(tests) if package_of(name) in sys.stdlib_module_names]
        theirs = [name for name in leading_imports(setup, tests) if package_of(name) != "solution"]
        if not shared:
            arguments = [plan.packed, budget.cpu_seconds * (mode == "auto")]
            tester = Call("apart.run_separate", arguments, imports=(*standard, *theirs))
            solution = Call("apart.serve_solution", [source], imports=leading_imports(source))
            separate = yield submit_joined(runner, tester, solution, budget, group)
            shared = separate.ending[0] == "shared"
            if not shared and not separate.said("separated"):
                return report(separate, "separate")
            # The plain run was made in the solution's sandbox, to save starting another. That is good enough
            # for a pass, but a failure may be due to what the first run used up or left behind.
            if not shared and (confirmed := report(separate, "both")).ok:
                return confirmed
        # The setup and the packages that the tests need come first, then the solution, and then the tests.
        # A guard watches whatever is imported before the solution runs, so that must not be the solution's.
        guarded = shared and mode == "auto"
        last = () if guarded else leading_imports(setup, source)
        imports = (*standard, *leading_imports(setup), *map(package_of, theirs), *last)
        call = Call("inline.run_inline", [plan.packed, source, guarded], imports=imports)
        return report((yield submit_alone(runner, call, budget, group)), "inline" if shared else "both")

    planned = plan_of(runner, Tests(tests, setup, names), budget, group)
    return driven(steps())


def _plain_text(text: object) -> str:
    """marshal would take numpy's strings for bytes, and `str` would give an enumeration's names."""
    return str.__str__(text) if isinstance(text, str) else str(text)
