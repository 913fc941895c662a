"""MBPP: a list of assertions. Its published scores leave out `challenge_test_list`, and so do we."""

import builtins
import re

from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Code
from bubblet.scoring.tasks.tested import TestedTask

FIELDS = ("test_list", "test_setup_code", "test_imports", "challenge_test_list")
_DEFINITION = re.compile(r"^(?:def|class)[ \t]+(\w+)", re.MULTILINE)


def name_of(row: Row) -> str | None:
    return "MBPP" if row.has("test_list") else None


def task_of(row: Row) -> TestedTask:
    assertions = row.texts("test_list")
    if not "".join(assertions).strip():
        row.refuse("test_list", "is empty, so any solution would pass")
    # The setup code may use the solution's classes, so it is part of the tests.
    tests = "\n".join([row.get("test_setup_code", str, ""), *assertions]).lstrip("\n")
    imports = "\n".join(row.texts("test_imports", []))
    reference = row.get("code", str, None)
    # A task may ask for a function with a builtin's name, which the tests would not otherwise take.
    wanted = [name for name in _DEFINITION.findall(reference or "") if re.search(rf"\b{name}\b", tests)]
    return TestedTask(
        place=row.place,
        tests=tests,
        setup=imports,
        entry_points=wanted if any(hasattr(builtins, name) for name in wanted) else None,
        preamble=imports,
        reference=None if reference is None else Code(reference),
    )
