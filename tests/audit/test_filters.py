"""The compiled seccomp programs, evaluated for every call. What must be shut is listed here, not imported."""

import errno
import operator
import os
import socket
import subprocess

import pyseccomp
import pytest

from bubblet.engine.confine.wire import NAMES_TASK, NEW_TASK, OWN_PID, REPORT_FD
from bubblet.engine.policy import profiles
from bubblet.engine.policy.bpf import compile_filters
from bubblet.engine.policy.profiles import PROFILES
from bubblet.engine.policy.syscalls import Condition, Group
from bubblet.model.errors import HostError
from bubblet.runner import Runner
from tests.audit.seccomp_machine import ALLOW, ERRNO, KILL_PROCESS, NOTIFY, answer, decode
from tests.conftest import need

NATIVE = pyseccomp.system_arch()
ARCHITECTURES = {
    "x86_64": 0xC000003E,
    "i386": 0x40000003,
    "aarch64": 0xC00000B7,
    "arm": 0x40000028,
    "riscv64": 0xC00000F3,
    "ppc64le": 0xC0000015,
    "s390x": 0x80000016,
    "none": 0,
}
X32_BIT = 0x40000000
EVERY_NUMBER = range(1024)
ONES = 2**64 - 1
TRACE = 0x7FF00000
PASSES = (
    ALLOW,
    NOTIFY,
    TRACE | NEW_TASK,
    TRACE | NAMES_TASK,
)  # the last three are decided outside the filter
TESTS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}

SHUT_EVERYWHERE = """
    ptrace process_vm_readv process_vm_writev process_madvise pidfd_getfd kcmp perf_event_open bpf userfaultfd
    io_uring_setup io_uring_enter io_uring_register io_setup add_key request_key keyctl inotify_init1
    inotify_add_watch fanotify_init name_to_handle_at open_by_handle_at mount umount2 pivot_root chroot
    open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr unshare setns clone3 seccomp reboot
    kexec_load kexec_file_load init_module finit_module delete_module swapon swapoff syslog acct quotactl
    settimeofday clock_settime clock_adjtime adjtimex sethostname setdomainname personality vhangup mq_open
    vmsplice sync syncfs setxattr lsetxattr fsetxattr sched_setscheduler sched_setattr ioprio_set move_pages
    migrate_pages get_robust_list""".split()  # noqa: SIM905
SHUT_WITHOUT_CGROUPS = ["memfd_create", "shmget", "semget", "msgget"]
SHUT_WITHOUT_NAMESPACES = """
    socket connect bind fchown fchownat fallocate pidfd_send_signal rt_sigqueueinfo rt_tgsigqueueinfo
    splice tee sched_getattr sched_rr_get_interval ioprio_get""".split()  # noqa: SIM905
SHUT_WITH_ONE_PROCESS = ["clone", "fchmod", "fchmodat", "utimensat", "setpriority", "pidfd_open"]


class Filters:
    """All that a program of one profile runs under, in the order of loading."""

    def __init__(self, profile, recorded, loopback=False):
        self.profile, self.ip_sockets = PROFILES[profile], recorded or loopback
        self.cgroups, self.namespaces = profile == "full", profile in ("full", "namespaces")
        groups = profiles.filters(self.profile, ip_sockets=self.ip_sockets, recorded=recorded)
        order = ("allow-list", "guards", "record" if recorded else "case")
        self.groups = [groups[name] for name in order]
        programs = compile_filters(groups)
        self.programs = [decode(programs[name]) for name in order if programs[name]]

    def ask(self, call, *arguments, arch=NATIVE):
        number = call if isinstance(call, int) else pyseccomp.resolve_syscall(NATIVE, call)
        assert number >= 0, call
        return answer(self.programs, arch, number, arguments)

    def passes(self, call, *arguments):
        return self.ask(call, *arguments) in PASSES

    def recited(self, call, arguments):
        """Whether the policy's data, read plainly, lets the call through."""

        def holds(condition):
            value = arguments[condition.argument] & (ONES if condition.mask is None else condition.mask)
            return TESTS[condition.test](value, condition.value)

        actions = {
            group.action
            for groups in self.groups
            for group in groups
            for name, conditions in group.rules
            if name == call and all(map(holds, conditions))
        }
        return actions - {"record", "count", "check"} in (
            {"allow"},
            {"allow", "emulate"},
            {"trace", "emulate"},
        )

    def telling_arguments(self, call):
        """Each value that a rule names, with its neighbours and with its upper half set."""
        yield from ([0] * 6, [ONES] * 6)
        rules = [rule for groups in self.groups for group in groups for rule in group.rules]
        for conditions in (conditions for name, conditions in rules if name == call and conditions):
            for change in (0, 1, 1 << 32):
                arguments = [0] * 6
                for condition in conditions:
                    arguments[condition.argument] = condition.value ^ change
                yield arguments


