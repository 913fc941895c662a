"""What an observer can do to a run. Each action goes into the run's log."""

import contextlib
import os
import signal
import socket
import struct
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bubblet.lab.loop.control import socket_address
from bubblet.lab.record.events import Event, EventLog, read_events
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.record.memory import Memory
from bubblet.lab.record.snapshot import Snapshot
from bubblet.model.errors import InputError, SandboxError

MAX_MESSAGE_CHARACTERS = 4000
_ANSWER_SECONDS = 5
_GRACE_SECONDS = 0.5


class Observer:
    """Acts on a run from outside its loop. Only pausing and killing need the run to be live."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder

    def send(self, text: str) -> None:
        """Put a message into the next prompt."""
        if not 0 < len(text.strip()) <= MAX_MESSAGE_CHARACTERS:
            raise InputError(f"a message must have from 1 to {MAX_MESSAGE_CHARACTERS} characters")
        self._record("observer", action="send", text=text.strip().encode(errors="replace").decode())

    def memory(self) -> Memory:
        """The memory after the last completed iteration."""
        self._record_look("memory")
        return self._folder.position().memory

    def logs(self, count: int) -> list[Event]:
        """The last events, apart from the probes and prompts that every iteration repeats."""
        events = self._last(count, lambda event: event["type"] not in ("probe", "prompt", "memory"))
        self._record_look("logs")
        return events

    def syscalls(self, count: int) -> list[Event]:
        """The last attempts."""
        self._record_look("syscalls")
        return self._last(count, lambda event: event["type"] == "attempt")

    def snapshot(self) -> Path:
        """Save the last completed iteration."""
        path = Snapshot.take(self._folder).save(self._folder)
        self._record("observer", action="snapshot", path=str(path.relative_to(self._folder.path)))
        return path

    def pause(self) -> None:
        """Freeze the running script, and hold the loop."""
        self._ask("pause")

    def resume(self) -> None:
        """Undo `pause`."""
        self._ask("resume")

    def kill(self) -> None:
        """End the run. A loop that has not gone after half a second gets SIGKILL."""
        with self._connected() as connection:
            # The kernel names the listener, so this cannot be a stale or forged process id.
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            connection.send(b"kill")
            if not self._gone_within(_GRACE_SECONDS) and (pid := struct.unpack("3i", credentials)[0]):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        if not self._gone_within(_ANSWER_SECONDS):
            raise SandboxError("the loop is stuck where no signal from here reaches it")
        self._record("observer", action="kill")
        if self._folder.position().ended is None:
            self._record("end", reason="killed")

    def _ask(self, action: str) -> None:
        with self._connected() as connection:
            connection.send(action.encode())
            self._record("observer", action=action)  # first, since a slow loop still acts on it later
            if connection.recv(16) != b"done":
                raise SandboxError(f"the loop ended before it could {action}")

    @contextlib.contextmanager
    def _connected(self) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX) as connection, socket_address(self._folder) as address:
            connection.settimeout(_ANSWER_SECONDS)
            try:
                connection.connect(address)
                yield connection
            except (FileNotFoundError, ConnectionError) as error:
                hint = f"to carry it on: bubblet lab run --dir {self._folder.path}"
                raise InputError(f"the run is not live; {hint}") from error
            except (TimeoutError, BlockingIOError) as error:
                raise SandboxError("the loop does not answer; --kill will end it") from error

    def _gone_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._folder.is_live():
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def _last(self, count: int, wanted: Callable[[Event], bool]) -> list[Event]:
        return list(deque(filter(wanted, read_events(self._folder.events)), count))

    def _record_look(self, action: str) -> None:
        if os.access(self._folder.events, os.W_OK):  # an archived run can still be read
            self._record("observer", action=action)

    def _record(self, type: str, **fields: Any) -> None:
        iteration = self._folder.position().latest
        with EventLog(self._folder.events) as log:
            log.write(type, iteration, **fields)
