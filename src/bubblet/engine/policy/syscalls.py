"""Which system calls are answered, and why.

A call that no group of the allow-list names gets ENOSYS, as on a kernel too old to have it, so that libc
falls back and calls newer than this list are closed. A call from a foreign architecture kills the process.
The kernel runs every filter and takes the strictest answer, so the later ones can only narrow the first.
`profiles` says which groups go into which filter.
"""

from typing import Literal, NamedTuple

from bubblet.engine.confine import kernel as k
from bubblet.engine.confine.wire import OWN_PID, REPORT_FD

_INT = 0xFFFFFFFF  # the kernel ignores the upper half of an int, so a rule that refuses must too
_CLONE_PARENT, _CLONE_THREAD, _CLONE_UNTRACED, _CLONE_NEWCGROUP = 0x8000, 0x10000, 0x800000, 0x2000000
_NEW_NAMESPACES = (
    k.CLONE_NEWNS | k.CLONE_NEWUTS | k.CLONE_NEWIPC | k.CLONE_NEWUSER | k.CLONE_NEWPID | k.CLONE_NEWNET
) | _CLONE_NEWCGROUP
_AF_UNIX, _AF_INET, _AF_INET6, _SOCK_STREAM, _SOCK_DGRAM, _SOCK_SEQPACKET = 1, 2, 10, 1, 2, 5
_PROT_WRITE, _MAP_SHARED, _MAP_FIXED, _MAP_ANONYMOUS, _MAP_NORESERVE = 2, 1, 0x10, 0x20, 0x4000
_AT_EMPTY_PATH, _CLOSE_RANGE_UNSHARE = 0x1000, 2
_F_SETPIPE_SZ, _PIPE_BYTES = 1031, 1 << 16
_SOL_SOCKET, _SO_LINGER = 1, 13


class Condition(NamedTuple):
    """A test of one argument. Only `==` takes a mask."""

    argument: int
    value: int
    test: Literal["==", "!=", ">="] = "=="
    mask: int | None = None

    def __str__(self) -> str:
        left = f"arg{self.argument}" + ("" if self.mask is None else f" & {self.mask:#x}")
        return f"{left} {self.test} {'own pid' if self.value == OWN_PID else hex(self.value)}"


Rule = tuple[str, tuple[Condition, ...]]


class Group(NamedTuple):
    """Calls with one answer: "allow", an errno's name, or "pretend", which succeeds and does nothing.

    With "record" and "emulate" the supervisor hears of the call. With "count", "check" and "trace" the tracer
    does, and refuses the last.
    """

    action: str
    reason: str
    rules: tuple[Rule, ...]


def _calls(names: str, *conditions: Condition) -> tuple[Rule, ...]:
    return tuple((name, conditions) for name in names.split())


def _with(name: str, argument: int, *values: int, mask: int | None = None) -> tuple[Rule, ...]:
    return tuple((name, (Condition(argument, value, mask=mask),)) for value in values)


def _allow(reason: str, names: str, *more: tuple[Rule, ...]) -> Group:
    return Group("allow", reason, sum(more, _calls(names)))


EVERYWHERE = (
    _allow(
        "use its own memory",
        """brk mmap munmap mremap mprotect madvise msync membarrier mlock mlock2 munlock mlockall munlockall
        get_mempolicy""",
    ),
    _allow(
        "use descriptors that it holds",
        """read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close close_range
        dup dup2 dup3 pipe pipe2 sendfile copy_file_range fsync fdatasync ftruncate fadvise64 flock""",
        # Duplicating, flags, record locks and seals. Leases and signals to an owner can only be asked about.
        _with("fcntl", 1, 0, 1, 2, 3, 4, 5, 6, 7, 9, 11, 16, 36, 37, 38, 1025, 1030, 1032, 1033, 1034),
        _with("fcntl", 1, _F_SETPIPE_SZ),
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
        _with("clone", 0, 0, mask=_NEW_NAMESPACES | _CLONE_PARENT | _CLONE_UNTRACED),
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
        "keep the identity that it has; with no capability it can take no other",
        "setuid setgid setreuid setregid setresuid setresgid setgroups",
    ),
    _allow(
        "talk over a pair of sockets, as asyncio does",
        "sendto recvfrom sendmsg recvmsg shutdown getsockname getpeername getsockopt",
        _calls("socketpair", Condition(0, _AF_UNIX), Condition(1, _SOCK_STREAM, mask=0xF)),
        _calls("socketpair", Condition(0, _AF_UNIX), Condition(1, _SOCK_SEQPACKET, mask=0xF)),
    ),
    _allow(
        "let the fork server confine a case; the case's own filter closes these",
        "capset seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self",
    ),
    Group(
        "EPERM",
        "reach into other processes",
        _calls("process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp perf_event_open"),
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
        "pretend",
        "ask for the ordinary scheduling that it already has; Mono aborts if that fails",
        _with("sched_setscheduler", 1, 0),
    ),
    Group(
        "EPERM",
        "administer the host",
        _calls(
            """pivot_root chroot open_tree move_mount fsopen fsmount mount_setattr reboot kexec_load
            init_module finit_module delete_module swapon swapoff syslog acct quotactl settimeofday
            clock_settime sethostname sync syncfs"""
        ),
    ),
)