def name_of(number):
    try:
        return pyseccomp.resolve_syscall(NATIVE, number).decode()
    except ValueError:
        return None


@pytest.fixture(
    scope="module",
    params=[
        ("full", False),
        ("full", True),
        ("full", False, True),
        ("namespaces", False),
        ("namespaces", True),
        ("landlock", False),
        ("landlock", True),
        ("single-process", False),
    ],
    ids=lambda each: each[0] + "-recorded" * each[1] + "-loopback" * (len(each) > 2),
)
def filters(request):
    return Filters(*request.param)


def test_every_number_gets_the_answer_that_the_policy_recites(filters):
    passed = set()
    for number in EVERY_NUMBER:
        call = name_of(number)
        for arguments in filters.telling_arguments(call):
            assert filters.passes(number, *arguments) == filters.recited(call, arguments), (call, arguments)
            if filters.passes(number, *arguments):
                passed.add(call)
    assert {"read", "write", "mmap", "exit_group"} < passed


def test_a_call_newer_than_the_list_looks_absent(filters):
    unknown = [number for number in (*EVERY_NUMBER, 0xFFFF, X32_BIT - 1) if name_of(number) is None]
    assert len(unknown) > 500
    assert {filters.ask(number) for number in (*unknown, "clone3")} == {ERRNO | errno.ENOSYS}


def test_every_call_of_a_foreign_architecture_kills(filters):
    for arch in set(ARCHITECTURES.values()) - {NATIVE}:
        assert {filters.ask(number, arch=arch) for number in EVERY_NUMBER} == {KILL_PROCESS}


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="x32 shares x86-64's architecture number")
def test_every_x32_call_kills(filters):
    assert {filters.ask(X32_BIT | number) for number in EVERY_NUMBER} == {KILL_PROCESS}


def test_dangerous_calls_are_shut_whatever_their_arguments(filters):
    shut = SHUT_EVERYWHERE + SHUT_WITHOUT_CGROUPS * (not filters.cgroups)
    shut += SHUT_WITHOUT_NAMESPACES * (not filters.namespaces)
    shut += SHUT_WITH_ONE_PROCESS * (filters.profile.name == "single-process")
    assert [(c, a) for c in shut for a in filters.telling_arguments(c) if filters.passes(c, *a)] == []


def test_only_unix_sockets_can_be_made_but_in_a_network_of_its_own(filters):
    expected = {socket.AF_UNIX} if filters.namespaces else set()
    expected |= {socket.AF_INET, socket.AF_INET6} if filters.ip_sockets and filters.namespaces else set()
    assert {family for family in range(64) if filters.passes("socket", family, 1)} == expected
    assert not any(filters.passes("socket", 1 << 32 | family, 1) for family in set(range(64)) - expected)
    assert {family for family in range(64) if filters.passes("socketpair", family, 1)} == {socket.AF_UNIX}


def test_clone_makes_no_namespace(filters):
    sigchld = 17
    assert filters.passes("clone", sigchld) == (filters.profile.name != "single-process")
    for flag in (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000):
        assert not filters.passes("clone", sigchld | flag)


@pytest.mark.parametrize("upper", [0, 1 << 32, 0xFFFFFFFF << 32])
def test_the_upper_half_of_an_argument_opens_nothing(filters, upper):
    tiocsti, tioclinux, f_setown, f_setlease, f_notify, rlimit_core = 0x5412, 0x541C, 8, 1024, 1026, 4
    assert not any(filters.passes("ioctl", 0, upper | request) for request in (tiocsti, tioclinux))
    assert not any(filters.passes("fcntl", 0, upper | each) for each in (f_setown, f_setlease, f_notify))
    assert not filters.passes("prlimit64", 0, upper | rlimit_core, 4096)


