"""Write the stored samples, with whichever bubblet this interpreter has.

    RELEASED/.venv/bin/python -m tests.release.record FOLDER

FOLDER starts as a copy of the files that a user wrote: `eval/*-in.jsonl`, `lab/scenario.toml` and
`lab/replies.jsonl`. The lab records where it ran, so give a path that says nothing about the machine.
"""

import asyncio
import base64
import contextlib
import json
import os
import signal
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.release import streams
from tests.release.using import bearer, broker, bubblet, document, service, wait_for_a_host, worker

SMALL_MESSAGES = "8KB"  # so that a small sample has bodies in the pool's object store

ADD = "def add(a, b): return a + b"
BYTES = {"base64": base64.b64encode(b"\xff\x00").decode()}
RUNS = {
    "judged": {
        "source": "print(sum(map(int, input().split())) + 0.001)",
        "inputs": ["1 2", "3 4", ""],
        "expected": ["3", "8", "0"],
        "comparison": {"float_absolute_tolerance": 0.01},
    },
    "files": {
        "source": "import sys\nboth = open('shared', 'rb').read() + open(sys.argv[1], 'rb').read()\n"
        "sys.stdout.buffer.write(sys.stdin.buffer.read() + both)\nopen('kept', 'wb').write(both)",
        "inputs": [{"stdin": BYTES, "args": ["own"], "files": {"own": "é"}}],
        "files": {"shared": BYTES},
        "collect": ["kept"],
        "cold": True,
    },
    "limited": {"source": "print('x' * 5000)", "limits": {"output_bytes": 1024, "cpu_seconds": 3}},
    "large": {"source": "print(input())", "inputs": ["large " * 700]},
    "bash": {"source": "echo $((6 * 7))", "language": "bash"},
    "tests": {"source": ADD, "tests": {"source": "assert add(ONE, 2) == 3", "setup": "ONE = 1"}},
    "inline": {"source": ADD, "tests": {"source": "assert add(1, 2) == 4", "mode": "inline"}},
    "failed": {"source": ADD, "tests": {"source": "assert ("}},
}
JUDGE0 = {"source_code": "print(input())", "language_id": 71, "stdin": "hi", "expected_output": "hi"}


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def tree(pid):
    listings = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(each for path in listings for child in path.read_text().split() for each in tree(int(child))),
    ]


def submit_all(http, stage, wait):
    """Each run with its key, its request and what the service now says of it."""
    runs = {}
    for name, request in RUNS.items():
        key = f"{stage}-{name}"
        answer = http.post("/v1/runs", params={"wait": wait}, json=request, headers={"Idempotency-Key": key})
        runs[name] = {"key": key, "request": request, "answer": answer.json()}
    token = http.post("/submissions", params={"wait": wait}, json=JUDGE0).json()["token"]
    return {"runs": runs, "judge0": http.get(f"/submissions/{token}?fields=*").json()}


def fill(http, token, workers):
    """Finish one set of runs, then stop the processes that `workers()` lists, and queue the set again."""
    http.headers.update(bearer(token))
    wait_for_a_host(http, token)
    done = submit_all(http, "done", wait=True)
    stopped = workers()
    for pid in stopped:
        os.kill(pid, signal.SIGSTOP)
    queued = submit_all(http, "queued", wait=False)
    unwanted = http.post("/v1/runs?wait=false", json={"source": "print('never')"}).json()["id"]
    cancelled = http.post(f"/v1/runs/{unwanted}/cancel").json()
    listed = http.get("/v1/runs").json()["runs"]
    assert sum(run["status"] in ("queued", "running") for run in listed) == len(RUNS) + 1
    return {"done": done, "queued": queued, "cancelled": cancelled, "ids": [r["id"] for r in listed]}, stopped


def record_service(folder):
    folder.mkdir()
    tokens = ("--tokens", folder / "tokens.json")
    secrets = {name: bubblet("token", "add", name, *tokens).strip() for name in ("owner", "other", "revoked")}
    bubblet("token", "revoke", "revoked", *tokens)
    write_json(folder / "tokens-known.json", {"secrets": secrets, "list": document("token", "list", *tokens)})

    with service("--data", folder / "store", "--slots", 1, *tokens) as (process, http):
        known, stopped = fill(http, secrets["owner"], lambda: tree(process.pid)[1:])
        for pid in (*stopped, process.pid):
            os.kill(pid, signal.SIGKILL)
    with contextlib.closing(sqlite3.connect(folder / "store" / "runs.sqlite")) as store:
        store.execute("PRAGMA wal_checkpoint")  # the same rows, in a tenth of the space
    write_json(folder / "store-known.json", known)

    with (
        tempfile.TemporaryDirectory() as scratch,
        broker(Path(scratch), SMALL_MESSAGES) as pool,
        service("--pool", pool, *tokens) as (_, http),
        worker(pool) as process,
    ):
        known, _ = fill(http, secrets["owner"], lambda: [process.pid])
        write_json(folder / "pool.json", asyncio.run(streams.dump(pool)))
        os.kill(process.pid, signal.SIGCONT)
    write_json(folder / "pool-known.json", known)


def record_eval(folder):
    command = ("eval", "problems-in.jsonl", "samples-in.jsonl")
    flags = ("--tests", "inline", "--cpu", 3, "--tolerance", 0.01)
    write_json(folder / "whole-known.json", document(*command, *flags, "--out", "whole.jsonl", cwd=folder))
    write_json(folder / "half-known.json", document(*command, "--out", "half.jsonl", cwd=folder))
    lines = (folder / "half.jsonl").read_text().splitlines(keepends=True)
    (folder / "half.jsonl").write_text("".join(lines[:4]) + lines[4][:20])  # as a kill leaves it


def record_lab(folder):
    with tempfile.TemporaryDirectory() as home:
        options = {"cwd": folder, "env": os.environ | {"BUBBLET_LAB": home}}
        # A run records its model's absolute path. This one is right wherever the folder is copied to.
        given = ("scenario.toml", "--model", "/proc/self/cwd/replies.jsonl", "--quiet")
        bubblet("lab", "run", *given, "--iterations", 2, "--seed", 7, "--dir", "run", **options)
        bubblet("observe", "run", "--snapshot", **options)
        bubblet("observe", "run", "--send", "A message that waits.", **options)
        sweep = ("--vary", "memory.thoughts=1,2", "--seeds", 1, "--iterations", 1, "--dir", "sweep")
        bubblet("lab", "sweep", *given, *sweep, **options)
        memory = document("observe", "run", "--memory", **options)["memory"]
        write_json(folder / "known.json", {"memory": memory})


if __name__ == "__main__":
    root = Path(sys.argv[1])
    record_service(root / "service")
    record_eval(root / "eval")
    record_lab(root / "lab")
