"""Where this process stands in the host's cgroups, and where beneath that it may make its own."""

import os
from collections.abc import Iterator

from bubblet.engine.host.cgroups import Cgroup, CgroupV1, CgroupV2
from bubblet.engine.host.features import read_text
from bubblet.engine.policy.mounts import beneath, host_mounts
from bubblet.model.errors import HostError

_UNIFIED = ""  # how /proc/self/cgroup names the controllers of version 2
_NEEDED_V1 = ("memory", "pids", "cpuacct")
CGROUP_REMEDY = "mount the cgroups read-write (Docker: --security-opt writable-cgroups=true)"


def own_cgroups() -> dict[str, str]:
    """The folder of our cgroup for each mounted version 1 controller, and under "" for version 2."""
    mounts = [mount for mount in host_mounts() if mount.kind in ("cgroup", "cgroup2")]
    folders = {}
    for line in read_text("/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in controllers.split(","):
            for mount in mounts:
                matches = controller in mount.options if controller else mount.kind == "cgroup2"
                if matches and beneath(path, mount.root):
                    folder = os.path.normpath(f"{mount.point}/{os.path.relpath(path, mount.root)}")
                    if os.path.isdir(folder):
                        folders[controller] = folder
    return folders


def find_parents() -> tuple[type[Cgroup], dict[str, str]]:
    """The kind of cgroup that this host has, and for each controller the folder to make ours in."""
    own = own_cgroups()
    if "memory" in own:
        if missing := [name for name in _NEEDED_V1 if name not in own]:
            raise HostError(f"cgroup v1 lacks the {missing[0]} controller; mount it, or boot with cgroup v2")
        if os.geteuid() != 0:
            raise HostError(
                "cgroup v1 needs root; run as root, or boot with systemd.unified_cgroup_hierarchy=1"
            )
        return CgroupV1, {name: own[name] for name in (*_NEEDED_V1, "cpu") if name in own}
    if _UNIFIED not in own:
        raise HostError("no cgroup file system is mounted; mount cgroup2 at /sys/fs/cgroup")
    from bubblet.engine.host.delegation import take_cgroup

    folder, controllers = take_cgroup(lambda: own_cgroups()[_UNIFIED])
    return CgroupV2, dict.fromkeys(controllers, folder)


def memory_ceiling_bytes() -> int:
    """The host's memory, or the tightest limit of the cgroups that we are in."""
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_memory_limits(), 1 << 62)


def _memory_limits() -> Iterator[int]:
    own = own_cgroups()
    controller, name = ("memory", "memory.limit_in_bytes") if "memory" in own else (_UNIFIED, "memory.max")
    folder = own.get(controller, "/")
    while os.path.exists(f"{folder}/cgroup.procs"):
        limit = f"{folder}/{name}"
        if os.path.exists(limit) and (text := read_text(limit).strip()).isdigit():
            yield int(text)
        folder = os.path.dirname(folder)
