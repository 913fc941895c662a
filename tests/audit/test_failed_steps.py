"""Whichever step of the confinement fails, the failure is ours and the program never starts."""

import ast
import errno
import inspect
import itertools
import os

import pyseccomp
import pytest

from bubblet.engine.confine import case, kernel, landlock, launcher
from bubblet.engine.host import features
from bubblet.engine.supervise import forkserver
from bubblet.engine.supervise.streams import Stream
from bubblet.model.errors import HostError, SandboxError
from bubblet.runner import Runner
from bubblet.runner.sandbox import Sandbox
from tests.audit.weakening import weakened_copy, wrap
from tests.conftest import need, need_profile

IDENTITY_STEPS = ("give_up_host", "drop_privileges")  # of a warm server, and of any other case
PROGRAM = "print('started')"


def failing(module, step, error=errno.EIO):
    return module, f"def {step}(*_, **__):\n    raise OSError({error}, 'made to fail')"


def steps_of(module, sequence):
    """Read from the sequence itself, so that a new step is tested as soon as it is written."""
    calls = (n.func for n in ast.walk(ast.parse(inspect.getsource(sequence))) if isinstance(n, ast.Call))
    return [call.id for call in calls if isinstance(call, ast.Name) and call.id in vars(module)]


SERVER_STEPS, CASE_STEPS = steps_of(launcher, launcher.launch), steps_of(case, case.confine)


@pytest.fixture(autouse=True)
def as_root():
    need(os.geteuid() == 0, "root")
    need_profile("full")


@pytest.fixture
def output(monkeypatch):
    """Everything that any case writes from now on, even one whose result is thrown away."""
    streams, start = [], Stream.__init__

    def recording(self, *arguments, **options):
        start(self, *arguments, **options)
        streams.append((self, os.dup(self.reader)))

    def written():
        unread = [os.read(copy, 4096) for _, copy in streams]  # every writer is gone, so this cannot block
        return b"".join([*(stream.content.getvalue() for stream, _ in streams), *unread])

    monkeypatch.setattr(Stream, "__init__", recording)
    yield written
    for _, copy in streams:
        os.close(copy)


@pytest.fixture
def break_core(monkeypatch, tmp_path):
    """From now on, new fork servers load a changed copy of the trusted core."""
    return lambda *changes: monkeypatch.setattr(forkserver, "_PACKAGE", str(weakened_copy(tmp_path, changes)))


def refuse(monkeypatch, step, *call):
    """From now on, this step of a case starts with a call that the kernel refuses."""
    original = getattr(case, step)

    def spoiled(calls, *arguments, **options):
        calls.step = step
        calls.add(*call)
        return original(calls, *arguments, **options)

    monkeypatch.setattr(case, step, spoiled)


def run_on_new_server(runner, **options):
    return runner.submit(PROGRAM, _modules={"unused": ""}, **options).result()


def test_the_steps_were_found():
    assert len(SERVER_STEPS + CASE_STEPS) > 20
    assert "enter_root" in SERVER_STEPS and "restrict_paths" in CASE_STEPS


def test_with_no_step_broken_the_program_is_heard(output, break_core):
    with Runner(slots=1, profile="full") as runner:
        break_core()
        assert run_on_new_server(runner).ok
    assert output() == b"started\n"


@pytest.mark.parametrize("step", SERVER_STEPS)
def test_a_failed_step_of_a_server_is_named_and_nothing_runs(step, output, break_core, monkeypatch):
    if step in ("enter_user_namespace", "disarm_locks"):
        monkeypatch.setattr(features, "is_host_root", lambda: False)
    need_profile(profile := "single-process" if step == "restrict_server" else "full")
    with Runner(slots=1, profile=profile) as runner:
        break_core(failing("engine/confine/launcher", step))

        with pytest.raises(SandboxError, match=f"step {step} failed with EIO"):
            run_on_new_server(runner)

        assert runner.census().processes == 0
    assert output() == b""


@pytest.mark.parametrize("native", ["0", "1"], ids=["python", "native"])
@pytest.mark.parametrize("profile", ["full", "single-process"])
def test_a_failed_step_of_a_case_is_named_and_nothing_runs(profile, native, output, monkeypatch):
    only_full = {"open_loopback", "enter_namespaces", "mount_proc", "mount_scratch"}
    lacks = {"die_with_server"} if profile == "full" else only_full
    need(native == "0" or os.path.exists("/usr/bin/cc"), "a C compiler")
    monkeypatch.setenv("BUBBLET_NATIVE", native)
    with Runner(slots=1, profile=profile) as runner:
        for step, cold in itertools.product(set(CASE_STEPS) - lacks, (False, True)):
            if step == ("close_report" if cold else "execute"):
                continue
            with monkeypatch.context() as patch:
                refuse(patch, step, "close", -1)

                with pytest.raises(SandboxError, match=f"step {step} failed with EBADF"):
                    runner.run(PROGRAM, cold=cold, loopback=step == "open_loopback")

            assert runner.census().processes == 0
    assert output() == b""


def test_an_exception_among_the_calls_is_ours(output, break_core):
    with Runner(slots=1, profile="full") as runner:
        body = "if a[0] == NUMBER_OF['prlimit64']: raise MemoryError\nreturn original(*a)"
        break_core(wrap("engine/confine/perform", "_syscall", body))

        with pytest.raises(SandboxError, match="step perform failed with ENOMEM"):
            run_on_new_server(runner)
    assert output() == b""


