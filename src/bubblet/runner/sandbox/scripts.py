"""A Sandbox's scripts. Each is a job of its own, and none of its processes outlives it."""

import functools
import threading
from collections.abc import Callable

from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.calls import Observer
from bubblet.engine.supervise.watch import Watch
from bubblet.model import MIB, Case, Limits, Outcome
from bubblet.model.attempts import Attempt, Trace
from bubblet.model.errors import BubbletError, SandboxError
from bubblet.model.sandbox.calls import ScriptCall
from bubblet.runner.attempts import Recorder
from bubblet.runner.outcomes import case_of
from bubblet.runner.sandbox.workspace import Workspace

# Both run inside, so that no privileged code ever walks a tree that a script made.
_PACK = """
import os, stat, sys, tarfile
room, pending, modes = int(sys.argv[1]), ["."], []
with tarfile.open(fileobj=sys.stdout.buffer, mode="w|") as tar:
    while pending:
        path = pending.pop()
        status = os.lstat(path)
        is_folder, is_file = stat.S_ISDIR(status.st_mode), stat.S_ISREG(status.st_mode)
        too_large = is_file and status.st_size > room and (status.st_ino, status.st_dev) not in tar.inodes
        if too_large or not (is_folder or is_file or stat.S_ISLNK(status.st_mode)):
            continue  # a socket, a FIFO, or a sparse file that claims more than the workspace holds
        entry = tar.gettarinfo(path, os.path.normpath(path))
        entry.uid = entry.gid = 0
        if path != "." and (is_folder or is_file) and ~status.st_mode & 0o500:
            modes.append((path, status.st_mode))
            os.chmod(path, status.st_mode | 0o500)
        if entry.isreg():
            room -= entry.size
            with open(path, "rb") as file:
                tar.addfile(entry, file)
        elif path != ".":
            tar.addfile(entry)
        if is_folder and len(path) < 2048:
            pending += [f"{path}/{name}" for name in sorted(os.listdir(path), reverse=True)]
for path, mode in reversed(modes):
    os.chmod(path, mode)
"""
_UNPACK = """
import os, subprocess, sys, tarfile
if os.listdir():
    everything = "./* ./.[!.]* ./..?*"
    subprocess.run(f"chmod -fR u+rwX {everything}; rm -rf {everything}", shell=True, check=True)
with tarfile.open(fileobj=sys.stdin.buffer) as tar:
    tar.extraction_filter = lambda entry, _: entry
    tar.extractall()
"""


class Scripts:
    """Runs one script at a time. Any thread may set `paused` and `killed`."""

    def __init__(self, workspace: Workspace, limits: Limits) -> None:
        self.paused = self.killed = False
        self._workspace, self._limits = workspace, limits
        self._box: Box | None = None
        self._turn = threading.Lock()
        self._closed = False

    @functools.cached_property
    def _toolchain(self) -> tuple[str, ...]:
        return tuple(self._workspace.engine.policy.view(self._workspace.catalog.python.runtime).paths)

    def run(self, call: ScriptCall, cancelled: Callable[[], bool]) -> Trace:
        with self._turn:
            if cancelled():
                return Trace(Case(Outcome.SKIPPED), (), 0)
            self.killed, box = False, self._take_box()
            recorder = Recorder(self._toolchain, box.scratch.place)
            case = self._execute(box, call, self._limits, recorder.observe, cancelled)
        refused = [Attempt("spawn", "process", "the process limit")] * ("processes" in case.limits_hit)
        return Trace(case, (*recorder.attempts(), *refused), recorder.dropped)

    def snapshot(self) -> bytes:
        return self.run_own(_PACK, b"", "save the workspace")

    def restore(self, tar: bytes) -> None:
        self.run_own(_UNPACK, tar, "restore the workspace")

    def close(self) -> None:
        """Return once no script runs, and none can start."""
        self._closed = True
        with self._turn:
            pass

    def run_own(self, script: str, stdin: bytes, purpose: str) -> bytes:
        """The output of a script of ours. The user's limits are not meant for it, so it has its own."""
        disk = self._limits.disk_bytes
        # A tar file has a header and padding for each entry, and the workspace has an entry for each page.
        limits = Limits(
            cpu_seconds=120,
            memory_bytes=256 * MIB + disk,
            disk_bytes=disk,
            output_bytes=min(3 * disk + 8 * MIB, 1 << 32),
        )
        with self._turn:
            case = self._execute(
                self._take_box(), ScriptCall(script.encode(), stdin), limits, args=(str(disk),)
            )
        if case.outcome != Outcome.OK:
            raise SandboxError(f"could not {purpose} ({case.outcome}): {case.stderr[-300:]!r}")
        return case.stdout

    def _take_box(self) -> Box:
        if self._closed:
            raise BubbletError("this sandbox is closed")
        self._workspace.is_marked = True  # scripts share its network, whose counters they can move and read
        self._box = self._workspace.usable(self._box)
        return self._box

    def _execute(
        self,
        box: Box,
        call: ScriptCall,
        limits: Limits,
        observer: Observer | None = None,
        cancelled: Callable[[], bool] = bool,
        args: tuple[str, ...] = (),
    ) -> Case:
        """Run a script. One with an `observer` is the user's, and obeys `paused` and `killed`."""
        job = self._workspace.job(call.source, limits)._replace(args=args)

        def steer() -> None:
            process.paused = bool(observer and self.paused)
            if self._closed or cancelled() or (observer and self.killed):
                process.kill()

        with Watch() as watch:
            process = box.start(job, watch, call.stdin, observer=observer)
            watch.run(steer)
            return case_of(process.end(), limits)
