"""Folders and cgroups that belong to one live runner, and sweeping up those whose runner has died."""

import contextlib
import fcntl
import os
import re
from collections.abc import Callable
from typing import Self

_NAME = r"bubblet-[0-9]+-[0-9a-f]{16}"


class LockedFolder:
    """A new folder in `parent`, locked while it is ours. The kernel drops the lock however we die."""

    def __init__(self, parent: str, remove: Callable[[str], None], mode: int = 0o755) -> None:
        self._remove = remove
        _sweep(parent, remove)
        while True:  # another runner's sweep may take the folder before we have locked it
            self.path = f"{parent}/bubblet-{os.getpid()}-{os.urandom(8).hex()}"
            os.mkdir(self.path, mode)
            with contextlib.suppress(FileNotFoundError, BlockingIOError):
                self._lock = _lock(self.path)
                if os.path.isdir(self.path):
                    break
                os.close(self._lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._remove(self.path)
        finally:
            os.close(self._lock)


def _lock(path: str) -> int:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        raise
    return fd


def _sweep(parent: str, remove: Callable[[str], None]) -> None:
    for name in os.listdir(parent):
        if name.startswith("bubblet-") and re.fullmatch(_NAME, name):
            with contextlib.suppress(OSError):  # alive, someone else's, or just swept by another
                fd = _lock(f"{parent}/{name}")
                try:
                    if os.fstat(fd).st_uid == os.geteuid():
                        remove(f"{parent}/{name}")
                finally:
                    os.close(fd)
