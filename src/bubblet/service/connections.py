"""Connections that stall, and how many there may be. uvicorn bounds neither."""

import asyncio
import resource
import time
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bubblet.service.logs import log

PATIENCE_SECONDS = 45
_LEAST_PROGRESS_BYTES = 16 << 10  # of a body, within the patience; a trickle counts as a stall
_LARGEST_HEAD_BYTES = 256 << 10


def room_for_connections(wanted: int) -> int:
    """Add descriptors for that many to this process's limit, and say how many there is room for.

    Half of the hard limit is always left for running programs.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = min(wanted, hard // 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(soft + 2 * most, hard), hard))
    return most


class Connections:
    """Every open connection. One is *awaited* while the next move is its peer's, and not ours."""

    def __init__(self, most: int, patience_seconds: float = PATIENCE_SECONDS) -> None:
        self.most = most
        self.patience_seconds = patience_seconds
        self._open: set[Connection] = set()
        self._awaited: dict[Connection, float] = {}  # since when, longest first
        self._turned_away = 0

    def protocol(self, **arguments: Any) -> "Connection":
        """What uvicorn calls for each new connection."""
        return Connection(self, **arguments)

    def admit(self, connection: "Connection") -> bool:
        """At the cap, the longest awaited makes room, so that idle connections cannot keep callers out."""
        if len(self._open) >= self.most:
            self._turned_away += 1
            if not self._awaited:
                return False
            self.drop(next(iter(self._awaited)))
        self._open.add(connection)
        self.wait_for(connection)
        return True

    def wait_for(self, connection: "Connection") -> None:
        """Start the connection's patience afresh."""
        self.stop_waiting_for(connection)
        if connection in self._open:
            self._awaited[connection] = time.monotonic()

    def stop_waiting_for(self, connection: "Connection") -> None:
        self._awaited.pop(connection, None)

    def forget(self, connection: "Connection") -> None:
        self.stop_waiting_for(connection)
        self._open.discard(connection)

    def drop(self, connection: "Connection") -> None:
        self.forget(connection)
        connection.transport.abort()  # `close` would wait until the peer has read what is left

    async def watch(self) -> None:
        """Drop each connection whose patience has run out, until cancelled."""
        while True:
            await asyncio.sleep(self.patience_seconds / 10)
            overdue = time.monotonic() - self.patience_seconds
            for connection, since in list(self._awaited.items()):
                if connection.has_read_more():
                    self.wait_for(connection)
                elif since < overdue:
                    self.drop(connection)
            if self._turned_away:
                log("connections", most=self.most, turned_away=self._turned_away)
                self._turned_away = 0


class Connection(HttpToolsProtocol):
    """uvicorn's protocol, which also tells `Connections` whose move it is."""

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._all = connections
        self._in_head = True
        self._head_bytes = self._body_bytes = self._unsent_bytes = 0
        self._unanswered = 0  # whole requests less whole answers; below zero after an early refusal

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not self._all.admit(self):
            self._refuse("503 Service Unavailable", "unavailable", "the service has too many connections")

    def connection_lost(self, exc: Exception | None) -> None:
        self._all.forget(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data) * self._in_head
        super().data_received(data)
        if self._head_bytes > _LARGEST_HEAD_BYTES and not self.transport.is_closing():
            self._refuse("431 Request Header Fields Too Large", "too_large", "the headers are too large")

    def on_headers_complete(self) -> None:
        self._in_head, self._head_bytes = False, 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self._body_bytes += len(body)
        if self._body_bytes >= _LEAST_PROGRESS_BYTES:
            self._note_move()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._in_head = True
        self._unanswered += 1
        self._note_move()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unanswered -= 1
        self._note_move()

    def _note_move(self) -> None:
        self._body_bytes, self._unsent_bytes = 0, self.transport.get_write_buffer_size()
        if self._unanswered > 0 and not self._unsent_bytes:
            self._all.stop_waiting_for(self)
        else:
            self._all.wait_for(self)

    def has_read_more(self) -> bool:
        """Whether the peer has taken more of its answer since this last said so."""
        unsent = self.transport.get_write_buffer_size()
        if progress := self._unsent_bytes - unsent >= _LEAST_PROGRESS_BYTES:
            self._unsent_bytes = unsent
        return progress

    def _refuse(self, status: str, code: str, message: str) -> None:
        body = f'{{"error": "{message}", "code": "{code}"}}'
        headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nretry-after: 1"
        self.transport.write(f"HTTP/1.1 {status}\r\n{headers}\r\nconnection: close\r\n\r\n{body}".encode())
        self.transport.close()
