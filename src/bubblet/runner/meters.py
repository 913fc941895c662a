"""What a case has spent, by the kernel's account: from its cgroup, or from /proc where there is none."""

from typing import NamedTuple

from bubblet.confine.cgroups import Cgroup
from bubblet.model import MIB, Limits
from bubblet.runner.procfs import Processes

_LIBRARIES_BYTES = 64 * MIB  # resident pages of files and of the fork server, which are not the case's own

# Where address space is what is limited, the kernel refuses an allocation and keeps no count of it. A
# runtime's own report is then the only sign. Forging one only changes one failure's name for another's.
_REFUSED_ALLOCATION = (b"MemoryError", b"std::bad_alloc", b"memory allocation of", b"out of memory")


class Usage(NamedTuple):
    """A dead case's account."""

    cpu_seconds: float
    memory_bytes: int
    out_of_memory: bool
    refused_processes: bool


class CgroupMeter:
    tick_seconds = 0.02

    def __init__(self, cgroup: Cgroup) -> None:
        self._cgroup = cgroup

    def sample(self, processes: Processes) -> tuple[float, bool]:
        """CPU time so far, and whether the case has passed its memory limit."""
        return self._cgroup.cpu_seconds(), self._cgroup.out_of_memory()

    def final(self, cpu_seconds: float, resident_bytes: int, complaint: bytes) -> Usage:
        """The account, given that of `wait4` and the end of a failed program's standard error."""
        cgroup = self._cgroup
        # The cgroup's peak misses pages inherited from the server, and the other misses all but one process.
        memory_bytes = max(cgroup.peak_bytes(), resident_bytes)
        return Usage(cgroup.cpu_seconds(), memory_bytes, cgroup.out_of_memory(), cgroup.refused_processes())


class ProcMeter:
    tick_seconds = 0.01

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._cpu_seconds = 0.0
        self._memory_bytes = 0
        self._threads = 0

    def sample(self, processes: Processes) -> tuple[float, bool]:
        self._cpu_seconds = processes.cpu_seconds()
        self._threads = max(self._threads, processes.threads())
        self._memory_bytes = max(self._memory_bytes, processes.memory_bytes(self._limits.memory_bytes))
        return self._cpu_seconds, self._memory_bytes > self._limits.memory_bytes

    def final(self, cpu_seconds: float, resident_bytes: int, complaint: bytes) -> Usage:
        out_of_memory = max(self._memory_bytes, resident_bytes - _LIBRARIES_BYTES) > self._limits.memory_bytes
        return Usage(
            max(cpu_seconds, self._cpu_seconds),
            max(resident_bytes, self._memory_bytes),
            out_of_memory or any(words in complaint for words in _REFUSED_ALLOCATION),
            self._threads >= max(self._limits.processes, 2),
        )
