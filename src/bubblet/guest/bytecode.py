"""Compiling a script once for all its cases.

They share a file in memory. The first fills and seals it, and each closes it before its program starts, so
no program can write to it. All this runs confined, and neither the server nor the supervisor reads the file.
"""

from __future__ import annotations

import ctypes
import os
import sys
from _io import StringIO
from marshal import dumps, loads
from os import SEEK_END, close, lseek, pread
from time import process_time
from types import CodeType

_fcntl = ctypes.CDLL(None).fcntl
_ADD_SEALS, _GET_SEALS, _ALL_SEALS = 1033, 1034, 0xF
_LARGEST_BYTES = 1 << 20
_LONGEST_SECONDS = 0.005  # any more, and which case had to compile could decide an outcome


def code_of(path: str, shared: int) -> CodeType:
    """The script's code. `shared` is the descriptor of that file, or 0 if there is none."""
    if not shared:
        return _compile(path)
    try:
        if _fcntl(shared, _GET_SEALS) == _ALL_SEALS:
            code: CodeType = loads(pread(shared, lseek(shared, 0, SEEK_END), 0))
            return code
        sys.stderr = warnings = StringIO()
        started = process_time()
        try:
            code = _compile(path)
        finally:
            sys.stderr = sys.__stderr__
            print(warnings.getvalue(), end="", file=sys.stderr)
        # Each case must print the warnings, and loading may reorder a set.
        if process_time() - started < _LONGEST_SECONDS and not (warnings.tell() or _has_set(code)):
            _share(code, shared)
        return code
    finally:
        close(shared)


def _compile(path: str) -> CodeType:
    fd = os.open(path, os.O_RDONLY)
    source = pread(fd, lseek(fd, 0, SEEK_END), 0)
    close(fd)
    return compile(source, path, "exec", 0, True)


def _has_set(code: CodeType) -> bool:
    pending = [code]
    for each in pending:
        if frozenset in map(type, each.co_consts):
            return True
        pending += [constant for constant in each.co_consts if type(constant) is CodeType]
    return False


def _share(code: CodeType, shared: int) -> None:
    try:
        content = dumps(code)
        if len(content) <= _LARGEST_BYTES and os.pwrite(shared, content, 0) == len(content):
            _fcntl(shared, _ADD_SEALS, _ALL_SEALS)
    except (OSError, ValueError, MemoryError):
        pass  # past a limit, or too deeply nested: the next case compiles for itself
