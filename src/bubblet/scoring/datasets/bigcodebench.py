"""BigCodeBench: tasks that use libraries, each with a unittest class that nothing calls."""

from bubblet.model import MIB
from bubblet.scoring.datasets.humaneval import entry_point
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Code
from bubblet.scoring.tasks.tested import TestedTask

FIELDS = ("test",)
_LIMITS = {"cpu_seconds": 60, "memory_bytes": 2048 * MIB, "disk_bytes": 256 * MIB}
_PROVIDED = "import os, sys\nfrom os import environ\n"  # its harness has these in every program


def name_of(row: Row) -> str | None:
    return "BigCodeBench" if row.has("complete_prompt") or row.has("code_prompt") else None


def task_of(row: Row) -> TestedTask:
    name, prompt, opening = entry_point(row), row.get("complete_prompt", str), row.get("code_prompt", str)
    solution = row.get("canonical_solution", str, None)
    # Its published scores are "calibrated": every program follows the prompt's imports and constants.
    context = f"{opening}\n    pass\n"
    return TestedTask(
        place=row.place,
        tests=row.get("test", str),
        setup=context,
        prompt=prompt,
        preamble=f"{_PROVIDED}{context}",
        entry_points=[name],
        reference=None if solution is None else Code(f"{prompt}\n{solution}"),
        limits=_LIMITS,
    )
