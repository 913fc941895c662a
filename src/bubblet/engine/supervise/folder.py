"""Scratch as a host's folder that a case can write: metering it, and changing modes and times in it."""

import errno
import functools
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

from bubblet.engine.confine.kernel import O_PATH, monotonic, syscall
from bubblet.engine.host.descriptors import Descriptors, memory_file
from bubblet.engine.host.folders import open_folder, remove_tree
from bubblet.engine.policy.jobs import Job, Place
from bubblet.engine.policy.mounts import beneath
from bubblet.engine.policy.rlimits import Room
from bubblet.engine.supervise.calls import AT_FDCWD, Call
from bubblet.engine.supervise.planning import scratch_room
from bubblet.engine.supervise.procfs import Processes
from bubblet.engine.supervise.scratch import Scratch

_DEEPEST = 48
_TOO_MUCH = 1 << 62
_BLOCK_BYTES, _FOLDER_BYTES = 512, 4096
_SHARE_OF_TIME = 0.2  # the most that walking a large tree may take
_LONGEST_PAUSE_SECONDS = 0.25
_MAPPINGS_BYTES = 4 << 20  # of all its processes' tables together; a JVM's is a hundredth of that
_LISTINGS = 8
_HIDDEN_FILES = 4  # so many fill the scratch, of the deleted files whose size we cannot see
_AT_SYMLINK_NOFOLLOW = 0x100
# call: which arguments hold the folder's descriptor, the path, and the mode
_CHANGES = {"chmod": (None, 0, 1), "fchmod": (0, None, 1), "fchmodat": (0, 1, 2), "utimensat": (0, 1, None)}

Sizes = dict[int, int]
"""The bytes of each inode."""


