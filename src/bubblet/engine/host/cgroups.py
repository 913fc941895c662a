"""A case's cgroup, on either version: its limits, and the kernel's account of what it used.

A case only ever gets `join_fds`, and closes them before its program starts.
"""

from __future__ import annotations

import errno
import os
import time

from bubblet.engine.confine.kernel import monotonic

_PERIOD_MICROSECONDS = 100_000
_NO_LEFTOVERS_BYTES = 32 << 20


class Cgroup:
    """One cgroup in each hierarchy, reused from case to case. `folders` maps controllers to new paths."""

    _JOIN: str
    _USAGE: str
    _PEAK: str

    def __init__(self, folders: dict[str, str], cpus: float | None) -> None:
        self._folders = folders
        self._fds: dict[str, int] = {}
        self._made: list[str] = []
        self._limits: tuple[int, int] | None = None
        self._inherited_bytes = 0
        self._before = {"cpu": 0.0, "kills": 0, "refused": 0}  # these never move while it is empty
        self._latest = self._before.copy()
        self.join_fds: list[int] = []
        try:
            for folder in dict.fromkeys(folders.values()):
                os.mkdir(folder)
                self._made.append(folder)
                self.join_fds.append(os.open(f"{folder}/{self._JOIN}", os.O_WRONLY))
            self._configure(cpus if "cpu" in folders else None)
        except OSError:
            self.close()
            raise

    def begin(self, memory_bytes: int, processes: int) -> bool:
        """Set the next case's limits, and count from where the last case's account was read.

        False if earlier cases have left so much charged here that it could affect this one.
        """
        self._inherited_bytes = self._number(self._USAGE)
        if self._leftover_bytes() >= min(_NO_LEFTOVERS_BYTES, memory_bytes // 4):
            return False
        if self._limits != (memory_bytes, processes):
            self._limit_memory(memory_bytes)
            self._write("pids.max", processes)
            self._limits = (memory_bytes, processes)
        self._forget_last_case()
        self._before = self._latest.copy()
        return True

    def cpu_seconds(self) -> float:
        return self._rise("cpu", self._cpu_seconds())

    def peak_bytes(self) -> int:
        return self._number(self._PEAK) - self._inherited_bytes

    def out_of_memory(self) -> bool:
        """Whether the kernel killed a process of this case for passing the case's own limit."""
        if not self._rise("kills", self._kills()):
            return False
        # The count includes kills by a host or a parent cgroup that ran short, which are not its doing.
        if not self._met_own_limit():
            raise OSError(errno.ENOMEM, "the host ran out of memory and killed a case within its limit")
        return True

    def refused_processes(self) -> bool:
        return self._rise("refused", self._field("pids.events", b"max")) > 0

    def close(self) -> None:
        for fd in (*self.join_fds, *self._fds.values()):
            os.close(fd)
        self.join_fds, self._fds = [], {}
        while self._made:
            remove_cgroup(self._made.pop())

    def _rise(self, counter: str, value: float) -> float:
        self._latest[counter] = value
        return value - self._before[counter]

    def _leftover_bytes(self) -> int:
        return self._inherited_bytes

    def _forget_last_case(self) -> None:
        os.pwrite(self._open(self._PEAK, os.O_RDWR), b"0", 0)

    def _configure(self, cpus: float | None) -> None:
        raise NotImplementedError

    def _met_own_limit(self) -> bool:
        raise NotImplementedError

    def _limit_memory(self, memory_bytes: int) -> None:
        raise NotImplementedError

    def _cpu_seconds(self) -> float:
        raise NotImplementedError

    def _kills(self) -> int:
        raise NotImplementedError

    def _path(self, name: str) -> str:
        return f"{self._folders.get(name.partition('.')[0], self._folders['memory'])}/{name}"

    def _open(self, name: str, flags: int = os.O_RDONLY) -> int:
        if name not in self._fds:
            self._fds[name] = os.open(self._path(name), flags)
        return self._fds[name]

    def _number(self, name: str) -> int:
        return int(os.pread(self._fds.get(name) or self._open(name), 64, 0))

    def _field(self, name: str, key: bytes) -> int:
        words = os.pread(self._fds.get(name) or self._open(name), 1024, 0).split()
        return int(words[words.index(key) + 1])

    def _write(self, name: str, value: int | str) -> None:
        with open(self._path(name), "wb", buffering=0) as file:
            file.write(str(value).encode())


class CgroupV1(Cgroup):
    _JOIN = "tasks"  # moving one thread skips a host-wide lock that `cgroup.procs` takes
    _USAGE = "memory.usage_in_bytes"
    _PEAK = "memory.max_usage_in_bytes"

    def _configure(self, cpus: float | None) -> None:
        self._write("memory.oom_control", 0)  # inherited, and a parent may have turned the killer off
        self._write("memory.swappiness", 0)
        if cpus:
            self._write("cpu.cfs_quota_us", int(cpus * _PERIOD_MICROSECONDS))

    def _limit_memory(self, memory_bytes: int) -> None:
        names = ["memory.limit_in_bytes"]
        if os.path.exists(self._path("memory.memsw.limit_in_bytes")):
            names.append("memory.memsw.limit_in_bytes")
        # The limit with swap may never be below the limit without.
        for name in reversed(names) if self._limits and memory_bytes > self._limits[0] else names:
            self._write(name, memory_bytes)

    def _cpu_seconds(self) -> float:
        return self._number("cpuacct.usage") / 1e9

    def _kills(self) -> int:
        return self._field("memory.oom_control", b"oom_kill")

    def _met_own_limit(self) -> bool:
        return self._limits is not None and self._number(self._PEAK) >= 0.9 * self._limits[0]


class CgroupV2(Cgroup):
    _JOIN = "cgroup.procs"
    _USAGE = "memory.current"
    _PEAK = "memory.peak"  # from Linux 5.19, and it can be reset from 6.12

    def peak_bytes(self) -> int:
        """0 where the kernel cannot say: it has no peak, or an earlier case's still stands."""
        return super().peak_bytes() if self._peak() > self._earlier_peak else 0

    def _configure(self, cpus: float | None) -> None:
        self._write("memory.oom.group", 1)
        if os.path.exists(self._path("memory.swap.max")):
            self._write("memory.swap.max", 0)
        if cpus:
            self._write("cpu.max", f"{int(cpus * _PERIOD_MICROSECONDS)} {_PERIOD_MICROSECONDS}")
        peak = self._path(self._PEAK)
        self._peak_mode = os.stat(peak).st_mode if os.path.exists(peak) else 0

    def _peak(self) -> int:
        return self._number(self._PEAK) if self._peak_mode else 0

    def _leftover_bytes(self) -> int:
        return max(super()._leftover_bytes(), 0 if self._peak_mode & 0o200 else self._peak())

    def _forget_last_case(self) -> None:
        if self._peak_mode & 0o200:
            super()._forget_last_case()
        self._earlier_peak = self._peak()
        self._earlier_ooms = self._field("memory.events", b"oom")

    def _met_own_limit(self) -> bool:
        return self._field("memory.events", b"oom") > self._earlier_ooms

    def _limit_memory(self, memory_bytes: int) -> None:
        self._write("memory.max", memory_bytes)

    def _cpu_seconds(self) -> float:
        return self._field("cpu.stat", b"usage_usec") / 1e6

    def _kills(self) -> int:
        return self._field("memory.events", b"oom_kill")


def remove_cgroup(folder: str, patience_seconds: float = 10) -> None:
    """Remove a cgroup and those beneath it, waiting for processes that have been killed to leave."""
    deadline = monotonic() + patience_seconds
    for path, _, _ in os.walk(folder, topdown=False):
        while True:
            try:
                os.rmdir(path)
                break
            except OSError as error:
                if error.errno != errno.EBUSY or monotonic() > deadline:
                    raise
            time.sleep(0.002)
