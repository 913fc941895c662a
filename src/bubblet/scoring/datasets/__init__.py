"""One module for each data set. Each tells its own rows from the others', and makes a task of one.

A module has `name_of(row)`, which is None for another's row, `task_of(row)`, which is None for a row that was
published without tests, and `FIELDS`, the fields with tests that it understands.
"""

from typing import Any

from bubblet.model.errors import InputError
from bubblet.scoring.datasets import (
    apps,
    bigcodebench,
    codecontests,
    evalplus,
    humaneval,
    leetcode,
    livecodebench,
    mbpp,
    multipl_e,
    trainers,
)
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Task

# Those that add fields to another's rows come before it.
_READERS = (evalplus, bigcodebench, leetcode, livecodebench, codecontests, multipl_e, trainers, mbpp)
_OLDEST = (humaneval, apps)


def reader_of(row: Row) -> Any:
    """The module that reads this row."""
    for reader in (*_READERS, *_OLDEST):
        if reader.name_of(row):
            row.refuse_other_tests(reader.FIELDS)
            return reader
    row.refuse_other_tests(())
    raise InputError(
        f"{row.place}: the row has no tests; it needs a field such as 'test' (HumanEval), 'test_list' (MBPP)"
        " or 'input_output' (APPS, TACO)"
    )


def task_of(row: Row) -> Task | None:
    task: Task | None = reader_of(row).task_of(row)
    return task
