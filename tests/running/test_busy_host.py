"""Time spent waiting for a core counts against no limit."""

import os
import subprocess
from contextlib import ExitStack

import pyseccomp
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet import Limits, Runner
from bubblet.engine.host.descriptors import Descriptors
from bubblet.engine.supervise.clock import WallClock
from bubblet.engine.supervise.procfs import Processes
from bubblet.runner.pairs.testing import Peer, submit_pair

BURN = """import os, threading, time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass
"""
WALL_SECONDS = 0.6
LIMITS = Limits(wall_seconds=WALL_SECONDS)


@pytest.fixture(params=["full", "namespaces"])
def crowded(request):
    """A runner on one core, beside four spinners. Each has a session, or they might all get one share."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [max(cores)])
    spin = ["prlimit", "--cpu=60", "sh", "-c", "while :; do :; done"]
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, cores)
        runner = stack.enter_context(Runner(slots=1, profile=request.param))
        for _ in range(4):  # only now, since whatever runs beside them costs five times as much
            stack.callback(stack.enter_context(subprocess.Popen(spin, start_new_session=True)).kill)
        yield runner


@pytest.mark.parametrize(
    "each",
    [
        "t = threading.Thread(target=burn, args=[0.02]); t.start(); t.join()",
        "os.wait() if os.fork() else os._exit(burn(0.02) or 0)",
    ],
    ids=["threads", "children"],
)
def test_those_that_run_one_after_another_keep_their_waiting_time(crowded, each):
    (case,) = crowded.run(f"{BURN}for _ in range(10): {each}", limits=LIMITS).cases
    assert (case.outcome, case.wall_seconds > WALL_SECONDS) == ("ok", True)


def test_one_side_is_not_charged_for_the_others_wait(crowded):
    sides = Peer("import os; os.read(3, 1)", LIMITS), Peer(f"{BURN}burn(0.2); os.write(4, b'1')", LIMITS)
    waiting, _ = submit_pair(crowded, *sides).result()
    assert (waiting.outcome, waiting.wall_seconds > WALL_SECONDS) == ("ok", True)


def test_the_total_leaves_the_waiting_out(crowded):
    cases = crowded.run(f"{BURN}burn(0.05)", [""] * 4, limits=Limits(total_seconds=0.5)).cases
    assert [case.outcome for case in cases] == ["ok"] * 4
    assert sum(case.wall_seconds for case in cases[:3]) > 0.5


def test_a_sleeper_still_meets_the_wall_limit_and_the_total(crowded):
    limits = Limits(wall_seconds=0.2, total_seconds=0.1)
    cases = crowded.run("import time; time.sleep(30)", [""] * 2, limits=limits).cases
    assert [case.outcome for case in cases] == ["time_limit", "skipped"]


@given(st.lists(st.tuples(st.floats(0, 1), st.booleans(), st.booleans())), st.floats(0, 100))
def test_the_clock_never_runs_fast_and_never_stands_still(looks, cpu_seconds):
    clock, now = WallClock(0), 0
    for gap, idle, paused in looks:
        clock.note(now := now + gap, idle=idle, paused=paused)
    assert (
        clock.elapsed_seconds(now) / 25 <= clock.own_seconds(now, cpu_seconds) <= clock.elapsed_seconds(now)
    )


@pytest.mark.parametrize(
    ("call", "flags", "waiting"),
    [
        ("a page fault", 0, True),
        ("clone", 0x1200011, True),
        ("mmap", 0, True),
        ("clone", 0x4011, False),  # CLONE_VFORK, which lasts as long as the child likes
        ("read", 0, False),
    ],
)
def test_a_wait_for_one_of_the_hosts_locks_is_waiting(tmp_path, call, flags, waiting):
    """No test can hold such a lock, so this is what /proc shows meanwhile."""
    (task := tmp_path / "2/task/2").mkdir(parents=True)
    (task / "stat").write_text("2 (python) D 0 2 2 0 -1 4194560")
    (task / "syscall").write_text(f"{pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, call)} {flags:#x} 0x0")
    with Descriptors() as opened:
        proc, ledger = (opened.add(os.open(path, os.O_RDONLY)) for path in (tmp_path, os.devnull))
        assert Processes(proc, ledger, None).wants_core() == waiting


@pytest.mark.parametrize(
    "pose",
    [
        "os.fork() or os._exit(0)",
        "os.fork() or os.kill(os.getpid(), 19)",
        "threading.Thread(target=time.sleep, args=[30]).start(); ctypes.CDLL(None).pthread_exit(0)",
        "ctypes.CDLL(None).vfork()",
    ],
    ids=["with a zombie", "with a stopped child", "with no first thread", "in vfork"],
)
@pytest.mark.parametrize("profile", ["full", "landlock"])
def test_a_sleeper_cannot_pose_as_waiting_for_a_core(profile, pose):
    source = f"import ctypes, os, threading, time\n{pose}\ntime.sleep(6)"
    with Runner(slots=1, profile=profile) as runner:
        (case,) = runner.run(source, limits=Limits(wall_seconds=0.3)).cases  # 25 times that is past its end
    assert case.limits_hit == ("wall_seconds",)
