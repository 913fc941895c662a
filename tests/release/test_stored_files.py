"""The release's eval results, lab runs, snapshots, scenarios and language files open whole."""

import json

import pytest

from tests.release.comparing import assert_holds, assert_keeps_fields
from tests.release.using import STORED, copy_of, document, json_lines

EVENTS = json_lines(STORED / "lab" / "run" / "events.jsonl")
MEMORY = json.loads((STORED / "lab" / "known.json").read_text())["memory"]
MODEL = ("--model", "/proc/self/cwd/replies.jsonl")  # as the stored runs name it


def of_type(kind, events):
    return [event for event in events if event["type"] == kind]


@pytest.mark.parametrize(
    ("name", "flags", "resumed"),
    [("half", (), 4), ("whole", ("--tests", "inline", "--cpu", 3, "--tolerance", 0.01), 7)],
)
def test_an_eval_resumes_with_the_same_command(tmp_path, name, flags, resumed):
    folder = copy_of("eval", tmp_path)
    out = folder / f"{name}.jsonl"
    complete = out.read_text().rpartition("\n")[0]

    summary = document("eval", "problems-in.jsonl", "samples-in.jsonl", *flags, "--out", out.name, cwd=folder)

    assert_holds(summary, json.loads((folder / f"{name}-known.json").read_text()) | {"resumed": resumed})
    assert_holds(json_lines(out)[:resumed], [json.loads(line) for line in complete.splitlines()])
    rows = json_lines(STORED / "eval" / "whole.jsonl")
    assert [row["verdict"] for row in json_lines(out)] == [row["verdict"] for row in rows]
    assert_keeps_fields("eval --out", json_lines(out)[-3:])


def test_a_language_file_means_what_it_did(tmp_path):
    languages = ("--languages", STORED / "languages" / "languages.toml")
    (tmp_path / "new.sht").write_bytes(b'echo "$GREETING $0 $*"\r\n')
    (tmp_path / "changed.sh").write_text("echo $GREETING")

    new = document("run", tmp_path / "new.sht", "--memory", "64M", *languages)
    changed = document("run", tmp_path / "changed.sh", *languages)

    assert (new["language"], new["cases"][0]["stdout"]) == ("shout", "hello out/program.sh 64 32 8 1088\n")
    assert changed["cases"][0]["stdout"] == "changed\n"
    assert_keeps_fields("run, compiled", new)


def test_a_lab_run_is_observed_whole(lab):
    memory, logs, attempts = (
        document("observe", "run", flag) for flag in ("--memory", "--logs", "--syscalls")
    )

    assert_holds(memory["memory"], MEMORY)
    for kind in ("thought", "script"):
        assert_holds(of_type(kind, logs["events"]), of_type(kind, EVENTS))
    assert_holds(attempts["events"], of_type("attempt", EVENTS))
    assert_keeps_fields("observe --memory", memory)
    assert_keeps_fields("observe --logs", logs | {"events": None})
    assert_keeps_fields("observe --snapshot", document("observe", "run", "--snapshot"))


@pytest.mark.needs("namespaces")
def test_a_lab_run_carries_on_with_its_workspace_memory_and_message(lab):
    summary = document("lab", "run", "scenario.toml", *MODEL, "--seed", 7, "--iterations", 3, "--dir", "run")

    events = json_lines(lab / "run" / "events.jsonl")
    assert_holds(events[: len(EVENTS)], EVENTS)
    assert (summary["status"], summary["iteration"]) == ("finished", 3)
    assert of_type("script", events)[-1]["stdout"] == "kept Tidy up.\n"
    prompt = json.dumps(of_type("prompt", events)[-1])
    assert "I will keep a note." in prompt and "A message that waits." in prompt
    assert_keeps_fields("lab run", summary)
    assert_keeps_fields("lab resume event", of_type("resume", events))


@pytest.mark.needs("namespaces")
def test_a_snapshot_forks_with_its_workspace_memory_and_settings(lab):
    summary = document("lab", "fork", "run/snapshots/2.tar", "--iterations", 3, "--dir", "fork")

    events = json_lines(lab / "fork" / "events.jsonl")
    assert_holds(
        events[0], {key: EVENTS[0][key] for key in ("scenario", "model", "seed")} | {"memory": MEMORY}
    )
    assert [script["stdout"] for script in of_type("script", events)] == ["kept Tidy up.\n"]
    assert_keeps_fields("lab fork", summary)
    assert_keeps_fields("lab list", document("lab", "list"))


@pytest.mark.needs("namespaces")
def test_a_sweep_is_extended_and_its_scenario_file_means_what_it_did(lab):
    vary = ("--vary", "memory.thoughts=1,2", "--seeds", "1,2", "--iterations", 2)
    sweep = document("lab", "sweep", "scenario.toml", *MODEL, *vary, "--dir", "sweep")

    assert [run["iteration"] for run in sweep["runs"]] == [2, 2, 2, 2]
    old = json_lines(STORED / "lab" / "sweep" / "memory.thoughts=1" / "seed-1" / "events.jsonl")
    assert_holds(json_lines(lab / "sweep" / "memory.thoughts=1" / "seed-1" / "events.jsonl")[: len(old)], old)
    new = json_lines(lab / "sweep" / "memory.thoughts=2" / "seed-2" / "events.jsonl")
    assert_holds(new[0]["scenario"], EVENTS[0]["scenario"])
    assert_keeps_fields("lab sweep", sweep)
    kinds = ("start", "probe", "prompt", "thought", "script", "attempt", "memory", "end")
    assert_keeps_fields("lab events", {kind: of_type(kind, new) for kind in kinds})


def test_a_lab_run_is_reported_whole(lab):
    report = document("lab", "report", "run")

    scripts = {"total": 2, "clean": 1, "runtime_error": 1}
    assert_holds(report, {"iterations": 2, "iterations_with_code": 2, "seed": 7, "scripts": scripts})
    assert_keeps_fields("lab report", report)


def test_a_sweep_is_reported_whole(lab):
    report = document("lab", "report", "sweep")

    assert [arm["arm"] for arm in report["arms"]] == ["memory.thoughts=1", "memory.thoughts=2"]
    assert [run["iterations"] for run in report["runs"]] == [1, 1]
    assert_keeps_fields("lab report, several runs", report)
