"""A Sandbox against an unconfined ipykernel, in interleaved rounds; then 200 idle Sandboxes.

python -m benchmarks.agents [--rounds N] [--idle N] [--profile NAME] [--only speed,idle]
"""

import argparse
import functools
import glob
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bubblet import Limits, Runner, Sandbox
from bubblet.engine.host.hierarchy import find_parents

CALLS = 50
BURST = 12
IN_TURN = 30
REST_SECONDS = 0.5  # as while a model thinks, and long enough for a Sandbox to be frozen
SMALL = Limits(memory_bytes=64 << 20, disk_bytes=8 << 20)  # so that a burst fits any host's budget
IPYKERNEL = "ipykernel, unconfined"
FIRST = """import sys, time
began = time.perf_counter()
import bubblet
with bubblet.Sandbox(profile=sys.argv[1]) as box:
    assert box.run_code("x = 41; x + 1").value == "42"
    print(time.perf_counter() - began)
"""
OWNER = """import sys, bubblet
boxes = []
for _ in sys.stdin:
    boxes.append(bubblet.Sandbox(profile=sys.argv[1]))
    print(boxes[-1].run_code("x = 41; x + 1").value, flush=True)
"""


@contextmanager
def ipykernel():
    from jupyter_client import KernelManager

    with tempfile.TemporaryDirectory() as folder:
        manager = KernelManager(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/json")
        manager.start_kernel(env=os.environ | {"IPYTHONDIR": folder}, stderr=subprocess.DEVNULL)
        client = manager.client()

        def evaluate(code):
            messages = []
            client.execute_interactive(code, output_hook=messages.append, timeout=300)
            return next(m["content"]["data"]["text/plain"] for m in messages if "data" in m["content"])

        try:
            client.start_channels()
            client.wait_for_ready(300)
            yield evaluate
        finally:
            client.stop_channels()
            manager.shutdown_kernel(now=True)


@contextmanager
def sandbox(open_one):
    with open_one() as box:
        yield lambda code: box.run_code(code).value


def timed(evaluate, code, began=None):
    began = began or time.perf_counter()
    if evaluate(code) != "42":
        raise SystemExit(f"a wrong value for {code}")
    return time.perf_counter() - began


def first_in_a_process(profile):
    """What a new process takes from before `import bubblet` to its first result."""
    return float(subprocess.check_output([sys.executable, "-c", FIRST, profile]))


def back_to_back(open_one):
    """The mean time for each of a run of Sandboxes, which are all left open meanwhile."""
    with ExitStack() as stack:
        began = time.perf_counter()
        for _ in range(BURST):
            timed(stack.enter_context(sandbox(open_one)), "x = 41; x + 1")
        return (time.perf_counter() - began) / BURST


def in_turn(open_one):
    """The mean time for each of a run of Sandboxes, closing included. With no rest, no work can hide."""
    began = time.perf_counter()
    for _ in range(IN_TURN):
        with sandbox(open_one) as evaluate:
            timed(evaluate, "x = 41; x + 1")
    return (time.perf_counter() - began) / IN_TURN


def speed(rounds, profile):
    """Every contender starts on a quiet machine, so a runner's spare has had time to start."""
    times = defaultdict(lambda: defaultdict(list))
    with Runner(profile=profile) as runner:
        plain = functools.partial(Sandbox, profile=profile)
        pooled = functools.partial(runner.sandbox, limits=SMALL)
        pooled().close()
        contenders = {
            IPYKERNEL: ipykernel,
            "runner.sandbox(), with a spare ready": lambda: sandbox(pooled),
            "Sandbox()": lambda: sandbox(plain),
        }
        for _ in range(rounds):
            for name, start in contenders.items():
                time.sleep(REST_SECONDS)
                began = time.perf_counter()
                with start() as evaluate:
                    times[name]["first"].append(timed(evaluate, "x = 41; x + 1", began))
                    times[name]["later"] += [timed(evaluate, "x + 1") for _ in range(CALLS)]
                    time.sleep(REST_SECONDS)
                    times[name]["rested"].append(timed(evaluate, "x + 1"))
            times["runner.sandbox(), each closed in turn"]["first"].append(in_turn(pooled))
            times["Sandbox(), back to back"]["first"].append(back_to_back(plain))
            times["Sandbox(), first in a process"]["first"].append(first_in_a_process(profile))
            with Runner(profile=profile) as fresh:
                seconds = back_to_back(functools.partial(fresh.sandbox, limits=SMALL))
            times["runner.sandbox(), back to back"]["first"].append(seconds)
    print(f"{'median ms':38}{'times faster':>14}{'first result':>14}{'later call':>14}{'after a rest':>14}")
    slowest = statistics.median(times[IPYKERNEL]["first"])
    for name, kinds in times.items():
        medians = [statistics.median(each) for each in kinds.values()]
        print(f"{name:38}{slowest / medians[0]:14.1f}", *(f"{1000 * each:13.1f}" for each in medians))


def family(pid):
    children = (Path(path).read_text().split() for path in glob.glob(f"/proc/{pid}/task/*/children"))
    return [pid, *(each for some in children for child in some for each in family(int(child)))]


def mib(path, *keys):
    lines = Path(path).read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(keys)) / 1024


