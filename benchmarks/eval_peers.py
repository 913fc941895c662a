"""Our verdicts against those of EvalPlus's own harness, which runs inside the sandbox.

python -m benchmarks.eval_peers evalplus|mbpp-plus --python PATH [--data FOLDER] [--every N] [--record FILE]

The interpreter needs the package `evalplus`. A program that several samples share is run once.
"""

import argparse
import ast
import json
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

from benchmarks.eval_data import DATA, codegen_samples, read
from bubblet.grading import evaluate
from bubblet.judging.futures import in_order
from bubblet.model import MIB, Limits
from bubblet.runner import Runner

Verdicts = dict[tuple[str, str], list[bool]]  # by task and program: on the base tests, and on all

_LIMITS = Limits(cpu_seconds=900, memory_bytes=3072 * MIB, total_seconds=86_400)
# It reads a task and its programs, and prints whether each passes: on the base tests, and on all.
_EVALPLUS = """
import json, sys
import evalplus.eval
evalplus.eval.query_maximum_memory_bytes = lambda: None  # it reads /proc/meminfo, which a sandbox lacks
from evalplus.eval import untrusted_check
from evalplus.eval._special_oracle import MBPP_OUTPUT_NOT_NONE_TASKS
from evalplus.gen.util import trusted_exec
task, programs = json.load(sys.stdin)
name, kind = task["entry_point"], task["task_id"].partition("/")[0].lower()
if kind == "mbpp":  # it brings in the package `datasets`, which is slow
    from evalplus.data.mbpp import mbpp_deserialize_inputs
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


def their_verdicts(runner: Runner, problems: list[Any], samples: list[Any], record: Path) -> Verdicts:
    """Those that `record` lacks are added to it, a task at a time, so a run that was cut short goes on."""
    with record.open("a+") as file:
        file.seek(0)
        verdicts = {(task, code): verdict for task, code, verdict in map(json.loads, file)}
        missing = defaultdict(list)
        for sample in samples:
            if (sample["task_id"], sample["solution"]) not in verdicts:
                missing[sample["task_id"]].append(sample["solution"])
        tasks = [task for task in problems if task["task_id"] in missing]
        inputs = (json.dumps([task, missing[task["task_id"]]]) for task in tasks)
        futures = (runner.submit(_EVALPLUS, [text], limits=_LIMITS) for text in inputs)
        for task, report in zip(tasks, in_order(futures, runner.slots), strict=True):
            task_id, (case,) = task["task_id"], report.cases
            if case.outcome != "ok":
                print(task_id, "their harness failed:", case.outcome.value, case.stderr[-300:], flush=True)
                continue
            for code, verdict in zip(missing[task_id], json.loads(case.stdout.splitlines()[-1]), strict=True):
                verdicts[task_id, code] = verdict
                print(json.dumps([task_id, code, verdict]), file=file, flush=True)
    return verdicts


def differences(runner: Runner, problems: list[Any], samples: list[Any], theirs: Verdicts) -> list[Any]:
    found = []

    def compare(row: dict[str, Any]) -> None:
        ours, verdict = [row["base_passed"], row["passed"]], theirs.get((row["task_id"], row["solution"]))
        if ours != verdict:
            print(row["task_id"], "differs", flush=True)
            found.append(
                (row["task_id"], f"ours {ours}", f"theirs {verdict}", row["detail"], row["solution"])
            )

    print(evaluate(problems, samples, runner=runner, on_result=compare), flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=["evalplus", "mbpp-plus"])
    parser.add_argument("--data", type=Path, default=DATA)
    parser.add_argument("--python", required=True)
    parser.add_argument(
        "--every", type=int, default=1, help="take only each Nth of CodeGen's samples, or task"
    )
    parser.add_argument("--record", type=Path, help="keep their verdicts here, for the next comparison")
    parser.add_argument("--slots", type=int)
    given = parser.parse_args()
    if given.check == "evalplus":
        problems = read(given.data / "evalplus/HumanEvalPlus.jsonl.gz")
        samples = model_samples(given.data, problems, given.every)
    else:
        problems = read(given.data / "evalplus/MbppPlus.jsonl.gz")[:: given.every]
        samples = mutants(problems)
    by_program = {(row["task_id"], row["solution"]): row for row in samples}
    distinct = [by_program[key] for key in sorted(by_program)]
    with Runner(python=given.python, slots=given.slots) as runner, tempfile.TemporaryDirectory() as folder:
        theirs = their_verdicts(runner, problems, distinct, given.record or Path(folder, "record"))
        found = differences(runner, problems, distinct, theirs)
    print(
        *found, f"{len(found)} differences in {len(distinct)} programs, of {len(samples)} samples", sep="\n"
    )


if __name__ == "__main__":
    main()