IN_OWN_ROOT = (
    _allow(
        "change its own files; all others are on read-only mounts",
        """chmod fchmod fchmodat chown fchown lchown fchownat utime utimes utimensat futimesat fallocate
        getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr""",
    ),
    Group(
        "EOPNOTSUPP",
        "an extended attribute on a file that cases share would carry a message; programs expect this answer",
        _calls("setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"),
    ),
    _allow("move data between its own descriptors, as Go's io.Copy does", "splice tee"),
    _allow(
        "use Unix sockets among its own processes, as multiprocessing does",
        "bind listen accept accept4 connect setsockopt",
        _with("socket", 0, _AF_UNIX),
        _calls("socketpair", Condition(0, _AF_UNIX)),
    ),
    _allow(
        "steer its own processes; the PID namespace hides all others",
        """setpriority sched_setaffinity sched_getattr sched_rr_get_interval ioprio_get pidfd_send_signal
        rt_sigqueueinfo rt_tgsigqueueinfo""",
    ),
    _allow(
        "use pseudo-terminals of its own, but not type into one or change its line discipline",
        "",
        # TCSETS and its kin; breaks, flow, flushing and TIOCSCTTY; TIOCSPGRP, TIOCOUTQ, TIOCSWINSZ, TIOCPKT,
        # TIOCNOTTY, TIOCGSID; TCSETS2 and its kin; TIOCGPTN, TIOCSPTLCK, TIOCGPTPEER.
        _with("ioctl", 1, 0x5402, 0x5403, 0x5404, 0x5409, 0x540A, 0x540B, 0x540E, 0x5410, 0x5411, 0x5414),
        _with("ioctl", 1, 0x5420, 0x5422, 0x5429, 0x402C542B, 0x402C542C, 0x402C542D),
        _with("ioctl", 1, 0x80045430, 0x40045431, 0x5441),
    ),
    _allow(
        "let the fork server give a case its namespaces; the case's own filter closes these",
        "mount umount2",
        _with("setns", 1, k.CLONE_NEWPID),
        _with("unshare", 0, k.CLONE_NEWPID, k.CLONE_NEWNS | k.CLONE_NEWIPC),
    ),
)

CGROUP_MEMORY = _allow(
    "hold memory outside its address space, which only a cgroup counts",
    "memfd_create shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl",
)

NO_NETWORK = Group("EACCES", "there is no network", _calls("socket", Condition(0, _AF_UNIX, "!=")))
NO_SOCKETS = Group("EACCES", "with no network namespace, any socket could reach the host", _calls("socket"))
OWN_NETWORK = (
    _allow(
        "make TCP and UDP sockets in a network that has no way out",
        "sendmmsg recvmmsg",
        *(  # naming another protocol could make the host load its module
            _calls("socket", Condition(0, family), Condition(1, kind, mask=0xF), Condition(2, protocol))
            for family in (_AF_INET, _AF_INET6)
            for kind, protocol in ((_SOCK_STREAM, 0), (_SOCK_STREAM, 6), (_SOCK_DGRAM, 0), (_SOCK_DGRAM, 17))
        ),
    ),
    _allow(
        "let the fork server give a case its loopback; that takes a capability",
        "",
        _with("unshare", 0, k.CLONE_NEWNET),
        _with("ioctl", 1, 0x8914),
    ),
)

GUARDS = (
    Group(
        "pretend",
        "a core limit of 0 would let a crash start the host's dump handler",
        _with("setrlimit", 0, k.RLIMIT_CORE, mask=_INT)
        + _calls("prlimit64", Condition(1, k.RLIMIT_CORE, mask=_INT), Condition(2, 0, "!=")),
    ),
    Group(
        "pretend",
        "the kernel would linger over a socket that was left in flight, and hold up others' closing",
        _calls("setsockopt", Condition(1, _SOL_SOCKET, mask=_INT), Condition(2, _SO_LINGER, mask=_INT)),
    ),
    Group(
        "EPERM",
        "an open for neither reading nor writing passes Landlock unchecked",
        _with("open", 1, 3, mask=3) + _with("openat", 2, 3, mask=3),
    ),
    Group(
        "EPERM",
        "a pipe above the usual size would use up a quota that the operator's own pipes share",
        _calls("fcntl", Condition(1, _F_SETPIPE_SZ, mask=_INT), Condition(2, _PIPE_BYTES + 1, ">=")),
    ),
)
NO_HIDDEN_MEMORY = (
    Group(
        "EPERM",
        "shared anonymous memory can be held without being resident, where no cgroup counts it",
        _with("mmap", 3, _MAP_SHARED | _MAP_ANONYMOUS, mask=_MAP_SHARED | _MAP_ANONYMOUS),
    ),
    Group("pretend", "socket buffers keep their default size", _calls("setsockopt")),
)
NO_TIMERS = Group("ENOSYS", "a timer could send SIGCONT to a paused script", _calls("timer_create"))
_LOCK_QUERIES = _with("fcntl", 1, 5, 36, mask=_INT)  # F_GETLK, F_OFD_GETLK
INERT_LOCKS = (
    Group(
        "pretend",
        "a lock on an inode that other sandboxes share would be a channel to them",
        _calls("flock") + _with("fcntl", 1, 6, 7, 37, 38, mask=_INT),
    ),
    Group("trace", "the kernel would name a lock that the host holds on such an inode", _LOCK_QUERIES),
)
NO_LOCK_IN_SIGHT = Group(
    "emulate", "where locks are inert, the supervisor answers that a file has none", _LOCK_QUERIES
)