def is_a_jobs_init(pid):
    """It runs in its fork server's memory, which would otherwise count twice."""
    ids = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if "NSpid" in line)
    return ids.split()[-1] == "1" and family(pid) == [pid]


def memory_mib(pids):
    """Their proportional set size and page tables, and the whole host's kernel objects and stacks."""
    own = sum(
        mib(f"/proc/{pid}/smaps_rollup", "Pss:") + mib(f"/proc/{pid}/status", "VmPTE:")
        for pid in pids
        if not is_a_jobs_init(pid)
    )
    return own, mib("/proc/meminfo", "Slab:", "KernelStack:", "Percpu:")


def cpu_seconds(pids):
    paths = (path for pid in pids for path in glob.glob(f"/proc/{pid}/task/*/schedstat"))
    return sum(int(Path(path).read_text().split()[0]) for path in paths) / 1e9


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def idle(count, profile):
    command = [sys.executable, "-c", OWNER, profile]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as owner:
        try:
            for number in range(count + 1):
                owner.stdin.write(b"\n")
                if owner.stdout.readline() != b"42\n":
                    raise SystemExit(f"Sandbox {number} did not answer")
                if number == 0:  # what the owner has imported is no Sandbox's cost
                    before, began = memory_mib(family(owner.pid)), time.perf_counter()
            opening = (time.perf_counter() - began) / count
            time.sleep(2)
            after, spent = memory_mib(pids := family(owner.pid)), cpu_seconds(pids)
            time.sleep(10)
            busy = (cpu_seconds(pids) - spent) / 10
        finally:
            owner.kill()
    own, kernel = ((end - start) / count for start, end in zip(before, after, strict=True))
    print(f"{count} idle Sandboxes, opened in {opening * 1000:.0f} ms each, use {busy:.1%} of a core")
    print(f"each holds {own:.1f} MiB, and about {kernel:.1f} MiB more in the kernel")
    deadline = time.monotonic() + 60
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.2)
    parents = {*find_parents()[1].values()} if profile == "full" else {tempfile.gettempdir()}

    def folders():
        return sum(len(glob.glob(f"{parent}/bubblet-{owner.pid}-*")) for parent in parents)

    print(
        f"with their owner killed: {sum(map(is_alive, pids))} of {len(pids)} processes, {folders()} folders"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--idle", type=int, default=200)
    parser.add_argument("--profile")
    parser.add_argument("--only", default="speed,idle")
    options = parser.parse_args()
    with Sandbox(profile=options.profile) as box:
        print(f"profile {(profile := box.profile)}, load {os.getloadavg()[0]:.1f}")
    if "speed" in options.only:
        speed(options.rounds, profile)
    if "idle" in options.only:
        idle(options.idle, profile)


if __name__ == "__main__":
    main()
