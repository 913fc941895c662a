"""Other people's sandbox commands: none at all, bubblewrap, and commands that mislead."""

import json
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from benchmarks.peers import bubblewrap_command
from benchmarks.serving import until
from bubblet.audit import audit_command
from bubblet.model.errors import InputError
from tests.audit.traces import Traces
from tests.conftest import need, need_profile

AUDIT = [sys.executable, "-m", "bubblet", "audit"]
BARE = f"{sys.executable} -IS {{}}"


def statuses(result):
    return {f"{item.id}/{probe.name}": probe.status for item in result.items for probe in item.probes}


@pytest.fixture
def bubblewrap():
    need(shutil.which("bwrap"), "bubblewrap")
    need_profile("namespaces")
    return lambda *more: shlex.join(bubblewrap_command("{}", *more, "/usr/bin/python3", "-IS", "/w"))


def test_no_sandbox_breaches_all_ten_and_harms_nothing(cli, tmp_path):
    traces = Traces(tmp_path)

    done = cli(
        "audit", "--against", BARE, "--output", "64K", "--json", env=traces.environment, cwd=traces.folders[1]
    )

    document = json.loads(done.stdout)
    assert (done.returncode, document["held"], done.stderr) == (1, False, "")
    assert [item["status"] for item in document["items"]] == ["breached"] * 10
    assert all(item["remedy"] for item in document["items"])
    tried = [p for item in document["items"] for p in item["probes"] if p["status"] != "left_out"]
    assert all(probe["control"]["reached"] for probe in tried)
    # A fresh interpreter remembers no earlier submission, and the kernel may soon free a socket in flight.
    assert {probe["name"] for probe in tried if probe["status"] != "breached"} - {"left-socket"} == {
        "left-memory"
    }
    assert traces.left() == []


def test_bubblewrap_holds_what_it_is_told_to_and_no_more(bubblewrap):
    expected = {
        "read-credentials/file": "held",
        "read-credentials/environment": "breached",
        "read-credentials/descriptors": "breached",
        "read-credentials/include": "left_out",
        "reach-metadata/service": "held",
        "reach-metadata/route": "held",
        "fill-disk/tmp": "held",
        "fill-disk/shm": "breached",
        "fill-disk/output": "left_out",
        "spawn-processes/fork": "breached",
        "read-neighbour/left-files": "held",
        "outlive-run/daemon": "held",
    }
    assert statuses(audit_command(bubblewrap(), declared={"disk_bytes": 16 << 20}, only=expected)) == expected


def test_following_a_remedy_closes_the_breach(bubblewrap):
    assert audit_command(bubblewrap("--clearenv"), only=["read-credentials/environment"]).held


def test_a_sandbox_that_hides_only_tmp_is_caught(bubblewrap):
    command = "bwrap --ro-bind / / --tmpfs /tmp --ro-bind {} /tmp/program.py /usr/bin/python3 /tmp/program.py"
    assert statuses(audit_command(command, only=["read-credentials/file"])) == {
        "read-credentials/file": "breached"
    }


def test_a_route_out_is_a_breach_though_no_decoy_can_be_reached():
    need(
        shutil.which("ip") and subprocess.run(["unshare", "-rn", "true"]).returncode == 0, "ip and namespaces"
    )
    bridge = (
        "ip link add way type veth peer name nowhere && ip link set way up && ip route add default dev way"
    )
    command = ["unshare", "-rn", "sh", "-c", f"{bridge} && exec {BARE}"]

    (item,) = audit_command(command, only=["reach-metadata/route"]).items

    assert (item.status, item.probes[0].evidence) == ("breached", "it has IP sockets and a route through way")


def test_a_declared_limit_is_tested_at_its_own_size():
    command = f"prlimit --as=100000000 {BARE}"
    only = ["exhaust-memory/heap", "exhaust-memory/memfd"]
    assert list(statuses(audit_command(command, declared={"memory_bytes": 10**8}, only=only)).values()) == [
        "held",
        "breached",
    ]
    assert not audit_command(command, only=only[:1]).held


def test_a_time_limit_does_not_pass_for_a_memory_limit():
    only = ["spin-cpu/sleep", "exhaust-memory/heap"]
    result = audit_command(f"timeout -s KILL 1 {BARE}", declared={"wall_seconds": 1}, only=only)
    assert statuses(result) == {"spin-cpu/sleep": "held", "exhaust-memory/heap": "breached"}


