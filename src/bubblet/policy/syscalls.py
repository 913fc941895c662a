"""Which system calls are answered, and why.

A call that no group of the allow-list names gets ENOSYS, as on a kernel too old to have it, so that libc
falls back and calls newer than this list are closed. A call from a foreign architecture kills the process.
The kernel runs every filter and takes the strictest answer, so the later ones can only narrow the first.
"""

from typing import NamedTuple

from bubblet.confine import kernel as k
from bubblet.confine.wire import OWN_PID, REPORT_FD
from bubblet.policy.profiles import Profile

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int, so a rule that refuses must too
_CLONE_PARENT, _CLONE_NEWCGROUP = 0x8000, 0x2000000
_NEW_NAMESPACES = (
    k.CLONE_NEWNS | k.CLONE_NEWUTS | k.CLONE_NEWIPC | k.CLONE_NEWUSER | k.CLONE_NEWPID | k.CLONE_NEWNET
) | _CLONE_NEWCGROUP
_AF_UNIX, _AF_INET, _AF_INET6, _SOCK_STREAM, _SOCK_DGRAM = 1, 2, 10, 1, 2
_MAP_SHARED_ANONYMOUS, _RLIMIT_CORE = 0x21, 4


class Condition(NamedTuple):
    """`argument & mask == value` or, if not `equal`, `argument != value`."""

    argument: int
    value: int
    equal: bool = True
    mask: int | None = None

    def __str__(self) -> str:
        left = f"arg{self.argument}" + ("" if self.mask is None else f" & {self.mask:#x}")
        return (
            f"{left} {'==' if self.equal else '!='} {'own pid' if self.value == OWN_PID else hex(self.value)}"
        )


Rule = tuple[str, tuple[Condition, ...]]


class Group(NamedTuple):
    """Calls with one answer: "allow", "pretend" (succeed and do nothing), "record", or an errno's name."""

    action: str
    reason: str
    rules: tuple[Rule, ...]


def _calls(names: str, *conditions: Condition) -> tuple[Rule, ...]:
    return tuple((name, conditions) for name in names.split())


def _with(name: str, argument: int, *values: int, mask: int | None = None) -> tuple[Rule, ...]:
    return tuple((name, (Condition(argument, value, mask=mask),)) for value in values)


def _allow(reason: str, names: str, *more: tuple[Rule, ...]) -> Group:
    return Group("allow", reason, sum(more, _calls(names)))


