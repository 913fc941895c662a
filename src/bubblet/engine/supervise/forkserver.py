"""The supervisor's end of one fork server."""

import contextlib
import functools
import marshal
import os
import select
import signal
from _frozen_importlib_external import MAGIC_NUMBER, SourceFileLoader
from _socket import AF_UNIX, MSG_DONTWAIT, SHUT_RDWR, SOCK_SEQPACKET, socketpair
from collections.abc import Callable
from typing import Any

from bubblet.engine.confine import wire
from bubblet.engine.confine.kernel import syscall
from bubblet.engine.confine.plans import Settings
from bubblet.engine.host.commands import Child, own_python
from bubblet.engine.host.descriptors import Descriptors, memory_file, sealed_file
from bubblet.model.errors import SandboxError

_START_SECONDS = 300  # only for a host that has stalled
_STOP_SECONDS = 30
_PACKAGE = os.path.abspath(f"{wire.__file__}/../../..")
_CONFINE = ("", ".kernel", ".wire", ".landlock", ".root", ".perform", ".tracer", ".server", ".launcher")
_MODULES = ("guest.bytecode", "guest.forking", "guest.warm", *(f"engine.confine{name}" for name in _CONFINE))

# A server gets its code from a file in memory. A folder's descriptor would be a way out of its root.
_LOAD = f"""import marshal, os, sys
sys.flags.safe_path or sys.path.pop(0)
magic, modules = marshal.loads(os.pread({wire.CODE_FD}, 1 << 20, 0))
for name, package, code, source in modules[:{{}}]:
    module = sys.modules[name] = type(sys)(name)
    module.__package__ = package
    fits = magic == sys.modules["_frozen_importlib_external"].MAGIC_NUMBER
    exec(marshal.loads(code) if fits else compile(source, name, "exec"), vars(module))
del modules, code, source
module.main({{}})"""
_LAUNCH, _RESUME = _LOAD.format("", "sys.argv[1]"), _LOAD.format(-1, "")


class ServerDiedError(SandboxError):
    """A fork server ended by itself. What it was running had no effect, and can be run again."""


class StepFailedError(SandboxError):
    """A step of the confinement failed. `code` is an errno's name, or SIGSYS if a filter killed for it."""

    def __init__(self, message: str, step: str = "", code: str = "") -> None:
        super().__init__(message)
        self.step, self.code = step, code


