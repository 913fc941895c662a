"""Reading and writing a file for the supervisor, a piece at a time."""

from __future__ import annotations

import errno
import os
import stat

from . import wire

_AT_ONCE = os.O_NONBLOCK | os.O_NOCTTY  # or opening a FIFO would wait for its other end


def send_file(path: bytes, most_bytes: int) -> None:
    fd = os.open(path, os.O_RDONLY | _AT_ONCE)
    try:
        if _size(fd) > most_bytes:
            raise OSError(errno.EFBIG, "too large")
        while chunk := os.read(fd, wire.CHUNK_BYTES):
            if (most_bytes := most_bytes - len(chunk)) < 0:
                raise OSError(errno.EFBIG, "it has grown too large")
            wire.write_all(wire.STDOUT, chunk)
    finally:
        os.close(fd)


def receive_file(path: bytes, size: int, quota: int | None) -> None:
    """Take all `size` bytes from the supervisor, whether or not they can be written.

    `quota` is the workspace's size, where its file system does not know that.
    """
    pieces = (min(size - start, wire.CHUNK_BYTES) for start in range(0, size, wire.CHUNK_BYTES))
    try:
        fd = _open_with_room(path, size, quota)
        try:
            for piece in pieces:
                wire.write_all(fd, wire.read_exactly(wire.REQUESTS, piece))
            os.ftruncate(fd, size)
        finally:
            os.close(fd)
    finally:
        for piece in pieces:
            wire.read_exactly(wire.REQUESTS, piece)


def _open_with_room(path: bytes, size: int, quota: int | None) -> int:
    """Make sure of the space first, so that a write that cannot fit leaves the old content."""
    if (folder := os.path.dirname(path)) and not os.path.lexists(folder):
        os.makedirs(folder, exist_ok=True)
    existed = os.path.lexists(path)
    fd = os.open(path, os.O_RDWR | os.O_CREAT | _AT_ONCE, 0o666)
    try:
        if (old_size := _size(fd)) < size:
            try:
                if quota is None:
                    os.posix_fallocate(fd, 0, size)
                elif _is_in_workspace(path) and _used_bytes(but=os.fstat(fd).st_ino) + _whole(size) > quota:
                    raise OSError(errno.ENOSPC, "past the quota")
            except OSError:
                os.ftruncate(fd, old_size) if existed else os.unlink(path)
                raise
    except OSError:
        os.close(fd)
        raise
    return fd


def _is_in_workspace(path: bytes) -> bool:
    return os.path.realpath(path).startswith(os.getcwdb() + b"/")


def _used_bytes(but: int) -> int:
    """What the workspace's files take, but for one inode."""
    sizes = {}
    for folder, _, names in os.walk("."):
        for name in names:
            try:
                status = os.lstat(f"{folder}/{name}")
            except OSError:  # it has just been removed
                continue
            sizes[status.st_ino] = status.st_blocks * 512 * (status.st_ino != but)
    return sum(sizes.values())


def _whole(size: int) -> int:
    block = os.statvfs(".").f_frsize
    return -(-size // block) * block


def _size(fd: int) -> int:
    status = os.fstat(fd)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL, "no regular file")
    return status.st_size
