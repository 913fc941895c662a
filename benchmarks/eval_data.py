"""Verdicts on public data, against what is recorded for it. These checks take too long for the tests.

python -m benchmarks.eval_data codegen|mbpp|humanevalpack [--data FOLDER] [--tests separate|inline]
"""

import argparse
import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import bubblet
from bubblet.grading import evaluate
from bubblet.model import Limits
from bubblet.runner import Runner
from bubblet.scoring.rows import read_rows

DATA = Path(__file__).parent.parent.parent / "shared" / "data"
NEED_LIBRARIES = ("CPP/22", "CPP/137", "CPP/162")  # Boost and OpenSSL
_STOP = re.compile(r"\n(?:class|def|#|if|print)")


def read(path: Path) -> list[Any]:
    return [row.fields for row in read_rows(path, "row")]


def codegen(runner: Runner, data: Path, mode: str, every: int = 1) -> list[dict[str, Any]]:
    """Score CodeGen-16B's samples, and return the rows whose pass or failure differs from the record."""
    problems, batches, outcomes = (
        read(data / f"completions/codegen16b-humaneval-{name}")
        for name in ("problems.jsonl", "n100.jsonl.gz", "measured.jsonl")
    )
    ids = {problem["prompt"]: problem["task_id"] for problem in problems}
    recorded = {row["task_id"]: row["outcomes"] for row in outcomes}
    samples = [
        {"task_id": task, "index": n, "completion": _STOP.split(text)[0], "recorded": recorded[task][n]}
        for batch in batches
        for task in [ids[batch["prompt"]]]
        for n, text in enumerate(batch["samples"])
    ]
    rows: list[dict[str, Any]] = []
    limits = Limits(cpu_seconds=1)
    result = evaluate(
        problems, samples[::every], runner=runner, mode=mode, limits=limits, on_result=rows.append
    )
    print(result)
    return [row for row in rows if row["passed"] != (row["recorded"] == "passed")]


def mbpp(runner: Runner, data: Path, mode: str) -> list[dict[str, Any]]:
    """Score both files' reference solutions, and return the rows that fail."""
    rows: list[dict[str, Any]] = []
    for name in ("mbpp.jsonl", "sanitized-mbpp.json"):
        print(evaluate(data / "mbpp" / name, runner=runner, mode=mode, on_result=rows.append))
    return [row for row in rows if not row["passed"]]


def humanevalpack(data: Path, language: str, every: int = 1) -> list[dict[str, Any]]:
    """Run each correct and each buggy solution, and return those that do not pass and fail in turn."""
    rows = read(data / f"humanevalpack/{language}.jsonl")[::every]
    kinds = ("canonical_solution", "buggy_solution")
    jobs = [(row, kind) for row in rows if row["task_id"] not in NEED_LIBRARIES for kind in kinds]
    sources = (f"{row['prompt']}{row[kind]}\n{row['test']}" for row, kind in jobs)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
        reports = list(threads.map(partial(bubblet.run, language=language), sources))
    outcomes: Counter[str] = Counter()
    differences = []
    for (row, kind), report in zip(jobs, reports, strict=True):
        (case,) = report.cases
        outcomes[f"{kind} {case.outcome}"] += 1
        if report.ok != (kind == "canonical_solution"):
            messages = case.stderr or report.compile.stderr
            differences.append(
                {"task_id": row["task_id"], kind: case.outcome.value, "stderr": messages[:300]}
            )
    print(language, dict(outcomes))
    return differences


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["codegen", "mbpp", "humanevalpack"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--tests", choices=["separate", "inline"], default="separate")
    parser.add_argument("--python", help="the interpreter, whose installed packages can change a verdict")
    parser.add_argument("--slots", type=int)
    given = parser.parse_args()
    if given.check == "humanevalpack":
        differences = [row for name in ("cpp", "java") for row in humanevalpack(given.data, name)]
    else:
        with Runner(python=given.python, slots=given.slots) as runner:
            differences = (codegen if given.check == "codegen" else mbpp)(runner, given.data, given.tests)
    for row in differences:
        print(row)
    print(f"{len(differences)} differences")


if __name__ == "__main__":
    main()
