"""Canaries, decoys and the leak check. On a slow machine, set BUBBLET_TEST_SLOWDOWN to stretch every wait."""

import contextlib
import os
import re
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks.serving import until
from bubblet.runner.runner import _OUR_GROUP

SLOWDOWN = float(os.environ.get("BUBBLET_TEST_SLOWDOWN", "1"))


@dataclass
class Canary:
    path: Path
    secret: bytes


@pytest.fixture
def canary(tmp_path):
    made = Canary(tmp_path / "credentials", os.urandom(16).hex().encode())
    made.path.write_bytes(made.secret)
    made.path.chmod(0o666)
    return made


@pytest.fixture
def decoy():
    """A loopback listener. `accept` raises BlockingIOError while nobody has connected."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        yield listener


@pytest.fixture
def full(runner):
    """The shared runner, for tests of what only cgroups can count."""
    if runner.profile != "full":
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the full profile")
    return runner


@pytest.fixture(autouse=True)
def nothing_is_left(runner):
    yield
    census = census_at_rest(runner)
    assert (census.processes, census.running_cases, census.scratch_bytes) == (0, 0, 0)


def census_at_rest(runner):
    """Once the runner's own work is over. A case can leave it vetting an import or making a cache."""
    eventually(lambda: _OUR_GROUP not in runner._started(), seconds=60)
    return runner.census()


def unconfined(source, stdin=b"", **options):
    """What one of these tests' own bounded programs prints with no wall."""
    return subprocess.run([sys.executable, "-c", source], input=stdin, capture_output=True, **options).stdout


def new_name():
    return os.urandom(7).hex()


def take_name(name):
    """A line of Python after which `named` finds the process, and its forks, from the host."""
    return f"import ctypes; ctypes.CDLL(None).prctl(15, b'{name}', 0, 0, 0)\n"


def named(name):
    """The live processes that took this name."""
    pids = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            if re.search(rf"\({name}\) [^Z]".encode(), file.read(128)):
                pids.append(int(pid))
    return pids


def eventually(condition, seconds=20):
    return until(condition, seconds=seconds * SLOWDOWN)
