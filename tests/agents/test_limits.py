"""Stopping a call, losing the interpreter, and closing."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.serving import descendants, survivors
from bubblet import BubbletError, CapacityError, InputError, Limits, Runner
from bubblet.engine.confine.kernel import syscall
from bubblet.engine.host.hierarchy import find_parents
from bubblet.guest.sandbox import wire
from tests.agents.conftest import MIB, open_sandbox, sleeper, value
from tests.confinement.conftest import eventually, named, new_name, take_name

SLEEP = "import time; time.sleep(120)"
DEAF = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n"


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]


@pytest.mark.parametrize(
    "code", [SLEEP, "import asyncio; await asyncio.sleep(120)", "import os; os.system('sleep 120')"]
)
def test_a_timeout_interrupts_and_keeps_the_state(box, code):
    box.run_code("import asyncio; x = 1")

    result = box.run_code(code, timeout=1)

    assert (result.outcome, result.limits_hit, result.state_kept) == ("time_limit", ("wall_seconds",), True)
    assert value(box, "x") == "1"


@pytest.mark.parametrize(
    ("code", "outcome"),
    [
        ("import os; os._exit(0)", "runtime_error"),
        ("import ctypes; ctypes.string_at(0)", "runtime_error"),
        ("import os, time; os.kill(os.getppid(), 9); time.sleep(120)", "runtime_error"),
        ("held = [b'x' * (1 << 20) for _ in range(90)]\n" + SLEEP, "memory_limit"),
    ],
    ids=["exit", "crash", "dispatcher", "memory"],
)
def test_after_a_loss_the_files_remain_and_the_next_call_works(profile, code, outcome):
    with open_sandbox(profile, memory_bytes=48 * MIB) as box:
        box.run_code("x = 1; open('file', 'w').write('kept')")

        lost, after = box.run_code(code), box.run_code("'x' in globals(), open('file').read()")

    assert (lost.outcome, lost.state_kept) == (outcome, False)
    assert (after.value, after.state_kept) == ("(False, 'kept')", True)


@pytest.mark.parametrize(
    "code", [DEAF, "import os, signal; os.kill(os.getppid(), signal.SIGSTOP)\n"], ids=["deaf", "dispatcher"]
)
def test_code_that_will_not_stop_is_killed(code):
    name = new_name()
    with open_sandbox() as box, ThreadPoolExecutor(1) as thread:
        running = thread.submit(box.run_code, code + take_name(name) + SLEEP)
        eventually(lambda: named(name))

        box.kill()

        assert (running.result().outcome, running.result().state_kept, named(name)) == ("skipped", False, [])
        assert value(box, "1") == "1"


def test_a_loss_between_calls_is_told_by_the_next(box):
    box.exec(["sh", "-c", f"kill -9 {value(box, 'import os; x = 1; os.getpid()')}"])

    first, second = box.run_code("x"), box.run_code("1")

    assert (first.state_kept, second.state_kept) == (False, True)


def test_a_timeout_kills_all_that_the_call_started(box):
    name = new_name()
    sleep = f"{sleeper(box, name)} 120"
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(
            box.exec, f"trap '' TERM INT; {sleep} & (setsid {sleep} &); {sleep}", timeout=4
        )
        eventually(lambda: len(named(name)) == 3)

        assert (running.result().outcome, named(name)) == ("time_limit", [])


def test_each_call_has_its_own_cpu_limit_and_the_sandbox_has_a_total(profile):
    spin = "import time\nend = time.process_time() + 9\nwhile time.process_time() < end: pass"
    with open_sandbox(profile, cpu_seconds=0.15, wall_seconds=60, total_seconds=0.6) as box:
        first = box.run_code(spin)
        box.write_file("file", "kept")
        last = box.run_code(spin, timeout=100)

        assert (first.outcome, first.limits_hit, first.state_kept) == ("time_limit", ("cpu_seconds",), True)
        assert (last.outcome, last.limits_hit[-1], last.state_kept) == ("time_limit", "total_seconds", False)
        assert (box.exec("true").outcome, box.read_file("file")) == ("skipped", b"kept")


def test_output_is_capped_and_the_state_is_kept():
    with open_sandbox(output_bytes=1000, total_output_bytes=200_000) as box:
        floods = [
            "for _ in range(10**7): print('y')",
            "'y' * 2000",
            "for _ in range(10**4): display('y' * 999)",
        ]
        printed, large, shown = results = [box.run_code(code) for code in floods]
        command = box.exec("yes | head -c 99999999 >&2")

        assert {(each.outcome, each.state_kept) for each in results} == {("output_limit", True)}
        assert (printed.stdout, len(large.value), len(shown.displays) < 70) == (b"y\n" * 500, 1000, True)
        assert (command.outcome, command.stderr) == ("output_limit", b"y\n" * 500)
        later = [box.run_code("'y' * 70_000") for _ in range(4)]
        assert (later[-1].outcome, later[-1].limits_hit) == ("skipped", ("total_output_bytes",))


@pytest.mark.parametrize("fd", [wire.STATUS, wire.STDOUT])
def test_a_dispatcher_that_breaks_the_protocol_is_killed(monkeypatch, fd):
    rogue = f"""import os, struct, time