class ForkServer:
    """A server that is ready. It begins as a fresh exec, so its memory holds nothing of the supervisor's."""

    def __init__(self, settings: "Callable[[int], Settings] | ForkServer", *, warm: bool = True) -> None:
        """`settings` takes the keeper's pid. An idle server in its place is asked to fork a second one."""
        self.cases_run, self.has_native_code = 0, False
        with contextlib.ExitStack() as owned, contextlib.ExitStack() as lent:
            self.control, control = socketpair(AF_UNIX, SOCK_SEQPACKET)
            owned.callback(self.control.close)
            lent.callback(control.close)
            self.report, report = socketpair(AF_UNIX, SOCK_SEQPACKET)
            owned.callback(self.report.close)
            lent.callback(report.close)
            for end in (self.control, control, self.report, report):
                end.setblocking(True)  # whatever the caller has given to `socket.setdefaulttimeout`
            self._fds = owned.enter_context(Descriptors())
            self.ledger, self._last_words = self._fds.add(memory_file()), -1
            channels = [control.fileno(), report.fileno(), self.ledger]
            if isinstance(settings, ForkServer):
                self.keeper: Child = settings.keeper
                self.settings: Settings = settings.settings
                self.has_native_code = settings.has_native_code
                self.ended = self._fds.add(os.dup(self.keeper.pidfd))
                settings.send(wire.SPLIT, channels)
            else:
                self._launch(channels, lent.enter_context(Descriptors()), warm)
                owned.callback(self.keeper.wait, _STOP_SECONDS)
            owned.callback(self.hang_up)
            lent.close()
            if not isinstance(settings, ForkServer):
                self.settings = settings(self.keeper.pid)
                encoded = marshal.dumps(self.settings, 4)  # type: ignore[arg-type]
                self.send(wire.RUN, [lent.enter_context(Descriptors()).add(sealed_file([encoded]))])
            self.wait_for_start()
            self._owned = owned.pop_all()

    def _launch(self, channels: list[int], lent: Descriptors, warm: bool) -> None:
        self._last_words, words = os.pipe()
        self._fds.add(self._last_words)
        os.set_blocking(self._last_words, False)
        # A seekable input and pipes for output, like a case's, since a warm case keeps these objects.
        fds = {1: lent.add(words), 2: words, 0: lent.add(sealed_file([]))}
        ours = lent.add(syscall("pidfd_open", os.getpid(), 0)), lent.add(sealed_file([_code(_PACKAGE)]))
        fds |= enumerate((*channels, *ours), wire.CONTROL_FD)
        environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH",) if name in os.environ}
        if not warm:  # a warm server is given this at its exec
            environment["LD_BIND_NOW"] = "1"  # or each case would link the functions that only cases call
        self.keeper = Child([own_python(), "-I", "-S", "-c", _LAUNCH, _RESUME], environment, fds)
        self.ended = self.keeper.pidfd  # a fork of ours may hold the server's socket open after it has died

    def wait_for_start(self) -> None:
        events = select.poll()
        for fd in (self.control.fileno(), self.ended):
            events.register(fd, select.POLLIN)
        if not events.poll(_START_SECONDS * 1000):
            raise SandboxError(f"a fork server had still not started after {_START_SECONDS} s")
        (self.inert_locks,) = self.expect(wire.STARTED)

    def expect(self, kind: bytes) -> tuple[Any, ...]:
        """The fields of the message that is waiting, which must be of this kind. With none, it has died."""
        try:
            message = self.control.recv(4096, MSG_DONTWAIT)
        except (ConnectionError, BlockingIOError):
            message = b""
        if not message:
            raise self._death()
        return fields_of(message, kind)

    def send(self, message: bytes, fds: list[int]) -> None:
        """Send, unless the server is dead, which the next `expect` will find."""
        with contextlib.suppress(ConnectionError):
            wire.send(self.control, message, fds)

    def hang_up(self) -> None:
        """Tell the server to end. Unlike closing, this works though a fork of ours holds the socket too."""
        self.control.shutdown(SHUT_RDWR)

    def close(self) -> None:
        """Return once the server and all that it started are dead. A forked one is only told to end."""
        self._owned.close()

    def _death(self) -> SandboxError:
        words = b""
        with contextlib.suppress(OSError):
            words = os.read(self._last_words, 1 << 16)
        with contextlib.suppress(ChildProcessError):
            self.keeper.has_ended(1)
            end = os.waitid(os.P_PID, self.keeper.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if end and end.si_status & 0x7F == signal.SIGSYS:
                return StepFailedError("a system call filter killed the fork server", code="SIGSYS")
        said = words[-1000:].decode(errors="replace").strip()
        return ServerDiedError(f"the fork server died: {said or 'it was killed'}")


def fields_of(message: bytes, kind: bytes) -> tuple[Any, ...]:
    """What a message of this kind says. One that reports a failure, or is anything else, is raised."""
    if message[:1] == wire.FAILED:
        text = message[1:].decode(errors="replace")
        raise StepFailedError(text, *text.partition(":")[0].split()[1:5:3])
    if message[:1] != kind or len(message) != 1 + wire.FIELDS[kind].size:
        raise SandboxError(f"a fork server sent {message[:40]!r} where {kind!r} was due")
    return wire.FIELDS[kind].unpack(message[1:])


@functools.cache
def _code(package: str) -> bytes:
    """The modules of a fork server in the order of their loading, as bytecode and as source."""
    modules = []
    for short in _MODULES:
        name, path = f"bubblet.{short}", f"{package}/{short.replace('.', '/')}"
        is_package = os.path.isdir(path)
        loader = SourceFileLoader(name, f"{path}/__init__.py" if is_package else f"{path}.py")
        parent = name if is_package else name.rpartition(".")[0]
        modules.append((name, parent, marshal.dumps(loader.get_code(name)), loader.get_data(loader.path)))
    return marshal.dumps((MAGIC_NUMBER, modules), 2)
