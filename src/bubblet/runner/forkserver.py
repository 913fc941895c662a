"""The supervisor's end of one fork server."""

import contextlib
import marshal
import os
import select
import subprocess
import sys
from _socket import AF_UNIX, SHUT_RDWR, SOCK_SEQPACKET, socketpair
from typing import Any

from bubblet.confine import wire
from bubblet.model.errors import SandboxError
from bubblet.policy.policy import Policy, Template
from bubblet.runner.descriptors import Descriptors, sealed_file

_START_SECONDS = 300  # only for a host that has stalled
_STOP_SECONDS = 30
_PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(wire.__file__)))
_LAUNCH = (
    "import sys;sys.path.insert(0,'/proc/self/fd/'+sys.argv[-1]);from confine.launcher import main;main()"
)


class ServerDiedError(SandboxError):
    """A fork server ended by itself. What it was running had no effect, and can be run again."""


class ForkServer:
    """A started server. It begins as a fresh exec, so its memory holds nothing of the supervisor's."""

    def __init__(self, policy: Policy, template: Template, scratch: str, core: int) -> None:
        self.cases_run = 0
        self.control, control = socketpair(AF_UNIX, SOCK_SEQPACKET)
        self.report, report = socketpair(AF_UNIX, SOCK_SEQPACKET)
        with contextlib.closing(control), contextlib.closing(report), Descriptors() as opened:
            fds = [control.fileno(), report.fileno()]
            fds.append(opened.add(os.pidfd_open(os.getpid())))
            fds.append(opened.add(os.open(_PACKAGE, os.O_PATH)))
            environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
            if not template.warm:  # a warm server is given this at its exec
                environment["LD_BIND_NOW"] = "1"  # or each case would link the functions that only cases call
            self.keeper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _LAUNCH, *map(str, fds)],
                # A seekable input and pipes for output, like a case's, since a warm case keeps these objects.
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=fds,
                cwd="/",
                env=environment,
                start_new_session=True,  # out of the terminal's reach, and it out of ours
            )
        try:
            self._configure(policy, template, scratch, core)
        except BaseException:
            self.close()
            raise

    def _configure(self, policy: Policy, template: Template, scratch: str, core: int) -> None:
        settings = marshal.dumps(policy.settings(template, self.keeper.pid, scratch, core), 4)  # type: ignore[arg-type]
        self.control.settimeout(_START_SECONDS)
        with Descriptors() as opened, contextlib.suppress(ConnectionError):
            wire.send(self.control, wire.RUN, [opened.add(sealed_file([settings]))])
        self.expect(wire.STARTED)
        self.control.settimeout(None)

    def expect(self, kind: bytes) -> tuple[Any, ...]:
        """The fields of the server's next message, which must be of this kind."""
        try:
            message = self.control.recv(4096)
        except ConnectionError:
            message = b""
        if not message:
            raise ServerDiedError(f"the fork server died: {self._last_words() or 'it was killed'}")
        return fields_of(message, kind)

    def send(self, message: bytes, fds: list[int]) -> None:
        """Send, unless the server is dead, which the next `expect` will find."""
        with contextlib.suppress(ConnectionError):
            wire.send(self.control, message, fds)

    def hang_up(self) -> None:
        """Tell the server to end. Unlike closing, this works though a fork of ours holds the socket too."""
        self.control.shutdown(SHUT_RDWR)

    def close(self) -> None:
        """Return once the server and every process that it started are dead."""
        self.hang_up()
        self.control.close()
        self.report.close()
        with self.keeper, Descriptors() as opened:
            ended = select.poll()  # `Popen.wait` with a timeout would sleep in steps
            if self.keeper.poll() is None:
                ended.register(opened.add(os.pidfd_open(self.keeper.pid)), select.POLLIN)
                if not ended.poll(_STOP_SECONDS * 1000):
                    self.keeper.kill()

    def _last_words(self) -> str:
        if self.keeper.stdout is None:
            return ""
        os.set_blocking(self.keeper.stdout.fileno(), False)
        return (self.keeper.stdout.read() or b"")[-1000:].decode(errors="replace").strip()


def fields_of(message: bytes, kind: bytes) -> tuple[Any, ...]:
    """What a message of this kind says. One that reports a failure, or is anything else, is raised."""
    if message[:1] == wire.FAILED:
        raise SandboxError(message[1:].decode(errors="replace"))
    if message[:1] != kind or len(message) != 1 + wire.FIELDS[kind].size:
        raise SandboxError(f"a fork server sent {message[:40]!r} where {kind!r} was due")
    return wire.FIELDS[kind].unpack(message[1:])
