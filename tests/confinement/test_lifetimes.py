"""However bubblet ends, nothing that it started lives on; and whatever dies under it is replaced."""

import glob
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import CancelledError

import pytest

from bubblet import BubbletError, Limits, Runner
from tests.confinement.conftest import SLOWDOWN, eventually, named, new_name, take_name

PATIENT = Limits(cpu_seconds=10 * SLOWDOWN, wall_seconds=60 * SLOWDOWN)


def sleeper(name):
    return take_name(name) + f"import time; time.sleep({60 * SLOWDOWN})"


def claims(pid):
    """The cgroups and folders of the bubblet with this pid."""
    places = ("/sys/fs/cgroup/**", tempfile.gettempdir())
    return {path for place in places for path in glob.glob(f"{place}/bubblet-{pid}-*", recursive=True)}


def keepers(runner):
    return [server.keeper.pid for cell in runner._engine.boxes for server in cell.servers.values()]


def test_closing_leaves_no_process_descriptor_mount_or_cgroup():
    def state():
        with open("/proc/self/mountinfo") as mounts:
            return len(os.listdir("/proc/self/fd")), mounts.read(), claims(os.getpid())

    before = state()
    with Runner(slots=2) as runner:
        for cold in (False, True):
            assert runner.run("print(1)", [""] * 4, cold=cold, limits=PATIENT).ok
        pids = keepers(runner)

    assert state() == before
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)
    with pytest.raises(BubbletError, match="closed"):
        runner.run("pass")


def test_an_exception_kills_what_is_running():
    name = new_name()
    with pytest.raises(ZeroDivisionError), Runner(slots=1) as runner:
        futures = [runner.submit(sleeper(name), limits=PATIENT) for _ in range(3)]
        eventually(lambda: named(name))
        raise ZeroDivisionError

    assert named(name) == []
    assert all(future.cancelled() for future in futures)


def test_cancelling_kills_a_running_submission(runner):
    name = new_name()
    future = runner.submit(sleeper(name), [""] * 5, limits=PATIENT)
    eventually(lambda: named(name))

    assert future.cancel()

    eventually(lambda: not named(name) and not runner.census().running_cases)
    with pytest.raises(CancelledError):
        future.result()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_command_leaves_no_process(tmp_path, number):
    name = new_name()
    (tmp_path / "sleeper.py").write_text(sleeper(name))
    command = [sys.executable, "-m", "bubblet", "run", tmp_path / "sleeper.py", "--wall", str(60 * SLOWDOWN)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as bubblet:
        eventually(lambda: named(name))
        bubblet.send_signal(number)
        assert b"Traceback" not in bubblet.stderr.read()

    eventually(lambda: not named(name))
    if number == signal.SIGINT:
        assert (bubblet.returncode, claims(bubblet.pid)) == (130, set())


def test_sigkill_at_any_moment_leaves_no_process_and_the_next_start_sweeps(runner):
    name = new_name()
    program = take_name(name) + f"import time; time.sleep(float(input()) * {SLOWDOWN})"
    driver = f"""import bubblet, os, time
bubblet.Runner
print(flush=True)
runner = bubblet.Runner(slots=2)
if os.fork() == 0:  # holds a copy of every socket, so no end of file will tell the servers
    time.sleep({3 * SLOWDOWN})
    os._exit(0)
runner.run({program!r}, ["0"] * 30 + ["60"] * 2, limits=bubblet.Limits(wall_seconds=600))
"""
    moments, pids = random.Random(1), []
    for _ in range(8 if SLOWDOWN == 1 else 2):
        with subprocess.Popen([sys.executable, "-c", driver], stdout=subprocess.PIPE) as bubblet:
            bubblet.stdout.readline()
            time.sleep(moments.uniform(0, 0.4) * SLOWDOWN)
            bubblet.kill()
        pids.append(bubblet.pid)
        eventually(lambda: not named(name), seconds=2)

    def swept():
        Runner(slots=1).close()
        return not any(claims(pid) for pid in pids)

    eventually(swept)


@pytest.mark.needs("namespaces")
def test_sigkill_ends_a_fork_server_that_is_still_loading_modules():
    name = new_name()
    driver = f"import bubblet; bubblet.Runner().submit('', _modules={{'slow': {sleeper(name)!r}}}).result()"
    with subprocess.Popen([sys.executable, "-c", driver]) as bubblet:
        eventually(lambda: named(name))
        bubblet.kill()

    eventually(lambda: not named(name), seconds=2)
    Runner(slots=1).close()  # sweeps up its cgroups


@pytest.mark.parametrize("running", [False, True], ids=["idle", "mid-case"])
def test_a_dead_fork_server_is_replaced(running):
    name = new_name()
    with Runner(slots=1) as runner:
        source = take_name(name) + f"import time; time.sleep({0.5 * SLOWDOWN}); print('done')"
        future = runner.submit(source, limits=PATIENT)
        eventually(lambda: named(name)) if running else future.result()
        (keeper,) = keepers(runner)
        os.kill(keeper, signal.SIGKILL)
        if not running:
            future = runner.submit(source, limits=PATIENT)

        assert future.result().cases[0].stdout == b"done\n"
        assert keepers(runner) != [keeper]


def test_two_bubblets_do_not_disturb_each_other(runner, cli, tmp_path):
    name = new_name()
    (tmp_path / "hello.py").write_text("print('hello')")
    future = runner.submit(sleeper(name), limits=PATIENT)
    (pid,) = eventually(lambda: named(name))

    other = cli("run", tmp_path / "hello.py")

    assert other.returncode == 0 and "hello" in other.stdout
    assert named(name) == [pid]
    future.cancel()
    eventually(lambda: not runner.census().running_cases)
    assert runner.run("pass").ok
