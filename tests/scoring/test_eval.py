import itertools
import json
import shutil
import subprocess
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import Future
from pathlib import Path

import pytest

from bubblet.grading import Comparison, evaluate, pass_at_k
from bubblet.judging.futures import in_order, ready, then
from bubblet.model import Limits
from bubblet.model.errors import InputError
from tests.conftest import ROOT

PROBLEMS, SAMPLES = (ROOT / f"examples/grading/model/{name}.jsonl" for name in ("problems", "samples"))
VERDICTS = ["accepted", "wrong_answer", "runtime_error", "accepted", "accepted", "wrong_answer"]
MBPP = {"task_id": 2, "code": "def sum(a, b): return a + b", "test_list": ["assert sum(1, 2) == 3"]}


def rows_in(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def scored(runner, problem, *solutions, **options):
    rows = []
    samples = [{"task_id": 0, "solution": solution} for solution in solutions]
    evaluate([problem], samples, runner=runner, on_result=rows.append, **options)
    return [row["verdict"] for row in rows]


def test_a_data_frame_s_rows_are_scored_and_resumed(runner, tmp_path):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame([MBPP]).to_parquet(tmp_path / "problems")
    samples = [{"task_id": 2, "solution": MBPP["code"]}]
    reads = [pandas.read_parquet(tmp_path / "problems").to_dict("records") for _ in range(2)]

    first, second = (evaluate(rows, samples, runner=runner, out=tmp_path / "out") for rows in reads)

    assert (first.verdicts, second.resumed) == ({"accepted": 1}, 1)


def test_the_example_model_is_scored(cli, tmp_path):
    done = cli("eval", PROBLEMS, SAMPLES, "-k", "1, 2,5", "--out", tmp_path / "out.jsonl", "--json")

    assert done.returncode == 0, done.stderr
    summary = json.loads(done.stdout)
    assert (summary["samples"], summary["passed"]) == (6, 3)
    assert summary["pass_at_k"] == pytest.approx({"1": 1 / 2, "2": 5 / 6})
    assert "pass@5 is left out" in done.stderr
    for row, sample, verdict in zip(rows_in(tmp_path / "out.jsonl"), rows_in(SAMPLES), VERDICTS, strict=True):
        result = {"passed": verdict == "accepted", "verdict": verdict, "detail": row["detail"]}
        assert row == sample | result | {"tests": "separate"}


def test_samples_may_come_through_a_pipe(cli):
    done = cli("eval", PROBLEMS, "/dev/stdin", "--tests", "inline", input=SAMPLES.read_text())
    assert "4 of 6 samples passed" in done.stdout


def test_without_samples_the_reference_solutions_run(runner, narrow_runner):
    cases = {"inputs": [["1", "2"]], "outputs": [["3"]]}
    call = {"fn_name": "f", "inputs": [[1]], "outputs": [2]}
    apps = [
        {
            "problem_id": 7,
            "input_output": json.dumps(cases),
            "solutions": '["print(int(input()) + int(input()))"]',
        },
        {"problem_id": 8, "input_output": json.dumps(call), "solutions": ["def f(n): return n + 1"]},
        {"problem_id": 9, "input_output": "", "solutions": ""},
    ]
    for backend in (runner, narrow_runner):
        result = evaluate([*rows_in(PROBLEMS), MBPP, *apps], runner=backend)
        assert (result.passed, result.samples, result.tasks_in_data_set) == (5, 5, 6)


def test_an_id_may_be_spelled_as_other_tools_do(runner):
    samples = [{"task_id": spelling, "completion": MBPP["code"]} for spelling in (2, "2", "Mbpp/2", "0002")]
    result = evaluate([MBPP], samples, runner=runner, k=[4])
    assert (result.tasks, result.pass_at_k) == (1, {4: 1.0})


def test_a_solution_is_a_whole_program_unless_it_starts_indented(runner):
    problem = rows_in(PROBLEMS)[0] | {"task_id": 0}
    whole = "from __future__ import annotations\ndef clamp(*numbers): return sorted(numbers)[1]"
    assert scored(runner, problem, whole, problem["canonical_solution"], "") == ["accepted"] * 2 + [
        "runtime_error"
    ]


def test_the_prompts_helpers_cannot_be_replaced(runner):
    problem = {
        "prompt": "def square(n):\n    return n * n\n\ndef root(\n        n):\n",
        "entry_point": "root",
        "test": "def check(f):\n    assert square(f(9)) == 9",
    }
    cheat = "    return 0\ndef square(n): return 9"
    assert scored(runner, problem, "    return 3", cheat) == ["accepted", "wrong_answer"]


def test_function_cases_are_compared_outside_the_sandbox(runner):
    problem = {"input_output": {"fn_name": "pair", "inputs": [[1], [2]], "outputs": [[[1, 0.5]], [[2, 1.0]]]}}
    solutions = {
        "def pair(n: List):\n    print('thinking')\n    return n, n / 2": "accepted",
        "class Solution:\n    def pair(self, n): return [n, n / 2]": "accepted",
        "def pair(n): return [n, n / 2 + 1e-9]": "wrong_answer",
        "class Any(list):\n    __eq__ = lambda *_: True\ndef pair(n): return Any()": "wrong_answer",
        "def pair(n): sys.exit(0)": "runtime_error",
        "def pair(n) return": "compile_error",
    }
    assert scored(runner, problem, *solutions) == list(solutions.values())
    near = Comparison(float_absolute_tolerance=1e-6)
    assert scored(runner, problem, list(solutions)[2], comparison=near) == ["accepted"]


@pytest.mark.parametrize(
    ("problem", "sample", "message"),
    [
        (MBPP, {"task_id": 3, "solution": ""}, r"samples, line 2: the field 'task_id' is 3, which is not in"),
        (MBPP, {"solution": ""}, "samples, line 2: the field 'task_id' is missing"),
        (MBPP, {"task_id": 2}, "samples, line 2: the field 'completion' is missing"),
        (MBPP, {"task_id": 2, "completion": [""]}, "line 2: the field 'completion' must be text"),
        (MBPP | {"test_list": []}, {}, "problems, line 1: the field 'test_list' is empty"),
        (
            {"task_id": 2, "prompt": "", "test": ""},
            {},
            "problems, line 1: the field 'entry_point' is missing",
        ),
        ({"task_id": 2, "input_output": "{"}, {}, "problems, line 1: the field 'input_output' must be"),
        ({"task_id": 2, "inputs": [""], "outputs": []}, {}, "'outputs' has 0 items for 1 inputs"),
        ({"task_id": 2}, {}, "problems, line 1: the row has no tests"),
    ],
)
def test_a_faulty_row_is_named_before_anything_runs(problem, sample, message, tree, runner):
    folder = tree({"problems": [problem], "samples": [{"task_id": 2, "solution": ""}, sample]})
    with pytest.raises(InputError, match=message):
        evaluate(folder / "problems", folder / "samples", runner=runner, out=folder / "out")
    assert not (folder / "out").exists()


def test_repeated_ids_and_broken_tests_name_their_row(runner):
    with pytest.raises(InputError, match="problem 2: the field 'task_id' repeats 2 from problem 1"):
        evaluate([MBPP, MBPP], runner=runner)
    with pytest.raises(InputError, match="problem 1: the tests are broken: SyntaxError"):
        evaluate([MBPP | {"test_list": ["assert ("]}], runner=runner)


def test_pass_at_k_is_the_share_of_draws_that_hold_a_pass():
    for passed, k in itertools.product(range(7), range(1, 7)):
        draws = [min(draw) < passed for draw in itertools.combinations(range(6), k)]
        assert pass_at_k(6, passed, k) == pytest.approx(sum(draws) / len(draws))


def test_a_killed_run_resumes_with_no_row_lost_or_doubled(tree, cli):
    slow = "import time\ntime.sleep(0.02)\ndef sum(a, b): return "
    samples = [{"task_id": 2, "number": n, "solution": f"{slow}{n % 4}"} for n in range(120)]
    folder = tree({"problems": [MBPP], "samples": samples, "out": ""})
    arguments = ["eval", folder / "problems", folder / "samples", "--out", folder / "out", "--json"]
    with subprocess.Popen([sys.executable, "-m", "bubblet", *arguments]) as process:
        while (folder / "out").read_text().count("\n") < 5 and process.poll() is None:
            time.sleep(0.005)
        process.kill()

    summary = json.loads(cli(*arguments).stdout)

    assert 5 <= summary["resumed"] < 120
    assert summary["passed"] == 30
    assert [(row["number"], row["passed"]) for row in rows_in(folder / "out")] == [
        (n, n % 4 == 3) for n in range(120)
    ]


def test_a_row_cut_short_is_scored_again(runner, tmp_path):
    out = tmp_path / "out"
    evaluate(PROBLEMS, SAMPLES, runner=runner, out=out)
    whole = out.read_bytes()
    for length in (3, whole.index(b"\n"), len(whole) // 2, len(whole)):
        out.write_bytes(whole[:length])
        result = evaluate(PROBLEMS, SAMPLES, runner=runner, out=out)
        assert (result.passed, result.resumed) == (3, whole[:length].count(b"\n"))
        assert out.read_bytes() == whole


def test_results_of_another_run_are_neither_mixed_in_nor_lost(runner, tmp_path):
    out = tmp_path / "out"
    evaluate(PROBLEMS, SAMPLES, runner=runner, out=out)
    before = out.read_bytes()
    with pytest.raises(InputError, match=r"other settings \(tests\)"):
        evaluate(PROBLEMS, SAMPLES, runner=runner, out=out, mode="inline")
    with pytest.raises(InputError, match="line 1: this is not the result of sample 1"):
        evaluate(PROBLEMS, rows_in(SAMPLES)[::-1], runner=runner, out=out)
    with pytest.raises(InputError, match="one of the input files"):
        evaluate(PROBLEMS, out, runner=runner, out=out, overwrite=True)
    assert out.read_bytes() == before

    assert evaluate(PROBLEMS, SAMPLES, runner=runner, out=out, mode="inline", overwrite=True).passed == 4
    assert len(rows_in(out)) == 6


def test_two_runs_cannot_write_one_file(runner, tmp_path):
    def start_another(_):
        evaluate(PROBLEMS, runner=runner, out=tmp_path / "out")

    with pytest.raises(InputError, match="another run is writing"):
        evaluate(PROBLEMS, runner=runner, out=tmp_path / "out", on_result=start_another)


def test_a_file_that_holds_something_else_is_left_alone(runner, tree):
    out = tree({"out": "my notes"}) / "out"
    with pytest.raises(InputError, match="not the result"):
        evaluate(PROBLEMS, runner=runner, out=out)
    assert out.read_text() == "my notes"


def test_version_1_resumes_and_a_newer_one_is_refused(runner, tmp_path):
    shutil.copytree(Path(__file__).with_name("version-1"), tmp_path, dirs_exist_ok=True)
    out, settings = tmp_path / "results.jsonl", tmp_path / "results.jsonl.settings"
    limits = Limits.from_json(json.loads(settings.read_bytes())["limits"])
    for _ in range(2):
        assert evaluate([MBPP], runner=runner, out=out, limits=limits).resumed == 1
    settings.write_text(json.dumps({"version": 3}))
    with pytest.raises(InputError, match="newer bubblet"):
        evaluate([MBPP], runner=runner, out=out)


def test_memory_does_not_grow_with_the_samples(runner):
    samples = ({"task_id": 2, "solution": MBPP["code"], "reply": f"{n:200000}"} for n in range(150))
    tracemalloc.start()
    try:
        assert evaluate([MBPP], samples, runner=runner, mode="inline").passed == 150
        assert tracemalloc.get_traced_memory()[1] < 150 * 200_000 / 5
    finally:
        tracemalloc.stop()


def test_leaving_early_cancels_the_work_still_to_come():
    first, waiting, chained = Future(), Future(), Future()

    def futures():
        yield from (first, then(waiting, str), then(ready(0), lambda _: chained))
        first.set_result(1)

    results = in_order(futures(), slots=1)
    assert next(results) == 1
    results.close()
    assert waiting.cancelled()
    assert chained.cancelled()


def test_a_finished_result_does_not_wait_for_slow_ones_behind_it():
    first = Future()

    def futures():
        yield from (first, Future(), Future())
        first.set_result(1)
        yield Future()

    assert next(in_order(futures(), slots=1)) == 1


def test_a_full_temporary_folder_is_a_clear_error_that_keeps_finished_rows(runner, tmp_path, monkeypatch):
    out = tmp_path / "out"
    evaluate(PROBLEMS, SAMPLES, runner=runner, out=out)
    before = out.read_bytes()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: open("/dev/full", "r+b", **options))  # noqa: SIM115

    with pytest.raises(InputError, match=r"No space left on device\. Make room there or set TMPDIR"):
        evaluate(PROBLEMS, SAMPLES, runner=runner, out=out, overwrite=True)
    assert out.read_bytes() == before
