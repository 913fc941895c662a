"""Starting a fork server: the walls that are built once and inherited by every case."""

from __future__ import annotations

import _signal
import errno
import os
import select
from _socket import sethostname, socket

from . import kernel as k
from . import landlock, wire
from .root import build_root, enter_root
from .server import read_settings, serve

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .plans import Settings

_CAP_SETPCAP, _CAP_SYS_ADMIN, _PR_CAP_AMBIENT_RAISE = 8, 21, 2


def launch(settings: Settings, resume: str) -> None:
    """Turn this process into a fork server, ready to serve. The order is part of the guarantee.

    A warm server goes on to run other people's code: `.pth` files, and the packages that it preloads.
    """
    forget_supervisor()
    private_inodes, python = False, settings["python"]
    if root := settings["root"]:
        if settings["user_namespace"]:
            enter_user_namespace(settings["user"])  # gives the capabilities for what follows
        isolate()  # the keeper too, through which the supervisor counts the sandbox's sockets
        become_init()  # from here on, our death is the death of everything we started
        private_inodes = build_root(root)
        enter_root()
        if python:
            give_up_host(settings)  # after the steps that need power over it
    limit_capabilities(settings["capabilities"])
    forbid_new_privileges()  # seccomp and Landlock require it
    if python and not root:
        restrict_server(settings)
    if not private_inodes:
        disarm_locks(settings["lock_filter"])
    inherit_filters(settings["filters"])  # last: they forbid calls used above
    if python:
        become_python(python, resume, settings["environment"])


def forget_supervisor() -> None:
    """Undo what an exec keeps: the terminal, signals, the umask, a real-time priority, and soft limits."""
    os.setsid()
    os.chdir("/")
    for number in _signal.valid_signals() - {_signal.SIGKILL, _signal.SIGSTOP}:
        _signal.signal(number, _signal.SIG_IGN)  # drops a Ctrl-C that was meant for the supervisor
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_SETMASK, ())
    os.umask(0o022)
    if k.syscall("sched_getscheduler", 0) in (os.SCHED_FIFO, os.SCHED_RR):  # a case would starve its meter
        k.syscall("sched_setscheduler", 0, os.SCHED_OTHER, bytes(4))
    for which in (k.RLIMIT_DATA, k.RLIMIT_AS, k.RLIMIT_NPROC):  # each case has limits of its own
        k.set_rlimit(which, k.RLIMIT.pack(*[k.hard_rlimit(which)] * 2))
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
    die_with_keeper()


def die_with_keeper() -> None:
    k.prctl(k.PR_SET_PDEATHSIG, _signal.SIGKILL)


def isolate() -> None:
    """Take a network with nothing in it (loopback stays down), and our own mounts, IPC and host name."""
    k.unshare(k.CLONE_NEWNET | k.CLONE_NEWNS | k.CLONE_NEWIPC | k.CLONE_NEWUTS)
    sethostname("bubblet")


def give_up_host(settings: Settings) -> None:
    """Trade our capabilities for those of a user namespace that owns nothing but what we make in it.

    The kernel locks the mounts that it copies into such a namespace, so none can be made writable.
    """
    user = settings["user"]
    if not settings["user_namespace"]:
        k.prctl(k.PR_SET_KEEPCAPS, 1)  # some hosts give a user namespace only to CAP_SYS_ADMIN
        os.setgroups(())
        os.setresgid(user, user, user)
        os.setresuid(user, user, user)
        k.set_capabilities(k.capabilities(1 << _CAP_SYS_ADMIN))
        k.prctl(k.PR_SET_DUMPABLE, 1)  # or our files in /proc would still be root's
    enter_user_namespace(user)
    die_with_keeper()  # a change of user has cleared it
    k.unshare(k.CLONE_NEWNS)
    become_init()  # a server must own its PID namespace, to return to it after each case


def limit_capabilities(keep: list[int]) -> None:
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


def restrict_server(settings: Settings) -> None:
    """With no root of its own, a server sees what its cases see, and may write only their scratch."""
    paths = {path: access for path, access in settings["paths"].items() if path != settings["scratch"]}
    paths[os.path.dirname(settings["scratch"])] = "write"  # each case makes its scratch anew
    landlock.open_paths(paths)
    landlock.restrict(k.syscall, settings["landlock_abi"], paths)


def disarm_locks(program: bytes) -> None:
    k.load_filter(program)


def inherit_filters(programs: list[bytes]) -> None:
    for program in programs:
        k.load_filter(program)


def become_python(python: str, resume: str, environment: dict[str, str]) -> NoReturn:
    """Start the submission's interpreter inside the walls, so that even /proc/self/exe is read-only."""
    # An exec fixes how far the main stack can ever grow, so leave room for the largest that a case gets.
    _set_soft_rlimit(k.RLIMIT_STACK, k.LARGEST_STACK_BYTES)
    os.execve(python, [python, "-c", resume], {**environment, "LD_BIND_NOW": "1"})  # or each case would link


def _keep(server: int) -> NoReturn:
    """Wait for the server. If the supervisor dies first, kill it: it may be too busy starting to notice."""
    os.closerange(0, wire.SUPERVISOR_FD)
    os.closerange(wire.SUPERVISOR_FD + 1, wire.SETTINGS_FD + 1)
    select.select([k.syscall("pidfd_open", server, 0), wire.SUPERVISOR_FD], [], [])
    os.kill(server, _signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(server, 0)[1])
    os._exit(code if code >= 0 else 128 - code)


def _set_soft_rlimit(which: int, wanted: int) -> None:
    hard = k.hard_rlimit(which)
    k.set_rlimit(which, k.RLIMIT.pack(wanted if hard < 0 else min(hard, wanted), hard))


def _write(path: str, text: str) -> None:
    with open(path, "wb", buffering=0) as file:
        file.write(text.encode())


def main(resume: str) -> NoReturn:
    """`resume` is the command that loads this code again, in another interpreter, and starts serving."""
    try:
        os.closerange(3, wire.CONTROL_FD)  # whatever the supervisor's own caller left open
        k.syscall("close_range", wire.SETTINGS_FD, -1, 0)
        _set_soft_rlimit(k.RLIMIT_NOFILE, 1024)
        control = socket(fileno=wire.CONTROL_FD)
        try:
            _, (fd,) = wire.receive(control)  # sent once we are running, to overlap the supervisor's work
            os.dup2(fd, wire.SETTINGS_FD)
            os.close(fd)
            settings = read_settings()
            launch(settings, resume)
        except Exception as error:
            control.send(wire.failure(error, "launch"))
        else:
            serve(settings, control)
    finally:
        os._exit(1)