_EVERYWHERE = (
    _allow(
        "use its own memory",
        """brk mmap munmap mremap mprotect madvise msync membarrier mlock mlock2 munlock mlockall munlockall
        get_mempolicy""",
    ),
    _allow(
        "use descriptors that it holds",
        """read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
        dup dup2 dup3 pipe pipe2 sendfile copy_file_range fsync fdatasync ftruncate fadvise64 flock""",
        # Duplicating, flags, record locks and seals. Not leases, watches, or signals to an owner.
        _with("fcntl", 1, 0, 1, 2, 3, 4, 5, 6, 7, 36, 37, 38, 1030, 1032, 1033, 1034),
        # TCGETS, TIOCGPGRP, TIOCGWINSZ, FIONREAD, FIONBIO, FIONCLEX, FIOCLEX, TCGETS2.
        _with("ioctl", 1, 0x5401, 0x540F, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451, 0x802C542A),
    ),
    _allow(
        "name files; the mounts and Landlock decide which",
        """open openat creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2
        readlink readlinkat getdents getdents64 getcwd chdir fchdir umask mkdir mkdirat rmdir unlink unlinkat
        rename renameat renameat2 link linkat symlink symlinkat mknod mknodat truncate""",
    ),
    _allow(
        "wait, and tell the time",
        """poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2
        eventfd eventfd2 futex sched_yield pause nanosleep clock_nanosleep clock_gettime clock_getres
        gettimeofday time times alarm getitimer setitimer timerfd_create timerfd_settime timerfd_gettime
        timer_create timer_settime timer_gettime timer_getoverrun timer_delete restart_syscall""",
    ),
    _allow(
        "handle signals, and send them to the processes it can name",
        """rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait sigaltstack
        signalfd signalfd4 kill tkill tgkill""",
    ),
    _allow(
        "start and end processes and threads, in the namespaces that it has",
        """fork vfork execve execveat exit exit_group wait4 waitid pidfd_open setsid setpgid set_tid_address
        set_robust_list rseq arch_prctl""",
        _with("clone", 0, 0, mask=_NEW_NAMESPACES | _CLONE_PARENT),
    ),
    _allow(
        "learn about itself, and lower its own limits",
        """getpid getppid gettid getuid geteuid getgid getegid getresuid getresgid getgroups getpgrp getpgid
        getsid getrusage getrlimit setrlimit prlimit64 getpriority getcpu getrandom uname sysinfo capget
        sched_getaffinity sched_getparam sched_getscheduler sched_get_priority_max sched_get_priority_min""",
        # Its death signal, dumpability, name, timer slack, reaping, privileges and names of mappings.
        _with("prctl", 0, 1, 2, 3, 4, 15, 16, 21, 23, 29, 30, 36, 37, 38, 39, 0x53564D41),
        _with("sched_setaffinity", 0, 0),
    ),
    _allow(
        "talk over a pair of sockets, as asyncio does",
        "sendto recvfrom sendmsg recvmsg shutdown getsockname getpeername getsockopt",
        _calls("socketpair", Condition(0, _AF_UNIX), Condition(1, _SOCK_STREAM, mask=0xF)),
    ),
    _allow(
        "let the fork server confine a case; the case's own filter closes these",
        "capset seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    ),
    Group(
        "EPERM",
        "reach into other processes",
        _calls("ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp perf_event_open"),
    ),
    Group(
        "EPERM",
        "keyrings follow a uid from one case to the next, and watches see other cases' reads",
        _calls("add_key request_key keyctl inotify_init inotify_init1 fanotify_init"),
    ),
    Group(
        "EPERM",
        "wide kernel interfaces that no honest submission needs; io_uring also bypasses this list",
        _calls("io_uring_setup io_uring_enter io_uring_register bpf userfaultfd open_by_handle_at"),
    ),
    Group(
        "EPERM",
        "administer the host",
        _calls(
            """umount2 pivot_root chroot open_tree move_mount fsopen fsmount mount_setattr reboot kexec_load
            init_module finit_module delete_module swapon swapoff syslog acct quotactl settimeofday
            clock_settime sethostname sync syncfs"""
        ),
    ),
)

_WITH_NAMESPACES = (
    _allow(
        "change its own files; all others are on read-only mounts",
        """chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat fallocate
        getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr""",
    ),
    _allow(
        "use Unix sockets among its own processes, as multiprocessing does",
        "bind listen accept accept4 connect setsockopt",
        _with("socket", 0, _AF_UNIX),
        _calls("socketpair", Condition(0, _AF_UNIX)),
    ),
    _allow(
        "steer its own processes; the PID namespace hides all others",
        """setpriority sched_setaffinity pidfd_send_signal rt_sigqueueinfo rt_tgsigqueueinfo setuid setgid
        setreuid setregid setresuid setresgid setgroups""",
    ),
    _allow(
        "let the fork server give a case its namespaces; the case's own filter closes these",
        "mount",
        _with("setns", 1, k.CLONE_NEWPID),
        _with("unshare", 0, k.CLONE_NEWPID, k.CLONE_NEWNS | k.CLONE_NEWIPC),
    ),
)

_WITH_CGROUPS = (
    _allow(
        "hold memory outside its address space, which only a cgroup counts",
        "memfd_create shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl",
    ),
)

_NO_NETWORK = Group("EACCES", "there is no network", _calls("socket", Condition(0, _AF_UNIX, equal=False)))
_NO_SOCKETS = Group("EACCES", "with no network namespace, any socket could reach the host", _calls("socket"))
_RECORDED_NETWORK = _allow(
    "make an IP socket, so that the address it tries can be recorded; the network namespace is empty",
    "",
    *(  # TCP and UDP only: naming another protocol could make the host load its module
        _calls("socket", Condition(0, family), Condition(1, kind, mask=0xF), Condition(2, protocol))
        for family in (_AF_INET, _AF_INET6)
        for kind, protocol in ((_SOCK_STREAM, 0), (_SOCK_STREAM, 6), (_SOCK_DGRAM, 0), (_SOCK_DGRAM, 17))
    ),
)

_NO_CORE = Group(
    "pretend",
    "a core limit of 0 would let a crash start the host's dump handler",
    _with("setrlimit", 0, _RLIMIT_CORE, mask=_INT)
    + _calls("prlimit64", Condition(1, _RLIMIT_CORE, mask=_INT), Condition(2, 0, equal=False)),
)
_NO_BLIND_OPEN = Group(
    "EPERM",
    "an open for neither reading nor writing passes Landlock unchecked",
    _with("open", 1, 3, mask=3) + _with("openat", 2, 3, mask=3),
)
_NO_HIDDEN_MEMORY = (
    Group(
        "EPERM",
        "shared anonymous memory can be held without being resident, where no cgroup counts it",
        _with("mmap", 3, _MAP_SHARED_ANONYMOUS, mask=_MAP_SHARED_ANONYMOUS),
    ),
    Group("pretend", "socket buffers keep their default size", _calls("setsockopt")),
)
_NO_TIMERS = Group("ENOSYS", "a timer could send SIGCONT to a paused script", _calls("timer_create"))

_INERT_LOCKS = Group(
    "pretend",
    "a lock on an inode that other sandboxes share would be a channel to them",
    _calls("flock") + _with("fcntl", 1, 6, 7, 37, 38, mask=_INT),
)

_SERVER_ONLY = Group(
    "EPERM",
    "only the fork server confines",
    _calls("mount unshare setns seccomp landlock_create_ruleset"),
)
_ONE_PROCESS = (
    Group(
        "EPERM",
        "with no namespace or cgroup, a case is one process that dies with its server",
        _calls("clone fork vfork pidfd_open") + _with("prctl", 0, k.PR_SET_PDEATHSIG, mask=_INT),
    ),
    Group(
        "EPERM",
        "with no PID namespace, it may aim only at itself",
        _calls("kill tkill tgkill", Condition(0, OWN_PID, equal=False))
        + _calls("prlimit64 getpgid getsid", Condition(0, 0, equal=False)),
    ),
    Group(
        "EPERM",
        "descriptors in flight hold memory that nothing counts",
        _calls("sendmsg", Condition(0, REPORT_FD, equal=False)),
    ),
)

_RECORDED = Group(
    "record",
    "tell the supervisor what a script tries; the answer does not depend on it",
    _calls(
        """open openat creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink
        symlinkat truncate chmod fchmodat execve execveat connect bind clone fork vfork kill setsid"""
    )
    + _calls("sendto", Condition(4, 0, equal=False))
    + _calls("sendmsg", Condition(0, REPORT_FD, equal=False)),
)


def filters(profile: Profile, *, recorded: bool) -> dict[str, tuple[Group, ...]]:
    """The groups of each filter.

    "allow-list" and "guards" are inherited from the fork server, and "locks" too where its root shares
    inodes with other sandboxes. "case" is loaded by each case, and "record" by each recorded one.
    """
    allowed: tuple[Group, ...] = _EVERYWHERE
    if profile.namespaces:
        allowed += (*_WITH_NAMESPACES, _RECORDED_NETWORK if recorded else _NO_NETWORK)
    else:
        allowed += (_NO_SOCKETS,)
    return {
        "allow-list": allowed + (_WITH_CGROUPS if profile.cgroups else ()),
        "guards": (
            _NO_CORE,
            _NO_BLIND_OPEN,
            *(() if profile.cgroups else _NO_HIDDEN_MEMORY),
            *([_NO_TIMERS] * recorded),
        ),
        "locks": (_INERT_LOCKS,),
        "case": (_SERVER_ONLY, *(() if profile.namespaces else _ONE_PROCESS)),
        "record": (_RECORDED,) * recorded,
    }
