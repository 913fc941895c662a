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
from _socket import MSG_DONTWAIT, socket
from _struct import Struct

from bubblet.guest.warm import prepare

from . import kernel as k
from . import landlock, wire
from .perform import child_main, perform
from .root import mount_volumes
from .tracer import Tracer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from .perform import Perform
    from .plans import Settings

_SIGNALS = {wire.KILL: _signal.SIGKILL, wire.STOP: _signal.SIGSTOP, wire.CONTINUE: _signal.SIGCONT}
_TIME = Struct("d")


def read_settings() -> Settings:
    settings: Settings = marshal.loads(os.pread(wire.SETTINGS_FD, os.fstat(wire.SETTINGS_FD).st_size, 0))
    return settings


def main() -> NoReturn:
    """Where a warm server carries on, after the launcher has become the submission's interpreter."""
    serve(read_settings(), socket(fileno=wire.CONTROL_FD))


def serve(settings: Settings, control: socket) -> NoReturn:
    """Run cases until the supervisor hangs up or dies. Our exit then takes any running case with it."""
    try:
        server = _Server(settings, control)
        control.send(greeting())
        while True:
            server.events.poll()
            message, fds = server.listen()
            if message[:1] == wire.RUN:
                server.run_case(fds, *wire.FIELDS[wire.RUN].unpack_from(message, 1))
            elif message == wire.NATIVE:
                server.load_native(*fds)
            elif message == wire.RENEW:
                server.renew()
            elif message == wire.SPLIT:  # anything else came too late for the case it was meant for
                server.split(fds)
    except Exception as error:
        control.send(wire.failure(error, "serve", "run_case"))
    finally:
        os._exit(1)


def greeting() -> bytes:
    try:
        os.lockf(-1, os.F_TLOCK, 0)  # only an inert lock can be taken on no file
    except OSError:
        return wire.STARTED + wire.FIELDS[wire.STARTED].pack(False)
    return wire.STARTED + wire.FIELDS[wire.STARTED].pack(True)


def pin(core: int) -> None:
    """A fork that wakes on another core costs a third more. This is no wall, so it may fail."""
    try:  # noqa: SIM105
        os.sched_setaffinity(0, [core])
    except OSError:
        pass  # the host has taken that core away since


def take_scratch(settings: Settings) -> None:
    """Give what we import a home to write in, as it would have in a case. No case sees what it leaves."""
    if settings["root"]:
        k.mount(b"tmpfs", os.fsencode(settings["scratch"]), b"tmpfs", k.MS_NOSUID | k.MS_NODEV, b"size=16m")
    for folder in settings["scratch_folders"]:
        os.mkdir(folder)
    for link, target in settings["scratch_links"]:
        os.symlink(target, link)
    os.chdir(os.path.dirname(settings["script"]))


