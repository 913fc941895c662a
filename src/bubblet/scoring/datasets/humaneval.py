"""HumanEval: a function's opening as the prompt, and a `check` that is called with the function."""

import re

from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Code
from bubblet.scoring.tasks.tested import TestedTask

FIELDS = ("test",)


def name_of(row: Row) -> str | None:
    return "HumanEval" if row.has("test") or row.has("entry_point") else None


def task_of(row: Row) -> TestedTask:
    row.get("prompt", str), entry_point(row)
    tests = row.get("test", str)
    if not re.search(r"\bdef\s+check\b", tests):
        row.refuse("test", "must be Python that defines check(candidate)")
    return with_tests(row, f"{tests}\ncheck({entry_point(row)})\n")


def entry_point(row: Row) -> str:
    name: str = row.get("entry_point", str)
    if not name.isidentifier():
        row.refuse("entry_point", f"must be a function's name, not {name!r}")
    return name


def with_tests(row: Row, tests: str) -> TestedTask:
    """The task of a row with HumanEval's prompt and reference solution."""
    prompt, name = row.get("prompt", str), entry_point(row)
    # The tests get their own copy of the prompt's imports and helpers, so a solution cannot replace them.
    before, found, _ = f"\n{prompt}".rpartition(f"\ndef {name}(")
    setup = f"{before}{found}): pass\n" if before.strip() else ""
    solution = row.get("canonical_solution", str, None)
    return TestedTask(
        place=row.place,
        tests=tests,
        setup=setup,
        entry_points=[name],
        prompt=prompt,
        context=setup and f"{setup}del {name}",
        reference=None if solution is None else Code(prompt + solution),
    )
