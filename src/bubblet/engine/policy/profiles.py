"""Profiles: for each of five needs, the mechanism that a kind of host can give.

A weaker host narrows what programs may do, never what they can reach.
"""

from collections.abc import Mapping
from typing import NamedTuple

from bubblet.engine.policy import syscalls as s
from bubblet.engine.policy.syscalls import Group

_NETWORK = ("connect-out", "reach-metadata")


class Mechanism(NamedTuple):
    """One way to meet a need: what it adds to each filter, and how it holds each item."""

    holds: Mapping[str, str]
    allowed: tuple[Group, ...] = ()
    guards: tuple[Group, ...] = ()
    case: tuple[Group, ...] = ()


# What a case sees of the host's files, network and processes.
OWN_ROOT = Mechanism(
    {
        "read-credentials": "a root of the toolchain alone",
        **dict.fromkeys(_NETWORK, "a network namespace with no way out; seccomp refuses other sockets"),
        "write-outside": "read-only mounts",
        "read-neighbour": "fresh PID, mount and IPC namespaces",
    },
    allowed=s.IN_OWN_ROOT,
)
HOST_PATHS = Mechanism(
    {
        **dict.fromkeys(_NETWORK, "seccomp refuses sockets"),
        "read-neighbour": "seccomp refuses IPC",
    },
    allowed=(s.NO_SOCKETS,),
    guards=(s.OWN_LIMITS,),
    case=(s.NO_DESCRIPTORS_IN_FLIGHT,),
)

# Where it may write.
TMPFS = Mechanism({"fill-disk": "scratch is a tmpfs with a size and an inode count"})
METERED_FOLDER = Mechanism(
    {
        "fill-disk": "scratch and deleted files that are still open are measured every 10 ms; RLIMIT_FSIZE",
        "write-outside": "the supervisor changes modes and times for it, in its scratch alone",
    },
    allowed=s.IN_A_FOLDER,
    guards=(s.ONE_FILE_TABLE,),
    case=(s.EMULATED, *s.FILES_IN_SIGHT),
)
READ_ONLY_FOLDER = Mechanism(
    {
        "fill-disk": "Landlock gives no file to write",
        "write-outside": "seccomp refuses changes to modes, owners and times",
    }
)

# What bounds its processes and threads.
PIDS_MAX = Mechanism({"spawn-processes": "the cgroup's pids.max"})
RLIMIT_NPROC = Mechanism({"spawn-processes": "RLIMIT_NPROC, counted for this sandbox alone"})
TRACED_BIRTHS = Mechanism(
    {"spawn-processes": "a tracer counts every process, thread and zombie"}, case=(s.COUNTED_BIRTHS,)
)
ONE_THREAD = Mechanism({"spawn-processes": "seccomp refuses processes and threads"}, case=(s.NO_CHILDREN,))

# What measures its CPU time and memory.
CGROUP = Mechanism(
    {"spin-cpu": "the cgroup's CPU account", "exhaust-memory": "the cgroup's memory limit, with no swap"},
    allowed=(s.CGROUP_MEMORY,),
    case=(s.large_allocations(2 << 30),),
)
PROC = Mechanism(
    {
        "spin-cpu": "CPU time summed from /proc; RLIMIT_CPU",
        "exhaust-memory": "resident memory summed from /proc every 10 ms; RLIMIT_AS",
    },
    guards=s.NO_HIDDEN_MEMORY,
    case=(s.large_allocations(256 << 20),),
)
TRACED_PROC = PROC._replace(
    holds={**PROC.holds, "spin-cpu": "CPU time from /proc, and from a tracer for the dead; RLIMIT_CPU"},
    allowed=(s.TRACING,),
)

# What keeps its processes to themselves, and ends them.
PID_NAMESPACE = Mechanism({"outlive-run": "the PID namespace is empty before the answer"})
TRACED_TREE = Mechanism(
    {
        "read-neighbour": "a tracer refuses signals to other processes",
        "outlive-run": "the tracer kills every process before the answer, and the kernel does if it dies",
    },
    allowed=(s.OWN_PRIORITY,),
    case=(s.CHECKED_TARGETS,),
)
DEATH_SIGNAL = Mechanism(
    {
        "read-neighbour": "seccomp refuses calls aimed at other processes",
        "outlive-run": "one process, which dies with its fork server and cannot undo that",
    },
    case=(s.ONLY_ITSELF,),
)


class Profile(NamedTuple):
    """One mechanism for each need."""

    name: str
    view: Mechanism
    scratch: Mechanism
    counting: Mechanism
    metering: Mechanism
    ending: Mechanism
    open_files: int  # without a cgroup, each may be a pipe whose buffer nothing counts

    @property
    def mechanisms(self) -> tuple[Mechanism, ...]:
        return self.view, self.scratch, self.counting, self.metering, self.ending


PROFILES = {
    profile.name: profile
    for profile in (
        Profile("full", OWN_ROOT, TMPFS, PIDS_MAX, CGROUP, PID_NAMESPACE, 512),
        Profile("namespaces", OWN_ROOT, TMPFS, RLIMIT_NPROC, TRACED_PROC, PID_NAMESPACE, 128),
        Profile("landlock", HOST_PATHS, METERED_FOLDER, TRACED_BIRTHS, TRACED_PROC, TRACED_TREE, 128),
        Profile("single-process", HOST_PATHS, READ_ONLY_FOLDER, ONE_THREAD, PROC, DEATH_SIGNAL, 64),
    )
}
"""The most capable first."""


def filters(profile: Profile, *, ip_sockets: bool, recorded: bool) -> dict[str, tuple[Group, ...]]:
    """The groups of each filter.

    "allow-list" and "guards" are inherited from the fork server, and "locks" too where its root shares
    inodes with other sandboxes. Each case loads "case", or "record" if it is recorded.
    """
    network = (s.OWN_NETWORK if ip_sockets else (s.NO_NETWORK,)) if profile.view is OWN_ROOT else ()
    case = (s.SERVER_ONLY, s.NO_LOCK_IN_SIGHT, *(group for each in profile.mechanisms for group in each.case))
    # The kernel puts a notification before the tracer, so recording a call would take its check away.
    taken = {call for group in case for call, _ in group.rules}
    record = s.RECORDED._replace(rules=tuple(rule for rule in s.RECORDED.rules if rule[0] not in taken))
    return {
        "allow-list": (*s.EVERYWHERE, *(g for each in profile.mechanisms for g in each.allowed), *network),
        "guards": (
            *s.GUARDS,
            *(g for each in profile.mechanisms for g in each.guards),
            *[s.NO_TIMERS] * recorded,
        ),
        "locks": s.INERT_LOCKS,
        "case": case,
        "record": (*case, record) if recorded else (),
    }