SERVER_ONLY = Group(
    "EPERM",
    "only the fork server confines",
    _calls("mount umount2 unshare setns seccomp landlock_create_ruleset ptrace"),
)
TRACING = _allow("let the fork server follow a case's processes; the case's own filter closes this", "ptrace")
NO_DESCRIPTORS_IN_FLIGHT = Group(
    "EPERM",
    "descriptors in flight hold memory and files that nothing counts",
    _calls("sendmsg", Condition(0, REPORT_FD, "!=")),
)
OWN_LIMITS = Group("EPERM", "other processes have its uid too", _calls("prlimit64", Condition(0, 0, "!=")))
NO_CHILDREN = Group(
    "EPERM", "nothing would count another process or thread", _calls("clone fork vfork pidfd_open")
)
ONLY_ITSELF = Group(
    "EPERM",
    "it dies with its server, and may aim only at itself",
    _with("prctl", 0, k.PR_SET_PDEATHSIG, mask=_INT)
    + _calls("kill tkill tgkill", Condition(0, OWN_PID, "!="))
    + _calls("getpgid getsid", Condition(0, 0, "!=")),
)
COUNTED_BIRTHS = Group("count", "the tracer refuses a process past the limit", _calls("clone fork vfork"))
CHECKED_TARGETS = Group(
    "check",
    "the tracer lets it signal only its own processes",
    _calls("kill tkill tgkill", Condition(0, 0, "!=")),
)
OWN_PRIORITY = _allow("lower its own priority", "", _calls("setpriority", Condition(0, 0), Condition(1, 0)))

_MODES_AND_TIMES = _calls("chmod fchmod fchmodat utimensat")
IN_A_FOLDER = (
    Group("trace", "Landlock does not govern modes and times", _MODES_AND_TIMES),
    Group("pretend", "Landlock does not govern owners", _calls("chown fchown lchown fchownat")),
    Group(
        "EOPNOTSUPP",
        "Landlock does not govern extended attributes, and reserved space could not be stopped in time",
        _calls(
            """getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr fsetxattr
            removexattr lremovexattr fremovexattr fallocate"""
        ),
    ),
)
EMULATED = Group(
    "emulate", "the supervisor changes a mode or a time for it, in its scratch", _MODES_AND_TIMES
)
FILES_IN_SIGHT = (
    Group("EINVAL", "while it waits, this call holds a file that /proc does not show", _calls("sendfile")),
    Group("pretend", "its open files stay visible in /proc", _with("prctl", 0, k.PR_SET_DUMPABLE, mask=_INT)),
)
ONE_FILE_TABLE = Group(
    "EPERM",
    "its threads share one table of open files",
    _with("clone", 0, _CLONE_THREAD, mask=_CLONE_THREAD | k.CLONE_FILES)
    + _with("close_range", 2, _CLOSE_RANGE_UNSHARE, mask=_CLOSE_RANGE_UNSHARE),
)

RECORDED = Group(
    "record",
    "tell the supervisor what a script tries; the answer does not depend on it",
    _calls(
        """open openat creat mkdir mkdirat rmdir unlink unlinkat rename renameat renameat2 link linkat symlink
        symlinkat truncate chmod fchmodat execve execveat connect bind clone fork vfork kill setsid stat lstat
        statx statfs access faccessat faccessat2 readlink readlinkat chdir getxattr lgetxattr listxattr
        llistxattr mknod mknodat chown lchown fchownat utime utimes futimesat utimensat"""
    )
    + _with("newfstatat", 3, 0, mask=_AT_EMPTY_PATH)
    + _calls("sendto", Condition(4, 0, "!="))
    + _calls("sendmsg", Condition(0, REPORT_FD, "!=")),
)


def large_allocations(least_bytes: int) -> Group:
    """The kernel keeps no count of the allocations that it refuses."""
    plain = Condition(3, _MAP_ANONYMOUS, mask=_MAP_ANONYMOUS | _MAP_FIXED | _MAP_NORESERVE)
    return Group(
        "record",
        "tell the supervisor of a large allocation, in case the program dies of its refusal",
        _calls("mmap", Condition(1, least_bytes, ">="), Condition(2, _PROT_WRITE, mask=_PROT_WRITE), plain),
    )
