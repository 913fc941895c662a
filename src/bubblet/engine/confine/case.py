"""Confining one case: the system calls that its process makes between the fork and its program.

The supervisor plans them here, before the fork. The process only makes them, in order, in `perform`.
"""

import os
import signal
from _socket import AF_INET, SCM_RIGHTS, SOCK_DGRAM, SOL_SOCKET
from _struct import pack
from collections.abc import Iterable, Sequence
from time import CLOCK_MONOTONIC

from . import kernel as k
from . import landlock, wire
from .call_list import CallList, Word, step
from .plans import Plan, Settings

_HERE = -100  # AT_FDCWD
_PROC_FLAGS = k.MS_RDONLY | k.MS_NOSUID | k.MS_NODEV | k.MS_NOEXEC
_SET_INTERFACE_FLAGS, _LOOPBACK_UP = 0x8914, b"lo".ljust(16, b"\0") + (1).to_bytes(24, "little")
_LARGEST_COPY_BYTES = 1 << 30


def confine(calls: CallList, server: Settings, plan: Plan) -> None:
    """Confine a process for good, and start its program. The order is part of the guarantee.

    The root, the network and the allow-list of calls are already in force: see `launcher.launch`.
    The process is given its plan, its cgroups, and what become the program's descriptors 0, 1, 2 and so on.
    """
    source, *given = calls.descriptors
    cgroups, streams = given[: plan.cgroups], given[plan.cgroups :]
    join_cgroups(calls, cgroups)  # first, so everything after is counted
    start_session(calls)  # so that a signal to its own group reaches nobody else
    network = open_loopback(calls) if plan.loopback else []
    if server["root"]:
        enter_namespaces(calls)
        mount_proc(calls)
        mount_scratch(calls, server["scratch"], plan.scratch_options)
    else:
        die_with_server(calls, plan.server_pid)  # with no PID namespace, nothing else would end it
    drop_privileges(calls, server, plan.borrows_memory)  # after the steps that need them
    plant_files(calls, server, plan, source)  # as the case's own user, in scratch that is still unused
    folders = open_evidence(calls, server["scratch"], plan.folder)
    restrict_paths(calls, server, folders, plan.loopback)
    listener = filter_syscalls(calls, server, plan.recorded)  # it forbids calls used above
    report_ready(calls, [*folders, *network, *listener])
    set_rlimits(calls, plan.rlimits)  # after that: a neighbour's descriptors in flight count against NOFILE
    unpin(calls, server["cores"])
    close_descriptors(calls, keep=streams)  # open files bypass path rules
    if server["python"]:
        close_report(calls)  # so that the program cannot forge one
    else:  # this closes the report, or fails into it
        execute(calls, plan.argv, server["environment"] | dict(plan.variables))


@step
def join_cgroups(calls: CallList, cgroups: list[Word]) -> None:
    for fd in cgroups:
        calls.add("write", fd, b"0", 1)


@step
def start_session(calls: CallList) -> None:
    calls.add("setsid")


@step
def open_loopback(calls: CallList) -> list[Word]:
    """Take a new network that holds only localhost. Returns the kernel's tables of its sockets."""
    calls.add("unshare", k.CLONE_NEWNET)
    calls.add("ioctl", calls.result("socket", AF_INET, SOCK_DGRAM), _SET_INTERFACE_FLAGS, _LOOPBACK_UP)
    tables = [f"/proc/self/net/{name}" for name in wire.NETWORK_TABLES]
    present = [path for path in tables if not path.endswith("6") or os.path.exists(path)]  # IPv6 may be off
    return [calls.result("openat", _HERE, path, os.O_RDONLY) for path in present]


@step
def enter_namespaces(calls: CallList) -> None:
    calls.add("unshare", k.CLONE_NEWNS | k.CLONE_NEWIPC)


@step
def mount_proc(calls: CallList) -> None:
    """Show the case's own processes and nothing else: not its init, and none of the host's tables."""
    calls.add("mount", "proc", "/proc", "proc", _PROC_FLAGS, "hidepid=ptraceable,subset=pid")


@step
def mount_scratch(calls: CallList, path: str, options: str) -> None:
    calls.add("mount", "tmpfs", path, "tmpfs", k.MS_NOSUID | k.MS_NODEV, options)


@step
def die_with_server(calls: CallList, server_pid: int) -> None:
    calls.add("prctl", k.PR_SET_PDEATHSIG, signal.SIGKILL)
    calls.add("getppid", expected=server_pid)  # or it has died already


@step
def drop_privileges(calls: CallList, server: Settings, borrows_memory: bool) -> None:
    if server["root"] and not (server["user_namespace"] or server["python"]):  # those have the uid already
        user = server["user"]
        calls.add("setgroups", 0, 0)
        calls.add("setresgid", user, user, user)
        calls.add("setresuid", user, user, user)
    calls.add("capset", k.CAPABILITY_HEADER, k.capabilities(0))
    # As outside, its files in /proc are its own. But the server's memory stays closed, until the exec.
    calls.add("prctl", k.PR_SET_DUMPABLE, not borrows_memory)


