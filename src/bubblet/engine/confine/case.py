"""Confining one case, in the process that is about to become its program.

Functions are imported by name, since in a fresh fork each lookup of an attribute copies pages.
"""

from __future__ import annotations

import _signal
import os
import sys
from _socket import AF_INET, SOCK_DGRAM, socket
from marshal import loads
from os import (
    O_CREAT,
    O_EXCL,
    O_PATH,
    O_WRONLY,
    _exit,
    chdir,
    close,
    dup2,
    execve,
    getpid,
    mkdir,
    pread,
    sched_setaffinity,
    sendfile,
    setgroups,
    setresgid,
    setresuid,
    setsid,
    symlink,
    write,
)
from os import open as open_path
from time import monotonic

from bubblet.guest.warm import run

from . import kernel as k
from . import wire
from .kernel import load_filter, mount, prctl, set_capabilities, set_rlimit, syscall, unshare
from .landlock import restrict_paths, rules_of
from .wire import READY, REPORT_FD, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .plans import Inheritance, Plan, Settings

_FRESH_NAMESPACES = k.CLONE_NEWNS | k.CLONE_NEWIPC
_SCRATCH_FLAGS = k.MS_NOSUID | k.MS_NODEV
_PROC_FLAGS = k.MS_RDONLY | k.MS_NOSUID | k.MS_NODEV | k.MS_NOEXEC
_SET_DUMPABLE, _NO_CAPABILITIES = k.PR_SET_DUMPABLE, k.capabilities(0)
_SET_INTERFACE_FLAGS, _LOOPBACK_UP = 0x8914, b"lo".ljust(16, b"\0") + (1).to_bytes(24, "little")
_ready_fields = wire.FIELDS[READY].pack


def bequeath(settings: Settings) -> Inheritance:
    """In the server: prepare once what is the same for all its cases."""
    os.set_inheritable(REPORT_FD, False)
    root, own_uid = settings["root"], not settings["user_namespace"]
    return {
        "settings": settings,
        "pid": getpid(),
        "report": socket(fileno=REPORT_FD),
        "user": settings["user"] if root and own_uid and not settings["python"] else None,
        "shared_volumes": list(root["volumes"]) if root and not own_uid else [],
        "scratch": os.fsencode(settings["scratch"]),
        "rules": rules_of(settings["landlock_abi"], settings["paths"], ("/proc", settings["scratch"])),
        "case_filters": (k.filter_of(settings["case_filter"]), k.filter_of(settings["record_filter"])),
    }


def confine(server: Inheritance, cgroups: list[int], fds: list[int]) -> Plan:
    """Confine this process for good. The order is part of the guarantee.

    The root, the network and the allow-list of calls are already in force: see `launcher.launch`.
    `fds` is the plan, then what become the program's descriptors 0, 1, 2 and so on.
    """
    settings = server["settings"]
    join_cgroups(cgroups)  # first, so everything after is counted
    plan, offset = read_plan(fds[0])
    start_session()  # so that a signal to its own group reaches nobody else
    network = open_loopback() if plan["loopback"] else []
    if settings["root"]:
        enter_namespaces()
        mount_proc()
        mount_scratch(server["scratch"], plan["scratch_options"])
    else:
        die_with_server(server["pid"])  # with no PID namespace, nothing else would end it
    drop_privileges(server["user"])  # after the steps that need them
    plant_files(server, plan, fds[0], offset)  # as the case's own user, in scratch that is still unused
    evidence = open_evidence(server["scratch"], plan["folder"]) + network
    restrict_paths(server["rules"], evidence, plan["loopback"])
    evidence += filter_syscalls(server, plan["recorded"])  # it forbids calls used above
    report_ready(server["report"], evidence)
    set_rlimits(plan["rlimits"])  # after that: a neighbour's descriptors in flight count against NOFILE
    unpin(settings["cores"])
    close_descriptors(keep=fds[1:])  # open files bypass path rules
    return plan


def child_main(server: Inheritance, cgroups: list[int], fds: list[int]) -> NoReturn:
    """Confine, then become the program. A step that fails is reported, and the program never starts."""
    status = 1
    try:
        try:
            plan = confine(server, cgroups, fds)
            if not (settings := server["settings"])["python"]:
                execute(plan["argv"], settings["environment"])  # closes the report, or fails into it
            close(REPORT_FD)  # so that the program cannot forge one
        except BaseException as error:
            server["report"].send(wire.failure(error, "confine"))
        else:
            status = run(plan["argv"], len(fds) - 2 if plan["shares_bytecode"] else 0)
    finally:
        _exit(status)


def join_cgroups(fds: list[int]) -> None:
    for fd in fds:
        write(fd, b"0")


