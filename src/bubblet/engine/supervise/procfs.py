"""Reading a case's processes from /proc: whether they want a core and, with no cgroup, its whole account."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from bubblet.engine.confine import wire

_TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")
_GONE = (FileNotFoundError, ProcessLookupError)
_PF_EXITING = 4
_LEDGER_BYTES = 1 << 15
_RESIDENT = (b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:")
_SHARE = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:", b"VmPTE:")
_VFORK_AND_CLONE = {"x86_64": (b"58", b"56"), "aarch64": (None, b"220")}
_MMAP_MPROTECT_MUNMAP = {"x86_64": (b"9", b"10", b"11"), "aarch64": (b"222", b"226", b"215")}
_CLONE_VFORK = 0x4000
_LENDING = 0x4100  # CLONE_VM and CLONE_VFORK
_THREAD = 0x10000  # with this too, the child is no other process


class Ledger(NamedTuple):
    """What a fork server's tracer knows. The ids mean something to us only with no PID namespace."""

    dead_cpu_seconds: float = 0.0
    refused: bool = False
    stopped: int = 0
    in_vfork: int = 0
    tasks: tuple[int, ...] = ()


class Task(NamedTuple):
    """A thread, its process, and that one's parent."""

    tid: int
    pid: int
    parent: int
    stopped: bool


def read_ledger(fd: int) -> Ledger:
    if not (content := os.pread(fd, _LEDGER_BYTES, 0)):
        return Ledger()
    seconds, refused, stopped, in_vfork, count = wire.LEDGER.unpack_from(content)
    tasks = memoryview(content)[wire.LEDGER.size :].cast("i")[:count]
    return Ledger(seconds, refused, stopped, in_vfork, tuple(tasks))


