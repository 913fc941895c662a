"""Our verdicts against those of EvalPlus's own harness, which runs inside the sandbox.

python -m benchmarks.eval_peers evalplus|mbpp-plus --python PATH [--data FOLDER] [--every N]

The interpreter needs the package `evalplus`.
"""

import argparse
import ast
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.eval_data import DATA, codegen_samples, read
from bubblet.grading import evaluate
from bubblet.model import MIB, Limits
from bubblet.runner import Runner

_LIMITS = Limits(cpu_seconds=900, memory_bytes=3072 * MIB, total_seconds=86_400)
# It reads a task and its programs, and prints whether each passes: on the base tests, and on all.
_EVALPLUS = """
import json, sys
import evalplus.eval
evalplus.eval.query_maximum_memory_bytes = lambda: None  # it reads /proc/meminfo, which a sandbox lacks
from evalplus.data.mbpp import mbpp_deserialize_inputs
from evalplus.eval import untrusted_check
from evalplus.eval._special_oracle import MBPP_OUTPUT_NOT_NONE_TASKS
from evalplus.gen.util import trusted_exec
task, programs = json.load(sys.stdin)
name, kind = task["entry_point"], task["task_id"].partition("/")[0].lower()
passing = [dict.fromkeys(programs)]
for inputs in (task["base_input"], task["plus_input"]):
    inputs = mbpp_deserialize_inputs(task["task_id"], inputs) if kind == "mbpp" else inputs
    reference, not_none = task["prompt"] + task["canonical_solution"], name in MBPP_OUTPUT_NOT_NONE_TASKS
    expected, seconds = trusted_exec(reference, inputs, name, True, not_none) if passing[-1] else ([], [])
    arguments = inputs, name, expected, task["atol"], seconds, True, 4.0
    passing.append([code for code in passing[-1] if untrusted_check(kind, code, *arguments)[0] == "pass"])
print(json.dumps([[code in passing[1], code in passing[2]] for code in programs]))
"""


def model_samples(data: Path, problems: list[Any], every: int) -> list[dict[str, Any]]:
    """GPT-4's and text-davinci-003's samples, and each Nth of CodeGen's, as whole programs."""
    prompts = {row["task_id"]: row["prompt"] for row in problems}
    rows = [
        *read(data / "completions/reflexion-gpt4-humaneval.jsonl"),
        *read(data / "completions/davinci003-humaneval.jsonl"),
    ]
    codes = [(row["task_id"], row["solution"]) for row in rows]
    codes += [(row["task_id"], row["completion"]) for row in codegen_samples(data)[1][::every]]
    return [{"task_id": task, "solution": prompts[task] + code} for task, code in codes]


def mutants(problems: list[Any]) -> list[dict[str, Any]]:
    """For want of a model's samples: each reference, and a copy with a number or a test changed."""
    samples = []
    for row in problems:
        tree = ast.parse(reference := f"{row['prompt']}\n{row['canonical_solution']}")
        for node in reversed(list(ast.walk(tree))):
            if isinstance(node, ast.Constant) and type(node.value) is int:
                node.value += 1
                break
            if isinstance(node, ast.If):
                node.test = ast.UnaryOp(ast.Not(), node.test)
                break
        samples += [{"task_id": row["task_id"], "solution": code} for code in (reference, ast.unparse(tree))]
    return samples


def differences(runner: Runner, problems: list[Any], samples: list[dict[str, Any]]) -> list[Any]:
    rows: list[dict[str, Any]] = []
    print(evaluate(problems, samples, runner=runner, on_result=rows.append), flush=True)
    by_task = defaultdict(list)
    for row in rows:
        by_task[row["task_id"]].append(row)
    inputs = [json.dumps([task, [row["solution"] for row in by_task[task["task_id"]]]]) for task in problems]
    found = []
    for task, case in zip(problems, runner.run(_EVALPLUS, inputs, limits=_LIMITS).cases, strict=True):
        if case.outcome != "ok":
            found.append((task["task_id"], "their harness failed", case.outcome.value, case.stderr[-300:]))
            continue
        for row, theirs in zip(
            by_task[task["task_id"]], json.loads(case.stdout.splitlines()[-1]), strict=True
        ):
            if (ours := [row.get("base_passed"), row["passed"]]) != theirs:
                found.append(
                    (
                        task["task_id"],
                        f"ours {ours}",
                        f"theirs {theirs}",
                        row["detail"],
                        row["solution"][-300:],
                    )
                )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["evalplus", "mbpp-plus"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--python", required=True)
    parser.add_argument(
        "--every", type=int, default=1, help="take only each Nth of CodeGen's samples, or task"
    )
    given = parser.parse_args()
    if given.check == "evalplus":
        problems = read(given.data / "evalplus/HumanEvalPlus.jsonl.gz")
        samples = model_samples(given.data, problems, given.every)
    else:
        problems = read(given.data / "evalplus/MbppPlus.jsonl.gz")[:: given.every]
        samples = mutants(problems)
    with Runner(python=given.python) as runner:
        found = differences(runner, problems, samples)
    print(*found, f"{len(found)} differences in {len(samples)} samples", sep="\n")


if __name__ == "__main__":
    main()
