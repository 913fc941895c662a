"""Narrow ways round a wall or to a wrong outcome, each of which must stay shut."""

import ctypes
import os
import shutil
import subprocess
import sys
import time
import tracemalloc

import pytest

from bubblet import Limits, Runner
from bubblet.languages.java import source_name
from tests.confinement.conftest import SLOWDOWN, eventually, named, new_name, take_name, unconfined
from tests.conftest import need, need_profile

MIB = 1 << 20


@pytest.fixture(scope="module")
def single():
    need_profile("single-process")
    with Runner(profile="single-process", slots=1) as runner:
        yield runner


def test_dev_zero_gives_no_uncounted_memory(single):
    probe = """import mmap, os
print(len(open("/dev/zero", "rb").read(9)))
try:
    mmap.mmap(os.open("/dev/zero", os.O_RDWR), 4096, mmap.MAP_SHARED)
    print("mapped")
except OSError:
    pass
"""
    assert unconfined(probe) == b"9\nmapped\n"

    assert single.run(probe).cases[0].stdout == b"9\n"


def test_a_host_file_cannot_be_opened_for_neither_reading_nor_writing(single, canary):
    probe = (
        f"import os\ntry: os.open({str(canary.path)!r}, 3); print('opened')\nexcept OSError: print('denied')"
    )
    assert unconfined(probe) == b"opened\n"

    assert single.run(probe).cases[0].stdout == b"denied\n"


def test_root_that_cannot_see_a_cases_processes_does_not_use_namespaces(tmp_path):
    need(os.geteuid() == 0 and shutil.which("setpriv"), "root and setpriv")
    (tmp_path / "a.py").touch()
    command = [sys.executable, "-m", "bubblet", "run", tmp_path / "a.py", "--profile", "namespaces"]

    done = subprocess.run(
        ["setpriv", "--bounding-set", "-sys_ptrace", *command], input=b"", capture_output=True
    )

    assert done.returncode == 3 and b"CAP_SYS_PTRACE" in done.stderr


@pytest.mark.needs("namespaces")
def test_a_process_that_waits_for_its_own_thread_still_counts(runner):
    need(runner.languages()["c"] is None, "c")
    source = """#define _GNU_SOURCE
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
char stack[65536], *volatile held;
int nap(void *unused) { sleep(3); return 0; }
int main() {
    for (int i = 0; i < 5; i++) {
        if (fork() == 0) {
            memset(held = malloc(32 << 20), 1, 32 << 20);
            clone(nap, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_THREAD | CLONE_SIGHAND, 0);
            _exit(0);
        }
        usleep(200000);
    }
    sleep(2);
}"""
    with Runner(profile="namespaces", slots=1) as uncounted:
        report = uncounted.run(source, language="c", limits=Limits(memory_bytes=80 * MIB))

    assert report.cases[0].outcome == "memory_limit"


def test_a_stalled_supervisor_is_not_the_programs_time_limit(runner):
    name = new_name()
    source = take_name(name) + f"import time; time.sleep({0.3 * SLOWDOWN}); print('x' * int(input()))"
    future = runner.submit(source, ["1", "1000000"], limits=Limits(wall_seconds=SLOWDOWN))
    eventually(lambda: named(name))
    time.sleep(0.1)

    ctypes.PyDLL(None).usleep(int(1.5e6 * SLOWDOWN))  # keeps the interpreter's lock

    assert future.result().ok


def test_an_executable_that_the_kernel_refuses_is_the_programs_fault(runner):
    need(runner.languages()["c"] is None, "c")

    report = runner.run(
        'const char x[1] __attribute__((section(".interp"))) = {65}; int main() {}', language="c"
    )

    assert (report.cases[0].outcome, report.cases[0].exit_code) == ("runtime_error", 126)


@pytest.mark.parametrize("opening", [b'"""', b'"', b"'", b"/*"])
def test_an_unclosed_java_literal_costs_the_supervisor_little(opening):
    tracemalloc.start()
    try:
        assert source_name(opening + b"a\\b" * 100_000, "Main.java") == "Main.java"
        assert tracemalloc.get_traced_memory()[1] < 3 * MIB
    finally:
        tracemalloc.stop()
