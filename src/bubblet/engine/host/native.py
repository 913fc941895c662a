"""Building `confine/perform.c` with the host's compiler, if it has one. Cases start sooner with it."""

import os
import threading
from contextlib import suppress

from bubblet.engine.confine import wire
from bubblet.engine.host.commands import Child
from bubblet.engine.host.descriptors import Descriptors, memory_file, sealed_file
from bubblet.model.errors import HostError

_COMPILER = "/usr/bin/cc"
# A linker looks for some libraries in its working folder, which may be anybody's. So it gets neither.
_IN_THE_ROOT = ("/bin/sh", "-c", 'cd / && exec "$@"', "sh")
_OPTIONS = ("-O1", "-shared", "-fPIC", "-pipe", "-nostdlib", "-Wl,-z,now")
_SOURCE = os.path.abspath(f"{wire.__file__}/../perform.c")
_WORTH_BUILDING = 200  # jobs. Building costs about as much as is saved on a hundred
_PATIENCE_SECONDS = 60


class NativeCode:
    """One engine's copy, in a sealed file in memory. It is never read from a disk, where it could be changed.

    BUBBLET_NATIVE=0 does without it. BUBBLET_NATIVE=1 builds it for the first job, and fails if it cannot.
    """

    def __init__(self) -> None:
        self.fd: int | None = None
        self._setting = os.environ.get("BUBBLET_NATIVE")
        self._jobs_left = {"0": float("inf"), "1": 0}.get(self._setting or "", _WORTH_BUILDING)
        self._building = threading.Lock()

    def count_job(self) -> None:
        self._jobs_left -= 1
        if self._jobs_left < 0:
            self.build()

    def build(self) -> None:
        """Try once, unless it is turned off. Other threads go on without it meanwhile."""
        if self._setting != "0" and self._building.acquire(blocking=False):
            with suppress(OSError):
                self.fd = _compile()
            if self.fd is None and self._setting == "1":
                raise HostError(f"BUBBLET_NATIVE=1 needs {_COMPILER} and the C library's headers")

    def close(self) -> None:
        fd, self.fd = self.fd, None
        if fd is not None:
            os.close(fd)


def _compile() -> int | None:
    names = ("REPORT_FD", "IMAGE_ADDRESS", "FIRST_DESCRIPTOR_WORD")
    values = [f"-D{name}={getattr(wire, name)}" for name in names] + [f"-DCALL_FAILED={wire.CALL_FAILED[0]}"]
    with Descriptors() as opened:
        said, made = opened.add(memory_file()), opened.add(memory_file())
        command = [*_IN_THE_ROOT, _COMPILER, *_OPTIONS, *values, _SOURCE, "-o", "/proc/self/fd/3"]
        if Child(command, {"PATH": os.defpath}, {0: said, 1: said, 2: said, 3: made}).wait(_PATIENCE_SECONDS):
            return None
        library = os.pread(made, os.fstat(made).st_size, 0)
    return sealed_file([library]) if library else None
