"""`eval` on HumanEval's reference solutions, against one bubblewrap for each sample on as many cores.

python -m benchmarks.eval [HumanEval.jsonl.gz] [--rounds N] [--tests MODE,...]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.eval_data import DATA, read
from benchmarks.peers import PYTHON, bubblewrap_command

REPEATS = 10
TARGETS = {1: 3, REPEATS: 2}  # for the default mode, by how often each solution is scored


def with_bubblewrap(problems: Path) -> int:
    """The traditional harness: one program for each sample, which passes if it exits with 0."""

    def passes(numbered: tuple[int, dict[str, str]]) -> bool:
        number, row = numbered
        program = f"{row['prompt']}{row['canonical_solution']}\n{row['test']}\ncheck({row['entry_point']})\n"
        Path(folder, f"{number}.py").write_text(program)
        command = bubblewrap_command(folder, PYTHON, f"/w/{number}.py")
        return subprocess.run(command, capture_output=True).returncode == 0

    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return sum(pool.map(passes, enumerate(read(problems))))


def with_command(mode: str, *files: Path) -> int:
    """The whole command, from starting Python to its exit."""
    command = [sys.executable, "-m", "bubblet", "eval", *files, "--tests", mode, "--python", PYTHON]
    return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[0])


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="?", type=Path, default=DATA / "humaneval/HumanEval.jsonl.gz")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tests", type=lambda text: text.split(","), default="auto,inline")
    given = parser.parse_args(arguments)
    if not given.problems.exists():
        print(f"\nbubblet eval is not measured: it needs HumanEval, and there is no {given.problems}")
        return
    rows = read(given.problems)
    with tempfile.TemporaryDirectory() as folder:
        samples = [{"task_id": row["task_id"], "completion": row["canonical_solution"]} for row in rows]
        (repeated := Path(folder, "samples.jsonl")).write_text("\n".join(map(json.dumps, samples * REPEATS)))
        ways = {("bubblewrap", 1): partial(with_bubblewrap, given.problems)}
        for mode in given.tests:
            ways[mode, 1] = partial(with_command, mode, given.problems)
            ways[mode, REPEATS] = partial(with_command, mode, given.problems, repeated)
        rates: dict[tuple[str, int], list[float]] = {key: [] for key in ways}
        for _ in range(given.rounds):
            for (name, repeats), way in ways.items():
                start, total = time.perf_counter(), len(rows) * repeats
                if (passed := way()) != total:
                    raise SystemExit(f"{name}: only {passed} of {total} passed")
                rates[name, repeats].append(total / (time.perf_counter() - start))
                time.sleep(0.2)  # the kernel's deferred teardown must not fall on the next way
    baseline = statistics.median(rates["bubblewrap", 1])
    print(f"\n{'bubblet eval on HumanEval, whole command':42}    samples/s  against bubblewrap")
    for (name, repeats), measured in rates.items():
        title, rate = f"{name}, {len(rows) * repeats:,} samples", statistics.median(measured)
        print(f"  {title:40}{rate:13.1f}{rate / baseline:19.2f}x")
        if name == "auto":
            print(
                f"  target {TARGETS[repeats]}x: {'met' if rate >= TARGETS[repeats] * baseline else 'MISSED'}"
            )


if __name__ == "__main__":
    main()
