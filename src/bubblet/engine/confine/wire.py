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
FIRST_PATH_FD = 206  # and on, for the paths that Landlock allows

# To the server. RUN brings the plan, the cgroups and the streams. SPLIT brings a second server's channels,
# and NATIVE brings `perform.c` as a library.
RUN, SPLIT, RENEW, NATIVE, KILL, STOP, CONTINUE = b"r", b"2", b"0", b"n", b"k", b"s", b"c"

# From the server.
STARTED, DONE, FAILED = b"S", b"D", b"F"

# From a case. READY brings its /proc, scratch and working folder, then the `NETWORK_TABLES` of a network
# of its own, then its seccomp listener.
READY, CALL_FAILED = b"R", b"E"
NETWORK_TABLES = ("sockstat", "unix", "tcp", "udp", "tcp6", "udp6")

FIELDS = {
    RUN: Struct("=iH?"),  # the size of its image, the most processes and threads, and whether to vfork
    STARTED: Struct("?"),  # whether its file locks are inert
    # Monotonic time, wait status, and of an rusage its user and system times and peak resident KiB.
    DONE: Struct("=7xdi4x5q104x"),
    READY: Struct("=3xi2q"),  # its pid as it sees it, and monotonic time in seconds and nanoseconds
    CALL_FAILED: Struct("=3x2i"),  # its place in the list, and the errno
}

# A plan starts with an image of memory, which its process maps where the kernel puts nothing by itself.
# The image starts with the offset and the count of its calls, and the offset of a warm script's arguments.
# Read as ints, or "words", it then has one for results that nobody needs, and the descriptors of its RUN.
IMAGE_ADDRESS, LARGEST_IMAGE_BYTES = 1 << 36, 1 << 30
IMAGE, SPARE_WORD, FIRST_DESCRIPTOR_WORD = Struct("3i"), 3, 4
# A call's number and arguments; the words, if any, that stand for the first two; the word for its result;
# and what that must be, or -1.
CALL = Struct("7q4i")

# What a tracer keeps in the ledger: the CPU seconds of the dead, whether the process limit was hit, how
# many threads a signal has stopped, how many wait in vfork, and how many are alive. Their ids follow.
LEDGER = Struct("=d?3xiii")

# Why the filter has stopped a call for the tracer.
NEW_TASK, NAMES_TASK = 1, 2

# In a case's filter, this stands for the pid of the process that loads it.
OWN_PID = 0x7FFFFFF1

_LONGEST_BYTES = 64  # of what `receive` is for. A larger buffer would come from malloc, which copies pages
DESCRIPTORS = [Struct(f"{count}i") for count in range(17)]


def send(channel: socket, message: bytes, fds: list[int]) -> None:
    channel.sendmsg([message], [(SOL_SOCKET, SCM_RIGHTS, DESCRIPTORS[len(fds)].pack(*fds))])


def receive(channel: socket, flags: int = 0) -> tuple[bytes, list[int]]:
    """One message and its descriptors. The message is empty once the other end is gone."""
    message, extras, marks, _ = channel.recvmsg(_LONGEST_BYTES, 80, flags | MSG_CMSG_CLOEXEC)
    data = extras[0][2] if extras else b""
    fds = list(DESCRIPTORS[len(data) // 4].unpack(data))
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
