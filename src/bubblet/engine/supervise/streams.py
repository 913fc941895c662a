"""Keeping a program's output under a cap."""

import io
import os

from bubblet.engine.host.descriptors import Descriptors

_CHUNK_BYTES = 1 << 16


class Stream:
    """A pipe from the program, of which at most `limit` bytes are kept."""

    def __init__(self, limit: int, owned: Descriptors, *, for_other_user: bool) -> None:
        # We keep the writing end too, so that its closing does not wake us.
        self.reader, self.writer = ends = os.pipe()
        owned += ends
        os.set_blocking(self.reader, False)  # the program can open this end too, and empty it before we read
        if for_other_user:
            os.fchmod(self.writer, 0o666)  # or it could not open /dev/stdout
        self.content = io.BytesIO()  # hands its bytes over without a copy
        self.room = limit

    def drain(self) -> bool:
        """Read once. True if there may be more."""
        try:
            chunk = os.read(self.reader, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if self.room > 0:
            self.content.write(chunk[: self.room])
        self.room -= len(chunk)
        return self.room >= 0 and len(chunk) == _CHUNK_BYTES

    def finish(self) -> bytes:
        while self.drain():
            pass
        return self.content.getvalue()
