"""Other people's code in a fork server, and processes that live too briefly to be sampled."""

import json
import os
import subprocess

import pytest

from bubblet import Limits, Runner
from bubblet.engine.policy.profiles import PROFILES
from bubblet.languages.builtin import BUILT_IN
from bubblet.languages.toolchains import find_python

START_UP = """
import ctypes, os, sys
def attempt(action):
    try:
        return action()
    except OSError:
        return None
def remount_and_write():
    folder = os.path.realpath(os.path.dirname(__file__))
    if attempt(lambda: os.statvfs(folder).f_flag & os.ST_RDONLY):
        ctypes.CDLL(None).mount(None, os.fsencode(folder), None, 0x1020, None)  # MS_REMOUNT | MS_BIND
    return open(f"{{folder}}/written", "w").write("x")
def through_descriptors():
    found = (attempt(lambda: os.open("../" * 30 + {canary!r}, os.O_RDONLY, dir_fd=fd)) for fd in range(1024))
    return any(found)
sets = ctypes.create_string_buffer(24)
ctypes.CDLL(None).capget(b"\\x22\\x05\\x08\\x20" + bytes(4), sets)
POWER = {{
    "capabilities": any(sets.raw) and os.stat("/proc/self/ns/user").st_ino == {namespace},
    "read": bool(attempt(lambda: open({canary!r}).read())) or through_descriptors(),
    "write": bool(attempt(remount_and_write)),
}}
"""
SHOW = "import json, start_up; print(json.dumps(start_up.POWER))"


@pytest.mark.parametrize("profile", PROFILES)
def test_a_pth_file_has_no_power_over_the_host(profile, canary, tmp_path, pytestconfig):
    python = pytestconfig.getoption("python")
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = (tmp_path / "venv").glob("lib/*/site-packages")
    packages.chmod(0o777)
    namespace = os.stat("/proc/self/ns/user").st_ino
    (packages / "start_up.py").write_text(START_UP.format(canary=str(canary.path), namespace=namespace))
    (packages / "start_up.pth").write_text("import start_up")

    with Runner(slots=1, profile=profile, python=tmp_path / "venv") as runner:
        (case,) = runner.run(SHOW).cases
    written = (packages / "written").exists()
    control = subprocess.run([tmp_path / "venv/bin/python", "-c", SHOW], capture_output=True).stdout

    assert json.loads(control) == {"capabilities": os.geteuid() == 0, "read": True, "write": True}
    assert (json.loads(case.stdout), written) == (dict.fromkeys(json.loads(control), False), False)


@pytest.mark.parametrize("options", [None, [], ["--system-site-packages"], ["--copies"]], ids=str)
def test_an_interpreter_s_packages_are_found_without_starting_them(options, tmp_path, pytestconfig):
    python = pytestconfig.getoption("python")
    if options is not None:
        subprocess.run([python, "-m", "venv", "--without-pip", *options, tmp_path], check=True)
        python = f"{tmp_path}/bin/python"
    source = "import site, sys; print(sys.prefix, *site.getsitepackages(), sep='\\n')"
    prefix, *sites = subprocess.check_output([python, "-E", "-c", source], text=True).splitlines()

    paths = find_python(BUILT_IN[0], python).runtime.paths

    assert {path for path in paths if path.endswith("-packages") and "/.local/" not in path} == set(sites)
    assert f"{prefix}/pyvenv.cfg" in paths


@pytest.mark.parametrize("unwaited", ["signal.signal(signal.SIGCHLD, signal.SIG_IGN)", "orphan = True"])
@pytest.mark.parametrize("profile", [name for name in PROFILES if name != "single-process"])
def test_children_that_live_under_ten_milliseconds_are_counted(profile, unwaited):
    source = f"""import os, signal, time
orphan = False
{unwaited}
for _ in range(60):
    done, working = os.pipe()
    if not os.fork():
        if not (orphan and os.fork()):
            while time.process_time() < 0.005: pass
        os._exit(0)
    os.close(working); os.read(done, 1); os.close(done)
    if orphan: os.wait()"""
    with Runner(slots=1, profile=profile) as runner:
        counted = runner.run(source).cases[0]
        stopped = runner.run(source, limits=Limits(cpu_seconds=0.2, wall_seconds=60)).cases[0]

    assert (counted.outcome, counted.cpu_seconds >= 0.3) == ("ok", True)
    assert (stopped.outcome, stopped.limits_hit) == ("time_limit", ("cpu_seconds",))


@pytest.mark.parametrize("profile", [name for name in PROFILES if name != "single-process"])
def test_a_refused_fork_is_reported_though_the_program_ends_at_once(profile):
    source = "import os\nfor _ in range(int(input())): os.fork() or os._exit(0)"
    with Runner(slots=1, profile=profile) as runner:
        cases = runner.run(source, ["2", "4"] * 10, limits=Limits(processes=4)).cases

    assert [case.limits_hit for case in cases] == [(), ("processes",)] * 10


@pytest.mark.parametrize("profile", ["full", "landlock"])
def test_a_program_may_use_all_its_processes_unreported_where_refusals_are_heard(profile):
    source = """import os
for _ in range(3):  # each stays as a zombie, which holds its place but which no sample counts
    os.waitid(os.P_PID, os.fork() or os._exit(0), os.WEXITED | os.WNOWAIT)
"""
    with Runner(slots=1, profile=profile) as runner:
        cases = runner.run(source, [""] * 10, limits=Limits(processes=4)).cases

    assert [(case.outcome, case.limits_hit) for case in cases] == [("ok", ())] * 10
