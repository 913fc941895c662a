"""`events.jsonl`: appending to it, and reading it while it grows."""

import fcntl
import json
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

from bubblet.model.errors import InputError, SandboxError

VERSION = 1
LOG_NAME = "events.jsonl"
_REMEMBERED_EVENTS = 20_000

Event = dict[str, Any]
Warn = Callable[[str], object]


class EventLog:
    """Appends whole lines. The loop's threads and any number of observers may do so at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._file = path.open("a+b", buffering=0)
        except OSError as error:
            raise InputError(f"cannot write to {path}: {error.strerror}") from error
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, type: str, iteration: int, /, **fields: Any) -> Event:
        """Append one event, and return it."""
        event = {"type": type, "iteration": iteration, "time": round(time.time(), 3), **fields}
        line = json.dumps(event).replace("\x7f", "\\u007f").encode() + b"\n"
        with self._lock:
            fcntl.flock(self._file, fcntl.LOCK_EX)
            try:
                if self._ends_mid_line():  # a writer died; its half line must not spoil this one
                    line = b"\n" + line
                while line:
                    line = line[self._file.write(line) :]
            except OSError as error:
                raise SandboxError(f"cannot write to {self._path}: {error.strerror}") from error
            finally:
                fcntl.flock(self._file, fcntl.LOCK_UN)
        return event

    def _ends_mid_line(self) -> bool:
        size = os.fstat(self._file.fileno()).st_size
        return size > 0 and os.pread(self._file.fileno(), 1, size - 1) != b"\n"


class EventReader:
    """Reads a log a piece at a time, in bounded memory.

    `offset` is where the next line begins, and `event_offset` where the last event did. An event that stands
    twice, with the same time, is given once and counted in `repeats`.
    """

    def __init__(self, path: Path, warn: Warn | None = None, offset: int = 0) -> None:
        self._path = path
        self._warn = warn
        self.offset = self.event_offset = offset
        self.repeats = 0
        self._seen: OrderedDict[int, None] = OrderedDict()
        self._line = 0

    def new(self) -> Iterator[Event]:
        """The events written since the last call. A line still being written waits for the next."""
        try:
            file = self._path.open("rb")
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from error
        with file:
            file.seek(self.offset)
            for line in file:
                event = _parse(line)
                if event is None and not line.endswith(b"\n"):
                    return
                self.event_offset, self.offset = self.offset, self.offset + len(line)
                self._line += line.endswith(b"\n")
                if event is not None and "time" in event and self._is_repeat(line):
                    self.repeats += 1
                elif event is not None:
                    if event["type"] == "start":
                        check_version(event, self._path)
                    yield event
                elif line.strip() and self._warn:
                    self._warn(f"{self._path}, line {self._line}: not a whole event, so it is left out")

    def _is_repeat(self, line: bytes) -> bool:
        if (key := hash(line.strip())) in self._seen:
            return True
        self._seen[key] = None
        if len(self._seen) > _REMEMBERED_EVENTS:
            self._seen.popitem(last=False)
        return False


def read_events(path: Path, warn: Warn | None = None) -> Iterator[Event]:
    """Every whole event of a log."""
    return EventReader(path, warn).new()


def check_version(document: dict[str, Any], path: Path) -> None:
    """Refuse a log or snapshot that a later bubblet wrote."""
    if (version := document.get("version")) != VERSION:
        raise InputError(f"{path} has version {version!r} and this bubblet reads {VERSION}; upgrade bubblet")


def _parse(line: bytes) -> Event | None:
    try:
        event = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if isinstance(event, dict) and isinstance(event.get("type"), str) and type(event.get("iteration")) is int:
        return event
    return None
