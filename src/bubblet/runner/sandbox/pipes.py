"""The supervisor's ends of the pipes to a dispatcher. All that comes through is untrusted, and capped."""

import contextlib
import fcntl
import marshal
import os
import select
from collections import deque
from collections.abc import Callable, Mapping
from functools import partial

from bubblet.engine.supervise.watch import Watch
from bubblet.guest.sandbox import wire
from bubblet.runner.pipes import close_end, open_pipe

_OUTPUTS = (wire.STDOUT, wire.STDERR, wire.RESULTS)
_SET_PIPE_SIZE, _USUAL_PIPE_BYTES = 1031, 64 << 10
_PLAIN_MARSHAL = 2  # which every Python reads
_ENDINGS = {wire.RETURNED: range(1), wire.EXITED: range(-64, 256), wire.FAILED: range(1, 256)}


class Pipes:
    """One call at a time. `on_breach` is called if the other side sends what no dispatcher would."""

    def __init__(self, watch: Watch, on_breach: Callable[[], None]) -> None:
        self._watch, self._on_breach = watch, on_breach
        self._ours: dict[int, int] = {}
        self.theirs: list[int] = []  # kept open too, so that a pipe's closing never wakes or signals us
        self._outbox: deque[memoryview] = deque()
        self._widened: set[int] = set()
        self.held_up = False  # set whenever a full pipe may have made the other side wait for us
        self.dispatcher = 0  # its pid, once it is ready
        self.begin({})
        for place in (wire.REQUESTS, wire.STATUS, *_OUTPUTS):
            ours, theirs = open_pipe()[:: -1 if place == wire.REQUESTS else 1]
            watch.on_close(partial(close_end, ours))
            watch.on_close(partial(close_end, theirs))
            os.set_blocking(ours, False)
            self._ours[place] = ours
            self.theirs.append(theirs)
        watch.add(self._ours[wire.STATUS], self._on_status)
        for place in _OUTPUTS:
            watch.add(self._ours[place], partial(self._on_output, place))

    def begin(self, room: Mapping[int, int]) -> None:
        """Expect a new call, which may send so many bytes to each place."""
        self._room = dict.fromkeys(_OUTPUTS, 0) | dict(room)
        self.received = {place: bytearray() for place in _OUTPUTS}
        self.started: tuple[int, int] | None = None
        self.ending: tuple[bytes, int, int] | None = None

    def finish(self) -> dict[int, bytes]:
        """What the call has sent. Nothing more may come until the next."""
        for place in _OUTPUTS:
            self._on_output(place, select.POLLIN)
        while self._widened:
            _resize(self._widened.pop(), _USUAL_PIPE_BYTES)
        received = {place: bytes(content) for place, content in self.received.items()}
        self.received, self._room = {place: bytearray() for place in _OUTPUTS}, dict.fromkeys(_OUTPUTS, 0)
        return received

    def request(self, *request: object, then: bytes = b"") -> None:
        """Send a request, and `then` after it, as fast as the dispatcher reads."""
        encoded = marshal.dumps(request, _PLAIN_MARSHAL)  # type: ignore[arg-type]
        self._outbox += map(memoryview, (wire.SIZE.pack(len(encoded)) + encoded, then))
        self._on_writable(select.POLLOUT)

    def _on_writable(self, _: int) -> None:
        fd = self._ours[wire.REQUESTS]
        try:
            while self._outbox:
                self._outbox[0] = self._outbox[0][os.write(fd, self._outbox[0]) :]
                if self._outbox[0]:
                    raise BlockingIOError
                self._outbox.popleft()
        except BlockingIOError:
            self._note_full(fd)
            self._watch.add(fd, self._on_writable, select.POLLOUT)
        else:
            self._watch.remove(fd)

    def _on_output(self, place: int, _: int) -> None:
        chunk = self._read(place, wire.CHUNK_BYTES)
        if len(chunk) >= _USUAL_PIPE_BYTES // 2:
            self._note_full(self._ours[place])
        if len(self.received[place]) + len(chunk) > self._room[place]:
            self._breach()
        else:
            self.received[place] += chunk

    def _on_status(self, _: int) -> None:
        if not (record := self._read(wire.STATUS, wire.RECORD.size)):
            return
        kind, first, second = wire.RECORD.unpack(record.ljust(wire.RECORD.size, b"\xff"))
        if kind == wire.READY and not self.dispatcher and first > 0:
            self.dispatcher = first
        elif kind == wire.STARTED and not (self.started or self.ending) and first > 0:
            self.started = first, second
        elif first in _ENDINGS.get(kind, ()) and second >= 0 and not self.ending:
            self.ending = kind, first, second
        else:
            self._breach()

    def _note_full(self, fd: int) -> None:
        """Widen a pipe for the rest of the call. On a busy host, each refill waits twice for a core."""
        self.held_up = True
        if fd not in self._widened:
            self._widened.add(fd)
            _resize(fd, wire.CHUNK_BYTES)

    def _read(self, place: int, most_bytes: int) -> bytes:
        try:
            return os.read(self._ours[place], most_bytes)
        except BlockingIOError:
            return b""

    def _breach(self) -> None:
        for fd in self._ours.values():
            self._watch.remove(fd)
        self._on_breach()


def _resize(fd: int, size_bytes: int) -> None:
    with contextlib.suppress(OSError):  # a user has only so much room for pipes, and any size works
        fcntl.fcntl(fd, _SET_PIPE_SIZE, size_bytes)
