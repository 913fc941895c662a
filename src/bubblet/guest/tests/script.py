"""Tests that are one text: a script that must run to its end, and any tests that a runner finds in it."""

from __future__ import annotations

import ast
import os
import sys
from collections.abc import Callable
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import bubblet.guest.tests.runners as runners
from bubblet.guest.tests.reading import Reading, excused, is_test, need_pytest
from bubblet.guest.tests.trial import SOLUTION, TESTS, Broken, entries, verdict_of


class Script(NamedTuple):
    """The tests, ready to run. It is plain data and code, so that marshal can pass it on."""

    text: str
    code: CodeType
    runner: str  # "", "unittest" or "pytest"
    collected: list[str]  # definitions that a runner would look at
    idle: list[str]  # those of them that the script does not mention again
    excused: set[str]


def plan(text: str, code: CodeType, tests: Reading) -> Script:
    collected = [node.name for node in tests.statements if is_test(node)]  # type: ignore[attr-defined]
    idle = [name for name in collected if name not in tests.read and "globals" not in tests.read]
    runner = ""
    if collected or tests.uses("unittest"):
        runner = "pytest" if need_pytest(tests) else "unittest"
    if any(type(node) is ast.ClassDef and node.name in tests.read for node in tests.statements):
        bases = {getattr(base, "id", "") for node in tests.nodes[ast.ClassDef] for base in node.bases}
        idle += bases.intersection(collected)
    return Script(text, code, runner, collected, idle, excused(tests) if runner else set())


class _Records:
    """The first failure, and whether any test passed."""

    def __init__(self, script: Script, check: Callable[[], None]) -> None:
        self._script, self._check = script, check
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
            verdict, detail = verdict_of(error, TESTS, self._script.text)
            self.failure = self.failure or (verdict, f"{name}: {detail}")
        elif outcome == "skipped" and self._script.excused.isdisjoint(parts):
            self.failure = self.failure or ("wrong_answer", f"{name} was skipped")


def run(script: Script, module: ModuleType, check: Callable[[], None] = lambda: None) -> tuple[str, str]:
    """Run the tests in `module`, which has the solution's names. `check` is called after each test."""
    records = _Records(script, check)
    try:
        if script.runner:
            runners.watch_unittest(records, runners.unittest_name)
        if script.runner == "pytest":
            runners.import_pytest().main = lambda *_, **__: 0  # it is run below, where its records are heard
        _execute(script.code, vars(module), records)
        if script.runner and not records.failure:
            _run_the_rest(script, module, records)
    except BaseException as error:
        return records.failure or verdict_of(error, TESTS, script.text)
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


def _run_the_rest(script: Script, module: ModuleType, records: _Records) -> None:
    """Run the tests that the script defined and left alone."""
    namespace = vars(module)
    classes = [name for name in script.collected if isinstance(namespace.get(name), type)]
    names = {*script.idle, *(() if records.seen else classes)} - records.seen
    if not names:
        return
    if script.runner == "unittest":
        runners.run_unittest(list(runners.unittest_cases({n: v for n, v in namespace.items() if n in names})))
        return
    chosen: list[str] = []

    def choose(found: list[str]) -> list[str]:
        chosen.extend(name for name in found if name.split("::")[1].partition("[")[0] in names)
        return chosen

    runners.run_pytest([sys.argv[0]], lambda _: module, choose, records, script.text)
    if not chosen and not records.failure and any(name.lower().startswith("test") for name in names):
        raise Broken("pytest found no test in them")
