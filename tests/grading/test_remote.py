"""`--server`: the same commands, with the programs run by a service."""

import json
import os

import pytest

from bubblet.service.tokens import add_token
from tests.conftest import ROOT
from tests.service.forked import start_service

EXAMPLES = ROOT / "examples" / "grading"
CHECKER = """
import sys
if abs(float(input()) - float(open(sys.argv[2]).read())) > 1e-6:
    print("too far", file=open(sys.argv[3] + "judgemessage.txt", "w"))
    sys.exit(43)
sys.exit(42)
"""


@pytest.fixture(scope="module")
def remote(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("service")
    secret = add_token(folder / "tokens.json", "grader")
    with start_service("--tokens", folder / "tokens.json", "--data", folder / "data") as service:

        def run(*arguments, token=secret):
            environment = os.environ | {"BUBBLET_TOKEN": token}
            return cli(*arguments, "--server", service.url, "--json", cwd=EXAMPLES, env=environment)

        yield run


@pytest.mark.parametrize(("mode", "passed"), [("auto", 3), ("inline", 4)])
def test_a_service_scores_a_model(mode, passed, remote):
    done = remote("eval", "model/problems.jsonl", "model/samples.jsonl", "--tests", mode)
    assert json.loads(done.stdout)["passed"] == passed


def test_a_service_scores_calls_and_text_that_is_not_unicode(remote, tree):
    problems = [
        {"input_output": {"fn_name": "f", "inputs": [[1]], "outputs": [1]}},
        {"test_list": ["assert f(1)"]},
    ]
    samples = [
        {"task_id": n, "solution": f"def f(n): return {body}"} for n in (0, 1) for body in ("n", "\ud800")
    ]
    folder = tree({"problems": problems, "samples": samples})
    done = remote("eval", folder / "problems", folder / "samples")
    assert json.loads(done.stdout)["verdicts"] == {"accepted": 2, "compile_error": 2}


def test_a_service_grades_a_class_with_a_checker(remote, tree):
    programs = ["class/right.py", "class/rounds_down.py", "mean/problem.yaml"]
    done = remote("grade", "mean", *programs, "--checker", tree({"check.py": CHECKER}) / "check.py")
    results = json.loads(done.stdout)["programs"]
    assert [result["verdict"] for result in results] == ["accepted", "wrong_answer", "not_graded"]
    assert results[1]["detail"] == "secret/fraction: too far"


def test_a_service_grades_projects(remote):
    done = remote("grade", "mean", "--class", "download", "--ignore-prompts")
    assert [result["score"] for result in json.loads(done.stdout)["programs"]] == [4, 4, 3, 0]


def test_a_refused_token_is_an_error_and_not_a_score(remote):
    done = remote("eval", "model/problems.jsonl", token="wrong")
    assert (done.returncode, done.stdout) == (2, "")
