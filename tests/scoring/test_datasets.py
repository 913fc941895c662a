"""Each data set's reader, on rows in its published layout."""

import base64
import json
import os
import pickle
import shutil
import zlib
from pathlib import Path

import pyarrow
import pytest
from pyarrow import parquet

from bubblet.grading import evaluate
from bubblet.model.errors import InputError
from tests.conftest import need

HUMANEVAL_PLUS = {
    "task_id": "HumanEval/0",
    "prompt": "from typing import List\n\ndef mean(xs: List[int]):\n",
    "entry_point": "mean",
    "canonical_solution": "    return sum(xs) / len(xs) if xs else 0.0\n",
    "test": "def check(candidate):\n    assert candidate([1, 2]) == 1.5\n",
    "base_input": [[[1, 2]]],
    "plus_input": [[[1, 1, 2]], [[]]],
    "atol": 0,
}
BIGCODEBENCH = {
    "task_id": "BigCodeBench/0",
    "complete_prompt": 'import random\ndef task_func():\n    """Roll."""\n',
    "code_prompt": "import random\ndef task_func():\n",
    "canonical_solution": "    return random.randint(1, 6)",
    "entry_point": "task_func",
    "test": "import unittest\nfrom unittest.mock import patch\nclass TestCases(unittest.TestCase):\n"
    "    @patch('random.randint', return_value=9)\n    def test_a(self, _): self.assertEqual(task_func(), 9)",
}
CODECONTESTS = {
    "name": "1_A. Third",
    "public_tests": {"input": ["3"], "output": ["1"]},
    "private_tests": {"input": [], "output": []},
    "generated_tests": {"input": ["1"], "output": ["0.333333"]},
    "solutions": {"language": [1, 3], "solution": ["print input() / 3.0", "print(int(input()) / 3)"]},
    "incorrect_solutions": {"language": [3], "solution": ["print(1)"]},
    "cf_contest_id": 1,
    "time_limit": {"seconds": 1, "nanos": 0},
    "input_file": "",
    "output_file": "",
}


def packed(value, protocol=4):
    return base64.b64encode(zlib.compress(pickle.dumps(value, protocol))).decode()


def livecodebench(kind, public, private, **more):
    public, private = (
        json.dumps([{"input": a, "output": b, "testtype": kind}]) for a, b in (public, private)
    )
    row = {"question_id": "abc1_a", "contest_id": "abc1", "starter_code": "", "metadata": "{}"}
    return row | {"public_test_cases": public, "private_test_cases": packed(private), **more}


LIVECODEBENCH = livecodebench("stdin", ("4", "2 No"), ("9", "3.0"))


@pytest.fixture
def scored(runner):
    """The summary and the rows, for samples of one problem."""

    def score(problem, *samples, **options):
        rows, task_id = [], problem.get("task_id") or problem.get("question_id") or problem.get("name", 0)
        samples = [{"task_id": task_id, **({"solution": s} if isinstance(s, str) else s)} for s in samples]
        return evaluate([problem], samples or None, runner=runner, on_result=rows.append, **options), rows

    return score


def verdicts(scoring):
    return [row["verdict"] for row in scoring[1]]


def test_humaneval_plus_gives_both_scores(scored):
    result, rows = scored(
        HUMANEVAL_PLUS,
        {"reply": "```python\ndef mean(xs: List[int]): return sum(x / len(xs) for x in xs) + 1e-9\n```"},
        {"completion": "    return sum(xs) / len(xs)"},
        {"completion": "    return 1"},
        {"completion": "    while True: pass"},
    )
    assert (result.data_set, result.pass_at_k, result.base_pass_at_k) == ("HumanEval+", {1: 0.25}, {1: 0.5})
    assert [row["base_passed"] for row in rows] == [True, True, False, False]
    assert "base input 1, [[1, 2]]: expected 1.5, got 1" in rows[2]["detail"]
    assert (rows[3]["verdict"], rows[3]["detail"]) == ("time_limit", "one call took too long")


def test_mbpp_plus_has_its_tuples_and_its_special_cases(scored):
    source = "def shared(a, b): return tuple(set(a + ()) & set(b))"
    problem = {"task_id": "Mbpp/2", "prompt": '"""Shared."""\n', "entry_point": "shared", "atol": 0}
    problem |= {"canonical_solution": source, "base_input": [[[1, 2], [2, 1]]], "plus_input": {}}
    assert verdicts(scored(problem, "def shared(a, b): return [2, 1]", "def shared(a, b): return [1]")) == [
        "accepted",
        "wrong_answer",
    ]


