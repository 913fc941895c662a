"""The messages between the supervisor and a fork server: one letter, fixed fields, and descriptors.

`control` is the server's own. `report` is written by a case's process while it is still ours, and is
closed before the program starts, so a program can write to neither.
"""

from __future__ import annotations

import errno
from _socket import MSG_CMSG_CLOEXEC, SCM_RIGHTS, SOL_SOCKET, socket
from _struct import Struct

# Where a fork server keeps its descriptors: above every number that a program may use.
CONTROL_FD, REPORT_FD, SUPERVISOR_FD, PACKAGE_FD, SETTINGS_FD = range(600, 605)

# To the server. RUN has the number of cgroup descriptors, and brings them, the plan and the streams.
RUN, KILL, STOP, CONTINUE = b"r", b"k", b"s", b"c"

# From the server.
STARTED, DONE, FAILED = b"S", b"D", b"F"

# From a case. READY brings its /proc, scratch and working folder, and a recorded case's seccomp listener.
READY = b"R"

FIELDS = {
    STARTED: Struct(""),
    # Monotonic time, wait status, and of an rusage its user and system times and peak resident KiB.
    DONE: Struct("=7xdi4x5q104x"),
    READY: Struct("=id"),  # its pid as it sees it, monotonic time
}

# In `Settings.case_filter`, this stands for the pid of the process that loads it.
OWN_PID = 0x7FFFFFF1

_LONGEST_BYTES = 4096
_DESCRIPTORS = [Struct(f"{count}i") for count in range(17)]


def send(channel: socket, message: bytes, fds: list[int]) -> None:
    channel.sendmsg([message], [(SOL_SOCKET, SCM_RIGHTS, _DESCRIPTORS[len(fds)].pack(*fds))])


def receive(channel: socket, flags: int = 0) -> tuple[bytes, list[int]]:
    """One message and its descriptors. The message is empty once the other end is gone."""
    message, extras, _, _ = channel.recvmsg(_LONGEST_BYTES, 80, flags | MSG_CMSG_CLOEXEC)
    data = extras[0][2] if extras else b""
    return message, list(_DESCRIPTORS[len(data) // 4].unpack(data))


def failure(error: BaseException, sequence: str) -> bytes:
    """A FAILED message naming the step, which is the function that the one called `sequence` was in."""
    names, entry = [], error.__traceback__
    while entry:
        names.append(entry.tb_frame.f_code.co_name)
        entry = entry.tb_next
    step = names[min(names.index(sequence) + 1, len(names) - 1)] if sequence in names else names[-1]
    code = errno.errorcode.get(getattr(error, "errno", None) or 0, type(error).__name__)
    return FAILED + f"step {step} failed with {code}: {error}".encode(errors="replace")[:4000]
