"""The worst that a runner's cases could spend together, beside what this host has."""

import os
import resource
import shutil
import tempfile
from pathlib import Path

from bubblet.audit.results import Price
from bubblet.engine.policy.profiles import CGROUP, METERED_FOLDER, ONE_THREAD, READ_ONLY_FOLDER, Profile
from bubblet.model import Limits
from bubblet.model.text import format_size


def prices(profile: Profile, slots: int, memory_budget_bytes: int, limits: Limits) -> dict[str, Price]:
    """A price for each of the four spending items, with every slot at `limits`."""
    return {
        "fill-disk": _disk(profile, slots, limits.disk_bytes),
        "spawn-processes": _processes(slots, limits.processes if profile.counting is not ONE_THREAD else 1),
        "spin-cpu": _cpu(slots, limits),
        "exhaust-memory": _memory(profile, slots, memory_budget_bytes, limits),
    }


def _disk(profile: Profile, slots: int, each: int) -> Price:
    each *= profile.scratch is not READ_ONLY_FOLDER
    worst, free = slots * each, shutil.disk_usage(tempfile.gettempdir()).free
    scratch = f"{slots} x {format_size(each)} = {format_size(worst)}"
    if profile.scratch is METERED_FOLDER:
        more = "and what a case can add before the next measurement stops it"
        return Price(
            worst, free, "bytes", worst < free, f"{scratch} of the {format_size(free)} of free disk, {more}"
        )
    kept = f"{scratch} of scratch, kept in memory" if each else "no scratch"
    summary = f"{kept}, so none of the {format_size(free)} of free disk"
    return Price(worst, free, "bytes", True, summary)


def _processes(slots: int, each: int) -> Price:
    table = min(int(Path("/proc/sys/kernel", name).read_text()) for name in ("pid_max", "threads-max"))
    worst = slots * each
    summary = f"{slots} x {each} = {worst:,} of the process table's {table:,}"
    return Price(worst, table, "processes", worst < table, summary)


def _cpu(slots: int, limits: Limits) -> Price:
    cores, worst = len(os.sched_getaffinity(0)), slots * limits.cpu_seconds
    summary = (
        f"{slots} x {limits.cpu_seconds:g} s = {worst:g} s of CPU, which keeps {cores} "
        f"{'core' if cores == 1 else 'cores'} busy for {worst / cores:.3g} s"
    )
    host = cores * limits.effective_wall_seconds
    return Price(worst, host, "cpu_seconds", worst <= host, summary)


def _memory(profile: Profile, slots: int, budget_bytes: int, limits: Limits) -> Price:
    asked, host = slots * limits.memory_bytes, os.sysconf("SC_PHYS_PAGES") * resource.getpagesize()
    worst = min(asked, budget_bytes)
    capped = f", cut to the budget of {format_size(worst)}," if worst < asked else ""
    summary = (
        f"{slots} x {format_size(limits.memory_bytes)} = {format_size(asked)}{capped} "
        f"of the host's {format_size(host)}"
    )
    if profile.metering is not CGROUP:
        summary += ", and what a case can add before the next measurement stops it"
    return Price(worst, host, "bytes", worst < host, summary)
