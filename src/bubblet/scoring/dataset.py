"""A data set's tasks by id, and the programs that samples make of them."""

import functools
import hashlib
import marshal
import os
from collections.abc import Iterator
from pathlib import Path

from bubblet.judging.files import read_bytes
from bubblet.model.errors import InputError
from bubblet.scoring.rows import Row, RowSource, Spool, read_rows
from bubblet.scoring.tasks import Task, task_of

_ID_FIELDS = ("task_id", "problem_id", "id", "query_id")


class Dataset:
    """Rows are kept in `spool`, and only the tasks in use are in memory."""

    def __init__(self, source: RowSource, spool: Spool) -> None:
        self._name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the problems"
        self._rows: dict[str, int] = {}
        self._spool = spool
        self._task_at = functools.lru_cache(maxsize=16)(lambda key: task_of(spool.get(key)))
        digest = hashlib.sha256()
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        rows = _apps_folder(Path(self._name)) if is_folder else read_rows(source, "problem")
        for index, row in enumerate(rows):
            field, task_id = _identify(row) or ("task_id", index)
            if _key(task_id) in self._rows:
                row.refuse(field, f"repeats {task_id!r} from {spool.get(self._rows[_key(task_id)]).place}")
            row = Row(row.place, {**row.fields, "task_id": task_id})
            if "input_output" not in row.fields:  # these can be gigabytes, so only those in use are parsed
                task_of(row)
            self._rows[_key(task_id)] = spool.add(row)
            digest.update(marshal.dumps(dict(row.fields), 2))  # version 2 does not vary with object identity
        if not self._rows:
            raise InputError(f"there are no tasks in {self._name}")
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._rows)

    def references(self) -> Iterator[Row]:
        """A sample for each task that has both tests and a reference solution."""
        for key in self._rows.values():
            row = self._spool.get(key)
            if (task := task_of(row)) and task.reference is not None:
                yield Row(row.place, {"task_id": row.fields["task_id"], "solution": task.reference})

    def key_of(self, sample: Row) -> str:
        """What all samples of one task share, however they spell its id."""
        field, task_id = _identify(sample) or sample.refuse("task_id", "is missing")
        if _key(task_id) not in self._rows:
            example = self._spool.get(next(iter(self._rows.values()))).fields["task_id"]
            sample.refuse(
                field, f"is {task_id!r}, which is not in {self._name}; its ids look like {example!r}"
            )
        return _key(task_id)

    def resolve(self, sample: Row) -> tuple[Task, str]:
        """A sample's task and its whole program."""
        task = self._task_at(self._rows[self.key_of(sample)])
        if task is None:
            raise InputError(
                f"{sample.place}: this task has no cases in {self._name}, so it cannot be scored"
            )
        if not (sample.has("solution") or sample.has("completion")):
            sample.refuse("completion", "is missing or null; a sample needs 'completion' or 'solution'")
        whole = sample.has("solution")
        code = sample.get("solution" if whole else "completion", str)
        return task, task.program(code, whole=whole)


def _identify(row: Row) -> tuple[str, str | int] | None:
    for field in filter(row.has, _ID_FIELDS):
        if type(row.fields[field]) not in (str, int):
            row.refuse(field, "must be text or a whole number")
        return field, row.fields[field]
    return None


def _key(task_id: str | int) -> str:
    """One spelling for 2, "2", APPS's "0002" and EvalPlus's "Mbpp/2"."""
    text = str(task_id).strip().casefold().removeprefix("mbpp/")
    return text.lstrip("0") or "0" if text.isdecimal() else text


def _apps_folder(folder: Path) -> Iterator[Row]:
    """APPS as first published: a numbered folder for each task."""
    names = {
        "input_output": "input_output.json",
        "solutions": "solutions.json",
        "starter_code": "starter_code.py",
    }
    for cases in sorted(folder.glob("input_output.json")) or sorted(folder.glob("*/input_output.json")):
        paths = {field: cases.with_name(name) for field, name in names.items()}
        fields = {
            f: read_bytes(p).decode("utf-8-sig", errors="replace") for f, p in paths.items() if p.exists()
        }
        yield Row(str(cases.parent), {"task_id": cases.parent.resolve().name, **fields})
