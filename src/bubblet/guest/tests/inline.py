"""The program that runs a solution and one text of tests in one process."""

from __future__ import annotations

import ast
import builtins
import contextlib
import sys
from types import CodeType
from typing import Any, NoReturn

from bubblet.guest.tests.guard import Guard, guarded
from bubblet.guest.tests.runners import explain_assertions
from bubblet.guest.tests.script import Plan, add_helpers, prepare, run, run_as_import
from bubblet.guest.tests.trial import (
    NOT_PYTHON,
    SOLUTION,
    TESTS,
    Trial,
    compiled,
    describe,
    names_in,
    take_input,
    verdict_of,
)


def run_inline() -> NoReturn:
    """Run the solution and then the tests as one program, with a guard if no other run is made."""
    token, packed, source, with_guard = take_input()
    trial, module = Trial(token), sys.modules["__main__"]
    del token
    helpers: dict[str, Any] = {"__name__": "__main__"}
    plan = prepare(trial, packed, helpers)
    try:
        solution = compiled(source, SOLUTION)
    except NOT_PYTHON as error:
        trial.end("compile_error", describe(error))
    guard = Guard([SOLUTION], [], lambda reason: trial.end("wrong_answer", reason))
    if with_guard:
        origins = [origin.split(".") for origin in (*plan.imports.values(), *plan.modules, plan.runner)]
        for name in {origin[0] for origin in origins} - {"", "solution"}:
            with contextlib.suppress(Exception):  # the tests will meet the same error
                __import__(name)
        guard.screen(solution)
        guard.watch(names_in(plan.code).union(*origins))
    try:
        run_as_import(solution, vars(module))
    except BaseException as error:
        trial.end(*verdict_of(error))
    if with_guard:
        guard.check(strict=True)
        plan = plan._replace(code=_guarded_code(plan, vars(module), helpers))
    add_helpers(plan, vars(module), helpers)
    trial.end(*run(plan, module, guard.check))


def _guarded_code(plan: Plan, namespace: dict[str, Any], helpers: dict[str, Any]) -> CodeType:
    """The tests, made to use their own builtins, modules and helpers whatever the solution has defined."""
    for name, theirs in namespace.items():
        if _is_copy(theirs, helpers.get(name)):
            helpers[name] = theirs  # such as ListNode: the solution must get objects of the class it knows
    own = {**vars(builtins), "map": _map, **helpers, **plan.import_modules()}
    names = plan.free.difference(plan.wanted(set(namespace))) - {"__name__", "__doc__", "__file__"}
    aliases = names & own.keys() & {*namespace, *plan.modules, "map"}
    namespace.update({f"@{name}": own[name] for name in aliases})
    namespace.pop("load_tests", None)  # with it, the solution would choose what unittest runs
    tree = compiled(plan.text, TESTS, ast.PyCF_ONLY_AST)
    if plan.runner == "pytest":
        explain_assertions(tree, plan.text)
    code: CodeType = compiled(guarded(tree, aliases), TESTS)
    return code


def _map(function: Any, *lists: Any) -> Any:
    """A StopIteration from the solution would quietly end the real one."""
    return (function(*row) for row in zip(*lists, strict=False))


def _is_copy(theirs: Any, ours: Any) -> bool:
    if type(theirs) is not type or type(ours) is not type or theirs.__bases__ != ours.__bases__:
        return False
    codes = [getattr(vars(kind).get("__init__"), "__code__", None) for kind in (theirs, ours)]
    same = all(codes) and len({(code.co_code, code.co_names) for code in codes if code}) == 1
    return same and vars(theirs).keys() - vars(ours).keys() <= {"__lt__", "__repr__"}
