"""The per-process limits of a case, and the size of its scratch."""

import math
import resource
from collections.abc import Sequence
from typing import NamedTuple

from bubblet.engine.confine.kernel import LARGEST_STACK_BYTES
from bubblet.engine.policy import profiles
from bubblet.model import Limits

_PAGE_BYTES = resource.getpagesize()
_FEWEST_INODES = 256
_THREADS, _USUAL_STACK_BYTES = 64, 8 << 20
_UNLIMITED = -1  # as `kernel.RLIMIT` packs it. From Python 3.15, `resource` has another number for that


def rlimits(
    limits: Limits, profile: profiles.Profile, *, reserved_bytes: int, planted_bytes: int, our_processes: int
) -> list[tuple[int, int, int]]:
    """Each resource with its soft and hard limit, never above the operator's own."""
    wanted = {
        resource.RLIMIT_NOFILE: open_files(profile),
        resource.RLIMIT_FSIZE: limits.disk_bytes + planted_bytes + 2 * _PAGE_BYTES,  # stops sparse files
        # For when the supervisor is stopped. It counts whole ticks, so it must stay well clear of the limit.
        resource.RLIMIT_CPU: math.ceil(2 * limits.cpu_seconds) + 2,
        resource.RLIMIT_SIGPENDING: 1024,
        resource.RLIMIT_MEMLOCK: 64 << 10,
        resource.RLIMIT_NICE: 0,
    }
    # Recursion may use all of the memory. But libc also reserves this much for each thread, unless it is
    # unlimited, which is the better choice where address space is what is limited.
    stack = affordable_stack(min(limits.memory_bytes, LARGEST_STACK_BYTES))
    if profile.metering is not profiles.CGROUP:
        threads = 0 if profile.counting is profiles.ONE_THREAD else min(limits.processes, _THREADS)
        wanted[resource.RLIMIT_AS] = 2 * limits.memory_bytes + reserved_bytes + threads * _USUAL_STACK_BYTES
        stack = _UNLIMITED
    if profile.counting is profiles.RLIMIT_NPROC:
        wanted[resource.RLIMIT_NPROC] = limits.processes + our_processes
    chosen = [(which, _within(which, value), _within(which, value)) for which, value in wanted.items()]
    stack_hard = _within(resource.RLIMIT_STACK, _UNLIMITED)  # contest programs raise their own
    return [*chosen, (resource.RLIMIT_STACK, _within(resource.RLIMIT_STACK, stack), stack_hard)]


def affordable_stack(wanted_bytes: int) -> int:
    """As much of it as each of many threads can reserve under the operator's `ulimit -v` and `ulimit -d`."""
    room = _within(resource.RLIMIT_DATA, _within(resource.RLIMIT_AS, _THREADS * wanted_bytes))
    return min(wanted_bytes, max(room // _THREADS, _USUAL_STACK_BYTES))


def open_files(profile: profiles.Profile) -> int:
    return _within(resource.RLIMIT_NOFILE, profile.open_files)


class Room(NamedTuple):
    """What a scratch or a workspace may hold."""

    size_bytes: int
    inodes: int

    @property
    def tmpfs_options(self) -> str:
        return f"size={self.size_bytes},nr_inodes={self.inodes},mode=777"


def room_for(disk_bytes: int, planted: Sequence[int] = (), folders: int = 0) -> Room:
    """Room with `disk_bytes` free once files of the sizes `planted` are in it. Empty files count too."""
    size = disk_bytes + sum(map(whole_pages, planted))
    return Room(size, max(disk_bytes // _PAGE_BYTES, _FEWEST_INODES) + len(planted) + folders)


def whole_pages(size_bytes: int) -> int:
    return size_bytes + -size_bytes % _PAGE_BYTES


def _within(which: int, value: int) -> int:
    hard = resource.getrlimit(which)[1]
    if hard == resource.RLIM_INFINITY:
        return value
    return hard if value == _UNLIMITED else min(value, hard)
