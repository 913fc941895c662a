"""What a case has spent, by the kernel's account: from its cgroup, or from /proc where there is none."""

from typing import NamedTuple

from bubblet.engine.host.cgroups import Cgroup
from bubblet.engine.supervise.procfs import Processes, read_ledger
from bubblet.model import MIB, Limits

_LIBRARIES_BYTES = 64 * MIB  # resident pages of files and of the fork server, which are not the case's own


class Usage(NamedTuple):
    """A dead case's account."""

    cpu_seconds: float
    memory_bytes: int
    out_of_memory: bool
    refused_processes: bool


class CgroupMeter:
    tick_seconds = 0.02

    def __init__(self, cgroup: Cgroup, limits: Limits) -> None:
        self.join_fds = cgroup.join_fds
        self._cgroup, self._limits = cgroup, limits

    def sample(self, processes: Processes, unix_bytes: int, ip_bytes: int) -> tuple[float, bool]:
        """CPU time so far, and whether the case has passed its memory limit, given what its sockets hold."""
        # The cgroup is not charged for the page tables that our own reads of its memory make.
        uncharged = ip_bytes + processes.page_table_bytes()
        passed = self._cgroup.out_of_memory() or uncharged > self._limits.memory_bytes
        return self._cgroup.cpu_seconds(), passed

    def final(self, cpu_seconds: float, resident_bytes: int) -> Usage:
        """The account, given that of `wait4`."""
        cgroup = self._cgroup
        # The cgroup's peak misses pages inherited from the server, and the other misses all but one process.
        memory_bytes = max(cgroup.peak_bytes(), resident_bytes)
        return Usage(cgroup.cpu_seconds(), memory_bytes, cgroup.out_of_memory(), cgroup.refused_processes())


class ProcMeter:
    tick_seconds = 0.01

    def __init__(self, ledger: int, limits: Limits) -> None:
        self.join_fds: list[int] = []
        self._ledger, self._limits = ledger, limits
        self._cpu_seconds = 0.0
        self._memory_bytes = 0
        self._threads = 0

    def sample(self, processes: Processes, unix_bytes: int, ip_bytes: int) -> tuple[float, bool]:
        self._cpu_seconds = processes.cpu_seconds()
        self._threads = max(self._threads, processes.threads())
        sockets = unix_bytes + ip_bytes
        held = sockets + processes.memory_bytes(self._limits.memory_bytes - sockets)
        self._memory_bytes = max(self._memory_bytes, held)
        return self._cpu_seconds, self._memory_bytes > self._limits.memory_bytes

    def final(self, cpu_seconds: float, resident_bytes: int) -> Usage:
        ledger = read_ledger(self._ledger)
        return Usage(
            max(cpu_seconds, self._cpu_seconds, ledger.dead_cpu_seconds),
            max(resident_bytes, self._memory_bytes),
            max(self._memory_bytes, resident_bytes - _LIBRARIES_BYTES) > self._limits.memory_bytes,
            ledger.refused or self._threads >= max(self._limits.processes, 2),
        )
