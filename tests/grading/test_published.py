"""Verdicts on public data sets. `python -m benchmarks.eval_data` runs in full those that are sliced here."""

import json
import shutil

import pytest

from benchmarks.eval_data import codegen, humanevalpack, read
from bubblet.grading import evaluate, grade
from bubblet.model import Limits
from tests.conftest import need

both_modes = pytest.mark.parametrize("mode", ["separate", "inline"])

PERAGRAMS = "word = input()\nprint(max(0, sum(word.count(c) % 2 for c in set(word)) - 1))"


@both_modes
@pytest.mark.parametrize(("model", "passed"), [(None, 164), ("reflexion-gpt4", 150), ("davinci003", 93)])
def test_humaneval_scores_are_reproduced(model, passed, mode, runner, data):
    samples = model and data / f"completions/{model}-humaneval.jsonl"
    result = evaluate(data / "humaneval/HumanEval.jsonl.gz", samples, runner=runner, mode=mode)
    assert (result.passed, result.samples) == (passed, 164)


@both_modes
@pytest.mark.parametrize("name", ["mbpp.jsonl", "sanitized-mbpp.json"])
def test_mbpp_reference_solutions_pass(name, mode, runner, data):
    awkward = (126, 367, 533, 596, 601, 737, 927)  # builtin names, objects, classes and modules
    rows = [row for row in read(data / "mbpp" / name) if row["task_id"] % 5 == 0 or row["task_id"] in awkward]
    assert evaluate(rows, runner=runner, mode=mode).passed == len(rows)


def test_apps_model_programs_match_their_labels(runner, data):
    samples = [
        {"task_id": int(path.parent.name), "solution": program["code"], "label": program["result"] is True}
        for path in sorted(data.glob("apps/*/gen_solutions.json"))
        for program in json.loads(path.read_bytes())
    ]
    rows = []
    evaluate(data / "apps", samples, runner=runner, limits=Limits(cpu_seconds=1), on_result=rows.append)
    assert len(rows) == 83
    assert [row for row in rows if row["passed"] != row["label"]] == []


def test_taco_reference_solutions_pass(runner, data):
    assert evaluate(data / "taco/rlvr_code_dataset.jsonl", runner=runner).passed == 5


def test_codegen_samples_match_their_record(runner, data):
    differences = codegen(runner, data, "separate", every=41)
    explained = ("timeout", "ModuleNotFoundError")  # the record had 0.1 s and only the standard library
    assert [row for row in differences if row["recorded"] not in explained] == []


@pytest.mark.parametrize(("language", "compiler"), [("cpp", "g++"), ("java", "javac")])
def test_humanevalpack_passes_when_correct_and_fails_when_buggy(language, compiler, data):
    need(shutil.which(compiler), compiler)
    assert humanevalpack(data, language, every=60) == []


def test_a_contest_problem_is_graded(runner, data, tree):
    folder = tree({"right.py": PERAGRAMS, "wrong.py": "print(0)"})
    right, wrong = grade(data / "stdio/peragrams", folder, runner=runner).programs
    assert (right.verdict, right.passed, wrong.verdict) == ("accepted", 17, "wrong_answer")
