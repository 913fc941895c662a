"""Hearing of a case's system calls from outside, by seccomp notification.

Hearing allows nothing: the kernel carries the call on under the same walls as ever. A program can change a
call's arguments after we have read them, so it can falsify what we hear, but not what it reaches.
"""

import errno
import fcntl
import os
import struct
from collections.abc import Callable
from contextlib import suppress

from bubblet.engine.confine.kernel import O_PATH, syscall
from bubblet.engine.host.descriptors import Descriptors
from bubblet.engine.policy.bpf import name_of_call
from bubblet.engine.policy.mounts import beneath

_RECEIVE, _SEND, _STILL_VALID = 0xC0502100, 0xC0182101, 0x40082102
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")
_CONTINUE = 1
AT_FDCWD, _RESOLVE_IN_ROOT = -100, 0x10


class Call:
    """A call that is waiting in one of a case's threads."""

    def __init__(self, listener: int, proc: int) -> None:
        request = fcntl.ioctl(listener, _RECEIVE, bytes(_NOTIFICATION.size))
        self._identity, self.pid, _, number, _, _, *self.arguments = _NOTIFICATION.unpack(request)
        self.name = name_of_call(number)
        self._listener, self._proc = listener, proc

    def number(self, argument: int) -> int:
        """An argument that is a C int."""
        return int(((self.arguments[argument] + (1 << 31)) & 0xFFFFFFFF) - (1 << 31))

    def memory(self, address: int, size: int) -> bytes:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            content = os.pread(memory.fileno(), size, address)
        self.check_waiting()
        return content

    def route(self, folder: int | None, name: int | None) -> str:
        """Our way to what the arguments at these places name: a folder's descriptor, and a path."""
        start, path = self._place(folder, name)
        if beneath(path, "/proc/self"):
            return path.replace("self", str(self.pid), 1)
        return os.path.join(start, path) if path else start

    def path(self, folder: int | None, name: int | None) -> str:
        """The same, as the absolute path that the case would know it by."""
        start, path = self._place(folder, name)
        if path.startswith("/"):
            return path
        start = os.readlink(start)
        self.check_waiting()
        return os.path.join(start, path) if path else start

    def _place(self, folder: int | None, name: int | None) -> tuple[str, str]:
        address = 0 if name is None else self.arguments[name]
        path = os.fsdecode(self.memory(address, 4096).partition(b"\0")[0]) if address else ""
        fd = AT_FDCWD if folder is None else self.number(folder)
        return f"/proc/{self.pid}/{'cwd' if fd == AT_FDCWD else f'fd/{fd}'}", path

    def look_up(self, path: str) -> tuple[int, bool]:
        """The mode of what is at `path` in the case's own root, and whether its mount is read-only."""
        with Descriptors() as opened:
            root = opened.add(os.open(f"/proc/{self.pid}/root", O_PATH))
            self.check_waiting()
            how = struct.pack("3Q", O_PATH | os.O_CLOEXEC, 0, _RESOLVE_IN_ROOT)
            fd = opened.add(syscall("openat2", root, os.fsencode(path), how, len(how)))
            return os.fstat(fd).st_mode, bool(os.fstatvfs(fd).f_flag & os.ST_RDONLY)

    def can_see(self, pid: int) -> bool:
        return os.access(str(pid), os.F_OK, dir_fd=self._proc)

    def check_waiting(self) -> None:
        """Raise FileNotFoundError if its thread has gone on, since the pid may then be another's."""
        fcntl.ioctl(self._listener, _STILL_VALID, struct.pack("=Q", self._identity))

    def answer(self, error: int | None) -> None:
        """Let the call go on, or end it with this errno, which may be 0."""
        fields = (0, _CONTINUE) if error is None else (-error, 0)
        fcntl.ioctl(self._listener, _SEND, struct.pack("=QqiI", self._identity, 0, *fields))


Observer = Callable[[Call], bool]
"""Told of each recorded call. It returns True to have the call fail, as if there were no network."""


def serve_call(listener: int, proc: int, decide: Callable[[Call], int | None]) -> None:
    """Answer one waiting call with what `decide` returns."""
    with suppress(FileNotFoundError, InterruptedError):  # its thread was killed or signalled meanwhile
        call = Call(listener, proc)
        call.answer(decide(call))


def observed(call: Call, observer: Observer) -> int | None:
    return errno.ENETUNREACH if observer(call) else None


def report_no_lock(call: Call) -> int:
    """Answer F_GETLK without asking the kernel. To refuse it would stop SQLite's write-ahead log."""
    try:
        with open(f"/proc/{call.pid}/mem", "r+b", buffering=0) as memory:
            call.check_waiting()  # so the memory is the caller's
            os.pwrite(memory.fileno(), struct.pack("h", fcntl.F_UNLCK), call.arguments[2])
    except (OSError, OverflowError):
        return errno.ENOLCK
    return 0
