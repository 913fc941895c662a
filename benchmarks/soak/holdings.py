"""What an idle service holds, and whether that grows."""

import os
import re
from pathlib import Path

from benchmarks.serving import descendants, read_proc, survivors

# How far each may end above its highest level in the first half. Slots keep a changing few fork servers warm,
# and the kernel frees a removed cgroup in its own time. A leak of one for each probe would exceed these.
SLACK = {
    "processes": 8,
    "descriptors": 24,
    "mounts": 8,
    "cgroups": 2,
    "dying": 32,
    "folders": 2,
    "own MiB": 32,
    "all MiB": 128,
}


def holdings(service):
    load, own = service.rest(), service.pid
    others = [pid for pid, _ in survivors(descendants(own))]
    return {
        "processes": 1 + len(others),
        "descriptors": _descriptors(own) + max(map(_descriptors, others), default=0),
        "mounts": max(read_proc(pid, "mountinfo").count("\n") for pid in (own, *others)),
        "cgroups": load["cgroups"],
        "dying": dying_cgroups(),
        "folders": len(os.listdir(service.temporary)),
        "own MiB": _memory_kib(own) // 1024,
        "all MiB": sum(map(_memory_kib, (own, *others))) // 1024,
    }


def growth(samples):
    """The holdings that ended higher than they may, each with its levels."""
    early, late = samples[: len(samples) // 2], samples[-2:]
    return {
        name: [sample[name] for sample in samples]
        for name, slack in SLACK.items()
        if min(sample[name] for sample in late) > max(sample[name] for sample in early) + slack
    }


def dying_cgroups():
    """For the whole host, since a removed cgroup belongs to nobody: run the soak on a quiet one."""
    unified = Path("/sys/fs/cgroup/cgroup.stat")
    if unified.exists():
        return int(re.search(r"nr_dying_descendants (\d+)", unified.read_text())[1])
    counted = int(re.search(r"^memory\t\d+\t(\d+)", Path("/proc/cgroups").read_text(), re.M)[1])
    return counted - sum(1 for _ in os.walk("/sys/fs/cgroup/memory"))


def _descriptors(pid):
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:  # it has just ended
        return 0


def _memory_kib(pid):
    return sum(map(int, re.findall(r"^Pss_Anon: +(\d+)", read_proc(pid, "smaps_rollup"), re.M)))
