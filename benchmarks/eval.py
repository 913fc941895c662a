"""`eval` on HumanEval's reference solutions, against one bubblewrap for each sample on as many cores.

python -m benchmarks.eval [HumanEval.jsonl.gz]
"""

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

ROUNDS = 5
REPEATS = 10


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


def main() -> None:
    problems = Path(sys.argv[1]) if sys.argv[1:] else DATA / "humaneval/HumanEval.jsonl.gz"
    rows = read(problems)
    with tempfile.TemporaryDirectory() as folder:
        samples = [{"task_id": row["task_id"], "completion": row["canonical_solution"]} for row in rows]
        (repeated := Path(folder, "samples.json")).write_text(json.dumps(samples * REPEATS))

        ways = {"bubblewrap for each sample": (partial(with_bubblewrap, problems), 1)}
        for mode in ("auto", "separate", "inline"):
            ways[f"{mode}, whole command"] = partial(with_command, mode, problems), 1
            ways[f"{mode}, the same, {REPEATS} times over"] = (
                partial(with_command, mode, problems, repeated),
                REPEATS,
            )
        rates: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, (way, repeats) in ways.items():
                start, total = time.perf_counter(), len(rows) * repeats
                if (passed := way()) != total:
                    raise SystemExit(f"{name}: only {passed} of {total} passed")
                rates[name].append(total / (time.perf_counter() - start))
    baseline = statistics.median(rates["bubblewrap for each sample"])
    print(f"{'':36}samples/s  against bubblewrap")
    for name, measured in rates.items():
        print(f"{name:36}{statistics.median(measured):9.0f}{statistics.median(measured) / baseline:19.1f}x")


if __name__ == "__main__":
    main()
