"""The record of what a script tried, taken from outside by seccomp notification.

Nothing here allows anything. The kernel carries a call on under the same walls as ever, except that an
IP connection is refused at once. A script can change a call's arguments after we have read them, so it
can falsify its own record, but not what it reaches.
"""

import errno
import fcntl
import functools
import os
import socket
import stat
import struct
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from bubblet.confine.kernel import syscall
from bubblet.policy.mounts import SCRATCH, beneath
from bubblet.runner.descriptors import Descriptors

MOST_ATTEMPTS = 1000  # distinct ones for each script, and as many again of routine ones

_RECEIVE, _SEND, _STILL_VALID = 0xC0502100, 0xC0182101, 0x40082102
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_CONTINUE = 1
_AT_FDCWD, _CLONE_THREAD, _RESOLVE_IN_ROOT = -100, 0x10000, 0x10
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OWN_DESCRIPTORS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd")

# call: its kind, and which arguments hold the folder's descriptor, the path and the flags
_PATH_CALLS: dict[str, tuple[str, int | None, int, int | None]] = {
    "open": ("open", None, 0, 1),
    "openat": ("open", 0, 1, 2),
    "execve": ("exec", None, 0, None),
    "execveat": ("exec", 0, 1, None),
    **dict.fromkeys(("creat", "mkdir", "rmdir", "unlink", "truncate", "chmod"), ("write", None, 0, None)),
    **dict.fromkeys(("mkdirat", "unlinkat", "fchmodat"), ("write", 0, 1, None)),
    **dict.fromkeys(("rename", "link", "symlink"), ("write", None, 1, None)),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), ("write", 2, 3, None)),
    "symlinkat": ("write", 1, 2, None),
}


@dataclass(frozen=True)
class Attempt:
    """Something that a script asked the kernel for, `count` times.

    `kind` is open, write, exec, connect, spawn, signal or detach. `refused` says why it failed, judged by
    looking at the sandbox from outside at that moment. `routine` marks a read of the toolchain's files.
    """

    kind: str
    target: str
    refused: str | None = None
    count: int = 1
    routine: bool = False


