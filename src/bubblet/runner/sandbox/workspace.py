"""A Sandbox's engine, and the boxes that share its workspace."""

import glob
import os
import shutil
import threading
from collections.abc import Iterable, Mapping, Sequence

from bubblet.engine.opening import open_engine
from bubblet.engine.policy.jobs import Enclosure, Job
from bubblet.engine.policy.policy import Policy
from bubblet.engine.supervise.box import Box
from bubblet.languages.catalog import Catalog
from bubblet.languages.toolchains import installation
from bubblet.model import Limits
from bubblet.model.errors import SandboxError

_TOOL_FOLDERS = ("/usr/include", "/usr/libexec")


class Workspace:
    """Where it is a mount, the first box only holds it. So no fault or signal in another box can reach it."""

    def __init__(self, catalog: Catalog, enclosure: Enclosure, profile: str | None, cpus: float | None):
        self.catalog = catalog
        self.engine = open_engine(self._job, profile=profile, enclosure=enclosure, cpus=cpus)
        self._first = self.engine.boxes[0]
        self.path = self._first.scratch.place.working_folder
        self._unused = [] if self._first.holds_workspace else [self._first]
        self._lock = threading.Lock()

    def job(self, source: str | bytes, limits: Limits) -> Job:
        return self._job(self.engine.policy, source, limits)

    def new_box(self) -> Box:
        with self._lock:
            try:
                return self._unused.pop() if self._unused else self.engine.new_box(beside=self._first)
            except (OSError, SandboxError) as error:
                raise SandboxError(f"this sandbox cannot reach its workspace: {error}") from error

    def usable(self, box: Box | None) -> Box:
        """`box`, or a new one if there is none or a fault has taken its way to the workspace."""
        if box and (box.servers or not box.holds_workspace):
            return box
        if box:
            box.close()
        return self.new_box()

    def _job(self, policy: Policy, source: str | bytes, limits: Limits) -> Job:
        """Every job has the one template, since the workspace is mounted in its fork server."""
        job = self.catalog.script_job(policy, source, limits)
        return job._replace(template=job.template._replace(preload=(), loopback=policy.own_root))


def find_tools(names: Sequence[str], sites: Iterable[str]) -> tuple[tuple[str, ...], Mapping[str, str]]:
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
