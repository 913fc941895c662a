"""Host profiles. A weaker host narrows what programs may do, never what they can reach."""

from collections.abc import Mapping
from typing import NamedTuple


class Profile(NamedTuple):
    """What a host must have, and what then holds each of the ten items."""

    name: str
    namespaces: bool
    cgroups: bool
    least_landlock_abi: int
    open_files: int
    mechanisms: Mapping[str, str]


FULL = Profile(
    "full",
    namespaces=True,
    cgroups=True,
    least_landlock_abi=0,
    open_files=512,
    mechanisms={
        "read-credentials": "a root of the toolchain alone; Landlock; no inherited variable or descriptor",
        "connect-out": "an empty network namespace; seccomp refuses IP sockets",
        "fill-disk": "scratch is a tmpfs with a size and an inode count; output is capped",
        "spawn-processes": "the cgroup's pids.max",
        "spin-cpu": "the cgroup's CPU account; a wall clock",
        "exhaust-memory": "the cgroup's memory limit, with no swap",
        "write-outside": "read-only mounts; Landlock",
        "read-neighbour": "fresh PID, mount and IPC namespaces; a fork server that reads no submission",
        "reach-metadata": "no interface or route; seccomp refuses IP and vsock sockets",
        "outlive-run": "the PID namespace is empty before the answer",
    },
)

NAMESPACES = Profile(
    "namespaces",
    namespaces=True,
    cgroups=False,
    least_landlock_abi=0,
    open_files=128,  # each may be a pipe or socket whose buffer nothing counts
    mechanisms={
        **FULL.mechanisms,
        "spawn-processes": "RLIMIT_NPROC, counted for this sandbox alone",
        "spin-cpu": "CPU time summed from /proc; RLIMIT_CPU; a wall clock",
        "exhaust-memory": "resident memory summed from /proc every 10 ms; RLIMIT_AS",
    },
)

SINGLE_PROCESS = Profile(
    "single-process",
    namespaces=False,
    cgroups=False,
    least_landlock_abi=3,  # before 3, any file of ours could be truncated
    open_files=64,
    mechanisms={
        "read-credentials": "Landlock; no inherited variable or descriptor",
        "connect-out": "seccomp refuses sockets",
        "fill-disk": "Landlock gives no file to write; output is capped",
        "spawn-processes": "seccomp refuses processes and threads",
        "spin-cpu": "CPU time from /proc; RLIMIT_CPU; a wall clock",
        "exhaust-memory": "RLIMIT_AS; resident memory from /proc every 10 ms",
        "write-outside": "Landlock; seccomp refuses changes to modes, owners and times",
        "read-neighbour": "Landlock hides /proc; seccomp refuses IPC and calls aimed at other processes",
        "reach-metadata": "seccomp refuses sockets",
        "outlive-run": "one process, which dies with its fork server and cannot undo that",
    },
)

PROFILES = {profile.name: profile for profile in (FULL, NAMESPACES, SINGLE_PROCESS)}
"""The most capable first."""
