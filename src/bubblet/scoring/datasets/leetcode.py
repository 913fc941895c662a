"""LeetCodeDataset: a `class Solution`, after a prompt of imports and helpers such as `ListNode`."""

import re

from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Code
from bubblet.scoring.tasks.tested import TestedTask

FIELDS = ("test", "input_output")  # the second repeats the first as text
_ENTRY_POINT = re.compile(r"(\w+)\(\)\.\w+")


def name_of(row: Row) -> str | None:
    return "LeetCodeDataset" if _ENTRY_POINT.fullmatch(str(row.fields.get("entry_point"))) else None


def task_of(row: Row) -> TestedTask:
    entry_point, prompt = row.get("entry_point", str), row.get("prompt", str)
    starter = row.get("starter_code", str, None) or row.inner("meta").get("lang_code", str, "")
    solution = row.get("completion", str, None)
    return TestedTask(
        place=row.place,
        tests=f"{row.get('test', str)}\ncheck({entry_point})\n",
        setup=prompt,
        entry_points=[entry_point.partition("(")[0]],
        prompt=f"{starter.rstrip()}\n",
        continues=False,
        preamble=prompt,
        reference=None if solution is None else Code(solution),
    )
