"""Kernel calls and flags that some builds of Python lack. A failed call raises OSError under its own name.

Arguments are bytes or numbers that fit a C int, which ctypes passes as they are, with no conversion.
"""

from __future__ import annotations

import ctypes
import os
import time
from _socket import AF_UNIX, socket
from _struct import Struct, pack

CLONE_VM, CLONE_FS, CLONE_FILES = 0x100, 0x200, 0x400
CLONE_NEWNS, CLONE_NEWUTS, CLONE_NEWIPC = 0x20000, 0x4000000, 0x8000000
CLONE_NEWUSER, CLONE_NEWPID, CLONE_NEWNET = 0x10000000, 0x20000000, 0x40000000
O_PATH = 0x200000
MS_RDONLY, MS_NOSUID, MS_NODEV, MS_NOEXEC = 1, 2, 4, 8
MS_BIND, MS_REC, MS_PRIVATE = 0x1000, 0x4000, 0x40000
MOUNT_ATTR_RDONLY, MOUNT_ATTR_NOSUID, MOUNT_ATTR_NODEV = 1, 2, 4
PR_SET_PDEATHSIG, PR_SET_DUMPABLE, PR_SET_KEEPCAPS, PR_CAPBSET_DROP = 1, 4, 8, 24
PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, PR_CAP_AMBIENT = 36, 38, 47
SECCOMP_FILTER_FLAG_NEW_LISTENER, SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV = 8, 32
RLIMIT_DATA, RLIMIT_STACK, RLIMIT_CORE, RLIMIT_NPROC, RLIMIT_NOFILE, RLIMIT_AS = 2, 3, 4, 6, 7, 9
LARGEST_STACK_BYTES = 1 << 30  # that any case is given
RLIMIT = Struct("2q")  # soft and hard; -1 is no limit
_PATIENCE_SECONDS = 30

# Calls from 424 on have one number everywhere; older ones differ by architecture.
_NUMBERS = {
    "pidfd_send_signal": 424,
    "pidfd_open": 434,
    "close_range": 436,
    "openat2": 437,
    "mount_setattr": 442,
    "landlock_create_ruleset": 444,
    "landlock_add_rule": 445,
    "landlock_restrict_self": 446,
}
# Each name, then its number on x86_64 and on aarch64.
_OLDER = """write 1 64, close 3 57, mmap 9 222, ioctl 16 29, dup 32 23, getpid 39 172, sendfile 40 71,
    socket 41 198, sendmsg 46 211, execve 59 221, chdir 80 49, ptrace 101 117, getppid 110 173,
    setsid 112 157, setgroups 116 159, setresuid 117 147, setresgid 119 149, capset 126 91,
    sched_setscheduler 144 119, sched_getscheduler 145 120, pivot_root 155 41, prctl 157 167, mount 165 40,
    sched_setaffinity 203 122, clock_gettime 228 113, openat 257 56, mkdirat 258 34, symlinkat 266 36,
    fchmodat 268 53, unshare 272 97, utimensat 280 88, signalfd4 289 74, dup3 292 24, prlimit64 302 261,
    seccomp 317 277, memfd_create 319 279"""
NUMBERS = {
    machine: {row[0]: int(row[column]) for row in map(str.split, _OLDER.split(","))} | _NUMBERS
    for machine, column in (("x86_64", 1), ("aarch64", 2))
}
NUMBER_OF = NUMBERS.get(os.uname().machine) or dict.fromkeys(NUMBERS["x86_64"], -1)  # refused later, by name

_libc = ctypes.CDLL(None, use_errno=True)
_syscall, _prctl, _capset, _setrlimit = _libc.syscall, _libc.prctl, _libc.capset, _libc.setrlimit
_unshare, _setns, _mount, _clone, _wait4 = _libc.unshare, _libc.setns, _libc.mount, _libc.clone, _libc.wait4
_fork = ctypes.PyDLL(None, use_errno=True).fork  # keeps the interpreter's lock
CAPABILITY_HEADER = pack("Ii", 0x20080522, 0)


