"""The file of scored samples, which a later run can continue."""

import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self, get_args

from bubblet.judging.files import accessing, read_bytes
from bubblet.model import Verdict
from bubblet.model.errors import InputError
from bubblet.model.tests import Judged, Mode
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Score

_VERSION = 2
_VERSION_1_SETTINGS = ("problems", "tests", "limits", "comparison")
_RESULT_FIELDS = ("passed", "verdict", "detail", "tests", "base_passed")
_REMEDY = "choose another file, or pass --overwrite to score everything again"


def row_of(sample: Row, score: Score) -> dict[str, Any]:
    """A sample's own fields, with its result."""
    row = {**sample.fields, "passed": score.passed, "verdict": score.verdict.value, "detail": score.detail}
    base = {} if score.base_passed is None else {"base_passed": score.base_passed}
    return {**row, "tests": score.judged, **base}


class Results:
    """JSON Lines in sample order, so that its complete lines are exactly the samples that are done.

    Beside it, `NAME.settings` records what the verdicts depend on, so that two runs are never mixed.
    """

    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, Any], *, overwrite: bool) -> None:
        self._path = Path(path)
        self._settings = {"version": _VERSION, **settings}
        self._overwrite = overwrite
        self.warnings: list[str] = []
        if self._path.suffix.lower() == ".gz":
            raise InputError(f"{path}: results are plain JSON Lines, so that a run can resume; leave out .gz")
        with accessing(path, "write"):
            # Opened anew, a redirected standard output would have two offsets, and rows would be overwritten.
            self._file = open(os.dup(1) if str(path) == "/dev/stdout" else path, "ab", buffering=0)  # noqa: SIM115

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def mode(self) -> Mode:
        """The test mode in which to go on, once `resume` has run."""
        mode: Mode = self._settings["tests"]
        return mode

    def resume(self, samples: Iterator[Row], *, distrust_version_1: bool) -> Iterator[tuple[Row, Score]]:
        """Take from `samples` those that an earlier run scored. Run it to its end before `append`.

        With `distrust_version_1`, results of that version are set aside, and every sample is scored again.
        """
        if not self._path.is_file() or str(self._path.parent) in ("/dev", "/dev/fd"):
            return  # a pipe or a standard stream, with no past to continue
        self._lock()
        settings_file = self._path.with_name(f"{self._path.name}.settings")
        kept_bytes = 0
        with accessing(self._path, "update"):
            continues = not self._overwrite and self._path.stat().st_size
            if continues and self._check_settings(settings_file) == 1:
                continues = self._take_over_version_1(settings_file, distrust_version_1)
            if continues:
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
        unwritten = memoryview(f"{json.dumps(row, default=repr)}\n".encode())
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

    def _check_settings(self, path: Path) -> int:
        """The version of the earlier run's settings, which must be the same as ours."""
        if not path.exists():
            return _VERSION
        try:
            earlier = dict(json.loads(read_bytes(path)))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path} is damaged; {_REMEDY}") from error
        if (version := earlier.pop("version", None)) not in (1, _VERSION):
            raise InputError(f"{path} is from a newer bubblet (format {version}); {_REMEDY}")
        ours = {name: value for name, value in self._settings.items() if name != "version"}
        if version == 1:  # its default mode was `separate`
            ours = {name: ours[name] for name in (*_VERSION_1_SETTINGS, "checker", "language")}
            ours["tests"] = "separate" if self.mode == "auto" else self.mode
        if changed := [name for name, value in ours.items() if earlier.get(name) != value]:
            raise InputError(f"{self._path} was scored with other settings ({', '.join(changed)}); {_REMEDY}")
        return int(version)

    def _take_over_version_1(self, settings_file: Path, distrust: bool) -> bool:
        """Whether its rows are kept. Then so are its settings, and the same command resumes once more."""
        if distrust:
            aside = self._path.with_name(f"{self._path.name}.version-1")
            shutil.copyfile(self._path, aside)
            self.warnings.append(
                f"An older bubblet began {self._path} and misread this data set, so every sample was scored"
                f" again. Its rows are now in {aside}."
            )
            return False
        if self.mode == "auto":
            self.warnings.append(f"{self._path} was begun with --tests separate, and was continued with it.")
        self._settings = json.loads(read_bytes(settings_file))
        return True

    def _recorded(self, number: int, line: bytes, sample: Row | None) -> tuple[Row, Score]:
        try:
            row = json.loads(line)
            if sample and _own_fields(row) == _own_fields(sample.fields):
                judged = row.get("tests")
                if judged not in get_args(Judged):  # version 1 did not say
                    judged = "inline" if self.mode == "inline" else "separate"
                return sample, Score(
                    Verdict(row["verdict"]), row.get("detail"), 0, judged, row.get("base_passed")
                )
        except (ValueError, KeyError, AttributeError, RecursionError):
            pass
        raise InputError(f"{self._path}, line {number}: this is not the result of sample {number}; {_REMEDY}")


def _own_fields(row: Mapping[str, Any]) -> str:
    """As text, in which NaN equals itself."""
    return json.dumps(
        {name: value for name, value in row.items() if name not in _RESULT_FIELDS}, default=repr
    )
