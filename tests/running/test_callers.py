"""A case's outcome does not depend on what the calling process is or does."""

import json
import subprocess
import sys

import pyseccomp
import pytest

from tests.conftest import need


def run_caller(script, *, before=""):
    source = f"import bubblet, json, os, resource, sys, threading, time\n{before}\n{script}"
    return subprocess.run([sys.executable, "-W", "ignore", "-c", source], capture_output=True, text=True)


def test_forks_of_the_caller_stall_none_of_its_cases():
    """The forks live until every case has ended, or give up after a minute. Each server start is a chance."""
    done = run_caller("""
import select
from bubblet.runner.pairs.testing import Peer, submit_pair
hold, release = os.pipe()
reader, limits = "import os; os.read(3, 1)", bubblet.Limits()
with bubblet.Runner(slots=2) as runner:
    futures = [runner.submit("", _modules={f"m{n}": ""}) for n in range(6)]
    futures += [submit_pair(runner, Peer(reader, limits), Peer("", limits)) for _ in range(60)]
    children = []
    while len(children) < 150 and not all(future.done() for future in futures):
        if not (child := os.fork()):
            os.close(release)
            os._exit(not select.select([hold], [], [], 60)[0])
        children.append(child)
        time.sleep(0.002)
    outcomes = {future.result()[0].outcome for future in futures[6:]}
os.close(release)
print(json.dumps([list(outcomes), sum(os.waitpid(child, 0)[1] for child in children)]))""")
    assert json.loads(done.stdout or "0") == [["ok"], 0], done.stderr


def limited(soft, hard):
    return f"resource.setrlimit(resource.RLIMIT_NOFILE, ({soft}, {hard}))"


def test_the_soft_limit_on_descriptors_is_raised_for_many_slots():
    script = """
with bubblet.Runner(slots=64, memory_budget_bytes=64 << 30) as runner:
    print(runner.slots, resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 64 * 64, runner.run("").ok)"""
    assert run_caller(script, before=limited(1024, 16384)).stdout == "64 True True\n"


def test_a_low_hard_limit_still_runs():
    script = "with bubblet.Runner(slots=2) as runner: print(runner.profile, runner.run('', [''] * 4).ok)"
    assert run_caller(script, before=limited(512, 512)).stdout == run_caller(script).stdout != ""


@pytest.mark.parametrize(("limit", "slots"), [(1024, 64), (200, 1)])
def test_what_cannot_fit_is_refused_at_the_start_with_the_cause(limit, slots):
    complaint = run_caller(f"bubblet.Runner(slots={slots})", before=limited(limit, limit)).stderr
    assert "HostError" in complaint and "ulimit -n" in complaint and "namespace" not in complaint


@pytest.mark.parametrize("call", ["seccomp", "landlock_create_ruleset", "landlock_restrict_self"])
@pytest.mark.needs("landlock")
def test_a_filter_that_kills_for_a_call_gives_a_message(call):
    """systemd's SystemCallFilter= does that to each call that it does not list."""

    def load():
        rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
        rules.add_rule(pyseccomp.KILL_PROCESS, call)
        rules.load()

    command = [sys.executable, "-m", "bubblet", "languages"]
    done = subprocess.run(command, preexec_fn=load, capture_output=True, text=True)

    assert (done.returncode, "SystemCallFilter" in done.stderr) == (3, True), done.stderr


def test_a_caller_that_ignores_sigchld_and_has_no_standard_input_is_served():
    before = "import signal; signal.signal(signal.SIGCHLD, signal.SIG_IGN); os.close(0)"
    assert run_caller("print(bubblet.run('print(1)').cases[0].stdout)", before=before).stdout == "b'1\\n'\n"


@pytest.mark.parametrize(
    "before",
    [
        "import socket; socket.setdefaulttimeout(5)",
        "sys.executable = ''",
        "sys.executable = '/bin/false'",  # as in uWSGI, where it names the server
    ],
)
def test_the_callers_settings_in_python_change_nothing(before):
    script = "with bubblet.Sandbox() as sandbox: print(sandbox.run('print(1)').case.stdout)"
    done = run_caller(script, before=before)
    assert done.stdout == "b'1\\n'\n", done.stderr