os.write({wire.STATUS}, struct.pack("=ciq", b"R", os.getpid(), 0))
os.read({wire.REQUESTS}, 1)
os.write({fd}, bytes(5000))
time.sleep(120)"""
    with open_sandbox(output_bytes=1000) as box:
        with monkeypatch.context() as patch:
            patch.setattr("bubblet.runner.sandbox.job._MAIN", rogue)
            result = box.run_code("1")

        assert (result.outcome, result.state_kept, value(box, "1")) == ("runtime_error", False, "1")


def test_memory_is_bounded_between_calls(profile):
    name = new_name()
    with open_sandbox(profile, memory_bytes=48 * MIB) as box:
        box.run_code(
            take_name(name)
            + """import signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
held = []
def grow():
    signal.sigwait([signal.SIGUSR1])
    held.extend(b"x" * (1 << 20) for _ in range(90))
threading.Thread(target=grow).start()"""
        )
        os.kill(*named(name), signal.SIGUSR1)

        eventually(lambda: not named(name))
        assert not box.run_code("held").state_kept


def test_an_idle_sandbox_is_frozen_until_its_next_call(profile):
    name = new_name()
    with open_sandbox(profile) as box:
        box.run_code(take_name(name) + "x = 1")
        (pid,) = named(name)

        eventually(lambda: state_of(pid) in "Tt")
        assert value(box, "x") == "1"


def test_a_script_that_is_killed_while_paused_leaves_the_interpreter_working():
    name = new_name()
    with open_sandbox() as box, ThreadPoolExecutor(1) as thread:
        box.run_code("x = 1")
        running = thread.submit(box.run, take_name(name) + SLEEP)
        (pid,) = eventually(lambda: named(name))
        box.pause()
        eventually(lambda: state_of(pid) in "Tt")
        box.kill()
        running.result()
        box.resume()

        assert value(box, "x") == "1"


@pytest.mark.parametrize("method", ["arun", "arun_code", "aexec"])
def test_cancelling_an_awaitable_stops_its_work(any_box, method):
    name = new_name()
    sleep = f"{sleeper(any_box, name)} 120"

    async def cancel():
        await any_box.arun_code("x = 1")
        task = asyncio.create_task(
            getattr(any_box, method)(sleep if method == "aexec" else f"import os; os.system({sleep!r})")
        )
        await asyncio.to_thread(eventually, lambda: named(name))
        task.cancel()
        await asyncio.to_thread(eventually, lambda: not named(name))
        await any_box.awrite_file("file", "x")
        return await any_box.arun_code(await any_box.aread_file("file"))

    assert asyncio.run(cancel()).value == "1"


def test_a_loss_in_a_cancelled_call_is_told_by_the_next(any_box):
    name = new_name()

    async def cancel():
        task = asyncio.create_task(any_box.arun_code(DEAF + take_name(name) + SLEEP))
        await asyncio.to_thread(eventually, lambda: named(name))
        task.cancel()

    asyncio.run(cancel())
    assert not any_box.run_code("1").state_kept


def test_closing_ends_a_call_that_spins_and_floods(profile):
    name = new_name()
    with open_sandbox(profile) as box, ThreadPoolExecutor(1) as thread:
        box.exec("timeout 60 yes &")
        running = thread.submit(box.run_code, DEAF + take_name(name) + "sum(range(10**10))")
        eventually(lambda: named(name))

        box.close()

        assert (running.result().outcome, running.result().state_kept, named(name)) == ("skipped", False, [])
        for call in (box.run_code, box.run, box.read_file):
            with pytest.raises(BubbletError, match="closed"):
                call("1")


def test_a_sandbox_that_spins_or_floods_holds_up_no_other(profile):
    """The other opens, works and closes while the first's call is still going on."""
    name, limits = new_name(), Limits(memory_bytes=128 * MIB)
    with Runner(slots=1, profile=profile) as runner, ThreadPoolExecutor(1) as thread:
        with runner.sandbox(limits=limits) as noisy:
            noisy.exec("timeout 60 yes &")
            hog = "import os\nwhile True: os.write(1, b'y'); sum(range(10**5))"
            running = thread.submit(noisy.run_code, DEAF + take_name(name) + hog, timeout=60)
            eventually(lambda: named(name))

            with runner.sandbox(limits=limits) as other:
                other.write_file("file", value(other, "6 * 7"))
                answers = [other.exec("cat file").stdout, other.run("print(42, end='')").case.stdout]
            answers.append(runner.run("print(42, end='')", limits=limits).cases[0].stdout)

            assert (answers, running.done()) == ([b"42"] * 3, False)
        assert running.result().stdout.startswith(b"y")


