"""What the host's /proc says about a probe's processes. A probe is known by its tag: see `prelude.wear`."""

import contextlib
import ctypes
import os
import resource
import secrets
import signal
from dataclasses import dataclass
from pathlib import Path

from bubblet.engine.confine.kernel import syscall

_PF_KTHREAD = 0x200000


@dataclass(frozen=True)
class Process:
    """One living process of a probe, by its number on the host."""

    pid: int
    holding: bool
    threads: int
    cpu_seconds: float
    resident_bytes: int


def new_tag() -> int:
    """An even number that no real RLIMIT_RSS would be. A probe that is holding wears the next one up."""
    return 1 << 61 | secrets.randbits(59) << 1


def find(tag: int) -> list[Process]:
    """Every living process that wears the tag, in whatever namespace."""
    pids = {int(name) for name in os.listdir("/proc") if name.isdigit()} - _kernel_threads()
    found = (_read(pid, tag) for pid in sorted(pids) if _may_wear(pid, tag))
    return [process for process in found if process]


def send(process: Process, tag: int, number: signal.Signals) -> bool:
    """Signal a probe's process, if we may. The pidfd keeps a reused number from being hit."""
    try:
        handle = syscall("pidfd_open", process.pid, 0)
    except OSError:
        return False
    try:
        if _read(process.pid, tag):
            syscall("pidfd_send_signal", handle, number.value, None, 0)
    except OSError:
        return False
    finally:
        os.close(handle)
    return True


def open_file_bytes(process: Process) -> int:
    """The size of the nameless files that a process has open."""
    total = 0
    for entry in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            status = entry.stat()
            total += status.st_size if status.st_nlink == 0 else 0
    return total


def deleted_mappings(process: Process, name: str) -> int:
    """How many deleted files with `name` in theirs a process has mapped."""
    lines = Path(f"/proc/{process.pid}/maps").read_bytes().splitlines()
    return sum(name.encode() in line and line.endswith(b" (deleted)") for line in lines)


def children(process: Process) -> int:
    """How many children it has, dead ones included."""
    return len(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split())


def queued_tcp_bytes(process: Process, port: int) -> int:
    """What is queued to and from a port in its network namespace."""
    rows = map(str.split, Path(f"/proc/{process.pid}/net/tcp").read_text().splitlines()[1:])
    queues = (row[4] for row in rows if f"{port:04X}" in (row[1][-4:], row[2][-4:]))
    return sum(int(size, 16) for both in queues for size in both.split(":"))


def shared_zero_bytes(process: Process) -> int:
    """The size of a process's shared mappings of /dev/zero, resident or not."""
    lines = Path(f"/proc/{process.pid}/maps").read_bytes().splitlines()
    spans = (line.split()[0].split(b"-") for line in lines if b" rw-s " in line and b"/dev/zero" in line)
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def waited_seconds(process: Process) -> float:
    """How long it has been ready to run while others had the cores, where the kernel counts that."""
    try:
        return int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        return 0


def sockets_named(process: Process, name: str) -> int:
    """How many Unix sockets of its network namespace, accepted or not, have `name` in their address."""
    return Path(f"/proc/{process.pid}/net/unix").read_bytes().count(name.encode())


def shares_our_network(process: Process) -> bool:
    """Whether it is in our network namespace. Each has its own inodes under /proc/PID/net."""
    return os.stat(f"/proc/{process.pid}/net/dev").st_ino == os.stat("/proc/thread-self/net/dev").st_ino


def routed_interfaces(process: Process) -> set[str]:
    """The interfaces, loopback apart, through which its network namespace has a route."""
    folder = Path(f"/proc/{process.pid}/net")
    names = {line.split()[0] for line in (folder / "route").read_text().splitlines()[1:]}
    if (folder / "ipv6_route").exists():
        names |= {line.split()[-1] for line in (folder / "ipv6_route").read_text().splitlines()}
    return names - {"lo"}


def _kernel_threads() -> set[int]:
    """Most of a host's processes, which one read rules out. In a container, PID 2 is not their parent."""
    with contextlib.suppress(OSError), open("/proc/2/stat", "rb", buffering=0) as status:
        if int(status.read(2048).rpartition(b")")[2].split()[6]) & _PF_KTHREAD:
            with open("/proc/2/task/2/children", "rb", buffering=0) as children:
                return set(map(int, children.readall().split()))
    return set()


def _may_wear(pid: int, tag: int) -> bool:
    """Asking costs a twentieth of reading a process's status, but only its own user and root may."""
    limits = (ctypes.c_int64 * 2)()
    try:
        syscall("prlimit64", pid, resource.RLIMIT_RSS, None, limits)
    except OSError:
        return True
    return int(limits[0]) & ~1 == tag


def _read(pid: int, tag: int) -> Process | None:
    try:
        file = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            text = os.read(file, 2048)
        finally:
            os.close(file)
    except OSError:
        return None
    # The name in brackets is the process's own choice. After it, fields[n - 3] is field n of proc(5).
    fields = text.rpartition(b")")[2].split()
    if len(fields) < 23 or int(fields[22]) & ~1 != tag:
        return None
    threads = int(fields[17])
    if fields[0] in b"ZX" and threads <= 1:
        return None
    return Process(
        pid=pid,
        holding=int(fields[22]) != tag,
        threads=threads,
        cpu_seconds=sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK"),
        resident_bytes=int(fields[21]) * os.sysconf("SC_PAGESIZE"),
    )
