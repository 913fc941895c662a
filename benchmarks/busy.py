"""A mixed batch of programs on one core: idle, and then beside spinning processes. The outcomes must agree.

python -m benchmarks.busy [--programs N] [--spinners N] [--profile NAME]
"""

import argparse
import os
import random
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

from bubblet import Limits, Runner
from bubblet.model import MIB
from bubblet.runner.pairs.testing import Peer, submit_pair

LIMITS = Limits(
    cpu_seconds=0.1, wall_seconds=0.2, memory_bytes=48 * MIB, output_bytes=MIB, total_seconds=0.15
)
BURN = """import os, sys, threading, time
def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: pass
"""
# Each with how often it comes, and how many cases it has.
PROGRAMS = {
    "adds": (40, 1, "print(1 + 1)"),
    "crashes": (10, 1, "1 / 0"),
    "computes": (6, 1, BURN + "burn(0.03)"),
    "spins": (2, 1, BURN + "burn(5)"),
    "naps": (6, 1, "import time; time.sleep(0.05)"),
    "sleeps": (4, 1, "import time; time.sleep(30)"),
    "threads in turn": (
        5,
        1,
        BURN + "for _ in range(8): (t := threading.Thread(target=burn, args=[0.003])).start(); t.join()",
    ),
    "children in turn": (
        5,
        1,
        BURN + "for _ in range(8): os.wait() if os.fork() else os._exit(burn(0.002) or 0)",
    ),
    "prints much": (4, 1, "print('x' * 900_000)"),
    "floods": (4, 1, "for _ in range(100): print('x' * 100_000)"),
    "allocates too much": (3, 1, "[0] * 10**11"),
    "several cases": (3, 4, BURN + "burn(0.01)"),
    "waits for its peer": (8, 0, BURN + "burn(0.03); os.write(4, b'1')"),
}
SPIN = "import time\nend = time.monotonic() + 1800\nwhile time.monotonic() < end: pass"


def outcomes(runner, names):
    def run(name):
        _, cases, source = PROGRAMS[name]
        if not cases:
            sides = Peer("import os; os.read(3, 1)", LIMITS), Peer(source, LIMITS)
            return (submit_pair(runner, *sides).result()[0].outcome.value,)
        return tuple(case.outcome.value for case in runner.run(source, [""] * cases, limits=LIMITS).cases)

    began = time.monotonic()
    return list(map(run, names)), time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=500)
    parser.add_argument("--spinners", type=int, default=12)
    parser.add_argument("--profile")
    options = parser.parse_args()
    names = random.Random(0).choices([*PROGRAMS], [each[0] for each in PROGRAMS.values()], k=options.programs)
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with Runner(slots=1, profile=options.profile) as runner, ExitStack() as stack:
        idle, idle_seconds = outcomes(runner, names)
        for _ in range(options.spinners):
            # A session each, or the kernel may give them all one share between them.
            spinner = subprocess.Popen([sys.executable, "-IS", "-c", SPIN], start_new_session=True)
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
        busy, busy_seconds = outcomes(runner, names)
    changed = Counter(row for row in zip(names, idle, busy, strict=True) if row[1] != row[2])
    print(f"{runner.profile}: {idle_seconds:.0f} s idle, {busy_seconds:.0f} s beside the spinners")
    print("idle:", dict(Counter(each[0] for each in idle)))
    print(f"{len(names) - changed.total()} of {len(names)} outcomes agree", *changed.items(), sep="\n")
    return bool(changed)


if __name__ == "__main__":
    sys.exit(main())