def test_a_script_that_cannot_be_recorded_does_not_run(output, monkeypatch):
    refuse(monkeypatch, "filter_syscalls", "close", -1)
    with pytest.raises((HostError, SandboxError), match="filter_syscalls failed"), Sandbox() as sandbox:
        sandbox.run(PROGRAM)
    assert output() == b""


@pytest.mark.parametrize(
    ("call", "step"),
    [
        ("unshare", "isolate"),
        ("sethostname", "isolate"),
        ("mount", "build_root"),
        ("mount_setattr", "build_root"),
        ("pivot_root", "enter_root"),
        ("umount2", "enter_root"),
        ("capset", "give_up_host"),
        ("seccomp", "disarm_locks|inherit_filters"),
        ("setns", "start_init"),
        ("setsid", "start_session"),
        *((call, step) for call in ("setgroups", "setresgid", "setresuid") for step in IDENTITY_STEPS),
        ("landlock_add_rule", "restrict_paths"),
        ("landlock_restrict_self", "restrict_paths"),
        ("close_range", "close_descriptors"),
    ],
)
def test_a_call_that_the_kernel_refuses_stops_its_step(call, step, output, break_core, tmp_path):
    if call.startswith("landlock"):
        need_profile("landlock")
    refusing = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    refusing.add_rule(pyseccomp.ERRNO(errno.EIO), call)
    with open(tmp_path / "filter", "wb") as file:
        refusing.export_bpf(file)
    load = f"k.load_filter({(tmp_path / 'filter').read_bytes()!r})"
    with Runner(slots=1, profile="full") as runner:
        break_core(wrap("engine/confine/launcher", "forget_supervisor", f"original()\n{load}"))

        with pytest.raises(SandboxError, match=f"step ({step}) failed with EIO"):
            run_on_new_server(runner, cold=step == "drop_privileges")

    assert output() == b""


@pytest.mark.needs("single-process")
def test_a_host_that_refuses_a_step_under_every_profile_is_refused(monkeypatch):
    refuse(monkeypatch, "filter_syscalls", "unshare", -1)
    with pytest.raises(
        HostError, match=r"(?s)none will run.*full.*namespaces.*single-process.*filter_syscalls"
    ):
        Runner(slots=1)


@pytest.mark.parametrize("error", [errno.EMFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO, errno.ENOSPC])
def test_a_passing_failure_never_selects_a_weaker_profile(break_core, error):
    break_core(failing("engine/confine/launcher", "isolate", error))
    with pytest.raises(HostError, match="did not try weaker walls: step isolate failed"):
        Runner(slots=1)


def test_an_error_from_landlock_is_not_read_as_its_absence(monkeypatch):
    def refusing(code):
        def syscall(*_):
            raise OSError(code, os.strerror(code))

        monkeypatch.setattr(landlock, "syscall", syscall)

    refusing(errno.ENOMEM)
    with pytest.raises(HostError, match="did not try weaker walls"):
        Runner(slots=1)
    refusing(errno.EOPNOTSUPP)
    with Runner(slots=1) as runner:
        assert (runner.profile, runner.policy()["landlock_abi"]) == ("full", 0)


def test_a_process_whose_usage_cannot_be_read_is_our_fault_and_not_free(monkeypatch):
    def closed(path, *arguments, original=os.open, **options):
        if str(path).endswith("/status") and "dir_fd" in options:
            raise PermissionError(errno.EACCES, "closed to us")
        return original(path, *arguments, **options)

    with Runner(slots=1, profile="namespaces") as runner:
        monkeypatch.setattr(os, "open", closed)
        with pytest.raises(SandboxError, match="closed to us"):
            runner.run("import time; time.sleep(5)")


def test_root_with_no_user_namespaces_runs_python_cold_under_the_same_walls(break_core):
    break_core(failing("engine/confine/launcher", "give_up_host", errno.EPERM))
    with Runner(slots=1) as runner:
        report = runner.run("import sys; print(sys._getframe().f_back)")
    assert (report.profile, report.cases[0].stdout) == ("full", b"None\n")


def test_the_namespaces_profile_does_without_ptrace(break_core):
    change = "def trace(*_): raise PermissionError(1, 'no ptrace')\nTracer.trace = trace"
    break_core(("engine/confine/tracer", change))
    with Runner(slots=1, profile="namespaces") as runner:
        assert runner.run(PROGRAM).cases[0].stdout == b"started\n"
        assert "tracer" not in runner.policy()["mechanisms"]["spin-cpu"]


def test_the_full_profile_does_without_a_listener_when_that_is_taken(break_core):
    allow_all = "k.Filter(1, bytes.fromhex('060000000000ff7f'))"
    take = f"os.dup2(k.syscall('seccomp', 1, 8, k.ctypes.byref({allow_all})), 150)"
    break_core(wrap("engine/confine/launcher", "inherit_filters", f"{take}\noriginal(*a)"))
    with Runner(slots=1, profile="full") as runner:
        assert runner.run(PROGRAM).cases[0].stdout == b"started\n"
        assert not runner._engine.policy.listens


@pytest.mark.parametrize("machine", kernel.NUMBERS)
def test_our_numbers_for_system_calls_are_libseccomp_s(machine):
    architecture = getattr(pyseccomp.Arch, machine.upper())
    assert kernel.NUMBERS[machine] == {
        name: pyseccomp.resolve_syscall(architecture, name) for name in kernel.NUMBERS[machine]
    }
