"""Owning descriptors, and passing bytes as one."""

import fcntl
import os
from collections.abc import Iterable
from typing import Self

from bubblet.engine.confine.kernel import syscall

_CLOEXEC_AND_SEALABLE, _ADD_SEALS, _ALL_SEALS = 3, 1033, 0xF


class Descriptors(list[int]):
    """Closes what was added when its block ends. An `ExitStack` would be a fifth of a case's supervision."""

    def add(self, fd: int) -> int:
        self.append(fd)
        return fd

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self:
            os.close(self.pop())


def memory_file() -> int:
    return syscall("memfd_create", b"bubblet", _CLOEXEC_AND_SEALABLE)


def sealed_file(parts: Iterable[bytes]) -> int:
    """A descriptor of a file in memory that holds `parts` and that nobody can change."""
    fd = memory_file()
    try:
        offset = 0
        for part in parts:
            rest = memoryview(part)
            while rest:
                written = os.pwrite(fd, rest, offset)
                offset, rest = offset + written, rest[written:]
        fcntl.fcntl(fd, _ADD_SEALS, _ALL_SEALS)
    except OSError:
        os.close(fd)
        raise
    return fd
