"""Reading a case's processes from /proc: its waits for a core and, with no cgroup, its whole account."""

import functools
import os

_TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")
_RESIDENT = (b"RssAnon:", b"RssShmem:", b"VmSwap:", b"VmPTE:")
_SHARE = (b"Pss_Anon:", b"Pss_Shmem:", b"SwapPss:", b"VmPTE:")
_VFORK_AND_CLONE = {"x86_64": (b"58", b"56"), "aarch64": (None, b"220")}
_LENDING = 0x4100  # CLONE_VM and CLONE_VFORK
_THREAD = 0x10000  # with this too, the child is no other process


def read_text(path: str) -> str:
    """One of the kernel's files. Importing pathlib for this would take as long as two cases."""
    with open(path, errors="surrogateescape") as file:
        return file.read()


class Processes:
    """The processes of one case. Any of them may end while it is being read, and then counts for nothing."""

    def __init__(self, proc: int, *, keeper: int | None = None, only: int | None = None) -> None:
        """`proc` is the case's own /proc, in the network of `keeper`, or the host's, with `only` its pid."""
        self._proc = proc
        self._keeper = keeper
        self._only = only
        self._own_ticks: dict[tuple[str, bytes], int] = {}
        self._ticks = 0

    def waited_seconds(self) -> float:
        """The longest that any thread has been ready to run while others had the cores."""
        waits = (
            self._read(f"{pid}/task/{tid}/schedstat").split()
            for pid in self._pids()
            for tid in self._tids(pid)
        )
        return max((int(fields[1]) for fields in waits if fields), default=0) / 1e9

    def cpu_seconds(self) -> float:
        """A lower bound: it misses only a child that nobody waited for, from when it was last seen."""
        with_children = 0
        for pid in self._pids():
            if fields := self._read(f"{pid}/stat").rpartition(b")")[2].split():
                self._own_ticks[pid, fields[19]] = int(fields[11]) + int(fields[12])
                with_children += sum(map(int, fields[11:15]))
        self._ticks = max(self._ticks, with_children, sum(self._own_ticks.values()))
        return self._ticks * _TICK_SECONDS

    def threads(self) -> int:
        return sum(len(self._tids(pid)) for pid in self._pids())

    def memory_bytes(self, limit: int) -> int:
        """Memory that no file of the host's backs. Shared pages count once if they would decide `limit`."""
        sockets = self._socket_bytes()
        resident = {
            task: _size(text, _RESIDENT) for task, text in filter(None, map(self._status, self._pids()))
        }
        if sockets + sum(resident.values()) <= limit or len(resident) < 2:
            return sockets + sum(resident.values())
        if sockets + max(resident.values()) > limit:
            return sockets + max(resident.values())
        shares: dict[str, int] = {}
        for task in resident:
            shares[task] = self._share(task)
            if sockets + sum(shares.values()) > limit:
                # A process that ends leaves its share to those read after it, so look at each again.
                shares = {seen: min(share, self._share(seen)) for seen, share in shares.items()}
                if sockets + sum(shares.values()) > limit:
                    break
        return sockets + sum(shares.values())

    def _share(self, task: str) -> int:
        """A process's memory, with each page divided among those that map it."""
        pid = task.partition("/")[0]
        if any(self._waits_in_vfork(f"{pid}/task/{tid}") for tid in self._tids(pid)):
            return 0  # its child has the very same memory, and would show all of it too
        rollup, status = self._read(f"{task}/smaps_rollup"), self._read(f"{task}/status")
        return _size(rollup + status, _SHARE) if rollup else _size(status, _RESIDENT)

    def _waits_in_vfork(self, task: str) -> bool:
        if self._read(f"{task}/stat").rpartition(b")")[2][:2] != b" D":
            return False
        vfork, clone = _VFORK_AND_CLONE[os.uname().machine]
        match self._read(f"{task}/syscall").split():
            case [call, flags, *_]:
                return call == vfork or (call == clone and int(flags, 16) & (_LENDING | _THREAD) == _LENDING)
        return False

    def _socket_bytes(self) -> int:
        """Every socket as if full, since /proc has only their number. Closed ones with data queued count."""
        if self._keeper is None:
            return 0
        try:
            count = int(read_text(f"/proc/{self._keeper}/net/sockstat").split()[2])
        except (FileNotFoundError, ProcessLookupError):  # the sandbox has just died
            return 0
        return count and count * _socket_buffer_bytes()

    def _status(self, pid: str) -> tuple[str, bytes] | None:
        """A thread of the process that still has its memory, which the first need not."""
        for tid in self._tids(pid):
            if b"\nVmPTE:" in (status := self._read(f"{pid}/task/{tid}/status")):
                return f"{pid}/task/{tid}", status
        return None

    def _pids(self) -> list[str]:
        if self._only is not None:
            return [str(self._only)]
        return [name for name in self._list(".") if name.isdigit() and name != "1"]

    def _tids(self, pid: str) -> list[str]:
        return self._list(f"{pid}/task")

    def _list(self, path: str) -> list[str]:
        try:
            fd = os.open(path, os.O_RDONLY, dir_fd=self._proc)
            try:
                return os.listdir(fd)
            finally:
                os.close(fd)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return []

    def _read(self, path: str) -> bytes:
        try:
            with open(os.open(path, os.O_RDONLY, dir_fd=self._proc), "rb", buffering=0) as file:
                return file.read(65536)
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            return b""


def _size(table: bytes, keys: tuple[bytes, ...]) -> int:
    return sum(int(line.split()[1]) for line in table.split(b"\n") if line.startswith(keys)) << 10


@functools.cache
def _socket_buffer_bytes() -> int:
    import socket

    with socket.socket(socket.AF_UNIX) as sample:
        return sample.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
