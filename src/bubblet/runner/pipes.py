"""Pipes that a fork of this process does not keep open.

A reader sees the end of a pipe only when every copy of its other end is closed. A trainer's forked worker
would hold a copy for as long as it lives.
"""

import functools
import os
import threading


class _Ends:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.open: set[int] = set()
        os.register_at_fork(
            before=self.lock.acquire, after_in_parent=self.lock.release, after_in_child=self._forget
        )

    def _forget(self) -> None:
        while self.open:
            os.close(self.open.pop())
        self.lock.release()


_ends = functools.cache(_Ends)


def open_pipe() -> tuple[int, int]:
    """The reading and the writing end. Close each with `close_end`."""
    with (ends := _ends()).lock:
        pipe = os.pipe()
        ends.open.update(pipe)
    return pipe


def close_end(fd: int) -> None:
    with (ends := _ends()).lock:
        ends.open.remove(fd)
        os.close(fd)