class Filter(ctypes.Structure):
    """A seccomp program, as the kernel takes it."""

    _fields_ = (("length", ctypes.c_ushort), ("program", ctypes.c_char_p))


def version() -> tuple[int, ...]:
    """The kernel's, as (major, minor)."""
    major, minor = os.uname().release.split(".")[:2]
    return int(major), int(minor.removesuffix(minor.lstrip("0123456789")))


def syscall(name: str, *arguments: object) -> int:
    return checked(name, _syscall(NUMBER_OF[name], *arguments))


def prctl(option: int, first: int, second: int = 0) -> None:
    checked("prctl", _prctl(option, first, second, 0, 0))


def unshare(flags: int) -> None:
    checked("unshare", _unshare(flags))


def setns(fd: int, kind: int) -> None:
    checked("setns", _setns(fd, kind))


def mount(source: bytes, target: bytes, kind: bytes, flags: int, options: bytes = b"") -> None:
    checked("mount", _mount(source, target, kind, flags, options), target)


def restrict_mounts(target: bytes, attributes: int, *, recursive: bool) -> None:
    """Unlike a remount, this reaches mounts beneath `target` and keeps their locked flags."""
    request = pack("4Q", attributes, 0, 0, 0)
    syscall("mount_setattr", -100, target, 0x8000 * recursive, request, len(request))


def detach(target: bytes) -> None:
    checked("umount2", _libc.umount2(target, 2))


def capabilities(mask: int) -> bytes:
    """`mask` as the effective, permitted and inheritable sets. It holds only the first 32."""
    return pack("6I", mask, mask, mask, 0, 0, 0)


def set_capabilities(sets: bytes) -> None:
    checked("capset", _capset(CAPABILITY_HEADER, sets))


def hard_rlimit(which: int) -> int:
    limits = (ctypes.c_int64 * 2)()
    checked("getrlimit", _libc.getrlimit(which, limits))
    return int(limits[1])


def set_rlimit(which: int, limits: bytes) -> None:
    checked("setrlimit", _setrlimit(which, limits))


def load_filter(program: bytes) -> None:
    syscall("seccomp", 1, 0, ctypes.byref(Filter(len(program) // 8, program)))


def sleeper(exit_signal: int) -> tuple[object, ...]:
    """What `clone` needs to start a process that shares our memory and descriptors and only calls `pause`.

    That costs a fifth of a fork. Its stack is reused, so there may be only one at a time, and the caller
    must have no signal handler, since that would run on the shared memory.
    """
    stack = ctypes.create_string_buffer(16384)
    top = ctypes.byref(stack, len(stack) - ctypes.addressof(stack) % 16)
    return _libc.pause, top, CLONE_VM | CLONE_FS | CLONE_FILES | exit_signal, None


def clone(arguments: tuple[object, ...]) -> int:
    return checked("clone", _clone(*arguments))


def fork() -> int:
    """libc's, for an interpreter with one thread and no hooks to call."""
    return checked("fork", _fork())


def wait4(pid: int, status: object, usage: object) -> None:
    """Python's own builds an object of sixteen numbers, and imports a library to do it."""
    checked("wait4", _wait4(pid, status, 0, usage))


def monotonic() -> float:
    """`time.monotonic`, out of reach of a caller whose tests freeze that, and with it every limit."""
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def collect_sockets(table: int, heading_bytes: int) -> None:
    """Wait until a network's table of Unix sockets is empty, once its processes are dead.

    Sockets that were sent to each other outlive their processes, with their names and any file sent along,
    until the kernel next looks for such cycles. It does that when any Unix socket is closed.
    """
    deadline = monotonic() + _PATIENCE_SECONDS
    while os.pread(table, heading_bytes + 1, 0)[heading_bytes:]:  # one byte past the heading, and so no name
        if monotonic() > deadline:
            raise TimeoutError("a dead case's sockets are still there")
        socket(AF_UNIX).close()
        time.sleep(0.001)


def checked(name: str, result: int, path: bytes | None = None) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}", path and os.fsdecode(path))
    return result
