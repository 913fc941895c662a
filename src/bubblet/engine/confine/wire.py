"""The messages between the supervisor and a fork server: one letter, fixed fields, and descriptors.

`control` is the server's own. `report` is written by a case's process while it is still ours, and is
closed before the program starts, so a program can write to neither.
"""

from __future__ import annotations

import errno
from _socket import MSG_CMSG_CLOEXEC, MSG_CTRUNC, SCM_RIGHTS, SOL_SOCKET, socket
from _struct import Struct
from os import close

# Where a fork server keeps its descriptors. The first three are its channels, in the order they are sent.
CONTROL_FD, REPORT_FD, LEDGER_FD, SUPERVISOR_FD, CODE_FD, SETTINGS_FD = range(200, 206)

# To the server. RUN brings the cgroups, the plan and the streams. SPLIT brings a second server's channels.
RUN, SPLIT, KILL, STOP, CONTINUE = b"r", b"2", b"k", b"s", b"c"

# From the server.
STARTED, DONE, FAILED = b"S", b"D", b"F"

# From a case. READY brings its /proc, scratch and working folder, then the `NETWORK_TABLES` of a network
# of its own, then its seccomp listener.
READY = b"R"
NETWORK_TABLES = ("sockstat", "tcp", "udp", "tcp6", "udp6")

FIELDS = {
    RUN: Struct("=BH"),  # how many cgroups, and the most processes and threads
    STARTED: Struct(""),
    # Monotonic time, wait status, and of an rusage its user and system times and peak resident KiB.
    DONE: Struct("=7xdi4x5q104x"),
    READY: Struct("=id"),  # its pid as it sees it, monotonic time
}

# What a tracer keeps in the ledger: the CPU seconds of the dead, whether it has refused a new process, how
# many threads a signal has stopped, how many wait in vfork, and how many are alive. Their ids follow.
LEDGER = Struct("=d?3xiii")

# Why the filter has stopped a call for the tracer.
NEW_TASK, NAMES_TASK = 1, 2

# In `Settings.case_filter`, this stands for the pid of the process that loads it.
OWN_PID = 0x7FFFFFF1

_LONGEST_BYTES = 4096
_DESCRIPTORS = [Struct(f"{count}i") for count in range(17)]


def send(channel: socket, message: bytes, fds: list[int]) -> None:
    channel.sendmsg([message], [(SOL_SOCKET, SCM_RIGHTS, _DESCRIPTORS[len(fds)].pack(*fds))])


def receive(channel: socket, flags: int = 0) -> tuple[bytes, list[int]]:
    """One message and its descriptors. The message is empty once the other end is gone."""
    message, extras, marks, _ = channel.recvmsg(_LONGEST_BYTES, 80, flags | MSG_CMSG_CLOEXEC)
    data = extras[0][2] if extras else b""
    fds = list(_DESCRIPTORS[len(data) // 4].unpack(data))
    if marks & MSG_CTRUNC:
        for fd in fds:
            close(fd)
        raise OSError(errno.EMFILE, "out of descriptors; raise `ulimit -n`")
    return message, fds


def failure(error: BaseException, *sequences: str) -> bytes:
    """A FAILED message naming the step: the function that the innermost of `sequences` had called."""
    names, entry = [], error.__traceback__
    while entry:
        names.append(entry.tb_frame.f_code.co_name)
        entry = entry.tb_next
    called = [name for caller, name in zip(names, names[1:], strict=False) if caller in sequences]  # noqa: RUF007
    step = (called or names)[-1]
    code = errno.errorcode.get(getattr(error, "errno", None) or 0, type(error).__name__)
    return FAILED + f"step {step} failed with {code}: {error}".encode(errors="replace")[:4000]
