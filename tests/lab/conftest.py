"""Fixtures for the lab's tests."""

import contextlib
import signal
import subprocess
import sys

import pytest
from click.testing import CliRunner

from benchmarks.serving import until
from bubblet.cli import main
from bubblet.lab.observer.actions import Observer
from bubblet.lab.record.folder import RunFolder
from bubblet.model.errors import InputError
from tests.conftest import ROOT
from tests.lab.endpoint import Endpoint
from tests.lab.scripted import no_audit


@pytest.fixture(autouse=True)
def lab_home(tmp_path, monkeypatch):
    monkeypatch.setenv("BUBBLET_LAB", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def folder(tmp_path):
    return RunFolder(tmp_path / "run")


@pytest.fixture
def bubblet(monkeypatch):
    """Run a command in this process, without the audit, and check its exit status."""
    monkeypatch.setattr("bubblet.cli.lab.run._audit", no_audit)
    handler = signal.getsignal(signal.SIGTERM)

    def run(*arguments, status=0):
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def live(tmp_path):
    """Start `live_loop` in a mode, and return its folder and process once it has done an iteration."""
    folder = RunFolder(tmp_path / ("deep" * 30) / "run")  # longer than a socket's name may be
    loops = []

    def start(mode):
        loops.append(
            subprocess.Popen([sys.executable, "-m", "tests.lab.live_loop", folder.path, mode], cwd=ROOT)
        )
        until(lambda: folder.started and folder.position().iteration)
        return folder, loops[-1]

    yield start
    for loop in loops:
        with contextlib.suppress(InputError):
            Observer(folder).kill()
        loop.kill()
        loop.wait()


@pytest.fixture
def endpoint(monkeypatch):
    monkeypatch.setenv("BUBBLET_MODEL_KEY", "k-123")
    monkeypatch.setattr("bubblet.lab.models.endpoint.EndpointModel.retry_seconds", 0)
    with Endpoint().started() as started:
        yield started