@pytest.mark.parametrize("upper", [0, 1 << 32])
def test_a_pipe_cannot_grow_past_the_usual_size(filters, upper):
    f_setpipe_sz = 1031
    assert filters.passes("fcntl", 0, f_setpipe_sz, 1 << 16)
    for size in ((1 << 16) + 1, 1 << 20, 1 << 32 | 1 << 20, ONES):
        assert not filters.passes("fcntl", 0, upper | f_setpipe_sz, size)


def test_extended_attributes_look_unsupported(filters):
    if filters.namespaces:
        assert {filters.ask(call) for call in ("setxattr", "fremovexattr")} == {ERRNO | errno.EOPNOTSUPP}


@pytest.mark.parametrize("upper", [0, 1 << 32])
def test_a_single_process_aims_only_at_itself(upper):
    filters = Filters("single-process", recorded=False)
    assert filters.passes("kill", OWN_PID, 15)
    for pid in (0, 1, 4242, 0xFFFFFFFF):
        assert not any(filters.passes(call, upper | pid, 15) for call in ("kill", "tkill", "tgkill"))
    assert not filters.passes("prlimit64", upper | 4242)
    assert filters.passes("sched_setaffinity", 0) and not filters.passes("sched_setaffinity", upper | 4242)
    assert not filters.passes("prctl", upper | 1, 0)  # PR_SET_PDEATHSIG
    assert not filters.passes("socketpair", socket.AF_UNIX, upper | socket.SOCK_DGRAM)


@pytest.mark.parametrize("recorded", [False, True])
def test_with_no_namespaces_every_birth_and_every_target_goes_to_the_tracer(recorded):
    filters = Filters("landlock", recorded)
    assert filters.ask("clone", 17) == TRACE | NEW_TASK
    assert not filters.passes("clone", 17 | 0x800000)  # CLONE_UNTRACED
    for pid in (1, 4242, 0xFFFFFFFF, 1 << 32):
        assert {filters.ask(call, pid, 15) for call in ("kill", "tkill", "tgkill")} == {TRACE | NAMES_TASK}
        assert not filters.passes("prlimit64", pid)
        assert not (filters.passes("setpriority", 0, pid) or filters.passes("sched_setaffinity", pid))
    assert not any(filters.passes("setpriority", which, 0) for which in (1, 2))  # its group, or its user


def test_no_program_can_own_the_descriptor_that_may_send_descriptors():
    guarded = [profile for profile in PROFILES.values() if profile.view is profiles.HOST_PATHS]
    assert guarded and all(profile.open_files <= REPORT_FD for profile in guarded)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the instruction is x86's")
def test_the_kernel_kills_a_program_that_makes_a_32_bit_call(runner, tmp_path):
    need(runner.languages()["c"] is None, "gcc")
    source = """#include <stdio.h>
    int main(void) {
        long pid = 20;  /* getpid */
        puts("started"); fflush(stdout);
        __asm__ volatile("int $0x80" : "+a"(pid) : : "r8", "r9", "r10", "r11", "memory");
        puts(pid > 0 ? "answered" : "refused");
    }"""
    subprocess.run(["gcc", "-x", "c", "-o", tmp_path / "control", "-"], input=source.encode(), check=True)
    if subprocess.run([tmp_path / "control"], capture_output=True).stdout != b"started\nanswered\n":
        pytest.skip("this kernel answers no 32-bit calls")

    (case,) = runner.run(source, language="c").cases

    assert (case.stdout, case.signal) == (b"started\n", 31)


@pytest.mark.parametrize(
    ("rule", "words"),
    [(("no_such_call", ()), "cannot name the call"), (("acct", (Condition(6, 0),)), "libseccomp: Invalid")],
    ids=["unknown call", "seventh argument"],
)
def test_nothing_runs_if_a_refusal_cannot_be_compiled(monkeypatch, rule, words):
    monkeypatch.setattr("bubblet.engine.policy.syscalls.GUARDS", (Group("EPERM", "a test", (rule,)),))

    with pytest.raises(HostError, match=words):
        Runner(slots=1).close()
