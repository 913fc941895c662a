"""Reading one text of tests, once for all the solutions that it will judge. None of it runs here."""

from __future__ import annotations

import ast
import marshal
import sys
from typing import Any, NoReturn

from bubblet.guest.tests.reading import FUNCTIONS, Reading, excused, is_test, need_pytest, why_unfit
from bubblet.guest.tests.runners import explain_assertions
from bubblet.guest.tests.script import Plan
from bubblet.guest.tests.sharing import (
    PURE_MODULES,
    classes_of,
    is_stateless,
    members_of,
    reuses_values,
    why_shared,
)
from bubblet.guest.tests.table import table_of
from bubblet.guest.tests.trial import SETUP, TESTS, Broken, Trial, compiled, describe, take_input

# A setup of our own may say this of its functions, which are then not read.
_COPIES_SUFFICE = "# bubblet: copies suffice"


def read_tests() -> NoReturn:
    """Report on each text in turn: its plan, or why it is broken. A failure here is the caller's."""
    token, texts = take_input()
    trial = Trial(token)
    for text, setup, entry_points in texts:
        try:
            trial.say("plan", _read(text, setup, entry_points))
        except Exception as error:
            trial.say("unfit", describe(error))
        except Broken as error:
            trial.say("unfit", str(error))
    trial.end("finished")


def _read(text: str, setup: str, entry_points: list[str] | None) -> str:
    """Three words: the plan, the table if the tests are one, and whether they need the solution's process."""
    helpers = compiled(setup, SETUP, ast.PyCF_ONLY_AST)
    tree = compiled(text, TESTS, ast.PyCF_ONLY_AST)
    tests = Reading(tree.body)
    tests.resolve_scopes(text)
    if fault := why_unfit(tests, helpers.body):
        raise Broken(fault)
    whole = tests if _COPIES_SUFFICE in setup else _with_helpers(tests, helpers, entry_points or [])
    shared = why_shared(whole, setup=_imports(helpers))
    plan = _plan(text, tree, tests, whole, helpers, entry_points)
    table = table_of(text, tests, helpers, entry_points) if plan.stateless and not shared else b""
    return f"{marshal.dumps(tuple(plan)).hex()} {table.hex()} {'shared' if shared else 'apart'}"


def _plan(
    text: str, tree: Any, tests: Reading, whole: Reading, helpers: Any, entry_points: list[str] | None
) -> Plan:
    collected = [node.name for node in tests.statements if is_test(node)]  # type: ignore[attr-defined]
    bases = {getattr(base, "id", "") for node in tests.nodes[ast.ClassDef] for base in node.bases}
    mentioned = set(collected) if "globals" in tests.read else tests.read - bases
    runner = ""
    if collected or tests.uses("unittest"):
        runner = "pytest" if need_pytest(tests) else "unittest"
    required = {origin.partition(".")[0] for origin in _imports(tree)} - {"solution"}
    if runner == "pytest":
        explain_assertions(tree, text)
    # Tests may count on the solution's `import math`. They get the real one, never a stand-in.
    modules = (tests.lacking & sys.stdlib_module_names).difference(entry_points or ())
    return Plan(
        text=text,
        code=compiled(tree, TESTS),
        setup=compiled(helpers, SETUP),
        entry_points=entry_points,
        runner=runner,
        collected=collected,
        idle=[name for name in collected if name not in mentioned],
        excused=excused(tests) if runner else set(),
        required=required - sys.stdlib_module_names,
        imports=tests.imports,
        modules={name for name in modules if f"{name}." in text},
        pure_modules=" ".join(PURE_MODULES - {"solution"}),
        free=tests.read - tests.bound,
        lacking=tests.lacking,
        bound=tests.bound - tests.parameters,
        unread=tests.bound - tests.read - tests.parameters,
        own_classes={node.name for node in tests.statements if type(node) is ast.ClassDef},
        classes=(classes := classes_of(tests)),
        members=members_of(tests) if classes else set(),
        seeds="seed" in whole.attributes | whole.read,
        reuses=reuses_values(whole),
        stateless=not runner and whole is tests and is_stateless(tests),
        asserts_at_once=ast.Assert in map(type, tests.statements),
    )


def _with_helpers(tests: Reading, helpers: Any, entry_points: list[str]) -> Reading:
    """The tests, with those functions of their setup that they use."""
    unused = {node.name: node for node in helpers.body if isinstance(node, FUNCTIONS)}
    imports = [node for node in helpers.body if type(node) in (ast.Import, ast.ImportFrom)]
    while names := (tests.read & unused.keys()).difference(entry_points):
        tests = Reading([*imports, *map(unused.pop, sorted(names)), *tests.statements])
    return tests


def _imports(tree: ast.Module) -> list[str]:
    """The origins of what a module imports whatever happens."""
    statements = [node for node in tree.body if type(node) in (ast.Import, ast.ImportFrom)]
    return list(Reading(statements).imports.values())
