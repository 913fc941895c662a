"""bubblet against its peers, in interleaved rounds with one interpreter and every core busy.

python -m benchmarks.speed [--rounds N] [--chart FILE] [--only python,c,command,growth]
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import bubblet
from benchmarks import peers
from benchmarks.chart import draw
from benchmarks.peers import PYTHON
from bubblet import Limits, Runner

CORES = len(os.sched_getaffinity(0))
ROUND_SECONDS = 0.7
SUM = "a, b = map(int, input().split())\nprint(a + b)\n"
EXECS = {"sandlock, exec": "sandlock_exec", "bubblewrap": "bubblewrap", "unconfined subprocess": "unconfined"}
SLOW = ("with_pandas.py", "with_pyplot.py", "sum.cpp", "Main.java")  # a round of a peer takes many seconds
FORKS = {"sandlock, template": "sandlock_template", "bare fork (the floor)": "fork"}


@dataclass(frozen=True)
class Work:
    title: str
    file: str
    source: str
    cases: int
    target: float  # times bubblewrap


WORKS = {
    "python": Work("Python a+b, ten cases", "sum.py", SUM, 10, 10),
    "numpy": Work("the same, importing numpy", "with_numpy.py", "import numpy\n" + SUM, 10, 30),
    "pandas": Work("the same, importing pandas", "with_pandas.py", "import pandas\n" + SUM, 10, 30),
    "pyplot": Work(
        "the same, importing pyplot", "with_pyplot.py", "import matplotlib.pyplot\n" + SUM, 10, 30
    ),
    "c": Work(
        "C a+b, 200 cases, compiling included",
        "sum.c",
        '#include <stdio.h>\nint main() { int a, b; if (scanf("%d %d", &a, &b)) printf("%d\\n", a + b); }',
        200,
        5,
    ),
    "cpp": Work(
        "C++ with bits/stdc++.h, ten cases",
        "sum.cpp",
        '#include <bits/stdc++.h>\nint main() { int a, b; std::cin >> a >> b; std::cout << a + b << "\\n"; }',
        10,
        3,
    ),
    "java": Work(
        "Java a+b, ten cases",
        "Main.java",
        """class Main { public static void main(String[] words) { var in = new java.util.Scanner(System.in);
            System.out.println(in.nextInt() + in.nextInt()); } }""",
        10,
        1.5,
    ),
}


def check(good, what):
    if not good:
        raise SystemExit(f"wrong output: {what}")


def with_bubblet(runner, work, each_core):
    inputs = [peers.case_input(number) for number in range(work.cases)]
    language = runner.language_of(work.file)
    # No two alike, so that each is planned and compiled anew, as real submissions are.
    sources = (work.source + "\n" * (number % 100) for number in range(each_core * CORES))
    for future in [runner.submit(source, inputs, language=language) for source in sources]:
        outputs = [case.stdout for case in future.result().cases]
        check(outputs == [peers.case_answer(number) for number in range(work.cases)], "bubblet")


def start_peer(stack, peer, path, cases):
    """Workers for one peer, one on each core, and a function that has each run some submissions."""
    command = [PYTHON, peers.__file__, peer, path, str(cases), sysconfig.get_path("purelib")]
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": peers.ENVIRONMENT}
    workers = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(CORES)]

    def order(each_core):
        for worker in workers:
            print(each_core, file=worker.stdin, flush=True)
        for worker in workers:
            answer = worker.stdout.readline()
            check(answer == "ok\n", f"{peer}: {answer}")

    return order


def timed(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def rates(ways, rounds):
    """Submissions a second for each way: the median of rounds in which the ways take turns."""
    counts = {}
    for name, way in ways.items():
        way(1)  # starts whatever is kept warm
        counts[name] = max(round(ROUND_SECONDS / timed(way, 1)), 1)
    measured = {name: [] for name in ways}
    for _ in range(rounds):
        for name, way in ways.items():
            measured[name].append(counts[name] * CORES / timed(way, counts[name]))
            time.sleep(0.1)  # the kernel's deferred teardown must not fall on the next way
    return {name: statistics.median(values) for name, values in measured.items()}


def throughput(runner, work, folder, rounds):
    (path := folder / work.file).write_text(work.source)
    with_bubblet(runner, work, 3)  # enough for it to keep a package warm, or to make a compiler's cache
    while runner.census().running_cases:
        time.sleep(0.1)
    with ExitStack() as stack:
        ways = {"bubblet": partial(with_bubblet, runner, work)}
        execs = {name: peer for name, peer in EXECS.items() if work.file not in SLOW or peer == "bubblewrap"}
        for name, peer in (execs | (FORKS if path.suffix == ".py" else {})).items():
            ways[name] = start_peer(stack, peer, path, work.cases)
        return rates(ways, rounds)


def whole_command(folder, rounds):
    compileall.compile_dir(bubblet.__path__[0], quiet=1)  # as installing a wheel does
    (program := folder / "command.py").write_text(SUM)
    inputs = [folder / f"{number}.in" for number in range(10)]
    for number, path in enumerate(inputs):
        path.write_bytes(peers.case_input(number))
    command = [Path(sys.executable).with_name("bubblet"), "run", program, *inputs]
    if not os.path.samefile(sys.executable, PYTHON):
        command += ["--python", PYTHON]

    def once(_):
        rows = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()[1:11]
        check([row.split()[-1] + b"\n" for row in rows] == [peers.case_answer(n) for n in range(10)], rows)

    with ExitStack() as stack, ThreadPoolExecutor(CORES) as threads:
        ways = {
            "bubblet": lambda each_core: list(threads.map(once, range(each_core * CORES))),
            "bubblewrap": start_peer(stack, "bubblewrap", program, 10),
        }
        return rates(ways, rounds)


def growth(runner):
    def many(cases):
        report = runner.run(SUM, [peers.case_input(number) for number in range(cases)])
        check([case.stdout for case in report.cases] == [peers.case_answer(n) for n in range(cases)], "cases")

    def large(content):
        echo = "import shutil, sys; shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)"
        report = runner.run(echo, [content] * CORES, limits=Limits(output_bytes=len(content)))
        check(all(case.stdout == content for case in report.cases), "echo")

    content = os.urandom(64_000_000)
    for title, way, small, big, rounds in (
        ("10,000 cases against 1,000", many, 1000, 10_000, 2),
        ("64 MB of input, echoed, against 6.4", large, content[:6_400_000], content, 7),
    ):
        times = [(timed(way, small), timed(way, big)) for _ in range(rounds)]
        short, long = (statistics.median(column) for column in zip(*times, strict=True))
        print(f"\n{title}: {long:.3f} s against {short:.3f} s, {long / short:.1f}x")


def show(title, measured, cases):
    print(f"\n{title:42}submissions/s  core ms/case  against bubblewrap")
    for name, rate in measured.items():
        core_ms, ratio = 1000 * CORES / rate / cases, rate / measured["bubblewrap"]
        print(f"  {name:40}{rate:13.2f}{core_ms:14.2f}{ratio:19.2f}x")


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--chart", type=Path, default=Path("docs/images/speed.png"))
    parser.add_argument(
        "--only", default=",".join([*WORKS, "command", "growth"]), type=lambda text: text.split(",")
    )
    options = parser.parse_args(arguments)
    results = {}
    with tempfile.TemporaryDirectory() as name, Runner(python=PYTHON) as runner:
        print(f"{CORES} cores, Linux {os.uname().release}, profile {runner.profile}, cases in {PYTHON}")
        print(f"bubblet itself runs in {os.path.realpath(sys.executable)}")
        for work in (work for key, work in WORKS.items() if key in options.only):
            rounds = min(options.rounds, 3) if work.file in SLOW else options.rounds
            measured = results[work.title] = throughput(runner, work, Path(name), rounds)
            show(work.title, measured, work.cases)
            met = measured["bubblet"] >= work.target * measured["bubblewrap"]
            print(f"  target {work.target:g}x: {'met' if met else 'MISSED'}")
        if "command" in options.only:
            show("bubblet run on ten inputs, whole process", whole_command(Path(name), options.rounds), 10)
        if "growth" in options.only:
            growth(runner)
    if len(results) == len(WORKS):
        draw(results, CORES, options.chart)
        print(f"\nchart: {options.chart}")


if __name__ == "__main__":
    main()
