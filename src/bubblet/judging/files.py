"""Reading the caller's files and folders."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bubblet.model.errors import InputError

_CLUTTER = ("__pycache__", "__MACOSX")


@contextmanager
def accessing(path: object, verb: str = "read") -> Iterator[None]:
    """Turn the system's refusal into an `InputError` that names the file."""
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot {verb} {path}: {error.strerror or error}") from error


def read_bytes(path: Path) -> bytes:
    """The whole file."""
    with accessing(path):
        return path.read_bytes()


def files_under(folder: Path, *, follow_links: bool = False) -> list[Path]:
    """Everything beneath `folder` that is not hidden, with `2` before `10`.

    A folder that is not entered, because it is a link or cannot be listed, is listed as if it were a file.
    """
    found: list[Path] = []

    def visit(path: Path, above: frozenset[str]) -> None:
        real = os.path.realpath(path)
        enter = os.path.isdir(path) and (follow_links or not above or not path.is_symlink())
        if not enter or real in above or not os.access(path, os.R_OK | os.X_OK):
            found.append(path)
            return
        for name in sorted(os.listdir(path), key=natural_order):
            if not name.startswith(".") and name not in _CLUTTER:
                visit(path / name, above | {real})

    with accessing(folder):
        visit(folder, frozenset())
    return found


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A key that sorts `2` before `10`."""
    parts = re.split(r"([0-9]{1,18})", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name