def test_mbpp_plus_written_out_runs_both_of_its_fields(scored):
    problem = {"task_id": 2, "test_list": ["assert f(1) == 1"], "test": "assert f(2) == 2"}
    result, _ = scored(problem, "def f(n): return n", "def f(n): return 1")
    assert (result.data_set, result.passed, result.base_passed) == ("MBPP+", 1, 2)


def test_mbpp_plus_written_out_compares_a_result_that_is_too_large_to_cross(scored):
    reference = "def f(n): return [('a long word' * 100, 1)] * n\n"
    tests = f"""def assertion(out, exp, atol): assert out == exp
{reference.replace("f(n)", "ref_func(n)")}
for i, inp in enumerate([[1], [70_000]]):
    assertion(f(*inp), ref_func(*inp), 0)
"""
    problem = {"task_id": 2, "test_list": ["assert f(0) == []"], "test": tests}
    wrong = [reference.replace("1)", f"1 + (n {size}))") for size in ("> 1", "== 1")]
    _, rows = scored(problem, reference, *wrong)
    assert [row["verdict"] for row in rows] == ["accepted", "wrong_answer", "wrong_answer"]


def test_bigcodebench_runs_its_class_after_the_prompts_imports(scored):
    result, rows = scored(
        BIGCODEBENCH, "def task_func(): return random.randint(1, 6)", {"completion": "    return 4"}, ""
    )
    assert (result.data_set, result.tests) == ("BigCodeBench", {"inline": 3})
    assert [row["verdict"] for row in rows] == ["accepted", "wrong_answer", "wrong_answer"]


def test_leetcode_calls_a_method_of_the_solutions_class(scored):
    problem = {
        "prompt": "from math import *\n",
        "starter_code": "class Solution:\n    def root(self, n):\n        ",
        "entry_point": "Solution().root",
        "test": "def check(candidate):\n    assert candidate(n = 9) == 3",
        "input_output": [{"input": "n = 9", "output": "3"}],
    }
    whole = {"completion": "class Solution:\n    def root(self, n): return isqrt(n)"}
    assert verdicts(scored(problem, whole, "        return 3", "        return n")) == [
        *["accepted"] * 2,
        "wrong_answer",
    ]


def test_livecodebench_compares_as_its_harness_does(scored, runner):
    program = "if __name__ == '__main__':\n    n = isqrt(int(input()))\n    print(n, {!r} * (n == 2))"
    wrong = [program.format("NO"), program.format("\nNo"), "print('2 No')"]
    assert (
        verdicts(scored(LIVECODEBENCH, program.format("No"), *wrong)) == ["accepted"] + ["wrong_answer"] * 3
    )

    calls = livecodebench(
        "functional", ('"a"\n1', '["a"]'), ('"b"\n2', '["bb"]'), metadata='{"func_name": "f"}'
    )
    codes = [f"class Solution:\n    def f(self, s, n): return {value}" for value in ("[s * n]", "s * n")]
    result = evaluate([calls], [{"question_id": "abc1_a", "code_list": codes}], runner=runner)
    assert (result.data_set, result.samples, result.passed) == ("LiveCodeBench", 2, 1)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_read_only_if_it_is_one_string(protocol, scored, tmp_path):
    class Canary:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    cases = json.dumps([{"input": "é", "output": "1", "testtype": "stdin"}], ensure_ascii=False)
    row = LIVECODEBENCH | {"public_test_cases": "[]", "private_test_cases": packed(cases, protocol)}
    assert scored(row, "print(len(input()))")[0].passed == 1
    for value in (packed(Canary(), protocol), packed([cases], protocol), packed(cases)[:-12], "é"):
        with pytest.raises(InputError, match="'private_test_cases' must be JSON, or one pickled string"):
            scored(row | {"private_test_cases": value}, "")
    assert not (tmp_path / "made").exists()


def test_codecontests_is_read_from_parquet_files(runner, tmp_path):
    for shard in range(2):
        parquet.write_table(pyarrow.Table.from_pylist([CODECONTESTS]), tmp_path / f"test-0000{shard}.parquet")
    result = evaluate(tmp_path, runner=runner)
    assert (result.data_set, result.passed, result.tasks) == ("CodeContests", 2, 2)

    shutil.copy(tmp_path / "test-00000.parquet", tmp_path / "train-00000.parquet")
    with pytest.raises(InputError, match="holds the splits test, train"):
        evaluate(tmp_path, runner=runner)


def test_codecontests_takes_any_language_and_named_files(scored):
    need(shutil.which("gcc"), "gcc")
    in_c = '#include <stdio.h>\nint main(void) { int n; scanf("%d", &n); printf("%.6f", n / 3.0); }'
    samples = [{"solution": in_c, "language": "C"}, "print(1)", "print(round(int(input()) / 3, 4))"]
    assert verdicts(scored(CODECONTESTS, *samples)) == ["accepted", "wrong_answer", "wrong_answer"]

    files = CODECONTESTS | {"input_file": "in.txt", "output_file": "out.txt"}
    assert scored(files, "open('out.txt', 'w').write(str(int(open('in.txt').read()) / 3))")[0].passed == 1

    long = CODECONTESTS | {"generated_tests": None, "public_tests": [{"input": "", "output": str(10**18)}]}
    assert verdicts(scored(long, "print(10**18 + 1)")) == ["wrong_answer"]


