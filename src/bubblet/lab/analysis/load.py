"""Turns the paths that a user gives into runs."""

import codecs
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from bubblet.lab.analysis.original import read_original
from bubblet.lab.analysis.recorded import read_recorded
from bubblet.lab.analysis.run import Run
from bubblet.lab.record.events import LOG_NAME
from bubblet.lab.record.folder import home
from bubblet.model.errors import InputError


def load_runs(paths: Sequence[Path]) -> list[Run]:
    """The runs in run folders, folders of runs, event logs and logs in the original's format, each once.

    A path that does not exist is tried as a name in the lab's own folder.
    """
    found: dict[Path, Run] = {}
    for given in paths:
        try:
            path = given if given.exists() or not (home() / given).exists() else home() / given
            for log, name in _logs(path):
                if log.resolve() not in found:
                    found[log.resolve()] = read_recorded(log, name) if _is_ours(log) else read_original(log)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
    uses = Counter(run.name for run in found.values())
    return [run if uses[run.name] == 1 else replace(run, name=str(log)) for log, run in found.items()]


def _logs(path: Path) -> list[tuple[Path, str]]:
    if not path.is_dir():
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is not a file or a folder")
        return [(path, path.resolve().parent.name if path.name == LOG_NAME else path.stem)]
    if (path / LOG_NAME).is_file():
        return [(path / LOG_NAME, path.resolve().name)]
    # Deep enough for a folder of sweeps, and no deeper, so that a wrong folder is refused at once.
    found = (log for depth in (1, 2, 3) for log in path.glob("*/" * depth + LOG_NAME))
    logs = sorted((log for log in found if log.stat().st_size), key=_in_natural_order)
    if not logs:
        raise InputError(f"{path} holds no lab run: there is no {LOG_NAME} in it or in the folders below it")
    return [(log, str(log.parent.relative_to(path))) for log in logs]


def _in_natural_order(path: Path) -> list[str | float]:
    """So that `seed-2` comes before `seed-10`, and the smallest value of a setting is the first arm."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?)", str(path))
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _is_ours(log: Path) -> bool:
    with log.open("rb") as file:
        return log.suffix == ".jsonl" or file.read(64).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
