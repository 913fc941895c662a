"""Verdicts on public data sets. `python -m benchmarks.eval_data` runs in full those that are sliced here."""

import ast
import json
import shutil
import sys

import pytest

from benchmarks.eval_data import codegen, humanevalpack, read, references
from bubblet.grading import evaluate
from bubblet.model import Limits
from bubblet.scoring.replies import language_named
from tests.conftest import need

written_for_3_11 = pytest.mark.skipif(sys.version_info >= (3, 12), reason="the data needs Python 3.11")

both_modes = pytest.mark.parametrize("mode", ["auto", "inline"])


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
    differences = codegen(runner, data, "auto", every=41)
    explained = ("timeout", "ModuleNotFoundError")  # the record had 0.1 s and only the standard library
    assert [row for row in differences if row["recorded"] not in explained] == []


@pytest.mark.parametrize(("language", "compiler"), [("cpp", "g++"), ("java", "javac")])
def test_humanevalpack_passes_when_correct_and_fails_when_buggy(language, compiler, data):
    need(shutil.which(compiler), compiler)
    assert humanevalpack(data, language, every=60) == []


@pytest.mark.parametrize(
    ("pattern", "every"),
    [("evalplus/*Mini*", 33), ("evalplus/*Plus.jsonl.gz", 150), ("evalplus/*Fmt*", 150), ("leetcode/*", 12)],
)
def test_reference_solutions_pass(pattern, every, runner, data):
    assert references(pattern, runner, data, "auto", every) == []


@pytest.mark.parametrize(
    ("name", "task", "wrong"),
    [
        pytest.param("HumanEval", "HumanEval/32", "def find_zero(xs): return 0.0", marks=written_for_3_11),
        ("Mbpp", 737, "def check_str(s): return True"),
    ],
)
def test_the_faulty_tests_that_evalplus_published_are_repaired(name, task, wrong, runner, data):
    rows = [row for row in read(data / f"evalplus/{name}Plus-OriginFmt.jsonl.gz") if row["task_id"] == task]
    rows = [row | {"test_list": ["assert check_str('a')"]} if "test_list" in row else row for row in rows]
    assert evaluate(rows, runner=runner).passed == 1
    assert evaluate(rows, [{"task_id": task, "solution": wrong}], runner=runner).passed == 0


@written_for_3_11
def test_bigcodebench_reference_solutions_pass(runner, data):
    rows = read(data / "bigcodebench/subset.jsonl.gz")
    standard = [row for row in rows if set(ast.literal_eval(row["libs"])) <= sys.stdlib_module_names][::8]
    result = evaluate(standard, runner=runner)
    assert (result.passed, result.tests.keys()) == (len(standard), {"both", "inline"})


@pytest.mark.parametrize("suffix", ["cpp", "go", "java", "js", "lua", "rb", "rs"])
def test_multipl_e_tells_a_right_reply_from_a_wrong_one(suffix, runner, data):
    row = read(data / f"multipl-e/humaneval-{suffix}.jsonl")[0]
    need(runner.languages()[language_named(suffix)] is None, suffix)
    replies = [row["gpt_solution"], row["gpt_solution"].replace("< threshold", "> threshold")]
    result = evaluate([row], [{"name": row["name"], "reply": reply} for reply in replies], runner=runner)
    assert result.verdicts == {"accepted": 1, "wrong_answer": 1}
