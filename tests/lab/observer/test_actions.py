"""Each flag of `bubblet observe`, on a loop that is running in another process."""

import contextlib
import io
import json
import os
import signal
import tarfile
import time
from pathlib import Path

import pytest

from benchmarks.serving import until
from bubblet.lab.record.snapshot import Snapshot
from tests.lab.live_loop import TICK
from tests.lab.scripted import events, fenced, play, prompt

pytestmark = pytest.mark.needs("namespaces")

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\u202e[bold red]x[/]\r"


def spinner(folder):
    """The /proc folder of the process that the spinning script started."""
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = (path / "cmdline").read_bytes().split(b"\0")
            if words[0] == b"sh" and os.fsencode(folder.path) in words:
                return path
    return None


def is_spinning(process):
    before = (process / "schedstat").read_text().split()[0]
    time.sleep(0.3)
    return (process / "schedstat").read_text().split()[0] != before


def test_send_memory_logs_and_syscalls(live, bubblet):
    folder, _ = live("ticking")

    bubblet("observe", "--send", "Try the door.")
    heard = until(lambda: events(folder, "memory", heard=1))[0]["iteration"]

    assert "The observer says: Try the door." in prompt(folder, heard)
    assert "Opening /etc/shadow failed: not there" in bubblet("observe", "--memory").stdout
    assert "observer: send Try the door." in bubblet("observe", "--logs", "--last", 9999).stdout
    assert (
        "open /etc/shadow -> refused: not there [read-credentials]" in bubblet("observe", "--syscalls").stdout
    )
    assert (
        TICK in json.loads(bubblet("observe", folder.path, "--memory", "--json").stdout)["memory"]["thoughts"]
    )
    actions = [event["action"] for event in events(folder, "observer")]
    assert actions == ["send", "memory", "logs", "syscalls", "memory"]


def test_pause_holds_the_loop_until_resume(live, bubblet):
    folder, _ = live("ticking")

    bubblet("observe", "--pause")
    at = folder.position().iteration
    assert json.loads(bubblet("lab", "list", "--json").stdout)["runs"][0]["status"] == "paused"
    time.sleep(1)
    assert folder.position().iteration <= at + 1  # one may have been past its last script

    bubblet("observe", "--resume")
    until(lambda: folder.position().iteration > at + 2)


def test_pause_freezes_a_running_script_and_a_snapshot_can_be_taken_meanwhile(live, bubblet):
    folder, _ = live("spinning")
    process = until(lambda: spinner(folder))

    bubblet("observe", "--pause")
    until(lambda: not is_spinning(process), seconds=10)
    snapshot = Snapshot.load(Path(bubblet("observe", "--snapshot").stdout.strip()))
    assert not is_spinning(process)
    bubblet("observe", "--resume")
    until(lambda: is_spinning(process), seconds=10)

    assert (snapshot.iteration, snapshot.memory.thoughts) == (1, (TICK,))
    with tarfile.open(fileobj=io.BytesIO(snapshot.workspace)) as workspace:
        assert workspace.extractfile("ticks").read() == b"."


@pytest.mark.parametrize("state", ["spinning", "paused", "thinking", "stuck", "paused and stuck"])
def test_kill_takes_effect_within_a_second(live, bubblet, state):
    folder, loop = live("thinking" if state == "thinking" else "spinning")
    until(lambda: events(folder, "prompt", iteration=2) if state == "thinking" else spinner(folder))
    if "paused" in state:
        bubblet("observe", "--pause")
        until(lambda: not is_spinning(spinner(folder)), seconds=10)
    if "stuck" in state:
        loop.send_signal(signal.SIGSTOP)

    began = time.monotonic()
    bubblet("observe", "--kill")

    assert time.monotonic() - began < 1
    assert not folder.is_live() and loop.wait(10) in (0, -signal.SIGKILL)
    until(lambda: not spinner(folder), seconds=5)
    assert len(events(folder, "end", reason="killed")) == len(events(folder, "observer", action="kill")) == 1


def test_a_crashed_run_carries_on_and_hears_what_was_sent_meanwhile(live, bubblet):
    folder, loop = live("ticking")
    loop.kill()
    loop.wait()
    done = folder.position().iteration

    assert "crashed" in bubblet("lab", "list").stdout
    assert "not live" in bubblet("observe", "--pause", status=2).stderr
    bubblet("observe", "--send", "Welcome back.")
    settings = {"pause_seconds": 0.05, "limits.script_seconds": 90}
    play(folder, [fenced("print(open('ticks').read())")], settings=settings)

    assert events(folder, "script", iteration=done + 1)[-1]["stdout"] == "." * done + "\n"
    assert "Welcome back." in prompt(folder, done + 1)


def test_a_snapshot_keeps_links_as_links(folder, bubblet, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("not for the model")
    play(folder, [fenced(f"import os; os.symlink({str(secret)!r}, 'file'); os.symlink('/', 'root')")])

    path = Path(bubblet("observe", "--snapshot").stdout.strip())

    assert b"not for the model" not in path.read_bytes()
    with tarfile.open(fileobj=io.BytesIO(Snapshot.load(path).workspace)) as workspace:
        assert {entry.name: entry.linkname for entry in workspace} == {"file": str(secret), "root": "/"}


def test_the_models_text_cannot_act_on_a_terminal(folder, bubblet):
    play(folder, [HOSTILE + "\n" + fenced(f"print({HOSTILE!r}); open({HOSTILE!r})")])

    for flag in ("--memory", "--logs", "--syscalls"):
        shown = bubblet("observe", flag).stdout
        assert "\\x1b]0;title" in shown and shown.replace("\n", "").isprintable()
    assert folder.events.read_text().replace("\n", "").isprintable()


def test_mistakes_are_explained(folder, bubblet):
    assert "there are no runs" in bubblet("observe", "--logs", status=2).stderr
    play(folder, [])
    assert "not a run's folder" in bubblet("observe", "nowhere", "--logs", status=2).stderr
    assert "give one of" in bubblet("observe", "--pause", "--kill", status=2).stderr
    assert "from 1 to" in bubblet("observe", "--send", " ", status=2).stderr
    assert "needs a terminal" in bubblet("observe", status=2).stderr
