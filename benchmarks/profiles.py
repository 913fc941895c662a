"""Each profile's Python rate beside that of `full`, and with --bounds how far past a limit a case can get.

Run it where `full` is available. The weaker profiles are asked for by name.
"""

import statistics
import sys
import time
from contextlib import ExitStack

from bubblet import Case, Limits, Runner
from bubblet.engine.policy.profiles import PROFILES
from bubblet.model import MIB

ROUNDS, SUBMISSIONS, TARGET = 7, 400, 0.7
ADD = "print(sum(map(int, input().split())))"

TRIES, MEMORY_BYTES, CPU_SECONDS = 5, 64 * MIB, 0.25
DISK_BYTES = 16 * MIB
# Every program stops by itself.
FILL = """import os
for number in range(512):
    with open(str(number), "wb") as file: file.write(bytes(1 << 20))
    os.write(1, b".")
"""
GROW = "held = [b'x' * (1 << 20) for _ in range(512)]"
SPIN = "import time\nwhile time.process_time() < 2: pass"
IN_EIGHT = "import os, time\nfor _ in range(3): os.fork()\n{}\ntime.sleep(1)"
UNWAITED = """import os, signal, time
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(400):
    ended, holder = os.pipe()
    if os.fork() == 0:
        while time.process_time() < 0.005: pass
        os._exit(0)
    os.close(holder); os.read(ended, 1); os.close(ended)
    print(flush=True)
"""


def rate(runner: Runner) -> float:
    """Submissions a second, with every slot busy."""
    began = time.perf_counter()
    futures = [runner.submit(ADD, [f"{number} 1"]) for number in range(SUBMISSIONS)]
    answers = [future.result().cases[0].stdout for future in futures]
    seconds = time.perf_counter() - began
    if answers != [b"%d\n" % (number + 1) for number in range(SUBMISSIONS)]:
        raise SystemExit(f"{runner.profile} gave a wrong answer")
    return SUBMISSIONS / seconds


def compare_rates(runners: dict[str, Runner]) -> None:
    rounds = [{name: rate(runner) for name, runner in runners.items()} for _ in range(ROUNDS + 1)][1:]
    print(f"{'median of interleaved rounds':30}{'runs/s':>8}{'of full':>9}   target {TARGET:.0%}")
    for name in runners:
        share = statistics.median(rates[name] / rates["full"] for rates in rounds)
        median = statistics.median(rates[name] for rates in rounds)
        print(f"{name:30}{median:8.0f}{share:9.0%}   {'met' if share >= TARGET else 'MISSED'}")


def stopped(runner: Runner, source: str, outcome: str) -> tuple[Case, ...]:
    limits = Limits(memory_bytes=MEMORY_BYTES, cpu_seconds=5 if outcome == "memory_limit" else CPU_SECONDS)
    cases = tuple(runner.run(source, limits=limits).cases[0] for _ in range(TRIES))
    if any(case.outcome != outcome for case in cases):
        raise SystemExit(f"{runner.profile} did not stop a program with {outcome}: {cases}")
    return cases


def show_bounds(runners: dict[str, Runner]) -> None:
    print(f"The worst of {TRIES} tries, under limits of {MEMORY_BYTES // MIB} MiB and {CPU_SECONDS} s:")
    for name, runner in runners.items():
        forks = name != "single-process"
        print(name)
        for title, form in {"one process": "{}", **({"eight processes": IN_EIGHT} if forks else {})}.items():
            memory = max(case.memory_bytes for case in stopped(runner, form.format(GROW), "memory_limit"))
            cpu = max(case.cpu_seconds for case in stopped(runner, form.format(SPIN), "time_limit"))
            print(f"  {title:30}{memory / MIB:6.0f} MiB{cpu:7.2f} s")
        if forks:  # what they burnt is known from their number, whatever the runner saw of it
            children = max(len(case.stdout) for case in stopped(runner, UNWAITED, "time_limit"))
            print(f"  {'children that nobody waits for':40}{children * 0.005:7.2f} s")
            limits = Limits(disk_bytes=DISK_BYTES)
            written = max(len(case.stdout) for case in runner.run(FILL, [""] * TRIES, limits=limits).cases)
            print(f"  {'files, against ' + str(DISK_BYTES // MIB) + ' MiB':30}{written:6} MiB")


def main() -> None:
    with ExitStack() as stack:
        runners = {name: stack.enter_context(Runner(profile=name)) for name in PROFILES}
        (show_bounds if "--bounds" in sys.argv[1:] else compare_rates)(runners)


if __name__ == "__main__":
    main()
