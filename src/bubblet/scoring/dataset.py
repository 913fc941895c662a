"""A data set's tasks by id, and the code that samples hold for them."""

import functools
import hashlib
import marshal
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from bubblet.model.errors import InputError
from bubblet.scoring.datasets import apps, reader_of, task_of
from bubblet.scoring.replies import language_named, text_of
from bubblet.scoring.rows import Row, RowSource, read_rows
from bubblet.scoring.spool import Spool
from bubblet.scoring.tasks.base import Code, Task

_ID_FIELDS = ("task_id", "problem_id", "id", "query_id")
_SMALL_ROW_BYTES = 16 << 10
_LISTS = {"code_list": "solution", "completions": "completion"}  # LiveCodeBench's samples, and MultiPL-E's


class Dataset:
    """Rows are kept in `spool`, and only the tasks in use are in memory."""

    def __init__(self, source: RowSource, spool: Spool) -> None:
        self._place = os.fspath(source) if isinstance(source, str | os.PathLike) else "the problems"
        self._rows: dict[str, int] = {}
        self._spool = spool
        self._small_task, self._large_task = (
            functools.lru_cache(maxsize=size)(lambda key: task_of(spool.get(key))) for size in (2048, 8)
        )
        self._id_fields = dict.fromkeys(_ID_FIELDS)
        self.names: dict[str, None] = {}
        repeats: Counter[str] = Counter()
        digest = hashlib.sha256()
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        for index, row in enumerate(
            _folder_rows(Path(self._place)) if is_folder else read_rows(source, "problem")
        ):
            reader = reader_of(row)
            own_id = getattr(reader, "ID_FIELD", "task_id")
            field, task_id = _identify(row, (*_ID_FIELDS, own_id)) or ("task_id", index)
            repeats[_key(task_id)] += 1
            if _key(task_id) in self._rows and getattr(reader, "IDS_REPEAT", False):
                task_id = f"{task_id}#{repeats[_key(task_id)]}"
            if _key(task_id) in self._rows:
                row.refuse(field, f"repeats {task_id!r} from {spool.get(self._rows[_key(task_id)]).place}")
            row = Row(row.place, {**row.fields, "task_id": task_id})
            # Cases can be gigabytes, so only those in use are parsed.
            if not (getattr(reader, "LARGE", False) or (reader is apps and not row.has("inputs"))):
                reader.task_of(row)
            self.names[reader.name_of(row)] = self._id_fields[own_id] = None
            self._rows[_key(task_id)] = spool.add(row)
            digest.update(marshal.dumps(dict(row.fields), 2))  # version 2 does not vary with object identity
        if not self._rows:
            raise InputError(f"there are no tasks in {self._place}")
        self.digest = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._rows)

    def references(self) -> Iterator[Row]:
        """A sample for each task that has both tests and a reference solution."""
        for key in self._rows.values():
            row = self._spool.get(key)
            if (task := task_of(row)) and (code := task.reference):
                language = {"language": code.language} if code.language else {}
                yield Row(row.place, {"task_id": row.fields["task_id"], "solution": code.text, **language})

    def key_of(self, sample: Row) -> str:
        """What all samples of one task share, however they spell its id."""
        field, task_id = _identify(sample, tuple(self._id_fields)) or sample.refuse("task_id", "is missing")
        if _key(task_id) not in self._rows:
            example = self.id_of(next(iter(self._rows)))
            sample.refuse(
                field, f"is {task_id!r}, which is not in {self._place}; its ids look like {example!r}"
            )
        return _key(task_id)

    def id_of(self, key: str) -> str | int:
        """A task's id, as the data set spells it."""
        task_id: str | int = self._spool.get(self._rows[key]).fields["task_id"]
        return task_id

    def task(self, key: str) -> Task | None:
        return self.small_task(key) or self._large_task(self._rows[key])

    def small_task(self, key: str) -> Task | None:
        """The task, if it costs little to hold."""
        is_small = self._spool.size_bytes(self._rows[key]) < _SMALL_ROW_BYTES
        return self._small_task(self._rows[key]) if is_small else None

    def resolve(self, sample: Row, language: str | None = None) -> tuple[Task, Code]:
        """A sample's task and its code. `language` is for a sample that names none."""
        if (task := self.task(self.key_of(sample))) is None:
            raise InputError(
                f"{sample.place}: this task has no cases in {self._place}, so it cannot be scored"
            )
        if named := sample.get("language", str, language):
            language = language_named(named.removesuffix("_test.go"))
            if task.language not in (None, language):
                sample.refuse("language", f"is {named!r}, but this task's tests are for {task.language}")
        if sample.has("solution"):
            return task, Code(sample.get("solution", str), "solution", language)
        if sample.has("completion"):
            return task, Code(sample.get("completion", str), "completion", language)
        if not sample.has("reply"):
            sample.refuse(
                "completion", "is missing or null; a sample needs 'completion', 'solution' or 'reply'"
            )
        try:
            return task, Code(text_of(sample.fields["reply"]), "reply", language)
        except InputError as error:
            raise InputError(f"{sample.place}: {error}") from error


def read_samples(source: RowSource) -> Iterator[Row]:
    """Each sample. A row that lists several programs for its task stands for one sample of each."""
    for row in read_rows(source, "sample"):
        listed = next(filter(row.has, _LISTS), None)
        if not listed or any(map(row.has, ("solution", "completion", "reply"))):
            yield row
            continue
        ids = {
            name: row.fields[name]
            for name in (*_ID_FIELDS, "question_id", "name", "language")
            if row.has(name)
        }
        yield from (Row(row.place, {**ids, _LISTS[listed]: code}) for code in row.texts(listed))


def _identify(row: Row, fields: tuple[str, ...]) -> tuple[str, str | int] | None:
    for field in filter(row.has, fields):
        task_id = row.fields[field]
        if type(task_id) is float and task_id.is_integer():  # as pandas writes a column that had a gap
            task_id = int(task_id)
        if type(task_id) not in (str, int):
            row.refuse(field, "must be text or a whole number")
        return field, task_id
    return None


def _key(task_id: str | int) -> str:
    """One spelling for 2, "2", APPS's "0002" and EvalPlus's "Mbpp/2"."""
    text = str(task_id).strip().casefold().removeprefix("mbpp/")
    return text.lstrip("0") or "0" if text.isdecimal() else text


def _folder_rows(folder: Path) -> Iterator[Row]:
    """The Parquet files of one split, named as Hugging Face names them, or else APPS's folders."""
    shards = sorted(folder.glob("*.parquet"))
    if len(splits := sorted({shard.stem.partition("-")[0].rstrip("0123456789") for shard in shards})) > 1:
        raise InputError(
            f"{folder} holds the splits {', '.join(splits)}; name a file, or a folder with one split"
        )
    for shard in shards:
        yield from read_rows(shard, "problem")
    if not shards:
        yield from apps.folder_rows(folder)
