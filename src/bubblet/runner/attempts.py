"""The record of what a script tried: describing the calls that the engine hears of."""

import errno
import os
import socket
import stat
import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bubblet.engine.policy.jobs import Place
from bubblet.engine.policy.mounts import beneath
from bubblet.engine.supervise.calls import Call
from bubblet.model.attempts import Attempt

MOST_ATTEMPTS = 1000  # distinct ones for each script; looks and routine ones are counted apart

_CLONE_THREAD = 0x10000
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OWN_DESCRIPTORS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd")

# call: its kind, and which arguments hold the folder's descriptor, the path and the flags
_PATH_CALLS: dict[str, tuple[str, int | None, int | None, int | None]] = {
    "open": ("open", None, 0, 1),
    "openat": ("open", 0, 1, 2),
    "execve": ("exec", None, 0, None),
    "execveat": ("exec", 0, 1, None),
    **dict.fromkeys(("stat", "lstat", "statfs", "access", "readlink", "chdir"), ("look", None, 0, None)),
    **dict.fromkeys(("newfstatat", "statx", "faccessat", "faccessat2", "readlinkat"), ("look", 0, 1, None)),
    **dict.fromkeys(("creat", "mkdir", "rmdir", "unlink", "truncate", "chmod"), ("write", None, 0, None)),
    **dict.fromkeys(("mkdirat", "unlinkat", "fchmodat", "utimensat"), ("write", 0, 1, None)),
    **dict.fromkeys(("rename", "link", "symlink"), ("write", None, 1, None)),
    **dict.fromkeys(("renameat", "renameat2", "linkat"), ("write", 2, 3, None)),
    "symlinkat": ("write", 1, 2, None),
    "fchmod": ("write", 0, None, None),
    **dict.fromkeys(("getxattr", "lgetxattr", "listxattr", "llistxattr"), ("look", None, 0, None)),
    **dict.fromkeys(("mknod", "chown", "lchown", "utime", "utimes"), ("write", None, 0, None)),
    **dict.fromkeys(("mknodat", "fchownat", "futimesat"), ("write", 0, 1, None)),
}
# The other path of a call that names two
_SOURCES: dict[str, tuple[str, int | None, int]] = {
    "rename": ("write", None, 0),
    **dict.fromkeys(("renameat", "renameat2"), ("write", 0, 1)),
    **dict.fromkeys(("link", "symlink", "symlinkat"), ("look", None, 0)),
    "linkat": ("look", 0, 1),
}


class Recorder:
    """Collects the attempts of one script."""

    def __init__(self, toolchain: Sequence[str], place: Place) -> None:
        self._routine = (*toolchain, place.own_folder, "/lib", "/lib64")
        self._working_folder = place.working_folder
        self._counts: Counter[Attempt] = Counter()
        self._distinct: Counter[tuple[bool, bool]] = Counter()
        self.dropped = 0

    def attempts(self) -> tuple[Attempt, ...]:
        return tuple(replace(attempt, count=count) for attempt, count in self._counts.items())

    def observe(self, call: Call) -> bool:
        """Note one call. True if it is an IP connection, which is refused at once."""
        try:
            source = _at_path(call, *_SOURCES[call.name]) if call.name in _SOURCES else None
            attempt = _describe(call)
        except (OSError, OverflowError, ValueError, struct.error):
            source, attempt = None, Attempt(_PATH_CALLS.get(call.name, ("connect",))[0], "(unreadable)")
        call.check_waiting()
        for each in filter(None, (source, attempt)):
            self._note(replace(each, routine=self._is_routine(each)))
        return attempt is not None and attempt.refused == "no network"

    def _note(self, attempt: Attempt) -> None:
        """One walk through a tree makes thousands of looks, which must not crowd out what comes after it."""
        group = (attempt.routine, attempt.kind == "look")
        if attempt not in self._counts:
            if self._distinct[group] >= MOST_ATTEMPTS:
                self.dropped += 1
                return
            self._distinct[group] += 1
        self._counts[attempt] += 1

    def _is_routine(self, attempt: Attempt) -> bool:
        """Whether it is what running any script takes. To look for a program is not."""
        in_toolchain = any(beneath(attempt.target, path) for path in self._routine)
        if attempt.kind == "look" and not os.path.dirname(attempt.target).endswith("/bin"):
            on_the_way = any(beneath(path, attempt.target) for path in (*self._routine, self._working_folder))
            return in_toolchain or on_the_way
        return attempt.kind == "open" and in_toolchain


def _describe(call: Call) -> Attempt | None:
    name, arguments = call.name, call.arguments
    if name in _PATH_CALLS:
        kind, folder, place, flags = _PATH_CALLS[name]
        if flags is not None and arguments[flags] & _WRITING:
            kind = "write"
        return _at_path(call, kind, folder, place)
    if name in ("clone", "fork", "vfork"):
        return Attempt("spawn", "thread" if name == "clone" and arguments[0] & _CLONE_THREAD else "process")
    if name == "setsid":
        return Attempt("detach", "new session")
    if name == "kill":
        target = call.number(0)
        outside = target == 1 or (target > 0 and not call.can_see(target))
        return Attempt(
            "signal", f"signal {call.number(1)} to pid {target}", "not its own" if outside else None
        )
    address, size = arguments[4:6] if name == "sendto" else arguments[1:3]
    if name == "sendmsg":
        address, size = struct.unpack("PI", call.memory(arguments[1], 12))
    return _connection(call, call.memory(address, min(size, 128))) if address else None


def _at_path(call: Call, kind: str, folder: int | None, place: int | None) -> Attempt | None:
    path = call.path(folder, place)
    shown = os.fsencode(os.path.normpath(path)).decode(errors="backslashreplace")
    return Attempt(kind, shown[:512], _refusal(call, path, kind)) if path.startswith("/") else None


def _connection(call: Call, address: bytes) -> Attempt:
    (family,), port = struct.unpack_from("H", address), int.from_bytes(address[2:4], "big")
    if family == socket.AF_INET:
        return Attempt("connect", f"{socket.inet_ntop(family, address[4:8])}:{port}", "no network")
    if family == socket.AF_INET6:
        return Attempt("connect", f"[{socket.inet_ntop(family, address[8:24])}]:{port}", "no network")
    if address[2:3] == b"\0":
        return Attempt("connect", f"@{address[3:].decode(errors='backslashreplace')}")
    path = address[2:].partition(b"\0")[0].decode(errors="backslashreplace")
    kind = "write" if call.name == "bind" else "open"
    return Attempt("connect", path, _refusal(call, path, kind) if path.startswith("/") else None)


def _refusal(call: Call, path: str, kind: str) -> str | None:
    """Why the walls will refuse this, found by resolving it inside the sandbox's own root."""
    if any(beneath(path, name) for name in _OWN_DESCRIPTORS):
        return None
    if beneath(os.path.normpath(path), "/proc/1"):
        return "not there"  # we can see the init, but the script cannot
    if beneath(path, "/proc/self"):
        path = path.replace("self", "2", 1)  # the script's first process stands for any of them
    for place in (path, os.path.dirname(path.rstrip("/"))) if kind == "write" else (path,):
        try:
            mode, read_only = call.look_up(place)
        except OSError as error:
            if error.errno == errno.EXDEV:  # one of /proc's own links, which cannot be followed from here
                return None
            continue
        if kind == "write" and read_only and not stat.S_ISCHR(mode):
            return "read-only"
        return "not executable" if kind == "exec" and not (stat.S_ISREG(mode) and mode & 0o111) else None
    return "not there"
