"""Making the system calls that `case.confine` has planned, in the process that is to become the program.

`perform.c` does the same where a compiler has built it. Neither decides anything.
Functions are imported by name, since in a fresh fork each lookup of an attribute copies pages.
"""

from __future__ import annotations

import ctypes
from ctypes import get_errno
from errno import EIO, ENOMEM
from marshal import loads
from os import _exit, write

from bubblet.guest.warm import run

from .kernel import NUMBER_OF
from .wire import (
    CALL,
    CALL_FAILED,
    FIELDS,
    FIRST_DESCRIPTOR_WORD,
    IMAGE,
    IMAGE_ADDRESS,
    LARGEST_IMAGE_BYTES,
    REPORT_FD,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    Perform = Callable[[bytes, int, int], object]

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.argtypes, _syscall.restype = [ctypes.c_long] * 7, ctypes.c_long
_MMAP, _READ_AND_WRITE, _PRIVATE_AND_EXACTLY_HERE = NUMBER_OF["mmap"], 3, 0x100002
_image = memoryview((ctypes.c_char * LARGEST_IMAGE_BYTES).from_address(IMAGE_ADDRESS)).cast("B")
_words = _image.cast("i")


def perform(descriptors: bytes, descriptor_bytes: int, image_bytes: int) -> None:
    """Map the list from the first of `descriptors`, and make its calls. Returns only if all succeed."""
    fd = int.from_bytes(descriptors[:4], "little")
    if _syscall(_MMAP, IMAGE_ADDRESS, image_bytes, _READ_AND_WRITE, _PRIVATE_AND_EXACTLY_HERE, fd, 0) < 0:
        _fail(-1, get_errno())
    _image[4 * FIRST_DESCRIPTOR_WORD : 4 * FIRST_DESCRIPTOR_WORD + descriptor_bytes] = descriptors
    start, count, _ = IMAGE.unpack_from(_image)
    calls = CALL.iter_unpack(_image[start : start + count * CALL.size])
    for index, (number, a, b, c, d, e, f, first, second, into, expected) in enumerate(calls):
        result = _syscall(number, _words[first] if first else a, _words[second] if second else b, c, d, e, f)
        if result < 0 or 0 <= expected != result:
            _fail(index, get_errno() if result < 0 else EIO)
        _words[into] = result


def _fail(index: int, error: int) -> NoReturn:
    try:
        write(REPORT_FD, CALL_FAILED + FIELDS[CALL_FAILED].pack(index, error))
    finally:
        _exit(126)


def child_main(performer: Perform, descriptors: bytes, image_bytes: int) -> NoReturn:
    """Confine, then become the program. A call that fails is reported, and the program never starts."""
    status = 1
    try:
        try:
            performer(descriptors, len(descriptors), image_bytes)
        except BaseException as error:
            _fail(-1, ENOMEM if isinstance(error, MemoryError) else EIO)
        status = run(*loads(_image[IMAGE.unpack_from(_image)[2] : image_bytes]))
    finally:
        _exit(status)
