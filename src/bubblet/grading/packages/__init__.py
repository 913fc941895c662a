"""Reading problems: a folder of cases or of tests, a Kattis package, or a Polygon package."""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from bubblet.grading.packages.kattis import read_kattis
from bubblet.grading.packages.polygon import read_polygon
from bubblet.grading.problem import Problem
from bubblet.judging.checker import Checker
from bubblet.judging.files import accessing
from bubblet.model.errors import InputError
from bubblet.model.files import relative_path
from bubblet.model.text import format_size
from bubblet.projects.trees import listing

_LARGEST_ZIPPED_BYTES = 4 << 30


def read_problem(
    path: Path, checker: Checker | None, apart_from: Iterable[str | os.PathLike[str]] = ()
) -> Problem:
    """Everything is read now, so the problem no longer needs its files.

    `apart_from` are the hand-ins and reports. Where they lie in the problem's folder, they are no part of it.
    """
    if path.is_file() and path.suffix.lower() in (".zip", ".kpp"):
        return _read_zipped(path, checker)
    if not path.is_dir():
        raise InputError(f"{path} is not a folder or a zip file; a problem is a package or a folder of cases")
    if (path / "problem.xml").is_file():
        return read_polygon(path, checker)
    others = {Path(each).resolve() for each in apart_from} - {path.resolve(), *path.resolve().parents}

    def is_own(file: Path) -> bool:
        real = file.resolve()
        return others.isdisjoint((real, *real.parents))

    return read_kattis(path, checker, is_own)


def _read_zipped(path: Path, checker: Checker | None) -> Problem:
    with listing(path, keep=(".timelimit",)) as items, tempfile.TemporaryDirectory() as scratch:
        if sum(item.size_bytes for item in items) > _LARGEST_ZIPPED_BYTES:
            raise InputError(f"{path} holds over {format_size(_LARGEST_ZIPPED_BYTES)}; unpack it yourself")
        folder = Path(scratch, path.stem)
        for item in items:
            if item.flaw:
                raise InputError(f"{path} must be unpacked first, because of {item.path}: {item.flaw}")
            if item.open:
                target = folder / relative_path(item.path)
                with accessing(f"{item.path} of {path}", "unpack"):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(item.read())
        tops = {item.parts[0] for item in items}
        wrapper = folder / tops.pop() if len(tops) == 1 and "data" not in tops else folder
        try:
            return read_problem(wrapper if wrapper.is_dir() else folder, checker)
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(path))) from error
