"""Whichever step of the confinement fails, the failure is ours and the program never starts."""

import ast
import errno
import inspect
import os

import pyseccomp
import pytest

from bubblet.engine.confine import case, landlock, launcher
from bubblet.engine.host import features
from bubblet.engine.supervise import forkserver
from bubblet.engine.supervise.streams import Stream
from bubblet.model.errors import HostError, SandboxError
from bubblet.runner import Runner
from bubblet.runner.sandbox import Sandbox
from tests.audit.weakening import weakened_copy, wrap
from tests.conftest import need

IDENTITY_STEPS = ("give_up_host", "drop_privileges")  # of a warm server, and of any other case
PROGRAM = "print('started')"


def failing(module, step, error=errno.EIO):
    return module, f"def {step}(*_, **__):\n    raise OSError({error}, 'made to fail')"


def steps_of(module, sequence):
    """Read from the sequence itself, so that a new step is tested as soon as it is written."""
    calls = (n.func for n in ast.walk(ast.parse(inspect.getsource(sequence))) if isinstance(n, ast.Call))
    names = [call.id for call in calls if isinstance(call, ast.Name) and call.id in vars(module)]
    return [(f"engine/confine/{module.__name__.rpartition('.')[2]}", name) for name in names]


STEPS = steps_of(launcher, launcher.launch) + steps_of(case, case.confine)


@pytest.fixture(autouse=True)
def as_root():
    need(os.geteuid() == 0, "root")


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


def run_on_new_server(runner, **options):
    return runner.submit(PROGRAM, _modules={"unused": ""}, **options).result()


def test_the_steps_were_found():
    assert len(STEPS) > 20
    assert {("engine/confine/launcher", "enter_root"), ("engine/confine/case", "restrict_paths")} < set(STEPS)


def test_with_no_step_broken_the_program_is_heard(output, break_core):
    with Runner(slots=1, profile="full") as runner:
        break_core()
        assert run_on_new_server(runner).ok
    assert output() == b"started\n"


@pytest.mark.parametrize(("module", "step"), STEPS)
def test_a_failed_step_is_named_and_nothing_runs(module, step, output, break_core, monkeypatch):
    if step in ("enter_user_namespace", "disarm_locks"):
        monkeypatch.setattr(features, "is_host_root", lambda: False)
    without_root = step in ("die_with_server", "restrict_server")
    with Runner(slots=1, profile="single-process" if without_root else "full") as runner:
        break_core(failing(module, step))

        with pytest.raises(SandboxError, match=f"step {step} failed with EIO"):
            run_on_new_server(runner, loopback=step == "open_loopback")

        assert runner.census().processes == 0
    assert output() == b""


def test_a_script_that_cannot_be_recorded_does_not_run(output, break_core):
    break_core(failing("engine/confine/case", "filter_syscalls"))
    with pytest.raises((HostError, SandboxError), match="made to fail"), Sandbox() as sandbox:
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
    refusing = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
    refusing.add_rule(pyseccomp.ERRNO(errno.EIO), call)
    with open(tmp_path / "filter", "wb") as file:
        refusing.export_bpf(file)
    load = f"k.load_filter(k.filter_of({(tmp_path / 'filter').read_bytes()!r}))"
    with Runner(slots=1, profile="full") as runner:
        break_core(wrap("engine/confine/launcher", "forget_supervisor", f"original()\n{load}"))

        with pytest.raises(SandboxError, match=f"step ({step}) failed with EIO"):
            run_on_new_server(runner, cold=step == "drop_privileges")

    assert output() == b""


def test_a_host_that_refuses_a_step_under_every_profile_is_refused(break_core):
    break_core(failing("engine/confine/case", "filter_syscalls", errno.EPERM))
    with pytest.raises(HostError, match=r"(?s)none will run.*full.*namespaces.*single-process.*made to fail"):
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


@pytest.mark.parametrize(
    ("profile", "module", "change"),
    [
        (
            "namespaces",
            "tracer",
            "def trace(*_): raise PermissionError(1, 'no ptrace')\nTracer.trace = trace",
        ),
        (
            "full",
            "case",
            "def load_filter(program, flags):\n if flags: raise OSError(16, 'busy')\n k.load_filter(program)",
        ),
    ],
    ids=["no ptrace", "the listener is taken"],
)
def test_a_profile_does_without_what_it_can_spare(break_core, profile, module, change):
    break_core((f"engine/confine/{module}", change))
    with Runner(slots=1, profile=profile) as runner:
        assert runner.run(PROGRAM).cases[0].stdout == b"started\n"
        assert "tracer" not in runner.policy()["mechanisms"]["spin-cpu"]
