"""A Sandbox's engine, and the boxes that share its workspace."""

import os
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import NamedTuple

from bubblet.engine.opening import open_engine
from bubblet.engine.policy.jobs import Enclosure, Job
from bubblet.engine.policy.policy import Policy
from bubblet.engine.supervise.box import Box
from bubblet.languages.catalog import Catalog
from bubblet.languages.tools import find_tools
from bubblet.model import MIB, Limits
from bubblet.model.errors import SandboxError
from bubblet.runner.sandbox.janitor import tidy_if_killed

_MOST_KEPT_BYTES = MIB  # of planted files, which an idle workspace holds outside any budget


class Wanted(NamedTuple):
    """All that a workspace depends on."""

    python: str | os.PathLike[str] | None
    profile: str | None
    cpus: float | None
    tools: tuple[str, ...]
    planted: Mapping[str, bytes]
    disk_bytes: int
    preload: tuple[str, ...]


class Workspace:
    """Where it is a mount, the first box only holds it. So no fault or signal in another box can reach it."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted, self.catalog = wanted, Catalog(wanted.python)
        self.tools, paths, reserved_bytes = find_tools(wanted.tools, self.catalog.python.runtime.paths)
        self.catalog.reserve(reserved_bytes)
        self.enclosure = Enclosure(paths, wanted.planted, wanted.disk_bytes)
        self.engine = open_engine(
            self._job, profile=wanted.profile, enclosure=self.enclosure, cpus=wanted.cpus
        )
        self._owned = ExitStack()
        tidy_if_killed(self.engine, until=self._owned)
        self._owned.callback(self.engine.close)
        self._first = self.engine.boxes[0]
        self.path = self._first.scratch.place.working_folder
        self._unused = [] if self._first.holds_workspace else [self._first]
        self._lock = threading.Lock()
        self.is_marked = False  # whether something may be left that renewing would not remove

    @property
    def is_alive(self) -> bool:
        return not any(server.keeper.has_ended(0) for server in self._first.servers.values())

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

    def renew(self) -> bool:
        """End all that its Sandbox had, and say whether it is now as good as new. Only a mount can be."""
        planted_bytes = sum(map(len, self.wanted.planted.values()))
        if self._first.holds_workspace and not self.is_marked and planted_bytes <= _MOST_KEPT_BYTES:
            with suppress(SandboxError):
                self.engine.renew()
                return True
        return False

    def close(self) -> None:
        self._owned.close()

    def _job(self, policy: Policy, source: str | bytes, limits: Limits) -> Job:
        """Every job has the one template, since the workspace is mounted in its fork server."""
        job = self.catalog.script_job(policy, source, limits)
        template = job.template._replace(preload=self.wanted.preload, loopback=policy.own_root)
        return job._replace(template=template)


class Workspaces:
    """Keeps the `most` that were last closed, so that a later Sandbox need not start a fork server.

    That server has run no Sandbox's code, only forked the servers that did.
    """

    def __init__(self, most: int) -> None:
        self._most, self._idle, self._lock = most, list[Workspace](), threading.Lock()

    def take(self, wanted: Wanted) -> Workspace:
        while True:
            with self._lock:
                kept = next((each for each in reversed(self._idle) if each.wanted == wanted), None)
                if kept:
                    self._idle.remove(kept)
            if not kept:
                return Workspace(wanted)
            if kept.is_alive:
                return kept
            kept.close()

    def give_back(self, workspace: Workspace) -> None:
        """Returns once every process of its Sandbox is dead, and its files are gone."""
        surplus = [workspace]
        try:
            if self._most and workspace.renew():
                with self._lock:
                    self._idle.append(workspace)
                    surplus = [self._idle.pop(0)] if len(self._idle) > self._most else []
        finally:
            for each in surplus:
                each.close()

    def close(self) -> None:
        with self._lock:
            self._most, idle, self._idle = 0, self._idle, []
        with ExitStack() as closing:
            for workspace in idle:
                closing.callback(workspace.close)
