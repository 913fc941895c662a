"""What a runner has on the host at this moment."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass

from bubblet.runner.host import Host
from bubblet.runner.procfs import read_text


@dataclass(frozen=True)
class Census:
    """Counts for one runner. On an idle one, all are zero but `cgroups`, of which each slot keeps its own."""

    processes: int
    cgroups: int
    scratch_bytes: int
    running_cases: int


def take_census(host: Host) -> Census:
    """Processes and cgroups are counted from the kernel, so one that we had lost track of would show."""
    cells = list(host.cells)
    members = (
        glob.glob(f"{glob.escape(host.cgroup_homes['pids'])}/*/cgroup.procs") if host.cgroup_homes else []
    )
    if host.cgroup_homes:
        processes = sum(len(_words(path)) for path in members)
    else:
        ours = 2 * host.policy.profile.namespaces  # beneath a keeper: the server, and a running case's init
        keepers = [str(server.keeper.pid) for cell in cells for server in list(cell.servers.values())]
        processes = sum(max(len(list(_descendants(keeper))) - ours, 0) for keeper in keepers)
    return Census(processes, len(members), sum(c.scratch_bytes for c in cells), sum(c.busy for c in cells))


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
