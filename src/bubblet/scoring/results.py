"""The file of scored samples, which a later run can continue."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from bubblet.judging.files import accessing, read_bytes
from bubblet.model import Verdict
from bubblet.model.errors import InputError
from bubblet.scoring.rows import Row

_VERSION = 1
_RESULT_FIELDS = ("passed", "verdict", "detail")
_REMEDY = "choose another file, or pass --overwrite to score everything again"


class Results:
    """JSON Lines in sample order, so that its complete lines are exactly the samples that are done.

    Beside it, `NAME.settings` records what the verdicts depend on, so that two runs are never mixed.
    """

    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, Any], *, overwrite: bool) -> None:
        self._path = Path(path)
        self._settings = {"version": _VERSION, **settings}
        self._overwrite = overwrite
        if self._path.suffix.lower() == ".gz":
            raise InputError(f"{path}: results are plain JSON Lines, so that a run can resume; leave out .gz")
        with accessing(path, "write"):
            # Opened anew, a redirected standard output would have two offsets, and rows would be overwritten.
            self._file = open(os.dup(1) if str(path) == "/dev/stdout" else path, "ab", buffering=0)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def resume(self, samples: Iterator[Row]) -> Iterator[tuple[Row, Verdict]]:
        """Take from `samples` those that an earlier run scored. Run it to its end before `append`."""
        if not self._path.is_file() or str(self._path.parent) in ("/dev", "/dev/fd"):
            return  # a pipe or a standard stream, with no past to continue
        self._lock()
        settings_file = self._path.with_name(f"{self._path.name}.settings")
        kept_bytes = 0
        with accessing(self._path, "update"):
            if not self._overwrite and self._path.stat().st_size:
                self._check_settings(settings_file)
                with self._path.open("rb") as lines:
                    for number, line in enumerate(lines, start=1):
                        if line.endswith(b"\n"):
                            yield self._recorded(number, line, next(samples, None))
                            kept_bytes += len(line)
                if not (kept_bytes or settings_file.exists()):
                    raise InputError(f"{self._path} is not the result of an earlier run; {_REMEDY}")
            self._file.truncate(kept_bytes)  # a kill may have cut the last line short
            draft = settings_file.with_suffix(".settings-new")
            draft.write_text(json.dumps(self._settings) + "\n")
            draft.replace(settings_file)

    def append(self, row: Mapping[str, Any]) -> None:
        """Write one row straight through to the file."""
        unwritten = memoryview(f"{json.dumps(row)}\n".encode())
        with accessing(self._path, "write"):
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]

    def _lock(self) -> None:
        if sys.platform == "win32":  # a client of a service may run there, and it has no flock
            return
        import fcntl

        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(f"another run is writing {self._path}") from error

    def _check_settings(self, path: Path) -> None:
        if not path.exists():
            return
        try:
            earlier = dict(json.loads(read_bytes(path)))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged; {_REMEDY}") from error
        if earlier.get("version") != _VERSION:
            raise InputError(f"{path} is from a newer bubblet (format {earlier.get('version')}); {_REMEDY}")
        if changed := [name for name, value in self._settings.items() if earlier.get(name) != value]:
            raise InputError(f"{self._path} was scored with other settings ({', '.join(changed)}); {_REMEDY}")

    def _recorded(self, number: int, line: bytes, sample: Row | None) -> tuple[Row, Verdict]:
        try:
            row = json.loads(line)
            if sample and _own_fields(row) == _own_fields(sample.fields):
                return sample, Verdict(row["verdict"])
        except (ValueError, KeyError, AttributeError, RecursionError):
            pass
        raise InputError(f"{self._path}, line {number}: this is not the result of sample {number}; {_REMEDY}")


def _own_fields(row: Mapping[str, Any]) -> str:
    """As text, in which NaN equals itself."""
    return json.dumps({name: value for name, value in row.items() if name not in _RESULT_FIELDS})
