"""Pausing and stopping a loop from other threads, and the socket through which the observer does it."""

import contextlib
import functools
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

from bubblet.lab.record.folder import RunFolder

if TYPE_CHECKING:
    from bubblet.runner.sandbox import Sandbox

T = TypeVar("T")
_KILL_INTERVAL_SECONDS = 0.01


class Stopped(Exception):
    """Unwinds the loop once it has been told to stop."""


class Control:
    """The switch between the loop and whoever pauses or stops it."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.breach: str | None = None
        self._changed = threading.Condition()
        self._sandbox: Sandbox | None = None
        self._paused_at: float | None = None
        self._paused_seconds = 0.0

    @contextlib.contextmanager
    def governing(self, sandbox: "Sandbox") -> Iterator[None]:
        """Extend pauses and stops to the scripts in `sandbox`, in place of those in any other."""
        other = self._govern(sandbox)
        try:
            yield
        finally:
            self._govern(other)

    def _govern(self, sandbox: "Sandbox | None") -> "Sandbox | None":
        with self._changed:
            other, self._sandbox = self._sandbox, sandbox
            if sandbox and self._paused_at is not None:
                sandbox.pause()
            elif sandbox:
                sandbox.resume()
            return other

    def pause(self) -> None:
        with self._changed:
            if self._paused_at is None and self.reason is None:
                self._paused_at = time.monotonic()
                if self._sandbox:
                    self._sandbox.pause()

    def resume(self) -> None:
        with self._changed:
            if self._paused_at is not None:
                self._paused_seconds += time.monotonic() - self._paused_at
                self._paused_at = None
                if self._sandbox:
                    self._sandbox.resume()
                self._changed.notify_all()

    def stop(self, reason: str) -> None:
        """End the running script and the loop. The first reason stands."""
        with self._changed:
            self.reason = self.reason or reason
            self._changed.notify_all()
        threading.Thread(target=self._keep_killing, daemon=True).start()

    def _keep_killing(self) -> None:
        """Once is not enough: a script that had passed the gate may be about to start."""
        with self._changed:
            while self._sandbox:
                self._sandbox.kill()
                self._changed.wait(_KILL_INTERVAL_SECONDS)

    def alarm(self, what: str) -> None:
        """Stop for a breach, which outranks any other reason."""
        with self._changed:
            self.reason, self.breach = "breach", self.breach or what
            self.stop("breach")

    def clock(self) -> float:
        """Seconds that do not pass while the run is paused."""
        with self._changed:
            return (self._paused_at or time.monotonic()) - self._paused_seconds

    def gate(self, seconds: float = 0) -> None:
        """Wait that long, and then for as long as the run is paused. Raises `Stopped`."""
        with self._changed:
            self._changed.wait_for(lambda: self.reason, seconds)
            self._changed.wait_for(lambda: self.reason or self._paused_at is None)
            if self.reason:
                raise Stopped

    def abandoning(self, call: Callable[[], T]) -> T:
        """`call()`, in a thread that is left behind if the run stops first."""
        future: Future[T] = Future()

        def work() -> None:
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)
            with self._changed:
                self._changed.notify_all()

        threading.Thread(target=work, daemon=True).start()
        with self._changed:
            self._changed.wait_for(lambda: self.reason or future.done())
            if self.reason:
                raise Stopped
        return future.result()


@contextlib.contextmanager
def socket_address(folder: RunFolder) -> Iterator[str]:
    """A name for the run's socket that fits the kernel's 108 bytes, however deep the folder is."""
    descriptor = os.open(folder.path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/observer.sock"
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def listening(folder: RunFolder, control: Control) -> Iterator[None]:
    """Take the observer's pause, resume and kill, one a connection. The caller holds the folder's lock."""
    path = folder.path / "observer.sock"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with socket_address(folder) as address:
            listener.bind(address)
        listener.setblocking(True)  # whatever the default timeout is
        listener.listen()
        server = threading.Thread(target=_serve, args=(listener, control), daemon=True)
        server.start()
        try:
            yield
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            server.join()
            path.unlink(missing_ok=True)


def _serve(listener: socket.socket, control: Control) -> None:
    kill = functools.partial(control.stop, "killed")
    actions: dict[bytes, Callable[[], None]] = {
        b"pause": control.pause,
        b"resume": control.resume,
        b"kill": kill,
    }
    while True:
        try:
            connection, _ = listener.accept()
        except OSError:  # shut down
            return
        with connection, contextlib.suppress(OSError):
            connection.settimeout(1)
            if action := actions.get(connection.recv(16)):
                action()
                connection.send(b"done")