def test_a_forgotten_sandbox_is_closed():
    name, box = new_name(), open_sandbox()
    box.run_code(take_name(name))
    assert named(name)

    del box
    gc.collect()

    eventually(lambda: not named(name))


def test_nothing_outlives_an_owner_that_is_killed(profile):
    name = new_name()
    inside = take_name(name) + "import os, time\nif not os.fork(): os.setsid(); time.sleep(120)"
    owner = f"""import bubblet
frozen, busy = bubblet.Sandbox(profile={profile!r}), bubblet.Sandbox(profile={profile!r})
frozen.run_code({take_name(name)!r}); busy.run_code({inside!r}); input()"""
    open_sandbox(profile).close()
    with subprocess.Popen([sys.executable, "-c", owner], stdin=subprocess.PIPE) as process:
        eventually(lambda: len(pids := named(name)) == 3 and {"T", "t"} & set(map(state_of, pids)), 60)
        parents = {*find_parents()[1].values()} if profile == "full" else {tempfile.gettempdir()}

        def folders():
            return [path for parent in parents for path in Path(parent).glob(f"bubblet-{process.pid}-*")]

        assert bool(folders()) == (profile != "namespaces")
        family = descendants(process.pid)
        process.kill()

    eventually(lambda: not (named(name) or folders() or survivors(family)))


@pytest.mark.parametrize("profile", ["full", "landlock"])
def test_a_spare_whose_fork_server_has_died_is_not_handed_out(profile):
    with Runner(slots=1, profile=profile) as runner:
        runner.sandbox().close()
        spare = runner._spares[0]._spares[0].result()
        spare.run_code("")
        (server,) = spare._workspace.engine.boxes[0].servers.values()
        syscall("pidfd_send_signal", server.ended, signal.SIGKILL, None, 0)
        eventually(lambda: spare._session.has_had_a_fault)

        result = runner.sandbox().run_code("6 * 7")

        assert (result.value, result.state_kept, spare._parts._closed) == ("42", True, True)


def test_spares_grow_with_demand_and_none_outlasts_its_settings_or_its_runner():
    small, smaller = Limits(memory_bytes=64 * MIB), Limits(memory_bytes=48 * MIB)
    before = descendants(os.getpid())
    with Runner(slots=2) as runner:

        def outrun_the_spares():
            with runner.sandbox(limits=small), runner.sandbox(limits=small), runner.sandbox(limits=small):
                return len(runner._spares[0]._spares) == 2

        eventually(outrun_the_spares)
        stale = [spare.result() for spare in runner._spares[0]._spares]

        assert runner.sandbox(limits=smaller).limits == smaller
        eventually(lambda: all(spare._parts._closed for spare in stale))
        assert len(runner._spares[0]._spares) == 1
    assert not survivors(descendants(os.getpid()) - before)


def test_a_runners_sandboxes_share_its_budget_and_close_with_it():
    name, limits = new_name(), Limits(memory_bytes=100 * MIB, disk_bytes=20 * MIB)
    with Runner(slots=1, memory_budget_bytes=400 * MIB) as runner:
        first = runner.sandbox(limits=limits)
        first.run_code("x = open('file', 'w')")
        second = runner.sandbox(limits=limits)
        assert value(second, "import os; 'x' in globals(), os.listdir()") == "(False, [])"

        for too_much in (first.fork, lambda: runner.run("", limits=Limits(memory_bytes=200 * MIB))):
            with pytest.raises(CapacityError, match="Sandboxes hold 240 MiB"):
                too_much()
        with pytest.raises(InputError, match="300 MiB for Sandboxes"):
            runner.sandbox()
        assert runner.run("", limits=limits).ok and first.run("").case.outcome == "ok"
        second.close()
        third = first.fork()
        third.run_code(take_name(name))
        assert named(name)
    assert not named(name)