@step
def plant_files(calls: CallList, server: Settings, plan: Plan, source: Word) -> None:
    for volume in server["root"]["volumes"] if server["root"] else ():  # an earlier script may have shut it
        calls.add("fchmodat", _HERE, volume, 0o777)
    for folder in (*server["scratch_folders"], *plan.folders):
        calls.add("mkdirat", _HERE, folder, 0o777)
    for link, target in server["scratch_links"]:
        calls.add("symlinkat", target, _HERE, link)
    for number, (path, size) in enumerate(plan.files, 1):
        fd = calls.result("openat", _HERE, path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o755)
        is_last = number == len(plan.files)
        for start in range(0, size, _LARGEST_COPY_BYTES):
            part = min(size - start, _LARGEST_COPY_BYTES)
            calls.add("sendfile", fd, source, calls.attached, part, expected=-1 if is_last else part)
        if is_last:  # it is whole if nothing is left
            calls.add("sendfile", fd, source, calls.attached, 1, expected=0)
        calls.add("close", fd)
    calls.add("chdir", plan.folder)


@step
def open_evidence(calls: CallList, scratch: str, folder: str) -> list[Word]:
    """What lets the supervisor see the case's processes and files from outside."""
    return [calls.result("openat", _HERE, path, k.O_PATH) for path in ("/proc", scratch, folder)]


@step
def restrict_paths(calls: CallList, server: Settings, evidence: list[Word], loopback: bool) -> None:
    """The server holds the paths that all its cases share. /proc and scratch are each case's own."""
    if server["landlock_abi"]:
        own = {"/proc": evidence[0], server["scratch"]: evidence[1]}
        for number, path in enumerate(server["paths"], wire.FIRST_PATH_FD):
            if path in own:
                calls.add("dup3", own[path], number)
        landlock.restrict(calls.result, server["landlock_abi"], server["paths"], loopback)


@step
def filter_syscalls(calls: CallList, server: Settings, recorded: bool) -> list[Word]:
    """Returns the listener on which the supervisor hears of calls, if the filter has one."""
    program = server["record_filter"] if recorded else server["case_filter"]
    address = calls.place(program)
    if not (server["root"] or server["traced"]):  # nothing else keeps its signals to itself
        for place, word in enumerate(memoryview(program).cast("I")):
            if word == wire.OWN_PID:
                calls.add("getpid", into=address + 4 * place)
    listener = calls.result("seccomp", 1, server["filter_flags"], pack("HP", len(program) // 8, address))
    return [listener] if server["filter_flags"] else []


@step
def report_ready(calls: CallList, evidence: list[Word]) -> None:
    size, rights_size = 1 + wire.FIELDS[wire.READY].size, 16 + 4 * len(evidence)
    message = calls.place(wire.READY.ljust(size, b"\0"))
    rights = calls.place(pack("Nii", rights_size, SOL_SOCKET, SCM_RIGHTS).ljust(rights_size, b"\0"))
    for place, fd in enumerate(evidence):
        calls.add("dup", fd, into=rights + 16 + 4 * place)
    calls.add("getpid", into=message + 4)
    calls.add("clock_gettime", CLOCK_MONOTONIC, message + 8)
    parts = calls.place(pack("PN", message, size))
    calls.add("sendmsg", wire.REPORT_FD, pack("PIPNPNi", 0, 0, parts, 1, rights, rights_size, 0))


@step
def set_rlimits(calls: CallList, rlimits: Iterable[tuple[int, int, int]]) -> None:
    for which, soft, hard in rlimits:
        calls.add("prlimit64", 0, which, k.RLIMIT.pack(soft, hard))


@step
def unpin(calls: CallList, cores: list[int]) -> None:
    size = (max(cores) // 64 + 1) * 8
    calls.add("sched_setaffinity", 0, size, sum(1 << core for core in cores).to_bytes(size, "little"))


@step
def close_descriptors(calls: CallList, keep: list[Word]) -> None:
    """Leave `keep` as 0, 1, 2 and so on, and the report. They arrive in rising order, all above 2."""
    for number, fd in enumerate(keep):
        calls.add("dup3", fd, number)
    calls.add("close_range", len(keep), wire.REPORT_FD - 1)
    calls.add("close_range", wire.REPORT_FD + 1, -1)


@step
def close_report(calls: CallList) -> None:
    calls.add("close", wire.REPORT_FD)


@step
def execute(calls: CallList, argv: Sequence[str], environment: dict[str, str]) -> None:
    def array(words: Sequence[str]) -> bytes:
        return pack(f"{len(words) + 1}P", *map(calls.place, words), 0)

    calls.add("execve", argv[0], array(argv), array([f"{name}={text}" for name, text in environment.items()]))
