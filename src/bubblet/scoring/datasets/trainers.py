"""The short forms in which training sets, such as verl's, hold the tests of one task."""

import re
import textwrap
from typing import Any

from bubblet.scoring.datasets import apps
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Task
from bubblet.scoring.tasks.tested import TestedTask

_SOURCES = ("functional", "pytest", "assert_case")
FIELDS = (*_SOURCES, "cases", "checker", "inputs", "outputs")
_STREAMS = ("stdin", "stdin_stdout")


def name_of(row: Row) -> str | None:
    return "custom" if any(row.fields.get(name) for name in (*_SOURCES, "cases")) else None


def task_of(row: Row) -> Task | None:
    given = [name for name in (*_SOURCES, "cases") if row.fields.get(name)]
    if len(given) > 1:
        row.refuse(given[1], f"cannot stand beside {given[0]!r}; give the tests in one form")
    (name,) = given
    if name == "cases":
        return _case_task(row)
    if name != "assert_case" and row.fields.get("inputs"):  # beside assertions, verl has empty placeholders
        row.refuse("inputs", f"cannot stand beside {name!r}; give the tests in one form")
    value = row.fields[name]
    is_source = isinstance(value, str) and not re.match(r'\s*\[\s*"', value)
    tests = "\n".join(map(textwrap.dedent, [value] if is_source else row.texts(name)))
    return TestedTask(place=row.place, tests=tests, prelude=name == "functional")


def _case_task(row: Row) -> Task | None:
    cases = row.inners("cases")
    names = {_function_of(case) or row.get("fn_name", str, None) for case in cases}
    if len(names) > 1:
        row.refuse("cases", "must all call the same function, or all use standard input")
    fields: dict[str, Any] = {name: value for name, value in row.fields.items() if name != "cases"}
    fields |= {"fn_name": names.pop() if names else None, "inputs": [], "outputs": []}
    for case in cases:
        case.refuse_other_tests(())
        kind = case.fields.get("testtype") or case.fields.get("type") or "stdin"
        if not fields["fn_name"] and kind not in _STREAMS:
            case.refuse("fn_name", f"is missing, and a case of the kind {kind!r} needs it")
        for name in ("input", "output"):
            if name not in case.fields or (case.fields[name] is None and not fields["fn_name"]):
                case.refuse(name, "is missing")
            fields[f"{name}s"].append(case.fields[name])
    return apps.task_of(Row(row.place, fields))


def _function_of(case: Row) -> str | None:
    name: str | None = case.get("fn_name", str, None) or case.inner("metadata").get("func_name", str, None)
    return name
