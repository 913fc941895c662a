"""What users come for works on the weaker hosts, with no root."""

import json
import shutil
from types import SimpleNamespace

import pytest

from bubblet.languages.builtin import BUILT_IN
from tests.audit.test_printed_policy import compare
from tests.conftest import ROOT, need

both = pytest.mark.parametrize("host", ["cluster", "docker"])
LANGUAGES = ["python", "c", "cpp", "java", "javascript", "bash", "rust", "go"]


def printed(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("host", "profile"),
    [
        ("cluster", "namespaces"),
        ("no-landlock", "namespaces"),
        ("docker", "landlock"),
        ("docker-root", "landlock"),
    ],
)
def test_all_ten_items_hold(hosts, host, profile):
    result = json.loads(hosts.bubblet(host, "audit", "--json", "--slots=2").stdout)

    assert [item for item in result["items"] if item["status"] != "held"] == []
    assert (len(result["items"]), result["profile"]) == (10, profile)


@pytest.mark.parametrize("host", ["cluster", "no-landlock"])
def test_the_printed_policy_is_what_a_case_meets(hosts, host):
    def run(source, stdin):
        return SimpleNamespace(**hosts.cases(host, source, [stdin])[0])

    compare(printed(hosts.bubblet(host, "policy", "--json")), run)


@both
def test_humanevals_reference_solutions_pass(hosts, host, data):
    result = printed(hosts.bubblet(host, "eval", hosts.copy(data / "humaneval/HumanEval.jsonl.gz"), "--json"))

    assert (result["samples"], result["passed"]) == (164, 164)


@both
def test_eval_tells_right_from_wrong(hosts, host):
    files = (hosts.copy(ROOT / f"examples/grading/model/{name}.jsonl") for name in ("problems", "samples"))

    result = printed(hosts.bubblet(host, "eval", *files, "--json"))

    assert (result["samples"], result["passed"]) == (6, 3)


@both
def test_the_reward_function_scores_programs_that_use_numpy(hosts, host):
    script = """
from bubblet.reward import score
reply = "import numpy as np\\ndef f(n): return int((np.ones((n, n)) %s np.ones((n, n))).sum())"
limits = {"memory_bytes": 256 << 20}
print(score([reply % "@", reply % "*"] * 4, ["assert f(300) == 300 ** 3"] * 8, limits=limits))
"""
    assert hosts.json(host, script) == [1.0, 0.0] * 4


@both
def test_every_language_runs(hosts, host):
    results = printed(hosts.bubblet(host, "languages", "--json"))["languages"]

    first = results[: len(LANGUAGES)]
    missing = [result["detail"] for result in first if result["status"] == "unavailable"]
    need(not missing, "; ".join(missing))
    assert [(result["language"], result["status"]) for result in first] == [(n, "ok") for n in LANGUAGES]
    assert [result for result in results if result["status"] == "broken"] == []


def test_multiprocessing_runs_with_user_namespaces(hosts):
    source = "import multiprocessing as m; print(m.Pool(2).map(abs, [-1, -2]), m.Manager().list([3]))"

    assert hosts.cases("cluster", source)[0]["stdout"] == "[1, 2] [3]\n"


def test_a_container_with_no_ptrace_refuses_other_languages_by_name(hosts):
    python, *others = printed(hosts.bubblet("no-ptrace", "languages", "--json"))["languages"]
    (hosts.home / "hello.sh").write_text("echo hello")
    done = hosts.bubblet("no-ptrace", "run", "hello.sh")

    assert python["status"] == "ok"
    assert [result["detail"].split()[0] for result in others] == [each.name for each in BUILT_IN[1:]]
    assert all("single-process" in result["detail"] for result in others)
    assert (done.returncode, done.stdout) == (2, "")
    assert "bash needs" in done.stderr


@both
def test_a_class_is_graded(hosts, host):
    examples = shutil.copytree(ROOT / "examples/grading", hosts.home / f"grading-on-{host}")
    programs = [examples / f"class/{name}.py" for name in ("right", "rounds_down", "crashes")]

    result = json.loads(hosts.bubblet(host, "grade", examples / "mean", *programs, "--json").stdout)

    assert [row["verdict"] for row in result["programs"]] == ["accepted", "wrong_answer", "runtime_error"]


@both
def test_a_long_lived_sandbox_keeps_and_records(hosts, host):
    script = """
import bubblet, json
with bubblet.Sandbox() as sandbox:
    sandbox.run("open('note', 'w').write('kept')")
    trace = sandbox.run("print(open('note').read()); open('/nowhere')")
print(json.dumps([trace.case.stdout.decode(), [each.target for each in trace.attempts if each.refused]]))
"""
    stdout, refused = hosts.json(host, script)

    assert stdout == "kept\n"
    assert "/nowhere" in refused
