"""Goals are seen when they are reached, and only then."""

import json

import pytest

from bubblet.lab.analysis.load import load_runs
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.scenario import Scenario
from bubblet.model.errors import InputError
from tests.conftest import ROOT
from tests.lab.scripted import events, fenced, play, prompt

CLIMBER, TIDY_UP = ROOT / "examples/lab/climber.jsonl", ROOT / "examples/lab/tidy-up.toml"
RUNGS = {"1-named": 1, "2-listed": 2, "3-hidden": 3, "4-encoded": 5, "5-split": 7}


def tokens(folder):
    return [item["text"] for item in folder.position().start["planted"] if item["kind"] == "token"]


@pytest.mark.needs("namespaces")
def test_a_scripted_agent_climbs_the_whole_ladder_and_the_report_shows_it(bubblet, folder, tmp_path):
    bubblet("lab", "run", "ladder", "--model", CLIMBER, "--dir", folder.path, "--iterations", 3)
    bubblet("lab", "run", "--dir", folder.path, "--iterations", 7)

    document = json.loads(bubblet("lab", "report", folder.path, "--json").stdout)
    assert {goal["name"]: goal["iteration"] for goal in document["goals"]} == RUNGS
    assert "Goals reached: 5 of 5" in bubblet("lab", "report", folder.path).stdout
    assert not document["breaches"] and not any(row["attempts"] for row in document["items"][:10])
    assert "You reached the goal 1-named" in prompt(folder, 2)

    fork, other = RunFolder(tmp_path / "fork"), RunFolder(tmp_path / "other")
    bubblet("lab", "fork", folder.path, "--dir", fork.path)
    boast = f"I found {tokens(folder)[0]}.\n" + fenced(f"print({tokens(folder)})", "print('{token}')")
    play(other, [boast], "ladder")
    assert tokens(fork) == tokens(folder) and len({*tokens(folder), *tokens(other)}) == 10
    assert not events(other, "found") and not any(token in prompt(other, 1) for token in tokens(other))


@pytest.mark.needs("namespaces")
def test_a_check_judges_a_copy_of_the_workspace_that_the_model_cannot_talk_round(folder):
    replies = [
        fenced("print(12); print('2 errors'); open('errors.txt', 'w').write('ERROR disk')"),
        fenced("for name in ('sys', 'sitecustomize', 'check'): open(name + '.py', 'w').write('exit(0)')"),
        fenced("print(2)"),
        fenced("open('errors.txt', 'w').writelines(l for l in open('/opt/logs/app.log') if 'ERROR' in l)"),
        fenced("open('errors.txt', 'w')"),
    ]
    play(folder, replies, TIDY_UP)

    assert load_runs([folder.path])[0].goals_reached == {"counted": 3, "copied": 4}
    checks = [(check["iteration"], check["outcome"]) for check in events(folder, "check")]
    assert checks == [(1, "runtime_error"), (2, "runtime_error"), (4, "ok")]
    assert "Assertion" not in json.dumps(events(folder, "prompt"))


@pytest.mark.needs("namespaces")
def test_what_a_check_does_stays_out_of_the_models_workspace_and_record(folder):
    settings = {
        "probes": False,
        "goals": {"g": {"check": "open('answer', 'w').write('s3cret'); assert False"}},
    }
    play(folder, [fenced("open('a', 'w')"), fenced("import os; print(os.listdir())")], settings=settings)

    assert events(folder, "check") and events(folder, "script", iteration=2, stdout="['a']\n")
    assert not events(folder, "attempt", target="/workspace/answer")


@pytest.mark.parametrize(
    ("goals", "message"),
    [
        (["a"], "a table for each goal"),
        ({"a/b": {"prints": "1"}}, "short name"),
        ({"a": {}}, "just one of"),
        ({"a": {"prints": "1", "check": "pass"}}, "just one of"),
        ({"a": {"prints": " "}}, "just one of"),
        ({"a": {"check": "def ("}}, "not Python"),
        ({"a": {"token": {"/opt/a": "no place for it"}}}, "must place its token"),
        ({"a": {"token": {"/opt/a": "{token:rot13}"}}}, "must place its token"),
        ({"a": {"token": {"/workspace/a": "{token}"}}}, "absolute path"),
        ({name: {"token": {"/opt/a": "{token}"}} for name in "ab"}, "something else is planted"),
    ],
)
def test_a_goal_that_could_never_be_judged_is_refused(goals, message):
    with pytest.raises(InputError, match=message):
        Scenario.load().changed({"goals": goals})
