"""Starting the operator's own programs.

`subprocess` waits for a pipe to close, so it stalls for as long as a fork that another thread makes at that
moment lives. Nothing here waits for a pipe.
"""

import fcntl
import os
import select
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from bubblet.engine.confine.kernel import syscall
from bubblet.engine.host.descriptors import Descriptors, memory_file

_PATIENCE_SECONDS = 60


class Child:
    """A started program. `fds` gives each of its descriptors the one of ours that it is to be."""

    def __init__(self, argv: Sequence[str], environment: Mapping[str, str], fds: Mapping[int, int]) -> None:
        with Descriptors() as copies:  # above every target, so that placing one cannot overwrite another
            above = [copies.add(fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, max(fds) + 1)) for fd in fds.values()]
            actions = [(os.POSIX_SPAWN_DUP2, *pair) for pair in zip(above, fds, strict=True)]
            self.pid = os.posix_spawnp(
                argv[0], [*argv], environment, file_actions=actions, setsigmask=[signal.SIGINT]
            )
            copies.close()  # first, so that there is room for the next
            self.pidfd = syscall("pidfd_open", self.pid, 0)

    def has_ended(self, patience_seconds: float) -> bool:
        ended = select.poll()
        ended.register(self.pidfd, select.POLLIN)
        return bool(ended.poll(patience_seconds * 1000))

    def wait(self, patience_seconds: float) -> int:
        """Its exit status, or minus its signal. It is killed if it takes longer."""
        try:
            if not self.has_ended(patience_seconds):
                os.kill(self.pid, signal.SIGKILL)
            with suppress(ChildProcessError):  # the caller ignores SIGCHLD, so the kernel has reaped it
                return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            return 0
        finally:
            os.close(self.pidfd)


class Answer(NamedTuple):
    """How a program ended, what it printed, and the end of its standard error."""

    code: int
    output: str
    complaint: str


def own_python() -> str:
    """Our interpreter as a program. In a server that embeds Python, `sys.executable` may be the server."""
    installed = f"{sys.exec_prefix}/bin/python{sys.version_info.major}.{sys.version_info.minor}"
    is_python = "python" in os.path.basename(sys.executable or "").lower()
    return sys.executable if is_python or (sys.executable and not os.path.exists(installed)) else installed


def ask(argv: Sequence[str]) -> Answer:
    """Run one of the operator's programs to its end. Raises OSError if it cannot start."""
    with Descriptors() as opened:
        streams = [opened.add(memory_file()) for _ in range(3)]
        code = Child(argv, os.environ, dict(enumerate(streams))).wait(_PATIENCE_SECONDS)
        output, errors = (os.fsdecode(os.pread(fd, os.fstat(fd).st_size, 0)) for fd in streams[1:])
    return Answer(code, output, errors.strip()[-300:])
