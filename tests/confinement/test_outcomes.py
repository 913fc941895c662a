"""Outcomes come from the kernel's account, whatever a program says and however busy the host is."""

import os
import subprocess
import sys

import pytest

from bubblet import Limits, Runner
from tests.confinement.conftest import SLOWDOWN

MIB = 1 << 20


def run(runner, source, **limits):
    (case,) = runner.run(source, limits=Limits(**{"cpu_seconds": 10 * SLOWDOWN} | limits)).cases
    return case


def test_touching_too_much_memory_is_a_memory_limit(runner):
    assert run(runner, "held = b'x' * (512 << 20)", memory_bytes=64 * MIB).outcome == "memory_limit"


@pytest.mark.parametrize(
    ("source", "exit_code", "signal"),
    [("raise SystemExit(137)", 137, None), ("import os; os.kill(os.getpid(), 9)", None, 9)],
)
def test_imitating_a_memory_kill_is_a_runtime_error(runner, source, exit_code, signal):
    case = run(runner, source, memory_bytes=64 * MIB)

    assert (case.outcome, case.exit_code, case.signal, case.limits_hit) == (
        "runtime_error",
        exit_code,
        signal,
        (),
    )


def test_a_child_that_passes_the_memory_limit_counts(full):
    case = run(
        full, "import os\nif os.fork() == 0: b'x' * (200 << 20)\nelse: os.wait()", memory_bytes=32 * MIB
    )

    assert case.outcome == "memory_limit"


def test_memory_outside_the_address_space_counts(full):
    source = """import ctypes, os
for _ in range(200):
    os.write(ctypes.CDLL(None).memfd_create(b"", 0), bytes(1 << 20))"""

    assert run(full, source, memory_bytes=32 * MIB).outcome == "memory_limit"


def test_one_case_is_not_charged_for_the_last(full):
    hoard = """import ctypes
libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
ctypes.memset(libc.shmat(libc.shmget(0, 48 << 20, 0o1600), None, 0), 1, 48 << 20)
"""
    source = f"exec({hoard!r} if input() == 'hoard' else 'held = b\"x\" * (48 << 20)')"
    with Runner(slots=1) as runner:
        limits = Limits(memory_bytes=64 * MIB, cpu_seconds=10 * SLOWDOWN)
        assert runner.run(source, ["hoard", "use"] * 3, limits=limits).ok
        assert run(runner, "pass", memory_bytes=64 * MIB).memory_bytes < 20 * MIB


def test_memory_is_reported(runner):
    assert 60 * MIB < run(runner, "held = b'x' * (60 << 20)").memory_bytes < 100 * MIB


def test_sleeping_meets_the_wall_limit(runner):
    case = run(
        runner,
        f"import time; print('up', flush=True); time.sleep({60 * SLOWDOWN})",
        wall_seconds=0.2 * SLOWDOWN,
    )

    assert (case.outcome, case.limits_hit, case.stdout) == ("time_limit", ("wall_seconds",), b"up\n")


def test_cpu_time_is_that_of_all_processes_together(full):
    source = """import os, time
for _ in range(10):
    if os.fork() == 0:
        while time.process_time() < 0.1: pass
        os._exit(0)
    os.wait()
"""
    assert run(full, source, cpu_seconds=0.4, wall_seconds=60).limits_hit == ("cpu_seconds",)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_output_is_cut_exactly_at_its_limit(runner, stream):
    source = f"import sys; sys.{stream}.write('x' * %d)"

    fits, over, flood = (run(runner, source % n, output_bytes=1000) for n in (1000, 1001, 50 * MIB))

    assert [case.outcome for case in (fits, over, flood)] == ["ok", "output_limit", "output_limit"]
    assert {getattr(case, stream) for case in (fits, over, flood)} == {b"x" * 1000}


def test_limits_that_a_program_survives_are_named(full):
    source = """import os, threading, time
try:
    open("f", "wb", 0).write(bytes(2 << 20))
    while True: threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
except RuntimeError:
    print("carried on")
"""
    case = run(full, source.replace("while True", "for _ in range(20)"), disk_bytes=MIB, processes=4)

    assert (case.outcome, case.limits_hit) == ("ok", ("processes", "disk_bytes"))


def test_a_forking_neighbour_does_not_use_up_anothers_processes(full):
    forks = """import os, time
try:
    for _ in range(100):
        os.fork() or (time.sleep(1), os._exit(0))
except OSError:
    time.sleep(0.5)
"""
    threads = """import threading, time
time.sleep(0.2)
for thread in [threading.Thread(target=time.sleep, args=(0.1,)) for _ in range(4)]: thread.start()
"""
    limits = Limits(processes=8, cpu_seconds=10 * SLOWDOWN)
    futures = [full.submit(source, limits=limits) for source in (forks, threads)]
    greedy, honest = (future.result().cases[0] for future in futures)

    assert greedy.limits_hit == ("processes",)
    assert (honest.outcome, honest.limits_hit) == ("ok", ())


def test_outcomes_do_not_change_on_an_oversubscribed_host():
    source = "import time\nend = float(input())\nwhile time.process_time() < end: pass"
    spin = "import time\nend = time.time() + 60\nwhile time.time() < end: pass"
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # inherited, so that the test loads one core and not the host
    load = [subprocess.Popen([sys.executable, "-c", spin]) for _ in range(4)]
    try:
        with Runner(slots=4) as runner:
            limits = Limits(cpu_seconds=0.5, wall_seconds=0.75)  # far less than the waiting will take
            report = runner.run(source, ["0.25", "0.25", "0.25", "3"], limits=limits)
    finally:
        os.sched_setaffinity(0, cores)
        for process in load:
            process.kill()
            process.wait()

    assert [case.outcome for case in report.cases] == ["ok", "ok", "ok", "time_limit"]
    assert report.cases[3].limits_hit == ("cpu_seconds",)