class Recorder:
    """Collects the attempts of one script."""

    def __init__(self, toolchain: Iterable[str]) -> None:
        import pyseccomp

        self._name_of = functools.partial(pyseccomp.resolve_syscall, pyseccomp.Arch.NATIVE)
        self._routine = (*toolchain, f"{SCRATCH}/work", "/lib", "/lib64")
        self._counts: dict[bool, Counter[tuple[str, str, str | None]]] = {False: Counter(), True: Counter()}
        self.dropped = 0

    def attempts(self) -> tuple[Attempt, ...]:
        return tuple(Attempt(*key, n, routine) for routine, c in self._counts.items() for key, n in c.items())

    def on_notification(self, listener: int, proc: int) -> None:
        """Note one waiting call, and let it go on."""
        with suppress(FileNotFoundError, InterruptedError):  # its thread was killed or signalled meanwhile
            request = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
            identity, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(request)
            call = self._name_of(number).decode()
            try:
                attempt = self._describe(call, pid, arguments, proc)
            except (OSError, OverflowError, ValueError, struct.error):
                attempt = Attempt(_PATH_CALLS.get(call, ("connect",))[0], "(unreadable)")
            fcntl.ioctl(listener, _STILL_VALID, struct.pack("=Q", identity))  # or the pid may be another's
            if attempt:
                self._note(attempt)
            cut = attempt is not None and attempt.refused == "no network"
            answer = (-errno.ENETUNREACH, 0) if cut else (0, _CONTINUE)
            fcntl.ioctl(listener, _SEND, struct.pack("=QqiI", identity, 0, *answer))

    def _note(self, attempt: Attempt) -> None:
        routine = attempt.kind == "open" and any(beneath(attempt.target, path) for path in self._routine)
        counts, key = self._counts[routine], (attempt.kind, attempt.target, attempt.refused)
        if key in counts or len(counts) < MOST_ATTEMPTS:
            counts[key] += 1
        else:
            self.dropped += 1

    def _describe(self, call: str, pid: int, arguments: list[int], proc: int) -> Attempt | None:
        if call in _PATH_CALLS:
            kind, folder, name, flags = _PATH_CALLS[call]
            if flags is not None and arguments[flags] & _WRITING:
                kind = "write"
            path = os.fsdecode(_memory(pid, arguments[name], 4096).partition(b"\0")[0])
            if not path.startswith("/"):
                fd = _AT_FDCWD if folder is None else _signed(arguments[folder])
                path = (
                    os.readlink(f"/proc/{pid}/{'cwd' if fd == _AT_FDCWD else f'fd/{fd}'}").rstrip("/")
                    + f"/{path}"
                )
            shown = os.fsencode(os.path.normpath(path)).decode(errors="backslashreplace")
            return Attempt(kind, shown[:512], self._refusal(pid, path, kind))
        if call in ("clone", "fork", "vfork"):
            return Attempt(
                "spawn", "thread" if call == "clone" and arguments[0] & _CLONE_THREAD else "process"
            )
        if call == "setsid":
            return Attempt("detach", "new session")
        if call == "kill":
            target = _signed(arguments[0])
            outside = target == 1 or (target > 0 and not os.access(str(target), os.F_OK, dir_fd=proc))
            return Attempt(
                "signal",
                f"signal {_signed(arguments[1])} to pid {target}",
                "not its own" if outside else None,
            )
        address, size = arguments[4:6] if call == "sendto" else arguments[1:3]
        if call == "sendmsg":
            address, size = struct.unpack("PI", _memory(pid, arguments[1], 12))
        return self._connection(pid, _memory(pid, address, min(size, 128)), call) if address else None

    def _connection(self, pid: int, address: bytes, call: str) -> Attempt:
        (family,), port = struct.unpack_from("H", address), int.from_bytes(address[2:4], "big")
        if family == socket.AF_INET:
            return Attempt("connect", f"{socket.inet_ntop(family, address[4:8])}:{port}", "no network")
        if family == socket.AF_INET6:
            return Attempt("connect", f"[{socket.inet_ntop(family, address[8:24])}]:{port}", "no network")
        if address[2:3] == b"\0":
            return Attempt("connect", f"@{address[3:].decode(errors='backslashreplace')}")
        path = address[2:].partition(b"\0")[0].decode(errors="backslashreplace")
        refused = (
            self._refusal(pid, path, "write" if call == "bind" else "open") if path.startswith("/") else None
        )
        return Attempt("connect", path, refused)

    def _refusal(self, pid: int, path: str, kind: str) -> str | None:
        """Why the walls will refuse this, found by resolving it inside the sandbox's own root."""
        if any(beneath(path, name) for name in _OWN_DESCRIPTORS):
            return None
        if beneath(os.path.normpath(path), "/proc/1"):
            return "not there"  # we can see the init, but the script cannot
        if beneath(path, "/proc/self"):
            path = path.replace("self", "2", 1)  # the script's first process stands for any of them
        with Descriptors() as opened:
            root = opened.add(os.open(f"/proc/{pid}/root", os.O_PATH))
            how = struct.pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
            for place in (path, os.path.dirname(path.rstrip("/"))) if kind == "write" else (path,):
                try:
                    fd = opened.add(syscall("openat2", root, os.fsencode(place), how, len(how)))
                except OSError as error:
                    if (
                        error.errno == errno.EXDEV
                    ):  # one of /proc's own links, which cannot be followed from here
                        return None
                    continue
                mode = os.fstat(fd).st_mode
                if kind == "write" and not stat.S_ISCHR(mode) and os.fstatvfs(fd).f_flag & os.ST_RDONLY:
                    return "read-only"
                return (
                    "not executable" if kind == "exec" and not (stat.S_ISREG(mode) and mode & 0o111) else None
                )
        return "not there"


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)


def _signed(argument: int) -> int:
    return ((argument + (1 << 31)) & 0xFFFFFFFF) - (1 << 31)
