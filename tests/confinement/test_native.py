"""Native code starts a case sooner, and in just the same state as Python does."""

import os
import shutil
import subprocess
import sys

import pytest

from bubblet.engine.host import native
from bubblet.model import MIB, Input, Limits
from bubblet.model.errors import HostError
from bubblet.runner import Runner
from tests.conftest import need, need_profile

STATE = """
import os, resource
status = dict(line.split(":", 1) for line in open("/proc/self/status"))
print([status[k] for k in status if k.startswith(("Cap", "Sec", "NoNew", "SigB", "SigI", "Cpus", "Gr"))])
print(os.getpid(), os.getsid(0), os.getuid() > 0, os.getcwd())
print(os.listdir("/proc/self/fd"), sorted(os.environ))
print([line.split()[4] for line in open("/proc/self/mountinfo")], open("/proc/self/limits").read())
print(os.stat("/proc/self/environ").st_uid == os.getuid(), open("data").read(9), os.path.getsize("data"))
"""
IS_NATIVE = "print(any('memfd:' in line and 'r-xp' in line for line in open('/proc/self/maps')))"


@pytest.fixture(scope="module")
def runners():
    need(os.geteuid() == 0 and shutil.which("cc"), "root and a C compiler")
    need_profile("full")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BUBBLET_NATIVE", "0")
        with Runner(slots=1, profile="full") as python:
            patch.setenv("BUBBLET_NATIVE", "1")
            with Runner(slots=1, profile="full") as compiled:
                patch.undo()
                yield python, compiled


def test_the_setting_chooses(runners):
    assert [runner.run(IS_NATIVE).cases[0].stdout for runner in runners] == [b"False\n", b"True\n"]


@pytest.mark.parametrize("cold", [False, True])
@pytest.mark.parametrize("size", [1, 3 << 20])
def test_a_case_starts_in_the_same_state(runners, cold, size):
    inputs = [Input(files={"data": b"x" * size})]
    first, second = (runner.run(STATE, inputs, cold=cold).cases[0] for runner in runners)

    assert (first.outcome, first.stderr) == ("ok", b"")
    assert second.stdout == first.stdout


def test_a_server_that_lent_its_memory_keeps_nothing_of_the_case(runners):
    runner, secret = runners[1], os.urandom(12).hex()
    assert runner.run("pass", [Input(args=[secret])], cold=True).ok
    (server,) = [each for template, each in runner._engine.boxes[0].servers.items() if not template.python]
    with open(f"/proc/{server.keeper.pid}/task/{server.keeper.pid}/children") as children:
        (pid,) = children.read().split()

    with open(f"/proc/{pid}/maps") as maps, open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        spans = [[int(end, 16) for end in line.split()[0].split("-")] for line in maps if " rw" in line]
        held = b"".join(os.pread(memory.fileno(), end - start, start) for start, end in spans)

    assert b"scratch_folders" in held and secret.encode() not in held


@pytest.mark.parametrize(("content", "memory_mib"), [(b"x", 8), (b"", 4)])
def test_many_files_meet_the_memory_limit_either_way(runners, content, memory_mib):
    files, limits = {f"{n:0200}": content for n in range(4000)}, Limits(memory_bytes=memory_mib * MIB)
    reports = [runner.run("true", language="bash", files=files, limits=limits) for runner in runners]
    assert [report.cases[0].outcome for report in reports] == ["memory_limit"] * 2


def test_nothing_in_the_working_folder_is_linked_in(runners, tmp_path, monkeypatch):
    (tmp_path / "stray.c").write_text('const char stray[] = "a stray marker";')
    subprocess.run(["cc", "-c", "-fPIC", "stray.c", "-o", "libgcc_s.so.1"], cwd=tmp_path, check=True)
    monkeypatch.chdir(tmp_path)

    with open(native._compile(), "rb") as library:
        content = library.read()

    assert b"vfork" in content and b"a stray marker" not in content


def test_arguments_reach_a_case_whatever_our_own_locale():
    script = """import bubblet
inputs = [bubblet.Input(args=["\\xe9"], files={"\\xe9": "1"})]
assert bubblet.run("import sys; print(open(sys.argv[1]).read())", inputs).cases[0].stdout == b"1\\n"
"""
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    subprocess.run([sys.executable, "-c", script], env=os.environ | ascii_only, check=True)


def test_it_is_built_once_enough_cases_have_run(monkeypatch):
    need(shutil.which("cc"), "a C compiler")
    monkeypatch.setattr(native, "_WORTH_BUILDING", 3)
    with Runner(slots=1) as runner:
        need(runner.profile == "full", "the full profile")
        assert [case.stdout for case in runner.run(IS_NATIVE, [b""] * 3).cases] == [b"False\n"] * 2 + [
            b"True\n"
        ]


@pytest.mark.parametrize("compiler", ["/nowhere/cc", "/bin/false"])
def test_without_a_compiler_python_goes_on_unless_native_code_was_demanded(monkeypatch, compiler):
    monkeypatch.setattr(native, "_COMPILER", compiler)
    monkeypatch.setattr(native, "_WORTH_BUILDING", 0)
    with Runner(slots=1) as runner:
        assert runner.run("print(1)").cases[0].stdout == b"1\n"

    monkeypatch.setenv("BUBBLET_NATIVE", "1")
    with pytest.raises(HostError, match="BUBBLET_NATIVE=1 needs"):
        Runner(slots=1)
