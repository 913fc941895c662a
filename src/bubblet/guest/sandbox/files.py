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


def receive_file(path: bytes, size: int) -> None:
    """Take all `size` bytes from the supervisor, whether or not they can be written."""
    pieces = (min(size - start, wire.CHUNK_BYTES) for start in range(0, size, wire.CHUNK_BYTES))
    try:
        fd = _open_with_room(path, size)
        try:
            for piece in pieces:
                wire.write_all(fd, wire.read_exactly(wire.REQUESTS, piece))
            os.ftruncate(fd, size)
        finally:
            os.close(fd)
    finally:
        for piece in pieces:
            wire.read_exactly(wire.REQUESTS, piece)


def _open_with_room(path: bytes, size: int) -> int:
    """Reserve the space first, so that a write that cannot fit leaves the old content."""
    if (folder := os.path.dirname(path)) and not os.path.lexists(folder):
        os.makedirs(folder, exist_ok=True)
    existed = os.path.lexists(path)
    fd = os.open(path, os.O_RDWR | os.O_CREAT | _AT_ONCE, 0o666)
    try:
        if (old_size := _size(fd)) < size:
            try:
                os.posix_fallocate(fd, 0, size)
            except OSError:
                os.ftruncate(fd, old_size) if existed else os.unlink(path)
                raise
    except OSError:
        os.close(fd)
        raise
    return fd


def _size(fd: int) -> int:
    status = os.fstat(fd)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EISDIR if stat.S_ISDIR(status.st_mode) else errno.EINVAL, "no regular file")
    return status.st_size
