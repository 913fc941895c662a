"""Whichever step of the confinement fails, the failure is ours and the program never starts."""

import ast
import errno
import inspect
import os

import pyseccomp
import pytest

from bubblet.confine import case, launcher
from bubblet.model.errors import HostError, SandboxError
from bubblet.runner import Runner, forkserver, host
from bubblet.runner.sandbox import Sandbox
from bubblet.runner.streams import Stream
from tests.audit.weakening import weakened_copy, wrap
from tests.conftest import need

PROGRAM = "print('started')"


def failing(module, step):
    return module, f"def {step}(*_, **__):\n    raise OSError(5, 'made to fail')"


def steps_of(module, sequence):
    """Read from the sequence itself, so that a new step is tested as soon as it is written."""
    calls = (n.func for n in ast.walk(ast.parse(inspect.getsource(sequence))) if isinstance(n, ast.Call))
    names = [call.id for call in calls if isinstance(call, ast.Name) and call.id in vars(module)]
    return [(f"confine/{module.__name__.rpartition('.')[2]}", name) for name in names]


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
    return lambda *changes: monkeypatch.setattr(
        forkserver, "_PACKAGE", str(weakened_copy(tmp_path, changes, "confine"))
    )


def run_on_new_server(runner):
    return runner.submit(PROGRAM, _modules={"unused": ""}).result()


def test_the_steps_were_found():
    assert len(STEPS) > 20
    assert {("confine/launcher", "enter_root"), ("confine/case", "restrict_paths")} < set(STEPS)


def test_with_no_step_broken_the_program_is_heard(output, break_core):
    with Runner(slots=1, profile="full") as runner:
        break_core()
        assert run_on_new_server(runner).ok
    assert output() == b"started\n"


@pytest.mark.parametrize(("module", "step"), [s for s in STEPS if s[1] != "start_recording"])
def test_a_failed_step_is_named_and_nothing_runs(module, step, output, break_core, monkeypatch):
    if step in ("enter_user_namespace", "disarm_locks"):
        monkeypatch.setattr(host, "_is_host_root", lambda: False)
    with Runner(slots=1, profile="single-process" if step == "die_with_server" else "full") as runner:
        break_core(failing(module, step))

        with pytest.raises(SandboxError, match=f"step {step} failed with EIO"):
            run_on_new_server(runner)

        assert runner.census().processes == 0
    assert output() == b""


def test_a_script_that_cannot_be_recorded_does_not_run(output, break_core):
    break_core(failing("confine/case", "start_recording"))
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
        ("capset", "limit_capabilities"),
        ("seccomp", "disarm_locks|inherit_filters"),
        ("setns", "run_case"),
        ("setsid", "start_session"),
        ("setgroups", "drop_privileges"),
        ("setresgid", "drop_privileges"),
        ("setresuid", "drop_privileges"),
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
    load = f"k.load_filter(k.filter_of({(tmp_path / 'filter').read_bytes()!r}))\noriginal()"
    with Runner(slots=1, profile="full") as runner:
        break_core(wrap("confine/launcher", "forget_supervisor", load))

        with pytest.raises(SandboxError, match=f"step ({step}) failed with EIO"):
            run_on_new_server(runner)

    assert output() == b""


def test_a_host_on_which_a_step_always_fails_is_refused(break_core):
    break_core(failing("confine/case", "filter_syscalls"))
    with pytest.raises(HostError, match=r"(?s)none will run.*full.*namespaces.*single-process.*made to fail"):
        Runner(slots=1)
