"""Folders and cgroups that belong to one live runner, and removing them, even after it has died."""

import contextlib
import fcntl
import os
import re
import stat
from collections.abc import Callable
from typing import Self

from bubblet.engine.confine.kernel import O_PATH
from bubblet.engine.host.descriptors import Descriptors

_NAME = r"bubblet-[0-9]+-[0-9a-f]{16}"


class LockedFolder:
    """A new folder in `parent`, locked while it is ours. The kernel drops the lock however we die."""

    def __init__(self, parent: str, remove: Callable[[str], None], mode: int = 0o755) -> None:
        self._remove = remove
        sweep(parent, remove)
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


def open_folder(name: str, holder: int | None, mode: int) -> int:
    """Open a folder of a case's, never through a link, and give it at least this mode."""
    with Descriptors() as opened:
        fd = opened.add(os.open(name, O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=holder))
        if ~(present := os.fstat(fd).st_mode) & mode:
            os.chmod(f"/proc/self/fd/{fd}", present | mode)
        return os.open(".", os.O_RDONLY, dir_fd=fd)


def empty_folder(name: str, holder: int | None = None) -> None:
    """Remove all that is in a folder, whatever its modes. Subfolders move up, so depth costs nothing."""
    with Descriptors() as opened:
        top = opened.add(open_folder(name, holder, stat.S_IRWXU))
        pending = _unlink_files(top)
        while pending:
            with Descriptors() as inner:
                folder = inner.add(open_folder(entry := pending.pop(), top, stat.S_IRWXU))
                for child in _unlink_files(folder):
                    os.close(open_folder(child, folder, stat.S_IRWXU))
                    pending.append(os.urandom(16).hex())
                    os.rename(child, pending[-1], src_dir_fd=folder, dst_dir_fd=top)
            os.rmdir(entry, dir_fd=top)


def remove_tree(name: str, holder: int | None = None) -> None:
    empty_folder(name, holder)
    os.rmdir(name, dir_fd=holder)


def _unlink_files(folder: int) -> list[str]:
    """Returns the subfolders, which are left."""
    folders = []
    for entry in os.listdir(folder):
        try:
            os.unlink(entry, dir_fd=folder)
        except IsADirectoryError:
            folders.append(entry)
    return folders


def _lock(path: str) -> int:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(fd)
        raise
    return fd


def sweep(parent: str, remove: Callable[[str], None]) -> None:
    for name in os.listdir(parent):
        if name.startswith("bubblet-") and re.fullmatch(_NAME, name):
            with contextlib.suppress(OSError):  # alive, someone else's, or just swept by another
                fd = _lock(f"{parent}/{name}")
                try:
                    if os.fstat(fd).st_uid == os.geteuid():
                        remove(f"{parent}/{name}")
                finally:
                    os.close(fd)