class _Server:
    def __init__(self, settings: Settings, control: socket) -> None:
        self.settings, self.control = settings, control
        self.perform: Perform = perform
        self.spawn: Callable[[bytes, int, int], int] | None = None
        os.set_inheritable(wire.REPORT_FD, False)
        self.open_paths()
        os.close(wire.CODE_FD)
        os.close(wire.SETTINGS_FD)
        self.events = select.poll()
        self.events.register(wire.CONTROL_FD, select.POLLIN)
        # The supervisor's pidfd, since a fork of it may keep the socket open after it has died.
        self.events.register(wire.SUPERVISOR_FD, select.POLLIN)
        self.done = ctypes.create_string_buffer(wire.DONE, 1 + wire.FIELDS[wire.DONE].size)
        self.blank = self.done.raw
        self.status, self.usage = ctypes.byref(self.done, 16), ctypes.byref(self.done, 24)
        self.tracer = Tracer() if settings["traced"] else None
        self.sockets = 0
        if settings["root"]:
            self.sleeper = k.sleeper(_signal.SIGCHLD)
            self.pid_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
            self.sockets = os.open("/proc/self/net/unix", os.O_RDONLY)
            self.heading_bytes = len(os.read(self.sockets, 4096))
        if settings["preload"]:
            take_scratch(settings)
        warm = settings["script"], settings["workspace"], settings["preload"], settings["modules"]
        self.fork = os.fork if settings["python"] and prepare(*warm) else k.fork
        pin(settings["core"])  # after the imports, which may count the cores
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # a case's init must have no handler
        k.prctl(k.PR_SET_DUMPABLE, 0)  # and its memory, which is ours, must be closed to the case

    def open_paths(self) -> None:
        settings = self.settings
        if settings["root"]:
            mount_volumes(settings["root"], settings["user"])
        if settings["landlock_abi"]:
            landlock.open_paths(settings["paths"], later=("/proc", settings["scratch"]))

    def listen(self) -> tuple[bytes, list[int]]:
        """The message that is waiting. If we were woken and none is, the supervisor is gone."""
        try:
            message, fds = wire.receive(self.control, MSG_DONTWAIT)
        except BlockingIOError:
            os._exit(0)
        if not message:
            os._exit(0)
        return message, fds

    def load_native(self, fd: int) -> None:
        try:
            library = ctypes.PyDLL(f"/proc/self/fd/{fd}", use_errno=True)
            self.perform, self.spawn = library.perform, library.spawn
        except OSError:
            pass  # the host forbids code in a file in memory, so Python goes on making the same calls
        os.close(fd)

    def run_case(self, fds: list[int], image_bytes: int, most_tasks: int, borrows_memory: bool) -> None:
        init, descriptors = self.start_init(), wire.DESCRIPTORS[len(fds)].pack(*fds)
        if borrows_memory and self.spawn:
            program = k.checked("vfork", self.spawn(descriptors, len(descriptors), image_bytes))
        elif (program := self.tracer.trace(self.fork, most_tasks) if self.tracer else self.fork()) == 0:
            child_main(self.perform, descriptors, image_bytes)
        for fd in fds:
            os.close(fd)
        self.wait_for(program, init)
        _TIME.pack_into(self.done, 8, time.monotonic())
        k.wait4(program, self.status, self.usage)
        self.end_the_rest(init)
        self.collect_sockets()
        self.control.send(self.done)
        self.done.raw = self.blank  # or the next case could read this one's status

    def split(self, channels: list[int]) -> None:
        """Fork a second server, whose cases run beside ours and share our mounts."""
        self.new_pid_namespace()
        if os.fork() == 0:
            for number, fd in enumerate(channels, wire.CONTROL_FD):
                os.dup2(fd, number, inheritable=False)
            self.pid_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
            self.sockets = 0  # the network is shared too, so it need not fall empty
            self.control.send(greeting())
        for fd in channels:
            os.close(fd)

    def renew(self) -> None:
        """End the servers that we forked, with all their cases. Then take new volumes."""
        if not (root := self.settings["root"]) or os.getpid() != 1:
            raise RuntimeError("only PID 1 of a namespace may do that")  # -1 would mean the host
        try:
            os.kill(-1, _signal.SIGKILL)
            while True:
                os.wait()
        except (ProcessLookupError, ChildProcessError):
            pass
        for volume in root["volumes"]:
            k.detach(os.fsencode(volume))
        self.open_paths()
        self.control.send(greeting())

    def new_pid_namespace(self) -> None:
        k.setns(self.pid_namespace, k.CLONE_NEWPID)  # back from the last one
        k.unshare(k.CLONE_NEWPID)

    def start_init(self) -> int:
        """Give our next child a fresh PID namespace, in which it is not PID 1. 0 if there are none."""
        if not self.settings["root"]:
            return 0
        self.new_pid_namespace()
        _signal.signal(_signal.SIGCHLD, _signal.SIG_IGN)  # inherited, so the kernel reaps its orphans
        init = k.clone(self.sleeper)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        return init

    def wait_for(self, program: int, init: int) -> None:
        """Pass the supervisor's signals on until the program has ended."""
        tracer = self.tracer
        news = tracer.events if tracer else k.syscall("pidfd_open", program, 0)
        self.events.register(news, select.POLLIN)
        while not (tracer and tracer.attend(program)):
            ready = dict(self.events.poll())
            if ready.pop(news, 0) and not tracer:
                os.close(news)
                break
            if ready:
                self.pass_on(_SIGNALS[self.listen()[0]], program, init)
        self.events.unregister(news)

    def pass_on(self, number: int, program: int, init: int) -> None:
        if self.tracer:
            self.tracer.signal_all(number)
        elif number == _signal.SIGKILL:
            os.kill(init or program, number)
        else:  # from PID 1, -1 means the rest of its namespace. From anywhere else it would mean the host
            os.kill(-1 if init and os.getpid() == 1 else program, number)

    def end_the_rest(self, init: int) -> None:
        """The kernel kills a PID namespace with its init, and lets the init go only when it is empty."""
        if init:
            os.kill(init, _signal.SIGKILL)
        if self.tracer:
            self.tracer.finish(init)
        elif init:
            os.waitpid(init, 0)

    def collect_sockets(self) -> None:
        if self.sockets:
            k.collect_sockets(self.sockets, self.heading_bytes)
