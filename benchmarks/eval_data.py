"""Verdicts on public data, against what is recorded for it. These checks take too long for the tests.

python -m benchmarks.eval_data CHECK [--data FOLDER] [--tests MODE] [--python PATH] [--every N]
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
    problems, samples = codegen_samples(data)
    rows: list[dict[str, Any]] = []
    limits = Limits(cpu_seconds=1)
    result = evaluate(
        problems, samples[::every], runner=runner, mode=mode, limits=limits, on_result=rows.append
    )
    print(result)
    return [row for row in rows if row["passed"] != (row["recorded"] == "passed")]


def codegen_samples(data: Path) -> tuple[list[Any], list[dict[str, Any]]]:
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
    return problems, samples


def references(pattern: str, runner: Runner, data: Path, mode: str, every: int = 1) -> list[dict[str, Any]]:
    """Score the reference solutions in each matching file, and return the rows that fail."""
    rows: list[dict[str, Any]] = []
    for path in sorted(data.glob(pattern)):
        result = evaluate(read(path)[::every], runner=runner, mode=mode, on_result=rows.append)
        print(path.name, result.data_set, f"{result.passed}/{result.samples}", result.tests, flush=True)
    return [
        {name: row[name] for name in ("task_id", "verdict", "detail")} for row in rows if not row["passed"]
    ]


def multipl_e(runner: Runner, data: Path, mode: str, every: int = 1) -> list[dict[str, Any]]:
    """Score the model's replies that come with the rows, and return those that fail."""
    rows: list[dict[str, Any]] = []
    for path in sorted(data.glob("multipl-e/*.jsonl")):
        problems = read(path)[::every]
        samples = [{"name": row["name"], "file": path.name, "reply": row["gpt_solution"]} for row in problems]
        result = evaluate(problems, samples, runner=runner, mode=mode, on_result=rows.append)
        print(path.name, f"{result.passed}/{result.samples}", flush=True)
    return [
        {name: row[name] for name in ("file", "name", "verdict", "detail")}
        for row in rows
        if not row["passed"]
    ]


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


CHECKS = {
    "codegen": codegen,
    "multipl-e": multipl_e,
    **{name: partial(references, f"{name}/*") for name in ("mbpp", "evalplus", "bigcodebench", "leetcode")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=[*CHECKS, "humanevalpack"])
    parser.add_argument("--every", type=int, default=1, help="take only each Nth row")
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--tests", choices=["auto", "separate", "inline"], default="auto")
    parser.add_argument("--python", help="the interpreter, whose installed packages can change a verdict")
    parser.add_argument("--slots", type=int)
    given = parser.parse_args()
    if given.check == "humanevalpack":
        differences = [row for name in ("cpp", "java") for row in humanevalpack(given.data, name)]
    else:
        with Runner(python=given.python, slots=given.slots) as runner:
            differences = CHECKS[given.check](runner, given.data, given.tests, given.every)
    for row in differences:
        print(row)
    print(f"{len(differences)} differences")


if __name__ == "__main__":
    main()