def test_limits_hold_while_the_callers_clock_is_frozen():
    script = """source, limits = 'import time; time.sleep(9)', bubblet.Limits(wall_seconds=0.2)
case = bubblet.run(source, limits=limits).cases[0]
with bubblet.Sandbox(limits=limits) as sandbox: step = sandbox.run(source).case
print(case.outcome, step.outcome, 0.2 <= case.wall_seconds < 9)"""
    done = run_caller(script, before="time.monotonic = time.perf_counter = time.time = lambda: 1.6e9")
    assert done.stdout == "time_limit time_limit True\n", done.stderr


@pytest.mark.parametrize("script", ["bubblet.run('')", "bubblet.Sandbox()"])
def test_a_caller_without_poll_is_told_why(script):
    assert "eventlet" in run_caller(script, before="import select; del select.poll").stderr


def test_a_case_has_neither_the_callers_soft_limits_nor_its_real_time_priority():
    before = """from resource import *
for which in (RLIMIT_DATA, RLIMIT_AS, RLIMIT_NPROC):
    hard = getrlimit(which)[1]
    setrlimit(which, (4 << 30 if hard == RLIM_INFINITY else hard - 1, hard))
try: os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
except PermissionError: pass"""
    source = """import os; from resource import *
limits = map(getrlimit, (RLIMIT_DATA, RLIMIT_AS, RLIMIT_NPROC))
print(os.sched_getscheduler(0), all(soft == hard for soft, hard in limits))"""
    done = run_caller(f"print(bubblet.run({source!r}).cases[0].stdout)", before=before)
    assert done.stdout == "b'0 True\\n'\n", done.stderr


@pytest.mark.parametrize(
    ("language", "limit", "gib"),
    [("javascript", "AS", 2), ("java", "DATA", 2), ("rust", "DATA", 1), ("go", "AS", 5)],
)
def test_a_runtime_with_many_threads_starts_under_a_hard_limit_on_address_space(runner, language, limit, gib):
    need(runner.languages()[language] is None, language)
    source = runner._toolchain(language).language.self_test
    script = f"print(bubblet.run({source!r}, ['1 2'], language={language!r}).cases[0].stdout)"
    done = run_caller(script, before=f"resource.setrlimit(resource.RLIMIT_{limit}, ({gib} << 30,) * 2)")
    assert done.stdout == "b'3\\n'\n", done.stderr


@pytest.mark.parametrize(("gib", "stack_mib"), [(1, 12), (64, 100)])
def test_a_thread_keeps_a_deep_stack_under_a_hard_limit_on_address_space(runner, gib, stack_mib):
    need(runner.languages()["c"] is None and runner.profile == "full", "gcc and the full profile")
    source = f"""#include <pthread.h>
void *deep(void *none) {{
    volatile char room[{stack_mib} << 20];
    for (long at = sizeof room - 1; at >= 0; at -= 4096) room[at] = 1;
    return none;
}}
int main() {{ pthread_t it; return pthread_create(&it, 0, deep, 0) || pthread_join(it, 0); }}"""
    script = f"print(bubblet.run({source!r}, language='c').cases[0].outcome)"
    done = run_caller(script, before=f"resource.setrlimit(resource.RLIMIT_AS, ({gib} << 30,) * 2)")
    assert done.stdout == "ok\n", done.stderr


@pytest.mark.parametrize(("limit", "mib"), [("AS", 2048), ("STACK", 8)])
def test_javascript_can_catch_a_full_stack_under_a_hard_limit(runner, limit, mib):
    need(runner.languages()["javascript"] is None, "node")
    source = "const f = () => f() + 1; try { f() } catch (error) { console.log(error.name) }"
    script = f"print(bubblet.run({source!r}, language='javascript').cases[0].stdout)"
    done = run_caller(script, before=f"resource.setrlimit(resource.RLIMIT_{limit}, ({mib} << 20,) * 2)")
    assert done.stdout == "b'RangeError\\n'\n", done.stderr