def read_plan(fd: int) -> tuple[Plan, int]:
    """The plan, and the offset at which its files' contents start. Its size comes first, in five bytes."""
    size = loads(pread(fd, 5, 0))
    return loads(pread(fd, size, 5)), 5 + size


def start_session() -> None:
    setsid()


def open_loopback() -> list[int]:
    """Take a new network that holds only localhost. Returns the kernel's tables of its sockets."""
    unshare(k.CLONE_NEWNET)
    handle = socket(AF_INET, SOCK_DGRAM)
    k.ioctl(handle.fileno(), _SET_INTERFACE_FLAGS, _LOOPBACK_UP)
    handle.close()
    tables = [f"/proc/self/net/{name}" for name in wire.NETWORK_TABLES]
    return [open_path(path, os.O_RDONLY) for path in tables if os.path.exists(path)]  # IPv6 may be off


def enter_namespaces() -> None:
    unshare(_FRESH_NAMESPACES)


def mount_proc() -> None:
    """Show the case's own processes and nothing else: not its init, and none of the host's tables."""
    mount(b"proc", b"/proc", b"proc", _PROC_FLAGS, b"hidepid=ptraceable,subset=pid")


def mount_scratch(path: bytes, options: bytes) -> None:
    mount(b"tmpfs", path, b"tmpfs", _SCRATCH_FLAGS, options)


def die_with_server(parent: int) -> None:
    prctl(k.PR_SET_PDEATHSIG, _signal.SIGKILL)
    if os.getppid() != parent:
        raise ProcessLookupError("the fork server has died")


def drop_privileges(user: int | None) -> None:
    if user is not None:
        setgroups(())
        setresgid(user, user, user)
        setresuid(user, user, user)
    set_capabilities(_NO_CAPABILITIES)
    prctl(_SET_DUMPABLE, 1)  # as outside: its files in /proc are its own


def furnish_scratch(settings: Settings) -> None:
    for folder in settings["scratch_folders"]:
        mkdir(folder)
    for link, target in settings["scratch_links"]:
        symlink(target, link)


def plant_files(server: Inheritance, plan: Plan, source: int, offset: int) -> None:
    for volume in server["shared_volumes"]:
        os.chmod(volume, 0o777)  # with only one uid, an earlier script owned it and may have shut it
    furnish_scratch(server["settings"])
    for folder in plan["folders"]:
        mkdir(folder)
    for path, size in plan["files"]:
        fd = open_path(path, O_WRONLY | O_CREAT | O_EXCL, 0o755)
        end = offset + size
        while offset < end:
            offset += sendfile(fd, source, offset, end - offset)
        close(fd)
    chdir(plan["folder"])


def open_evidence(scratch: bytes, folder: bytes) -> list[int]:
    """What lets the supervisor see the case's processes and files from outside."""
    return [open_path(b"/proc", O_PATH), open_path(scratch, O_PATH), open_path(folder, O_PATH)]


def filter_syscalls(server: Inheritance, recorded: bool) -> list[int]:
    """Returns the listener on which the supervisor hears of calls, if the filter has one."""
    settings, program = server["settings"], server["case_filters"][recorded]
    if not (settings["root"] or settings["traced"]):  # nothing else keeps its signals to itself
        blank, pid = (number.to_bytes(4, sys.byteorder) for number in (wire.OWN_PID, getpid()))
        program = k.filter_of(settings["case_filter"].replace(blank, pid))
    listener = load_filter(program, settings["filter_flags"])
    return [listener] if settings["filter_flags"] else []


def report_ready(report: socket, evidence: list[int]) -> None:
    send(report, READY + _ready_fields(getpid(), monotonic()), evidence)


def set_rlimits(rlimits: list[tuple[int, bytes]]) -> None:
    for which, limits in rlimits:
        set_rlimit(which, limits)


def unpin(cores: list[int]) -> None:
    sched_setaffinity(0, cores)


def close_descriptors(keep: list[int]) -> None:
    """Leave `keep` as 0, 1, 2 and so on, and the report. They arrive in rising order, all above 2."""
    for number, fd in enumerate(keep):
        dup2(fd, number)
    syscall("close_range", len(keep), REPORT_FD - 1, 0)
    syscall("close_range", REPORT_FD + 1, -1, 0)


def execute(argv: list[str], environment: dict[str, str]) -> NoReturn:
    try:
        execve(argv[0], argv, environment)
    except OSError as error:
        if argv[0].startswith("/"):  # a toolchain's program, so the fault is ours
            raise
        write(2, f"cannot execute {argv[0]}: {error.strerror}\n".encode())
        _exit(126)