def test_multipl_e_must_reach_the_end_of_its_tests(scored):
    problem = {
        "name": "HumanEval_0_add",
        "language": "sh",
        "prompt": "#!/bin/bash\n# Adds.\nadd() {\n",
        "tests": '}\n\nset -e\nrun_test() {\n    [[ $(add 1 2) = "3" ]]\n}\n\nrun_test',
    }
    samples = [
        {"completion": "    echo $(($1 + $2))"},
        {"reply": "```bash\nadd() {\n    echo $(($1 + $2))\n}\n```\nSo:\n```bash\nadd 1 2\n```"},
        {"completion": "    echo 4"},
        "exit 0",
    ]
    assert verdicts(scored(problem, *samples)) == ["accepted", "accepted", "wrong_answer", "runtime_error"]
    with pytest.raises(InputError, match="'language' is 'rkt'"):
        scored(problem | {"language": "rkt"}, "")


@pytest.mark.parametrize(
    "field", ["hidden_tests", "extraTestCases", "plus_inputs", "interactor", "unit_tests"]
)
@pytest.mark.parametrize("problem", [HUMANEVAL_PLUS, CODECONTESTS, {"test_list": ["assert f()"]}, {}])
def test_tests_that_we_do_not_understand_are_refused_by_name(problem, field, scored):
    with pytest.raises(InputError, match=f"the field '{field}' seems to hold tests"):
        scored(problem | {field: ["assert f()"], "num_tests": 1, "test_id": "a-1"}, "")


def test_a_failing_reference_is_the_environments_fault(cli, tree):
    needy = BIGCODEBENCH | {
        name: f"import absent\n{BIGCODEBENCH[name]}" for name in ("complete_prompt", "code_prompt")
    }
    problems = [
        needy,
        {"task_id": 1, "code": "import absent\ndef f(): return 1", "test_list": ["assert f()"]},
        {"task_id": 2, "code": "def f(): return 0", "test_list": ["assert f()"]},
        {"task_id": 3, "code": "def f(): return 1", "test_list": ["assert f()"]},
    ]
    samples = [{"task_id": row["task_id"], "solution": "import invented"} for row in problems]
    folder = tree({"problems": problems, "samples": samples})

    done = cli("eval", folder / "problems", folder / "samples", "--json")

    assert json.loads(done.stdout)["reference_failures"].keys() == {"BigCodeBench/0", "1", "2"}
    assert "2 tasks need absent; install it or pass --python" in done.stderr
    assert "The reference solution of 1 task fails here" in done.stderr


def test_results_that_version_1_misread_are_scored_again(runner, tmp_path):
    out, samples = tmp_path / "out", [{"task_id": "HumanEval/0", "completion": "    return 1.5"}]
    evaluate([HUMANEVAL_PLUS], samples, runner=runner, out=out)
    settings = json.loads(Path(f"{out}.settings").read_text()) | {"version": 1, "tests": "separate"}
    Path(f"{out}.settings").write_text(json.dumps(settings))
    out.write_text(
        old := json.dumps(samples[0] | {"passed": True, "verdict": "accepted", "detail": None}) + "\n"
    )

    first, second = (evaluate([HUMANEVAL_PLUS], samples, runner=runner, out=out) for _ in range(2))

    assert (first.passed, first.resumed, second.resumed, second.base_passed) == (0, 0, 1, 1)
    assert Path(f"{out}.version-1").read_text() == old


def test_a_program_gets_every_name_of_statistics_as_in_livecodebenchs_harness(scored):
    assert verdicts(scored(LIVECODEBENCH, "quantiles, NormalDist\nprint(1)")) == ["wrong_answer"]


@pytest.mark.parametrize("mark", [3.0, "3", "python3"])
def test_a_contest_solutions_language_may_be_spelled_as_a_table_saves_it(mark, scored):
    problem = CODECONTESTS | {"solutions": [{"language": mark, "solution": "print(int(input()) / 3)"}]}
    assert verdicts(scored(problem)) == ["accepted"]


def test_an_id_that_pandas_made_a_float_is_the_whole_number(scored):
    problem = {"task_id": 2.0, "test_list": ["assert f(1) == 1"]}
    assert verdicts(scored(problem, {"task_id": 2, "solution": "f = abs"}, "f = abs")) == ["accepted"] * 2
