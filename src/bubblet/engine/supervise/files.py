"""Reading files out of a case's own folder, once the case is dead."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

from bubblet.engine.host.descriptors import Descriptors
from bubblet.model.files import DEEPEST, LONGEST_PATH_BYTES, MOST_FILES

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def collect(scratch: int, paths: Iterable[str], most_bytes: int) -> tuple[dict[str, bytes], bool]:
    """The regular files at `paths` in the working folder, and whether they all fitted in `most_bytes`.

    A path that ends in a slash stands for all that is beneath it. Links are never followed, and what is
    missing or is not a regular file is left out. Every process of the case must be dead.
    """
    found: dict[str, bytes] = {}
    for wanted in paths:
        with Descriptors() as opened, suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            *parents, name = f"work/{wanted}".split("/")
            folder = scratch
            for parent in parents:
                folder = opened.add(os.open(parent, _FOLDER, dir_fd=folder))
            entries = [(wanted, folder, name)] if name else _beneath(wanted, folder)
            for path, holder, entry in entries:
                status = os.stat(entry, dir_fd=holder, follow_symlinks=False)
                if not stat.S_ISREG(status.st_mode) or path in found:
                    continue
                most_bytes -= status.st_size
                if most_bytes < 0 or len(found) == MOST_FILES:
                    return found, False
                with open(
                    os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=holder), "rb"
                ) as file:
                    found[path] = file.read(status.st_size)
    return found, True


def _beneath(prefix: str, folder: int) -> Iterator[tuple[str, int, str]]:
    for name in sorted(os.listdir(folder)):
        if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            yield prefix + name, folder, name
        elif prefix.count("/") < DEEPEST and len(prefix) < LONGEST_PATH_BYTES:
            with Descriptors() as opened:
                yield from _beneath(f"{prefix}{name}/", opened.add(os.open(name, _FOLDER, dir_fd=folder)))
