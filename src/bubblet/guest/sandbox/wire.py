"""The pipes between the supervisor and the dispatcher, and what each carries."""

from __future__ import annotations

import os
from _struct import Struct

# The dispatcher's descriptors. The last three carry a call's bytes as they come.
REQUESTS, STATUS, STDOUT, STDERR, RESULTS = range(3, 8)

# A request is a size and a marshalled tuple: a method of the dispatcher, and its arguments. Only trusted code
# writes these. The content of a file follows its request.
SIZE = Struct("=I")

# A status is a kind and two numbers.
RECORD = Struct("=ciq")
READY = b"R"  # the dispatcher's pid
STARTED = b"S"  # the interpreter's pid, and whether it is new. From now on it can be interrupted
RETURNED = b"D"
EXITED = b"X"  # the exit status of the command or the interpreter, or minus its signal; its peak in KiB
FAILED = b"F"  # an errno

# A result is the sizes of a name and a content, and then both. Media types name parts of the last display.
PART = Struct("=BI")
VALUE, DISPLAY = "value", "display"
ERROR = ("name", "message", "traceback")

CHUNK_BYTES = 1 << 20


def read_exactly(fd: int, size: int) -> bytes:
    chunks = []
    while size:
        chunks.append(os.read(fd, min(size, CHUNK_BYTES)))
        if not chunks[-1]:
            raise EOFError
        size -= len(chunks[-1])
    return b"".join(chunks)


def read_sized(fd: int) -> bytes:
    return read_exactly(fd, *SIZE.unpack(read_exactly(fd, SIZE.size)))


def write_all(fd: int, content: bytes) -> None:
    rest = memoryview(content)
    while rest:
        rest = rest[os.write(fd, rest) :]