class FolderScratch(Scratch):
    """Nothing refuses a write here, so a case that has passed its limit is killed."""

    emulated = tuple(_CHANGES)

    def __init__(self, place: Place, workspace_room: Room) -> None:
        super().__init__(place)
        self._tops = [top for top in place if top]
        self._workspace_room = workspace_room
        self._next_walk = 0.0

    def measure(self, job: Job, folders: list[int], processes: Processes | None) -> tuple[bool, bool]:
        began = monotonic()
        if processes and began < self._next_walk:
            return False, False
        rooms, seen, passed = (scratch_room(job), self._workspace_room), Sizes(), False
        for folder, room in zip(folders, rooms, strict=False):
            sizes, names = _named(folder, room)
            passed |= names > room.inodes or sum(sizes.values()) > room.size_bytes
            seen |= sizes
        if processes:
            named_bytes = sum(seen.values())
            self._add_nameless(processes, seen, rooms[0].size_bytes // _HIDDEN_FILES)
            passed |= sum(seen.values()) - named_bytes > rooms[0].size_bytes  # they may all be in one folder
            self._next_walk = began + min((monotonic() - began) / _SHARE_OF_TIME, _LONGEST_PAUSE_SECONDS)
        self.used_bytes = sum(seen.values())
        passed |= self.used_bytes > sum(room.size_bytes for room in rooms[: len(folders)])
        return passed, passed

    def emulate(self, call: Call) -> int:
        """Change what the call names, if that is the case's own. The kernel never sees the case's own call.

        Landlock lets no file be moved or linked in from outside, so where a file is says whose it is.
        """
        folder, name, mode = _CHANGES[call.name]
        following = mode is not None or not call.arguments[3] & _AT_SYMLINK_NOFOLLOW
        try:
            with Descriptors() as opened:
                fd = opened.add(os.open(call.route(folder, name), O_PATH | os.O_NOFOLLOW * (not following)))
                target = f"/proc/self/fd/{fd}"
                call.check_waiting()
                if not any(beneath(os.readlink(target), top) for top in self._tops):
                    return errno.EPERM
                if mode is None:
                    times = call.memory(call.arguments[2], 32).ljust(32) if call.arguments[2] else None
                    syscall("utimensat", AT_FDCWD, os.fsencode(target), times, 0)
                else:  # we must be able to measure a folder
                    os.chmod(target, call.arguments[mode] & 0o777 | 0o500 * os.path.isdir(target))
        except OverflowError:
            return errno.EFAULT
        except OSError as error:
            return error.errno or errno.EPERM
        return 0

    def clear(self) -> None:
        super().clear()
        if self.place.workspace:
            with Descriptors() as opened:
                _trim(opened.add(os.open(self.place.workspace, O_PATH)), self._workspace_room)

    def _add_nameless(self, processes: Processes, sizes: Sizes, hidden_bytes: int) -> None:
        """Add the deleted files that are still open or mapped, and count the sockets on the way."""
        sockets, mapped, room = set[int](), set[int](), _MAPPINGS_BYTES
        for task in processes.living():
            try:
                for status in processes.open_files(task):
                    if stat.S_ISSOCK(status.st_mode):
                        sockets.add(status.st_ino)
                    elif not status.st_nlink and status.st_dev != _memory_files():
                        sizes[status.st_ino] = status.st_blocks * _BLOCK_BYTES
                table = processes.mappings(task, room)
                mapped |= self._deleted_in(table)
                if (room := room - len(table)) <= 0:
                    sizes[0] = _TOO_MUCH
                    break
            except PermissionError:  # it is ending, or runs a program that it may not read
                if task in processes.living():
                    sizes[0] = _TOO_MUCH
        sizes |= dict.fromkeys(mapped - sizes.keys(), hidden_bytes)
        self.sockets = len(sockets)

    def _deleted_in(self, mappings: bytes) -> set[int]:
        rows = (line.split(None, 5) for line in mappings.split(b"\n") if line.endswith(b" (deleted)"))
        return {int(row[4]) for row in rows if row[5].startswith(tuple(map(os.fsencode, self._tops)))}


def _named(top: int, room: Room) -> tuple[Sizes, int]:
    """What has a name beneath `top`, and how many names there are. It stops once that is too many."""
    sizes, names = Sizes(), 0
    with suppress(FileNotFoundError):  # the case has removed its scratch
        for _, _, status, size in _walk(top):
            sizes[status.st_ino] = size
            if (names := names + 1) > room.inodes:
                break
    return sizes, names


def _trim(top: int, room: Room) -> None:
    """Remove the newest files until the rest fits, as if the writes past the limit had been refused."""
    ages = sorted({status.st_ino: (status.st_ctime_ns, size) for _, _, status, size in _walk(top)}.values())
    total = 0
    for count, (changed, size) in enumerate(ages, 1):
        if (total := total + size) > room.size_bytes or count > room.inodes:
            for folder, name, status, size in _walk(top):
                with suppress(OSError):  # a folder that still holds older files
                    if size == _TOO_MUCH:
                        remove_tree(name, folder)
                    elif status.st_ctime_ns >= changed:
                        (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(name, dir_fd=folder)
            return


def _walk(holder: int, name: str = ".", depth: int = 0) -> Iterator[tuple[int, str, os.stat_result, int]]:
    """Each entry beneath a folder, with its own folder and its size. No link is followed."""
    with Descriptors() as opened:
        folder, seen = opened.add(open_folder(name, holder, 0o500)), set[str]()
        for _ in range(_LISTINGS):  # again while an entry has vanished, since it may have a new name
            entries = set(os.listdir(folder)) - seen
            for entry in entries:
                with suppress(FileNotFoundError, NotADirectoryError):
                    status = os.stat(entry, dir_fd=folder, follow_symlinks=False)
                    size = status.st_blocks * _BLOCK_BYTES
                    if stat.S_ISDIR(status.st_mode):
                        size = max(size - _FOLDER_BYTES, 0) if depth < _DEEPEST else _TOO_MUCH
                        yield from _walk(folder, entry, depth + 1) if depth < _DEEPEST else ()
                    seen.add(entry)
                    yield folder, entry, status, size
            if entries <= seen:
                return


@functools.cache
def _memory_files() -> int:
    """The device of files such as a case's input, which have no name and are not in its scratch."""
    with Descriptors() as opened:
        return os.fstat(opened.add(memory_file())).st_dev
