"""What a runner has on the host at this moment."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass

from bubblet.engine.host.features import read_text
from bubblet.engine.opening import Engine


@dataclass(frozen=True)
class Census:
    """Counts for one runner. On an idle one, all are zero but `cgroups`, of which each slot keeps its own."""

    processes: int
    cgroups: int
    scratch_bytes: int
    running_cases: int


def take_census(engine: Engine) -> Census:
    """Processes and cgroups are counted from the kernel, so one that we had lost track of would show."""
    boxes, homes = list(engine.boxes), engine.cgroup_homes
    members = glob.glob(f"{glob.escape(homes['pids'])}/*/cgroup.procs") if homes else []
    processes = sum(len(_words(path)) for path in members)
    for box in () if homes else boxes:
        for template, server in list(box.servers.items()):
            # Beneath a keeper: a warm server's second keeper, the server, and a running case's init.
            ours = (2 + bool(template.python)) * engine.policy.own_root
            processes += max(len(list(_descendants(str(server.keeper.pid)))) - ours, 0)
    scratch_bytes = sum(box.scratch.used_bytes for box in boxes)
    return Census(processes, len(members), scratch_bytes, sum(box.busy for box in boxes))


def _descendants(pid: str) -> Iterator[str]:
    parents = [pid]
    while parents:
        children = [
            child for path in glob.glob(f"/proc/{parents.pop()}/task/*/children") for child in _words(path)
        ]
        parents += children
        yield from children


def _words(path: str) -> list[str]:
    try:
        return read_text(path).split()
    except OSError:  # it has just gone
        return []
