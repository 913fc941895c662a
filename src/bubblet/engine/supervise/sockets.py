"""The memory in a case's sockets, which neither /proc nor, for TCP, cgroup v1 charges to it."""

import functools
import os
from _socket import AF_UNIX, SO_SNDBUF, SOCK_STREAM, SOL_SOCKET, socketpair
from collections.abc import Iterable

from bubblet.engine.host.descriptors import Descriptors

_SOCKET_BYTES = 4096
_TIME_WAIT = b"06"  # such a socket holds nothing, and the kernel bounds their number


@functools.cache
def buffer_bytes() -> int:
    """What one Unix socket can hold."""
    first, second = socketpair(AF_UNIX, SOCK_STREAM)
    size = first.getsockopt(SOL_SOCKET, SO_SNDBUF)
    first.close()
    second.close()
    return size


def full_bytes(sockstat: int) -> int:
    """Every socket of a network as if full, since /proc has only their number. That includes closed ones."""
    count = int(os.pread(sockstat, 4096, 0).split()[2])
    return count and count * buffer_bytes()


def full_bytes_in_network_of(pid: int) -> int:
    try:
        with Descriptors() as opened:
            return full_bytes(opened.add(os.open(f"/proc/{pid}/net/sockstat", os.O_RDONLY)))
    except (FileNotFoundError, ProcessLookupError):  # the sandbox has just died
        return 0


def queued_bytes(tables: Iterable[int]) -> int:
    """What is queued in a network's TCP and UDP sockets, those that nobody has accepted included."""
    total = 0
    for table in tables:
        os.lseek(table, 0, os.SEEK_SET)
        with open(table, "rb", closefd=False) as lines:
            next(lines)
            for fields in map(bytes.split, lines):
                if fields[3] != _TIME_WAIT:
                    total += _SOCKET_BYTES + sum(int(size, 16) for size in fields[4].split(b":"))
    return total
