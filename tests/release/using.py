"""Using bubblet from outside, as a program written against the release would: commands and HTTP."""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx2

HERE = Path(__file__).parent
STORED = HERE / "stored"
TEN_YEARS = "3650d"  # the longest --retention, so that the stored runs have not expired

# The command, with the audit that precedes a service or a lab run cut to one item.
_BRIEFLY_AUDITED = """
import functools, bubblet.audit, bubblet.cli
bubblet.audit.audit = functools.partial(bubblet.audit.audit, only=["reach-metadata"])
bubblet.cli.main(prog_name="bubblet")
"""
BUBBLET = (sys.executable, "-c", _BRIEFLY_AUDITED)


def bubblet(*arguments, status=0, input="", **options):
    """What the command printed."""
    command = [*BUBBLET, *map(str, arguments)]
    done = subprocess.run(command, input=input, capture_output=True, text=True, **options)
    assert done.returncode == status, done.stderr
    return done.stdout


def document(*arguments, **options):
    return json.loads(bubblet(*arguments, "--json", **options))


def copy_of(name, folder):
    """A copy of one of the stored folders, since opening it may change it."""
    return shutil.copytree(STORED / name, folder / name)


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def started(command, ready):
    """A process, and the first line of its log that holds `ready`."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log)

        def announcement():
            text = Path(log.name).read_text()
            assert process.poll() is None, text
            return next((line for line in text.split("\n")[:-1] if ready in line), None)

        try:
            yield process, until(announcement)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


@contextlib.contextmanager
def service(*options):
    """`bubblet serve` as a process, and an HTTP client of it."""
    command = [*BUBBLET, "serve", "--port", 0, "--drain", 1, "--retention", TEN_YEARS, *options]
    with (
        started(command, '"listening"') as (process, line),
        httpx2.Client(base_url=json.loads(line)["url"], timeout=120, trust_env=False) as http,
    ):
        yield process, http


@contextlib.contextmanager
def worker(pool):
    with started([*BUBBLET, "worker", "--pool", pool, "--slots", 1, "--drain", 1], '"joined"') as (
        process,
        _,
    ):
        yield process


@contextlib.contextmanager
def broker(folder, max_payload="1MB"):
    """The URL of a new nats-server."""
    settings = folder / "broker.conf"
    settings.write_text(f'max_payload: {max_payload}\njetstream {{ store_dir: "{folder}" }}\n')
    command = ["nats-server", "-c", settings, "-a", "127.0.0.1", "-p", -1]
    with started(command, "Listening for client connections") as (_, line):
        yield f"nats://{line.split()[-1]}"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def wait_for_a_host(http, token):
    until(lambda: http.get("/v1/status", headers=bearer(token)).json()["hosts"])
