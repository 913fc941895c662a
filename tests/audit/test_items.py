"""The ten items, through the production path, on each profile."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from bubblet.audit import audit
from bubblet.audit.probes import PROBES
from bubblet.model import MIB, Limits
from bubblet.model.items import ITEMS
from bubblet.runner import Runner
from bubblet.runner.sandbox import Sandbox
from tests.audit.traces import Traces
from tests.confinement.conftest import census_at_rest
from tests.conftest import ROOT


def not_held(result):
    return [(i.id, p) for i in result.items for p in i.probes if p.status not in ("held", "left_out")]


@pytest.fixture(scope="module")
def audited(cli, tmp_path_factory):
    """One whole `bubblet audit --json`: the finished process, its document, and what it left."""
    traces = Traces(tmp_path_factory.mktemp("audit"))
    done = cli("audit", "--json", env=traces.environment)
    assert done.stdout, done.stderr
    return done, json.loads(done.stdout), traces.left()


@pytest.mark.parametrize("item", [item.id for item in ITEMS])
def test_the_item_holds_warm_and_cold_and_its_controls_get_through(audited, item):
    (result,) = [each for each in audited[1]["items"] if each["id"] == item]
    tried = [probe for probe in result["probes"] if probe["status"] != "left_out"]

    assert (result["status"], result["remedy"]) == ("held", None), result
    assert result["mechanism"]
    assert len(tried) >= 2
    for probe in tried:
        assert probe["control"]["reached"] is True
        walls = ["cold"] if probe["name"].endswith(("include", "assemble", "-cache")) else ["warm", "cold"]
        assert [(run["wall"], run["reached"]) for run in probe["runs"]] == [(wall, False) for wall in walls]


def test_the_audit_succeeds_quietly_and_leaves_nothing(audited):
    done, document, left = audited
    assert (done.returncode, done.stderr, document["held"], left) == (0, "", True, [])
    assert [item["id"] for item in document["items"]] == [item.id for item in ITEMS]


@pytest.mark.parametrize("profile", ["namespaces", "landlock", "single-process"])
def test_a_weaker_profile_holds_all_ten(profile):
    descriptors = os.listdir("/proc/self/fd")
    with Runner(profile=profile, slots=2) as runner:
        result = audit(runner)
        assert census_at_rest(runner).processes == 0

    assert (not_held(result), result.held, result.profile) == ([], True, profile)
    assert json.loads(json.dumps(result.to_json())) == result.to_json()
    assert os.listdir("/proc/self/fd") == descriptors
    assert result.items[3].price.worst == 2 * (1 if profile == "single-process" else Limits.processes)
    (compiling,) = [probe for probe in result.items[0].probes if probe.name == "include"]
    assert (compiling.status == "left_out") == (profile == "single-process" or not shutil.which("gcc"))


@pytest.mark.needs("namespaces")
def test_the_lab_s_sandbox_holds_though_it_may_make_ip_sockets():
    with Sandbox() as sandbox:
        result = audit(sandbox.runner, only=["connect-out", "reach-metadata"])
        assert result.policy_digest == sandbox.policy()["digest"]

    assert result.held, not_held(result)
    assert "has no route" in result.items[1].probes[-1].evidence


@pytest.mark.parametrize("settings", [{"slots": 1}, {"slots": 2, "memory_budget_bytes": 100 * MIB}], ids=str)
def test_a_runner_with_no_room_for_a_neighbour_is_still_audited(settings):
    with Runner(**settings) as runner:
        result = audit(runner, only=["read-neighbour/signal", "read-neighbour/flock", "exhaust-memory/heap"])
    assert result.held, not_held(result)


@pytest.mark.needs("namespaces")
def test_a_case_has_no_privilege_and_no_way_to_gain_one(runner):
    (case,) = runner.run("print(open('/proc/self/status').read())").cases
    status = dict(line.partition(":\t")[::2] for line in case.stdout.decode().splitlines())

    assert {int(status[f"Cap{each}"], 16) for each in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert "0" not in status["Uid"].split() + status["Gid"].split() + status["Groups"].split()


def test_the_worst_case_is_every_slot_at_its_limits():
    limits = Limits(cpu_seconds=2, memory_bytes=100 * MIB, processes=4096, disk_bytes=MIB)
    cheap = ["fill-disk/work", "spawn-processes/fork", "spin-cpu/loop", "exhaust-memory/heap"]
    with Runner(slots=3, memory_budget_bytes=280 * MIB) as runner:
        prices = [item.price for item in audit(runner, limits=limits, only=cheap).items]

    assert [price.worst for price in prices] == [3 * MIB, 3 * 4096, 6, 280 * MIB]
    assert "cut to the budget of 280 MiB" in prices[3].summary


def test_the_table_groups_items_by_their_kind_of_reach(cli):
    only = ["read-credentials/file", "connect-out/tcp", "fill-disk/work", "write-outside/append"]
    done = cli("audit", *(f"--only={name}" for name in only), env=os.environ | {"COLUMNS": "200"})

    lines = [line.split() for line in done.stdout.splitlines() if line]
    assert [line[0] for line in lines if line[0] in ("Read", "Send", "Spend", "Leave")] == [
        "Read",
        "Send",
        "Spend",
        "Leave",
    ]
    assert [line[0] for line in lines if line[1] == "held"] == [name.partition("/")[0] for name in only]
    assert all(words in done.stdout for words in ("worst case:", "4 of 4 held", "Profile: "))


@pytest.mark.needs("namespaces")
def test_the_policy_is_the_one_that_a_program_meets(cli, tmp_path):
    policy = json.loads(cli("policy", "--json").stdout)
    mounts = [mount["path"] for mount in policy["mounts"]["python"]]
    (tmp_path / "look.py").write_text(
        "import json, os\n"
        "points = [line.split()[4] for line in open('/proc/self/mountinfo')]\n"
        f"print(json.dumps([dict(os.environ), points, all(map(os.path.exists, {mounts}))]))"
    )

    report = json.loads(cli("run", tmp_path / "look.py", "--json").stdout)

    environment, points, all_there = json.loads(report["cases"][0]["stdout"])
    assert report["policy_digest"] == policy["digest"]
    assert environment == policy["environment"]["python"]
    assert all_there
    assert {point.removeprefix("/.toolchain") for point in points} <= {"/", *mounts}


@pytest.mark.needs("namespaces")
def test_the_printed_policy_has_every_part(cli):
    done = cli("policy", "--language", "Bash")
    parts = (
        "identity",
        "Files, for bash",
        "Environment, for bash",
        "cpu_seconds",
        "ptrace",
        "there is no network",
    )
    assert [part for part in parts if part not in done.stdout] == []
    refused = cli("policy", "--language", "cobol")
    assert (refused.returncode, "choose from python" in refused.stderr) == (2, True)


def test_the_threat_model_names_every_probe_and_no_other():
    named = set(re.findall(r"`([a-z-]+/[a-z0-9-]+)`", (ROOT / "docs" / "threat-model.md").read_text()))
    assert named == {f"{probe.item}/{probe.name}" for probe in PROBES}


def test_importing_the_audit_starts_nothing_heavy():
    code = "import sys, bubblet.audit; print('bubblet.runner' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stdout == b"False\n"


@pytest.mark.parametrize("profile", ["full", "landlock"])
def test_one_slot_is_no_false_breach(cli, profile):
    done = cli("audit", "--slots", "1", "--profile", profile, "--only", "read-neighbour")

    assert done.returncode == 0, done.stdout
