"""A case's scratch from outside: how full it is, and emptying it for the next."""

import os

from bubblet.engine.host.folders import empty_folder
from bubblet.engine.policy.jobs import Job, Place
from bubblet.engine.supervise.calls import Call
from bubblet.engine.supervise.procfs import Processes


class Scratch:
    """A folder of the host's, which the case can only read."""

    emulated: tuple[str, ...] = ()

    def __init__(self, place: Place) -> None:
        self.place = place
        self.used_bytes = self.sockets = 0

    def measure(self, job: Job, folders: list[int], processes: Processes | None) -> tuple[bool, bool]:
        """Whether it is full, and whether only a kill keeps the case from going further."""
        return False, False

    def emulate(self, call: Call) -> int:
        raise NotImplementedError

    def clear(self) -> None:
        self.used_bytes = self.sockets = 0
        empty_folder(os.path.dirname(self.place.scratch))


class TmpfsScratch(Scratch):
    """A mount of the case's own. The kernel bounds it, and it goes with the case."""

    def measure(self, job: Job, folders: list[int], processes: Processes | None) -> tuple[bool, bool]:
        spaces = [os.fstatvfs(fd) for fd in folders]
        self.used_bytes = sum([(space.f_blocks - space.f_bfree) * space.f_frsize for space in spaces])
        return not all(space.f_bfree and space.f_ffree for space in spaces), False

    def clear(self) -> None:
        self.used_bytes = 0
