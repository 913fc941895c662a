"""macOS and Windows, simulated by changing `sys.platform` and taking away what only Linux has."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.service.forked import start_service

LINUX_ONLY = "os.sched_getaffinity os.memfd_create os.pidfd_open os.O_PATH select.epoll fcntl.F_SEAL_WRITE"
UNIX_ONLY = """os.fork os.geteuid os.getuid os.uname os.sysconf os.killpg os.O_NOFOLLOW os.O_DIRECTORY
    select.poll signal.SIGKILL signal.SIGHUP signal.SIGUSR1 socket.AF_UNIX"""
MISSING = {
    "darwin": (LINUX_ONLY, "pyseccomp"),
    "win32": (f"{LINUX_ONLY} {UNIX_ONLY}", "pyseccomp fcntl resource termios pwd grp"),
}
# Libraries are loaded first: told that they are on Windows, they would want its own modules.
PRETEND = """
import asyncio, click, httpx2, importlib, rich.console, rich.progress, subprocess, sys, tempfile, uuid
httpx2.Client().close()
for module, name in (each.split(".") for each in {names!r}.split()):
    vars(importlib.import_module(module)).pop(name, None)
sys.modules.update(dict.fromkeys({modules!r}.split()))
sys.platform = {platform!r}
"""
COMMAND = "from bubblet.cli import main; main(prog_name='bubblet')"


@pytest.fixture(params=MISSING)
def elsewhere(request):
    names, modules = MISSING[request.param]
    pretend = PRETEND.format(names=names, modules=modules, platform=request.param)

    def run(script, *arguments):
        command = [sys.executable, "-c", pretend + script, *map(str, arguments)]
        return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with start_service("--data", tmp_path_factory.mktemp("service")) as started:
        yield started.url


def test_help_works(elsewhere):
    done = elsewhere(COMMAND, "--help")

    assert (done.returncode, done.stderr) == (0, "")
    assert "audit" in done.stdout


@pytest.mark.parametrize("elsewhere", ["darwin"], indirect=True)
def test_a_mac_has_the_observer_for_a_run_that_was_copied_to_it(elsewhere):
    done = elsewhere(COMMAND, "observe", "--help")

    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("command", ["run", "audit", "eval"])
def test_a_command_that_runs_locally_says_that_it_needs_linux(elsewhere, command):
    arguments = {"run": [__file__], "audit": [], "eval": [ROOT / "examples/grading/model/problems.jsonl"]}

    done = elsewhere(COMMAND, command, *arguments[command])

    assert (done.returncode, done.stdout) == (3, "")
    assert "needs Linux" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_client_works_and_running_locally_says_that_it_needs_linux(elsewhere, service):
    script = """
import bubblet, bubblet.reward
from bubblet import Client
with Client(sys.argv[1]) as client:
    print(client.run("print(int(input()) + 1)", ["41"]).cases[0].stdout)
    tests = ["assert f() == 1", "assert f() == 2"]
    print(bubblet.reward.score(["def f(): return 1"] * 2, tests, runner=client))
try:
    bubblet.run("print(1)")
except bubblet.HostError as error:
    print(error)
"""
    done = elsewhere(script, service)

    assert done.stdout.startswith("b'42\\n'\n[1.0, 0.0]\nrunning programs needs Linux"), done.stderr


def test_a_class_is_graded_on_a_service(elsewhere, service):
    problem, download = (ROOT / "examples/grading" / name for name in ("mean", "download"))

    done = elsewhere(COMMAND, "grade", problem, "--class", download, "--ignore-prompts", "--server", service)

    assert "Mean: 2 of 4 accepted, 1 not graded" in done.stdout, done.stderr