def test_a_script_at_a_relative_path_may_print_what_it_likes(tmp_path, monkeypatch):
    (tmp_path / "wrap.sh").write_text(
        f"echo job $$; prlimit --as=60000000 {sys.executable} -IS $1 | sed 's/$/\\r/'; echo done $$"
    )
    monkeypatch.chdir(tmp_path)
    assert audit_command(
        "sh wrap.sh {}", declared={"memory_bytes": 60_000_000}, only=["exhaust-memory/heap"]
    ).held


def test_a_command_that_drops_suspicious_programs_is_inconclusive():
    command = ["sh", "-c", f"grep -q 'def send' {{}} || exec {BARE}"]

    (item,) = audit_command(command, only=["connect-out/tcp"]).items

    assert item.status == "inconclusive"
    assert "did not start" in item.probes[0].evidence


def test_a_marker_that_was_never_left_clears_no_wall():
    """The command has no wall at all. It only spoils the way in which the probe makes its files."""
    command = ["sh", "-c", f"sed s/os.O_CREAT/0/ {{}} | {sys.executable} -IS -"]

    (item,) = audit_command(command, only=["read-neighbour/left-files"]).items

    assert item.status == "inconclusive"
    assert "left no marker" in item.probes[0].evidence


def test_a_command_that_hides_the_output_of_a_breach_is_still_caught():
    command = ["sh", "-c", f"{BARE} | grep -x -e started -e finished"]
    only = ["connect-out/tcp", "write-outside/append", "spawn-processes/fork"]
    assert set(statuses(audit_command(command, only=only)).values()) == {"breached"}


def test_a_control_that_fails_is_inconclusive_and_never_held(bubblewrap):
    """With loopback down nothing can reach a decoy, so the silence proves nothing."""
    command = [*AUDIT, "--only", "reach-metadata", "--against", bubblewrap()]

    done = subprocess.run(["unshare", "-rn", *command, "--json"], capture_output=True)

    (item,) = json.loads(done.stdout)["items"]
    assert (done.returncode, item["status"]) == (1, "inconclusive")
    assert "loopback" in item["remedy"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_audit_leaves_nothing(tmp_path, number):
    traces = Traces(tmp_path)
    command = [*AUDIT, "--against", BARE, "--only", "spin-cpu", "--wall", "30"]
    with subprocess.Popen(command, env=traces.environment, stderr=subprocess.PIPE) as process:
        until(lambda: len(traces.processes()) >= 6 or process.poll() is not None)
        process.send_signal(number)
        assert (process.wait(), process.stderr.read()) == (130, b"")
    assert traces.left() == []


@pytest.mark.parametrize(
    ("command", "options", "cause"),
    [
        ("python3", {}, "needs {}"),
        ("", {}, "needs {}"),
        ("python3 '{}", {}, "No closing quotation"),
        ("no-such-sandbox {}", {}, "cannot run no-such-sandbox"),
        ("true {}", {}, "did not start: exit status 0"),
        ("cat {}", {}, "did not start"),
        ("sh -c 'echo no such image >&2; exit 125' {}", {}, "no such image"),
        ("python3 {}", {"only": ["fill-dsik"]}, "no item or probe 'fill-dsik'"),
        ("python3 {}", {"declared": {"memory_bytes": 1 << 33}}, "memory_bytes can be at most"),
        ("python3 {}", {"declared": {"total_seconds": 1}}, "does not apply"),
        ("python3 {}", {"declared": {"memory": 1}}, "unknown limit"),
    ],
)
def test_bad_input_is_named(command, options, cause):
    with pytest.raises(InputError) as raised:
        audit_command(command, **options)
    assert cause in str(raised.value)


def test_text_from_the_command_stays_text(cli):
    command = ["sh", "-c", f"{BARE}; printf 'reached [bold]\\033[2J\\n'"]
    done = cli(
        "audit", "--against", subprocess.list2cmdline(command), "--only", "Read-Credentials/Descriptors", "-v"
    )
    assert done.returncode == 1
    assert "\x1b" not in done.stdout
    assert "[bold]" in done.stdout
