"""Tests that are one text: a script that must run to its end, and any tests that a runner finds in it."""

from __future__ import annotations

import contextlib
import marshal
import os
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from bubblet.guest.tests.runners import (
    import_pytest,
    run_pytest,
    run_unittest,
    unittest_cases,
    unittest_name,
    watch_unittest,
)
from bubblet.guest.tests.trial import SOLUTION, TESTS, Broken, Trial, describe, entries, verdict_of


class Plan(NamedTuple):
    """The tests, read and compiled. It is plain data and code, so that marshal can pass it on."""

    text: str
    code: CodeType
    setup: CodeType
    entry_points: list[str] | None
    runner: str  # "", "unittest" or "pytest"
    collected: list[str]  # definitions that a runner would look at
    idle: list[str]  # those of them that the script does not mention again
    excused: set[str]  # those that skip themselves
    required: set[str]  # packages without which the tests cannot start
    imports: dict[str, str]
    modules: set[str]  # standard modules that the tests use without importing them
    pure_modules: str
    free: set[str]  # names that the tests read and never bind
    lacking: set[str]  # those of them that are not builtins
    bound: set[str]
    unread: set[str]  # names that the tests bind and never read
    own_classes: set[str]
    classes: set[str]  # this and the rest are as `sharing` describes them
    members: set[str]
    seeds: bool
    reuses: bool
    stateless: bool
    asserts_at_once: bool

    def import_modules(self) -> dict[str, Any]:
        found = {}
        for name in self.modules:
            with contextlib.suppress(ImportError):
                found[name] = __import__(name)
        return found

    def wanted(self, offered: set[str]) -> list[str]:
        """The names to take from the solution. One that shadows a builtin only if they lack no other."""
        if self.entry_points is not None:
            return self.entry_points
        lacking = self.lacking - self.modules
        if not lacking and not any(origin.split(".")[0] == "solution" for origin in self.imports.values()):
            lacking = self.free - self.modules
        return sorted(lacking & offered)


def prepare(trial: Trial, packed: bytes, helpers: dict[str, Any]) -> Plan:
    """Run the setup in `helpers`. The solution has not run yet, so a failure here is the caller's."""
    plan = Plan(*marshal.loads(packed))
    try:
        exec(plan.setup, helpers)
        for name in plan.required:
            __import__(name)
    except Exception as error:
        trial.end("broken", describe(error))
    provided = helpers.keys() - set(plan.entry_points or ())
    return plan._replace(lacking=plan.lacking - provided, modules=plan.modules - provided)


def run_as_import(code: CodeType, namespace: dict[str, Any]) -> None:
    """Run the solution under the name `solution`, so that a demonstration behind a main guard stays idle."""
    sys.modules["solution"] = sys.modules["__main__"]
    namespace["__name__"] = "solution"
    exec(code, namespace)
    namespace["__name__"] = "__main__"


def add_helpers(plan: Plan, namespace: dict[str, Any], helpers: dict[str, Any]) -> None:
    """In one process, give the tests whatever of their setup the solution has not defined."""
    for name in helpers.keys() - namespace.keys() - set(plan.entry_points or ()):
        namespace[name] = helpers[name]


class _Records:
    """The first failure, and whether any test passed."""

    def __init__(self, plan: Plan, check: Callable[[], None]) -> None:
        self._plan, self._check = plan, check
        self.failure: tuple[str, str] | None = None
        self.seen: set[str] = set()
        self.unfinished: set[str] = set()
        self.passed = 0

    def starts(self, name: str) -> None:
        self.unfinished.add(name)

    def ends(self, name: str, outcome: str, error: BaseException | None = None) -> None:
        self._check()
        self.unfinished.discard(name)
        name = name.removeprefix(f"{os.path.basename(sys.argv[0])}::")
        parts = name.partition("[")[0].split("::")
        self.seen.add(parts[0])
        self.passed += outcome == "passed"
        if error is not None:
            verdict, detail = verdict_of(error, TESTS, self._plan.text)
            self.failure = self.failure or (verdict, f"{name}: {detail}")
        elif outcome == "skipped" and self._plan.excused.isdisjoint(parts):
            self.failure = self.failure or ("wrong_answer", f"{name} was skipped")


def run(plan: Plan, module: ModuleType, check: Callable[[], None] = lambda: None) -> tuple[str, str]:
    """Run the tests in `module`, which has the solution's names. `check` is called after each test."""
    records = _Records(plan, check)
    try:
        if plan.runner:
            watch_unittest(records, unittest_name)
        if plan.runner == "pytest":
            import_pytest().main = lambda *_, **__: 0  # it is run below, where its records are heard
        _execute(plan.code, vars(module), records)
        if plan.runner and not records.failure:
            _run_the_rest(plan, module, records)
    except BaseException as error:
        return records.failure or verdict_of(error, TESTS, plan.text)
    check()
    if records.unfinished and not records.failure:
        return "runtime_error", "the solution exited before the tests finished"
    if records.seen and not records.passed and not records.failure:
        return "broken", "every test is skipped, so any solution would pass"
    return records.failure or ("accepted", "")


def _execute(code: CodeType, namespace: dict[str, Any], records: _Records) -> None:
    try:
        exec(code, namespace)
    except SystemExit as error:
        files = [entry.tb_frame.f_code.co_filename for entry in entries(error)]
        if SOLUTION in files or not _is_own_exit(error):
            raise
        if error.code and not (error.code == 5 and not records.seen):  # unittest's word for finding no test
            raise AssertionError(f"the tests exited with {error.code!r}") from error


def _is_own_exit(error: SystemExit) -> bool:
    """Whether the tests asked for this exit by name. A solution that is `sys.exit` itself has no frame."""
    *_, last = entries(error)
    frame = last.tb_frame
    if frame.f_globals.get("__name__") in ("unittest.main", "_sitebuiltins"):
        return "exit" in frame.f_code.co_names or _mentions_exit(frame.f_back)
    return _mentions_exit(frame)


def _mentions_exit(frame: Any) -> bool:
    return frame.f_code.co_filename == TESTS and not {"exit", "quit", "SystemExit"}.isdisjoint(
        frame.f_code.co_names
    )


def _run_the_rest(plan: Plan, module: ModuleType, records: _Records) -> None:
    """Run the tests that the script defined and left alone."""
    namespace = vars(module)
    classes = [name for name in plan.collected if isinstance(namespace.get(name), type)]
    names = {*plan.idle, *(() if records.seen else classes)} - records.seen
    if not names:
        return
    if plan.runner == "unittest":
        run_unittest(list(unittest_cases({n: v for n, v in namespace.items() if n in names})))
        return
    chosen: list[str] = []

    def choose(found: list[str]) -> list[str]:
        chosen.extend(name for name in found if name.split("::")[1].partition("[")[0] in names)
        return chosen

    run_pytest([sys.argv[0]], lambda _: module, choose, records, plan.text)
    if not chosen and not records.failure and any(name.lower().startswith("test") for name in names):
        raise Broken("pytest found no test in them")