class Processes:
    """The processes of one case. Any of them may end while it is being read, and then counts for nothing."""

    def __init__(self, proc: int, ledger: int, first: int | None) -> None:
        """`proc` is the case's own /proc, or else the host's, where `first` is the pid of its program."""
        self.proc, self._ledger, self._first = proc, ledger, first
        self._own_ticks: dict[tuple[str, bytes], int] = {}
        self._cpu_seconds = 0.0

    def wants_core(self) -> bool:
        """Whether any thread is ready to run, or waits for the tracer or the host, or all are ending."""
        return self._look_for_runnable() or self._look_for_runnable()  # one may wake another as we look

    def _look_for_runnable(self) -> bool:
        stopped = present = 0
        for pid in self.pids():
            for tid in self._tids(pid):
                fields = self._stat(f"{pid}/task/{tid}")
                if fields[:1] == [b"Z"] and tid == pid:
                    present += int(fields[17]) > 1  # its other threads live on
                elif (
                    not fields
                    or fields[0] == b"R"
                    or int(fields[6]) & _PF_EXITING
                    or (fields[0] == b"D" and self._waits_for_host(f"{pid}/task/{tid}"))
                ):
                    return True
                else:
                    present, stopped = present + 1, stopped + (fields[0] == b"t")
        ledger = read_ledger(self._ledger)
        return not present or present < len(ledger.tasks) or stopped > ledger.stopped + ledger.in_vfork

    def _waits_for_host(self, task: str) -> bool:
        """A page fault, a fork and a mapping take locks on files that the whole host shares, such as libc.

        Their holder may be waiting for a core. In other calls, a case could be waiting for itself for ever.
        """
        machine = os.uname().machine
        match self._read_private(f"{task}/syscall").split():
            case [call, flags, *_] if call == _VFORK_AND_CLONE[machine][1]:
                return not int(flags, 16) & _CLONE_VFORK
            case [call, *_]:
                return call in (b"-1", b"running", *_MMAP_MPROTECT_MUNMAP[machine])
        return False

    def cpu_seconds(self) -> float:
        """A lower bound. Without a tracer it misses what an unwaited child used since it was last seen."""
        dead_seconds, alive, with_children = read_ledger(self._ledger).dead_cpu_seconds, 0, 0
        for pid in self.pids():
            if fields := self._stat(pid):
                own = self._own_ticks[pid, fields[19]] = int(fields[11]) + int(fields[12])
                alive += own if fields[0] not in b"ZX" or int(fields[17]) > 1 else 0
                with_children += sum(map(int, fields[11:15]))
        seen_seconds = max(with_children, sum(self._own_ticks.values())) * _TICK_SECONDS
        self._cpu_seconds = max(self._cpu_seconds, seen_seconds, dead_seconds + alive * _TICK_SECONDS)
        return self._cpu_seconds

    def tasks(self) -> list[Task]:
        return [
            Task(int(tid), int(pid), int(fields[1]), fields[0] in b"Tt")
            for pid in self.pids()
            for tid in self._tids(pid)
            if (fields := self._stat(f"{pid}/task/{tid}")) and fields[0] not in b"ZX"
        ]

    def threads(self) -> int:
        return sum(len(self._tids(pid)) for pid in self.pids())

    def memory_bytes(self, limit: int) -> int:
        """Memory that no file of the host's backs. Shared pages count once if they would decide `limit`."""
        resident = {task: _size(status, _RESIDENT) for task, status in self.living().items()}
        if sum(resident.values()) <= limit or len(resident) < 2:
            return sum(resident.values())
        if max(resident.values()) > limit:
            return max(resident.values())
        shares: dict[str, int] = {}
        for task in resident:
            shares[task] = self._share(task)
            if sum(shares.values()) > limit:
                # A process that ends leaves its share to those read after it, so look at each again.
                shares = {seen: min(share, self._share(seen)) for seen, share in shares.items()}
                if sum(shares.values()) > limit:
                    break
        return sum(shares.values())

    def page_table_bytes(self) -> int:
        return sum(_size(status, (b"VmPTE:",)) for status in self.living().values())

    def _share(self, task: str) -> int:
        """A process's memory, with each page divided among those that map it."""
        pid = task.partition("/")[0]
        if any(self._waits_in_vfork(f"{pid}/task/{tid}") for tid in self._tids(pid)):
            return 0  # its child has the very same memory, and would show all of it too
        rollup, status = self._read_private(f"{task}/smaps_rollup"), self._read(f"{task}/status")
        return _size(rollup + status, _SHARE) if rollup else _size(status, _RESIDENT)

    def _waits_in_vfork(self, task: str) -> bool:
        state = self._stat(task)[:1]  # one that a signal has stopped may show a vfork that is long over
        if state != [b"D"] and (state != [b"t"] or read_ledger(self._ledger).stopped):
            return False
        vfork, clone = _VFORK_AND_CLONE[os.uname().machine]
        match self._read_private(f"{task}/syscall").split():
            case [call, flags, *_]:
                return call == vfork or (call == clone and int(flags, 16) & (_LENDING | _THREAD) == _LENDING)
        return False

    def living(self) -> dict[str, bytes]:
        """For each process, a thread that still has its memory, which the first need not, and its status."""
        found = {}
        for pid in self.pids():
            for tid in self._tids(pid):
                if b"\nVmPTE:" in (status := self._read(f"{pid}/task/{tid}/status")):
                    found[f"{pid}/task/{tid}"] = status
                    break
        return found

    def open_files(self, task: str) -> Iterator[os.stat_result]:
        for path in ("exe", *(f"fd/{number}" for number in self._list(f"{task}/fd"))):
            with suppress(*_GONE):
                yield os.stat(f"{task}/{path}", dir_fd=self.proc)

    def mappings(self, task: str, most_bytes: int) -> bytes:
        """The start of its table of mappings, whose size is its own choice."""
        with suppress(*_GONE), open(os.open(f"{task}/maps", os.O_RDONLY, dir_fd=self.proc), "rb") as file:
            return file.read(most_bytes)
        return b""

    def pids(self) -> list[str]:
        if self._first is None:
            return [name for name in self._list(".") if name.isdigit() and name != "1"]
        tasks, pids = set(map(str, read_ledger(self._ledger).tasks or [self._first])), []
        while tasks:
            if threads := self._tids(task := tasks.pop()):
                pids.append(threads[0])
                tasks.difference_update(threads)
            elif _exists(task) and not self._tids(task) and _exists(task):
                raise PermissionError(f"/proc hides process {task} of a case; mount it without hidepid")
        return pids

    def _stat(self, task: str) -> list[bytes]:
        return self._read(f"{task}/stat").rpartition(b")")[2].split()

    def _tids(self, pid: str) -> list[str]:
        return self._list(f"{pid}/task")

    def _list(self, path: str) -> list[str]:
        try:
            fd = os.open(path, os.O_RDONLY, dir_fd=self.proc)
            try:
                return os.listdir(fd)
            finally:
                os.close(fd)
        except _GONE:
            return []

    def _read(self, path: str) -> bytes:
        try:
            with open(os.open(path, os.O_RDONLY, dir_fd=self.proc), "rb", buffering=0) as file:
                return file.read(65536)
        except _GONE:
            return b""

    def _read_private(self, path: str) -> bytes:
        """A file that a process can close to us. It is read only to lower a count, which then stands."""
        try:
            return self._read(path)
        except PermissionError:
            return b""


def _exists(task: str) -> bool:
    with suppress(ProcessLookupError):
        return os.getpgid(int(task)) > 0
    return False


def _size(table: bytes, keys: tuple[bytes, ...]) -> int:
    return sum(int(line.split()[1]) for line in table.split(b"\n") if line.startswith(keys)) << 10
