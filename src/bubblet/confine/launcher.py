"""Starting a fork server: the walls that are built once and inherited by every case."""

from __future__ import annotations

import _signal
import errno
import marshal
import os
import select
import sys
from _socket import sethostname, socket

from . import kernel as k
from . import wire
from .root import build_root, enter_root
from .server import serve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .plans import Settings

# All that a server needs: to read its interpreter, and to kill, name and mount for its cases.
_CAP_DAC_OVERRIDE, _CAP_KILL, _CAP_SETGID, _CAP_SETUID, _CAP_SYS_ADMIN = 1, 5, 6, 7, 21
_SERVER_CAPABILITIES = (_CAP_DAC_OVERRIDE, _CAP_KILL, _CAP_SETGID, _CAP_SETUID, _CAP_SYS_ADMIN)
_CAP_SETPCAP, _PR_CAP_AMBIENT_RAISE = 8, 2
_RESUME = (
    f"import sys;sys.path[0]='/proc/self/fd/{wire.PACKAGE_FD}';from confine.server import resume;resume()"
)


def launch(settings: Settings) -> None:
    """Turn this process into a fork server, ready to serve. The order is part of the guarantee."""
    forget_supervisor()
    private_inodes = False
    if root := settings["root"]:
        if settings["user_namespace"]:
            enter_user_namespace(settings["user"])  # gives the capabilities for what follows
        isolate()  # the keeper too, through which the supervisor counts the sandbox's sockets
        become_init()  # from here on, our death is the death of everything we started
        private_inodes = build_root(root)
        enter_root()
    limit_capabilities(_SERVER_CAPABILITIES if root else ())
    forbid_new_privileges()  # seccomp and Landlock require it
    if not private_inodes:
        disarm_locks(settings["lock_filter"])
    inherit_filters(settings["filters"])  # last: they forbid calls used above
    if python := settings["python"]:
        become_python(python, settings["environment"])


def forget_supervisor() -> None:
    """Undo what an exec keeps: ignored and blocked signals, the umask, and core dumps."""
    for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    os.umask(0o022)
    # A dump that is piped to a handler ignores a limit of 0. Only a limit of exactly 1 stops it.
    try:
        k.set_rlimit(k.RLIMIT_CORE, k.RLIMIT.pack(1, 1))
    except PermissionError:  # the operator's hard limit is 0, and we may not raise it
        k.set_rlimit(k.RLIMIT_CORE, k.RLIMIT.pack(0, 0))
    _write("/proc/self/oom_score_adj", "1000")  # a host that runs short kills ours first


def enter_user_namespace(user: int) -> None:
    uid, gid = os.geteuid(), os.getegid()
    k.unshare(k.CLONE_NEWUSER)
    _write("/proc/self/setgroups", "deny")
    _write("/proc/self/uid_map", f"{user} {uid} 1")
    _write("/proc/self/gid_map", f"{user} {gid} 1")


def become_init() -> None:
    """Go on as PID 1 of a new namespace. The keeper stays behind, and ends only when that is empty."""
    k.unshare(k.CLONE_NEWPID)
    if server := os.fork():
        _keep(server)
    k.prctl(k.PR_SET_PDEATHSIG, _signal.SIGKILL)


def isolate() -> None:
    """Take a network with nothing in it (loopback stays down), and mounts and a host name of our own."""
    k.unshare(k.CLONE_NEWNET | k.CLONE_NEWNS | k.CLONE_NEWUTS)
    sethostname("bubblet")


def limit_capabilities(keep: tuple[int, ...]) -> None:
    """Keep only these. They are ambient, to last through one exec; none can be gained by another."""
    mask = sum(1 << capability for capability in keep)
    if keep:
        # First, since only what is still in the bounding set can be made inheritable.
        k.set_capabilities(k.capabilities(mask | 1 << _CAP_SETPCAP))
        for capability in range(64):
            try:
                k.prctl(k.PR_CAPBSET_DROP, capability)
            except OSError as error:
                if error.errno != errno.EINVAL:  # past the last one that this kernel has
                    raise
    k.set_capabilities(k.capabilities(mask))
    for capability in keep:
        k.prctl(k.PR_CAP_AMBIENT, _PR_CAP_AMBIENT_RAISE, capability)


def forbid_new_privileges() -> None:
    k.prctl(k.PR_SET_NO_NEW_PRIVS, 1)


def disarm_locks(program: bytes) -> None:
    k.load_filter(k.filter_of(program))


def inherit_filters(programs: list[bytes]) -> None:
    for program in programs:
        k.load_filter(k.filter_of(program))


def become_python(python: str, environment: dict[str, str]) -> NoReturn:
    """Start the submission's interpreter inside the walls, so that even /proc/self/exe is read-only."""
    # An exec fixes how far the main stack can ever grow, so leave room for the largest that a case gets.
    _set_soft_rlimit(k.RLIMIT_STACK, k.LARGEST_STACK_BYTES)
    os.execve(python, [python, "-c", _RESUME], {**environment, "LD_BIND_NOW": "1"})  # or each case would link


def _keep(server: int) -> NoReturn:
    """Wait for the server. If the supervisor dies first, kill it: it may be too busy starting to notice."""
    os.closerange(0, wire.SUPERVISOR_FD)
    os.closerange(wire.SUPERVISOR_FD + 1, wire.SETTINGS_FD + 1)
    select.select([os.pidfd_open(server), wire.SUPERVISOR_FD], [], [])
    os.kill(server, _signal.SIGKILL)
    os.waitpid(server, 0)
    os._exit(0)


def _set_soft_rlimit(which: int, wanted: int) -> None:
    hard = k.hard_rlimit(which)
    k.set_rlimit(which, k.RLIMIT.pack(wanted if hard < 0 else min(hard, wanted), hard))


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def main() -> NoReturn:
    """The arguments are the inherited control, report, supervisor and package descriptors."""
    try:
        inherited = [int(argument) for argument in sys.argv[1:]]
        _place(inherited)
        control = socket(fileno=wire.CONTROL_FD)
        try:
            _, (fd,) = wire.receive(control)  # sent once we are running, to overlap the supervisor's work
            os.dup2(fd, wire.SETTINGS_FD)
            os.closerange(3, wire.CONTROL_FD)
            settings = marshal.loads(os.pread(wire.SETTINGS_FD, os.fstat(wire.SETTINGS_FD).st_size, 0))
            launch(settings)
        except Exception as error:
            control.send(wire.failure(error, "launch"))
        else:
            serve(settings, control)
    finally:
        os._exit(1)


def _place(inherited: list[int]) -> None:
    """Move the descriptors to their fixed numbers, by way of low ones, since they may start anywhere."""
    _set_soft_rlimit(k.RLIMIT_NOFILE, 1024)
    copies = [os.dup(fd) for fd in inherited]
    for fd in inherited:
        os.close(fd)
    for number, fd in enumerate(copies, wire.CONTROL_FD):
        os.dup2(fd, number)
