"""The fork server: forks one process per case, and answers when every process of that case is dead.

A fork inherits even freed memory, so the server only passes descriptors on. It never reads a plan, a
program, an input or an output.
"""

from __future__ import annotations

import _signal
import ctypes
import marshal
import os
import select
import time
from _socket import AF_UNIX, MSG_DONTWAIT, socket
from _struct import Struct

from . import kernel as k
from . import warm, wire
from .case import bequeath, child_main

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .plans import Settings

_SIGNALS = {wire.KILL: _signal.SIGKILL, wire.STOP: _signal.SIGSTOP, wire.CONTINUE: _signal.SIGCONT}
_PATIENCE_SECONDS = 30
_TIME = Struct("d")


def resume() -> NoReturn:
    """Where a warm server carries on, after the launcher has become the submission's interpreter."""
    settings = marshal.loads(os.pread(wire.SETTINGS_FD, os.fstat(wire.SETTINGS_FD).st_size, 0))
    serve(settings, socket(fileno=wire.CONTROL_FD))


def serve(settings: Settings, control: socket) -> NoReturn:
    """Run cases until the supervisor hangs up or dies. Our exit then takes any running case with it."""
    try:
        server = _Server(settings, control)
        control.send(wire.STARTED)
        while True:
            server.events.poll()
            message, fds = server.listen()
            if message[:1] == wire.RUN:  # anything else came too late for the case it was meant for
                server.run_case(message[1], fds)
    except Exception as error:
        control.send(wire.failure(error, "serve"))
    finally:
        os._exit(1)


def pin(core: int) -> None:
    """A fork that wakes on another core costs a third more. This is no wall, so it may fail."""
    try:  # noqa: SIM105
        os.sched_setaffinity(0, [core])
    except OSError:
        pass  # the host has taken that core away since


class _Server:
    def __init__(self, settings: Settings, control: socket) -> None:
        self.settings, self.control = settings, control
        self.inheritance = bequeath(settings)
        os.close(wire.PACKAGE_FD)
        os.close(wire.SETTINGS_FD)
        self.events = select.poll()
        self.events.register(wire.CONTROL_FD, select.POLLIN)
        # The supervisor's pidfd, since a fork of it may keep the socket open after it has died.
        self.events.register(wire.SUPERVISOR_FD, select.POLLIN)
        self.done = ctypes.create_string_buffer(wire.DONE, 1 + wire.FIELDS[wire.DONE].size)
        self.blank = self.done.raw
        self.status, self.usage = ctypes.byref(self.done, 16), ctypes.byref(self.done, 24)
        if settings["root"]:
            self.sleeper = k.sleeper(_signal.SIGCHLD)
            self.pid_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
            self.sockets = os.open("/proc/self/net/unix", os.O_RDONLY)
            self.heading_bytes = len(os.read(self.sockets, 4096))
        pin(settings["core"])
        if settings["python"]:
            warm.prepare(settings["script"], settings["preload"], settings["modules"])
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # a case's init must have no handler
        k.prctl(k.PR_SET_DUMPABLE, 0)  # and its memory, which is ours, must be closed to the case

    def listen(self) -> tuple[bytes, list[int]]:
        """The message that is waiting. If we were woken and none is, the supervisor is gone."""
        try:
            message, fds = wire.receive(self.control, MSG_DONTWAIT)
        except BlockingIOError:
            os._exit(0)
        if not message:
            os._exit(0)
        return message, fds

    def run_case(self, cgroups: int, fds: list[int]) -> None:
        init = self.start_init()
        program = os.fork()
        if program == 0:
            child_main(self.inheritance, fds[:cgroups], fds[cgroups:])
        for fd in fds:
            os.close(fd)
        self.wait_for(program, everyone=bool(init))
        _TIME.pack_into(self.done, 8, time.monotonic())
        k.wait4(program, self.status, self.usage)
        if init:
            os.kill(init, _signal.SIGKILL)
            os.waitpid(init, 0)  # the kernel lets an init go only when its namespace is empty
            self.collect_sockets()
        self.control.send(self.done)
        self.done.raw = self.blank  # or the next case could read this one's status

    def start_init(self) -> int:
        """Give our next child a fresh PID namespace, in which it is not PID 1. 0 if there are none."""
        if not self.settings["root"]:
            return 0
        k.setns(self.pid_namespace, k.CLONE_NEWPID)  # back from the last case's
        k.unshare(k.CLONE_NEWPID)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # inherited, so the kernel reaps its orphans
        init = k.clone(self.sleeper)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        return init

    def collect_sockets(self) -> None:
        """Sockets that were sent to each other outlive their processes, with their names and any file sent
        along, until the kernel next looks for such cycles. It does that when any Unix socket is closed."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while os.pread(self.sockets, self.heading_bytes + 1, 0)[self.heading_bytes :]:  # reads no name
            if time.monotonic() > deadline:
                raise TimeoutError("a dead case's sockets are still there")
            socket(AF_UNIX).close()
            time.sleep(0.001)

    def wait_for(self, program: int, *, everyone: bool) -> None:
        """Pass the supervisor's signals on until the program has ended."""
        # From PID 1, -1 means the rest of its namespace. From anywhere else it would mean the host.
        target = -1 if everyone and os.getpid() == 1 else program
        pidfd = os.pidfd_open(program)
        self.events.register(pidfd, select.POLLIN)
        while pidfd not in dict(self.events.poll()):
            os.kill(target, _SIGNALS[self.listen()[0]])
        self.events.unregister(pidfd)
        os.close(pidfd)
