"""Trying imports in a sandbox, to learn whether a fork server may make them ahead."""

import os
import sys
from collections.abc import Set
from typing import NamedTuple

from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.process import End
from bubblet.languages import programs
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Limits

SLOW_SECONDS = 0.005  # a quicker import gets a fork server only once it has cost cases as much as one does
_WORTH_SECONDS = 0.0003  # and one that is quicker than this never does
_VETTING_SECONDS = 30


class Warmth(NamedTuple):
    """Imports that had no effect that a fork could notice. Their time leaves out the common modules."""

    names: tuple[str, ...]  # as `leading_imports` gives them
    preload: tuple[str, ...]
    added: frozenset[str]  # every module that they bring in
    provides: frozenset[str]  # every name that then costs nothing to import
    files: frozenset[str]  # what they look for in the working folder, such as settings
    cpu_seconds: float
    memory_bytes: int  # the peak of a process that makes them, less the pages of files
    sets_up: bool  # whether they change the environment or `sys.path`, which another import could read

    @property
    def worthwhile(self) -> bool:
        return self.cpu_seconds >= _WORTH_SECONDS and bool(self.added)

    def suits(self, own: Set[str], limits: Limits) -> bool:
        """Not if a file that the job has, by the names `own`, would be read, or a limit could be met."""
        seconds = min(limits.cpu_seconds, limits.effective_wall_seconds)
        ample = seconds >= 2 * self.cpu_seconds and limits.memory_bytes >= 2 * self.memory_bytes
        return ample and self.files.isdisjoint(own) and self.added.isdisjoint(own)

    def seconds_left(self, ahead: "Warmth | None") -> float:
        """Roughly what these imports still take in a fork of a server that has made those."""
        return self.cpu_seconds * (len(self.added - ahead.added) / len(self.added) if ahead else 1)


def vetting_job(toolchain: Toolchain, names: tuple[str, ...], most_bytes: int) -> Job:
    with open(f"{os.path.dirname(os.path.dirname(__file__))}/guest/vetting.py", "rb") as file:
        program = programs.prepare(toolchain, file.read())
    limits = Limits(cpu_seconds=_VETTING_SECONDS, memory_bytes=most_bytes)
    job = programs.case_job(toolchain, program, limits, cold=True)
    return job._replace(args=(" ".join(programs.COMMON_MODULES), *names))


def warmth_of(names: tuple[str, ...], end: End) -> Warmth | None:
    """What that job found, unless a program could notice the imports. They must print nothing."""
    import json

    printed = end.stderr.partition(b"\0")[2]
    if end.code or end.limits_hit or printed or end.stdout.count(b"\n") != 1 or end.stdout[:1] != b"{":
        return None
    if not (facts := json.loads(end.stdout))["unnoticeable"]:
        return None
    added, provides, files = (
        frozenset(map(sys.intern, facts[key])) for key in ("added", "provides", "files")
    )
    preload = tuple(dict.fromkeys((*programs.COMMON_MODULES, *facts["preload"])))
    figures = facts["cpu_seconds"], facts["memory_bytes"], facts["sets_up"]
    return Warmth(names, preload, added, provides.union(names), files, *figures)
