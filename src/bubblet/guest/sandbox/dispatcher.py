"""A Sandbox's first process. It starts the interpreter and each command, and passes on what they print.

It runs none of the user's code, so it still answers when the interpreter does not.
"""

from __future__ import annotations

import _signal
import marshal
import os
import select
import time

from . import files, interpreter, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

_REST_SECONDS = 0.01  # between reads of what nobody waits for, so that a flood of it costs little


def main() -> NoReturn:
    for fd in range(wire.REQUESTS, wire.RESULTS + 1):
        os.set_inheritable(fd, False)
    dispatcher = _Dispatcher()
    _tell(wire.READY, os.getpid())
    while True:
        dispatcher.attend()


class _Dispatcher:
    def __init__(self) -> None:
        self.deaths, alarm = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        _signal.set_wakeup_fd(alarm, warn_on_full_buffer=False)
        _signal.signal(_signal.SIGCHLD, lambda *_: None)
        self.pipes: dict[int, tuple[int, int]] = {}  # whose each one is, and where its bytes go
        self.room: dict[int, int] = {}  # what the call may still send to each of those places
        self.inputs: dict[int, memoryview] = {}  # what the command has yet to read
        self.awaited = 0  # the process that the call is for
        self.interpreter = self.cells = self.marks = 0  # its pid, and the pipes to and from it
        self.is_new = False
        self.rested = 0.0

    def attend(self) -> None:
        """Wait for something to do, and do it."""
        resting = time.monotonic() < self.rested
        pipes = [fd for fd in self.pipes if self._is_relayed(fd) or not resting]
        ours = filter(None, (self.marks, self.deaths, wire.REQUESTS))
        readable, writable, _ = select.select(
            [*pipes, *ours], [*self.inputs], [], _REST_SECONDS if resting else None
        )
        for fd in writable:
            self._feed(fd)
        for fd in set(pipes).intersection(readable):
            self._relay(fd)
        if self.marks in readable:
            self._hear_interpreter()
        if self.deaths in readable:
            os.read(self.deaths, 4096)
        self._reap()
        if wire.REQUESTS in readable:
            method, *arguments = marshal.loads(wire.read_sized(wire.REQUESTS))
            try:
                getattr(self, method)(*arguments)
            except OSError as error:
                _tell(wire.FAILED, error.errno or 0)

    def run_code(self, code: bytes, room: dict[int, int]) -> None:
        for fd in self._pipes_of(self.interpreter):
            self._relay(fd)  # what came between calls belongs to neither
        if not self.interpreter:
            self._start_interpreter()
        self.awaited, self.room = self.interpreter, room
        try:  # noqa: SIM105
            wire.write_all(self.cells, wire.SIZE.pack(len(code)) + code)
        except BrokenPipeError:
            pass  # it has just died, which we shall hear of

    def run_command(
        self, argv: list[bytes], stdin: bytes, cwd: bytes, env: dict[bytes, bytes], room: dict[int, int]
    ) -> None:
        os.stat(os.path.join(cwd, b"."))
        self.awaited, (feed,) = self._start(
            lambda: _execute(argv, cwd, env), (None, wire.STDOUT, wire.STDERR)
        )
        os.set_blocking(feed, False)
        self.room, self.inputs[feed] = room, memoryview(stdin)

    def read_file(self, path: bytes, most_bytes: int) -> None:
        files.send_file(path, most_bytes)
        _tell(wire.RETURNED)

    def write_file(self, path: bytes, size: int, quota: int | None) -> None:
        files.receive_file(path, size, quota)
        _tell(wire.RETURNED)

    def signal(self, number: int, pids: list[int]) -> None:
        for pid in pids:
            try:  # noqa: SIM105
                os.kill(pid, number)
            except ProcessLookupError:
                pass

    def _start_interpreter(self) -> None:
        places = (None, wire.STDOUT, wire.STDERR, wire.RESULTS, wire.STATUS)
        self.interpreter, (self.cells,) = self._start(interpreter.main, places)
        self.marks, self.is_new = self.pipes.popitem()[0], True

    def _start(self, become: Callable[[], object], places: tuple[int | None, ...]) -> tuple[int, list[int]]:
        """Fork a child whose descriptors 0, 1 and so on are pipes, to `places` or, for None, from us."""
        ends: list[tuple[int, ...]] = []  # its own, and ours
        try:
            for place in places:
                ends.append(os.pipe()[:: -1 if place else 1])
            pid = os.fork()
        except OSError:
            for fd in sum(ends, ()):
                os.close(fd)
            raise
        if pid == 0:
            _leave([theirs for theirs, _ in ends], become)
        for number, (theirs, ours) in enumerate(ends):
            os.close(theirs)
            if place := places[number]:
                os.set_blocking(ours, False)
                self.pipes[ours] = pid, place
        return pid, [ours for _, ours in ends if ours not in self.pipes]

    def _pipes_of(self, pid: int) -> list[int]:
        return [fd for fd, (owner, _) in self.pipes.items() if owner == pid]

    def _is_relayed(self, fd: int) -> bool:
        owner, place = self.pipes[fd]
        return owner == self.awaited and self.room[place] > 0

    def _relay(self, fd: int) -> None:
        """Empty a pipe. One that nobody waits for is still read, or a background process would block."""
        try:
            chunk = os.read(fd, wire.CHUNK_BYTES)
        except BlockingIOError:
            return
        if not chunk:
            del self.pipes[fd]
            os.close(fd)
        elif self._is_relayed(fd):
            place = self.pipes[fd][1]
            wire.write_all(place, chunk[: self.room[place]])
            self.room[place] -= len(chunk)
        else:
            self.rested = time.monotonic() + _REST_SECONDS

    def _feed(self, fd: int) -> None:
        rest = self.inputs.pop(fd)
        try:
            rest = rest[os.write(fd, rest) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            rest = rest[:0]
        if rest:
            self.inputs[fd] = rest
        else:
            os.close(fd)

    def _hear_interpreter(self) -> None:
        if not (marks := os.read(self.marks, 2)):  # it can never answer again
            self.signal(_signal.SIGKILL, [self.interpreter])
        if self.awaited == self.interpreter and wire.STARTED in marks:
            _tell(wire.STARTED, self.interpreter, self.is_new)
            self.is_new = False
        if self.awaited == self.interpreter and wire.RETURNED in marks:
            self._finish(wire.RETURNED)

    def _reap(self) -> None:
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            if pid == self.awaited:
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                self._finish(wire.EXITED, code, usage.ru_maxrss)
            if pid == self.interpreter:
                os.close(self.cells)
                os.close(self.marks)
                self.interpreter = self.cells = self.marks = 0

    def _finish(self, kind: bytes, first: int = 0, second: int = 0) -> None:
        for fd in self._pipes_of(self.awaited):
            self._relay(fd)
        while self.inputs:
            os.close(self.inputs.popitem()[0])
        self.awaited = 0
        _tell(kind, first, second)


def _tell(kind: bytes, first: int = 0, second: int = 0) -> None:
    os.write(wire.STATUS, wire.RECORD.pack(kind, first, second))


def _leave(fds: list[int], become: Callable[[], object]) -> NoReturn:
    """In a child: keep only `fds`, as 0, 1, 2 and so on, and never return to the dispatcher's code."""
    try:
        os.setsid()  # so that a signal to its own group spares the others
        _signal.set_wakeup_fd(-1)
        _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
        for number, fd in enumerate(fds):
            os.dup2(fd, number, inheritable=number < 3)
        os.closerange(len(fds), os.sysconf("SC_OPEN_MAX"))
        become()
    finally:
        os._exit(1)


def _execute(argv: list[bytes], cwd: bytes, env: dict[bytes, bytes]) -> NoReturn:
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):  # Python ignores these, which a program would inherit
        _signal.signal(number, _signal.SIG_DFL)
    try:
        os.chdir(cwd)
        os.execvpe(argv[0], argv, {**os.environb, **env})
    except OSError as error:
        os.write(2, argv[0] + f": {error.strerror}\n".encode())
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does
