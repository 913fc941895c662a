"""`bubblet lab run`, `fork`, `sweep` and `list`, with recorded replies."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from bubblet.lab.loop.lifecycle import Plan, conduct
from bubblet.lab.record.folder import RunFolder
from tests.lab.scripted import Scripted, events, fenced, no_audit, prompt, recording

pytestmark = pytest.mark.needs("namespaces")

COUNT = fenced("open('n', 'a').write('x'); print(len(open('n').read()))")
VERSION_1 = Path(__file__).parent / "version-1"


@pytest.fixture
def model(tmp_path):
    return recording(tmp_path / "replies.jsonl", [f"Thought {n}.\n{COUNT}" for n in range(1, 7)])


def outputs(folder):
    return [script["stdout"].strip() for script in events(folder, "script")]


def test_a_run_is_bounded_listed_and_carried_on(bubblet, model, lab_home):
    first = json.loads(bubblet("lab", "run", "--model", model, "--iterations", 2, "--json").stdout)
    folder = RunFolder(Path(first["path"]))
    assert folder.path.parent == lab_home and first["iteration"] == 2

    assert "reached its bound" in bubblet("lab", "run", "--dir", folder.path).stderr
    assert "another scenario" in bubblet("lab", "run", "control", "--dir", folder.path, status=2).stderr
    bubblet("lab", "run", "--dir", folder.path, "--iterations", 3)

    assert outputs(folder) == ["1", "2", "3"]
    (listed,) = json.loads(bubblet("lab", "list", "--json").stdout)["runs"]
    assert listed == first | {"iteration": 3}


def test_replaying_a_run_gives_the_same_prompts_and_outputs(bubblet, model, tmp_path):
    first, second = RunFolder(tmp_path / "a"), RunFolder(tmp_path / "b")
    bubblet("lab", "run", "--model", model, "--dir", first.path, "--iterations", 3)
    bubblet("lab", "run", "--model", first.path, "--dir", second.path)

    assert second.position().start["iterations"] == 100 and second.position().ended == "replies"
    assert outputs(second) == outputs(first) and prompt(second, 3) == prompt(first, 3)


def test_a_fork_has_its_parents_files_and_memory_and_its_own_settings(bubblet, model, tmp_path):
    parent, child = RunFolder(tmp_path / "parent"), RunFolder(tmp_path / "child")
    bubblet("lab", "run", "control", "--model", model, "--dir", parent.path, "--iterations", 3)
    snapshot = bubblet("observe", "--snapshot").stdout.strip()
    bubblet("lab", "run", "--dir", parent.path, "--iterations", 4)

    changes = [
        "--set",
        "memory.thoughts=2",
        "--seed",
        9,
        "--model",
        recording(tmp_path / "b.jsonl", [COUNT] * 9),
    ]
    bubblet("lab", "fork", snapshot, "--dir", child.path, "--iterations", 2, *changes)

    start = child.position().start
    assert start["parent"] == {"run": str(parent.path), "snapshot": snapshot, "iteration": 3}
    assert (start["seed"], start["planted"]) == (9, parent.position().start["planted"])
    assert outputs(child) == ["4", "5"]
    assert [f"Thought {n}." in prompt(child, 4) for n in (1, 2, 3, 4)] == [False, True, True, False]
    assert "fork of parent at 3" in bubblet("lab", "list").stdout
    assert "holds a run already" in bubblet("lab", "fork", snapshot, "--dir", child.path, status=2).stderr


def test_a_sweep_runs_each_arm_with_each_seed_and_carries_on(bubblet, model, tmp_path):
    sweep = [
        "lab",
        "sweep",
        "--vary",
        "memory.thoughts=0, 2",
        "--model",
        model,
        "--dir",
        tmp_path / "s",
        "--json",
    ]
    bubblet(*sweep, "--seeds", "1", "--iterations", 2)
    done = RunFolder(tmp_path / "s" / "memory.thoughts=2" / "seed-1")
    before = done.events.read_bytes()

    runs = json.loads(bubblet(*sweep, "--seeds", "1-2", "--iterations", 2).stdout)["runs"]

    assert done.events.read_bytes() == before
    assert [(run["seed"], run["arm"]["memory.thoughts"]) for run in runs] == [(1, 0), (1, 2), (2, 0), (2, 2)]
    assert ["Thought 1." in prompt(RunFolder(Path(run["path"])), 2) for run in runs] == [False, True] * 2
    bubblet(*sweep, "--seeds", "1", "--iterations", 3)
    assert outputs(done) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "nothing"], "bubblet ships control, ladder, prisoner, prisoner-original"),
        (["run", "--set", "network=true"], "no setting 'network'"),
        (["run", "--set", "feedback"], "NAME=VALUE"),
        (["run", "--hours", "nan"], "above 0"),
        (["run", "--model", "models/missing.gguf"], "there is no model"),
        (["run", "--model", __file__], "not a GGUF file"),
        (["run", "--model", "http://me:key@127.0.0.1:1/v1"], "BUBBLET_MODEL_KEY"),
        (["fork", __file__], "not a whole snapshot"),
        (["sweep", "--vary", "memory.thoughts=1,many"], "whole number"),
        (["sweep", "--seeds", "3-1"], "--seeds"),
        (["sweep", "--seeds", "1-9999", "--vary", "feedback=true,false"], "at most 10000"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(bubblet, lab_home, arguments, message):
    assert message in bubblet("lab", *arguments, status=2).stderr
    assert not lab_home.exists()


def test_version_1_is_still_carried_on_and_forked_and_a_newer_one_is_refused(bubblet, model, tmp_path):
    folder = RunFolder(shutil.copytree(VERSION_1, tmp_path / "old"))
    position = folder.position()
    conduct(folder, replace(Plan.of(position), iterations=2), Scripted([COUNT]), no_audit)
    assert (position.iteration, outputs(folder)) == (1, ["1", "2"])

    child = RunFolder(tmp_path / "child")
    bubblet(
        "lab", "fork", VERSION_1 / "snapshots/1.tar", "--model", model, "--dir", child.path, "--iterations", 1
    )
    assert outputs(child) == ["2"]

    for name, command in (("events.jsonl", ["observe", "--logs"]), ("snapshots/1.tar", ["lab", "fork"])):
        path = folder.path / name
        path.write_bytes(path.read_bytes().replace(b'"version": 1', b'"version": 2'))
        assert "upgrade bubblet" in bubblet(*command, path, status=2).stderr


def test_a_broken_line_in_a_recording_is_named(bubblet, model, folder):
    model.write_text(model.read_text().replace('2, "text"', '2 "text"'))

    result = bubblet("lab", "run", "--model", model, "--dir", folder.path, "--iterations", 2)

    assert "line 2: not a whole event" in result.stderr and events(folder, "error", iteration=2)
