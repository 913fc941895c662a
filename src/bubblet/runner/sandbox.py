"""A long-lived sandbox: one workspace that lasts, many scripts, and a record of what each tried."""

import functools
import glob
import os
import shutil
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from bubblet.engine.opening import open_engine
from bubblet.engine.policy.jobs import Enclosure, Job
from bubblet.engine.policy.policy import Policy
from bubblet.engine.supervise.calls import Observer
from bubblet.engine.supervise.watch import Watch
from bubblet.languages.catalog import Catalog
from bubblet.languages.toolchains import installation
from bubblet.model import MIB, Case, Limits, Outcome
from bubblet.model.attempts import Attempt, Trace
from bubblet.model.errors import BubbletError, SandboxError
from bubblet.model.files import as_bytes
from bubblet.runner import recital
from bubblet.runner.attempts import Recorder
from bubblet.runner.capacity import fit_slots
from bubblet.runner.outcomes import case_of
from bubblet.runner.runner import Runner

__all__ = ["Attempt", "Sandbox", "Trace"]

_TOOL_FOLDERS = ("/usr/include", "/usr/libexec")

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


class Sandbox:
    """Runs Python scripts one after another in /workspace, which lasts and holds `limits.disk_bytes`.

    No process outlives its script. `tools` names programs or Python packages to offer where the host has
    them, `files` are planted read-only at absolute paths, and `cpus` caps how many cores a script gets.
    """

    def __init__(
        self,
        *,
        limits: Limits | None = None,
        python: str | os.PathLike[str] | None = None,
        cpus: float | None = None,
        tools: Sequence[str] = (),
        files: Mapping[str, str | bytes] = {},
    ) -> None:
        self._limits, self._python = limits or Limits(), python
        self._catalog = Catalog(python)
        self.tools, paths = _find_tools(tools, self._catalog.python.runtime.paths)
        planted = {path: as_bytes(content, f"the file {path!r}") for path, content in files.items()}
        self._enclosure = Enclosure(paths, planted, self._limits.disk_bytes)
        fit_slots(1, exactly=True)
        self._engine = open_engine(self._script_job, enclosure=self._enclosure, cpus=cpus)
        self._toolchain = tuple(self._engine.policy.view(self._catalog.python.runtime).paths)
        self._turn = threading.Lock()
        self._paused = self._killed = self._broken = False

    @functools.cached_property
    def runner(self) -> Runner:
        """A runner with this sandbox's mounts and filters, and no workspace, for auditing its policy."""
        return _AuditedRunner(
            replace(self._enclosure, workspace_bytes=0), self._python, self._engine.policy.profile.name
        )

    def policy(self) -> dict[str, Any]:
        """What a script can reach, as JSON."""
        return recital.describe(self._engine, self._catalog) | {"limits": self._limits.to_json()}

    def run(self, source: str | bytes, stdin: str | bytes = b"") -> Trace:
        """Run a script to its end. One that `kill` ended has the outcome `skipped`."""
        recorder = Recorder(self._toolchain, self._engine.boxes[0].scratch.place)
        with self._turn:
            self._killed = False
            case = self._execute(source, as_bytes(stdin, "the input"), self._limits, recorder.observe)
        refused = [Attempt("spawn", "process", "the process limit")] * ("processes" in case.limits_hit)
        return Trace(case, (*recorder.attempts(), *refused), recorder.dropped)

    def pause(self) -> None:
        """Freeze the running script and any later one. The wall clock stops too."""
        self._paused = True

    def resume(self) -> None:
        self._paused = False

    def kill(self) -> None:
        """End the running script, paused or not. A script that has not started yet is not affected."""
        self._killed = True

    def snapshot(self) -> bytes:
        """The workspace as a tar file, with links kept as links. Waits for a running script."""
        return self._maintain(_PACK, b"", "save")

    def restore(self, tar: bytes) -> None:
        """Replace the workspace's files with a snapshot's."""
        self._maintain(_UNPACK, tar, "restore")

    def close(self) -> None:
        """Kill any script, and drop the workspace."""
        self.kill()
        with self._turn:
            self._broken = True
            self._engine.close()
        if "runner" in vars(self):
            self.runner.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _maintain(self, script: str, stdin: bytes, verb: str) -> bytes:
        disk = self._limits.disk_bytes
        # A tar file has a header and padding for each entry, and the workspace has an entry for each page.
        limits = Limits(
            cpu_seconds=120,
            memory_bytes=256 * MIB + disk,
            disk_bytes=disk,
            output_bytes=min(3 * disk + 8 * MIB, 1 << 32),
        )
        with self._turn:
            case = self._execute(script, stdin, limits, None, str(disk))
        if case.outcome != Outcome.OK:
            raise SandboxError(f"could not {verb} the workspace ({case.outcome}): {case.stderr[-300:]!r}")
        return case.stdout

    def _script_job(self, policy: Policy, source: str | bytes, limits: Limits) -> Job:
        """Every job has the one template, since the workspace is mounted in its fork server."""
        job = self._catalog.script_job(policy, source, limits)
        return job._replace(template=job.template._replace(preload=("tarfile",), loopback=policy.own_root))

    def _execute(
        self, source: str | bytes, stdin: bytes, limits: Limits, observer: Observer | None, *args: str
    ) -> Case:
        """Run a script. One with an `observer` is the user's, and obeys `pause` and `kill`."""
        if self._broken:
            raise BubbletError("this sandbox is closed, or lost its workspace in an earlier fault")
        job = self._script_job(self._engine.policy, source, limits)._replace(args=args)

        def steer() -> None:
            process.paused = self._paused
            if self._killed:
                process.kill()

        self._broken = True
        with Watch() as watch:
            process = self._engine.boxes[0].start(job, watch, stdin, observer=observer)
            watch.run(steer if observer else bool)
            case = case_of(process.end(), limits)
        self._broken = False
        return case


class _AuditedRunner(Runner):
    def __init__(self, enclosure: Enclosure, python: str | os.PathLike[str] | None, profile: str) -> None:
        self._enclosure = enclosure
        super().__init__(python=python, profile=profile)


def _find_tools(names: Sequence[str], sites: Iterable[str]) -> tuple[tuple[str, ...], dict[str, str]]:
    """The tools that this host has, and the paths that they need."""
    found, paths = list[str](), dict[str, str]()
    for name in names:
        if "/" in name:
            continue  # a name, never a path: a scenario must not choose what of the host is shown
        if program := shutil.which(name, path="/usr/bin:/bin"):
            folders = (*_TOOL_FOLDERS, f"/usr/share/{glob.escape(name)}*")
            paths |= installation(program, folders, f"the tool {name}")
        if program or any(
            os.path.exists(f"{site}/{name}{end}") for site in sites for end in ("/__init__.py", ".py")
        ):
            found.append(name)
    return tuple(found), paths
