"""Which profile and cgroup each way of starting bubblet gets. These run in the guest, as root."""

import json
import shlex
import subprocess
from fnmatch import fnmatch

import pytest

from bubblet.engine.confine.landlock import landlock_abi
from rig.guest import HOSTS, SERVICE, command_on

REPORT = """
import bubblet, json, pathlib
with bubblet.Runner(slots=1) as runner:
    limits = bubblet.Limits(cpu_seconds=300, memory_bytes=24 << 20)
    cases = runner.run("held = b'x' * (int(input()) << 20)", ["128", "1"], limits=limits).cases
    cgroup = pathlib.Path("/proc/self/cgroup").read_text().strip()
    print(json.dumps([runner.profile, [c.outcome for c in cases], cgroup, runner._engine.passed_over]))
"""
USER_SCOPE = "systemd-run --quiet --user --scope"


def start(host, prefix=""):
    command = command_on(host, f"{prefix} python -c {shlex.quote(REPORT)}")
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def started(host, prefix=""):
    """The profile, the supervisor's cgroup, and why not `full`. The memory limit must have held."""
    done = start(host, prefix)
    assert done.returncode == 0, done.stderr
    profile, outcomes, cgroup, passed_over = json.loads(done.stdout)
    assert outcomes == ["memory_limit", "ok"]
    return profile, cgroup, passed_over.get("full")


@pytest.mark.parametrize(
    ("host", "prefix", "unit"),
    [
        ("runuser --login root -c", "", "user-0.slice/bubblet_*.scope"),
        (f"{SERVICE} --property=Delegate=yes --uid=user sh -c", "", "system.slice/run-*.service"),
        (HOSTS["login"], f"{USER_SCOPE} --slice=kept", "user@1000.service/kept.slice/bubblet_*.scope"),
    ],
    ids=["root's login", "a user's delegated service", "a terminal in a slice"],
)
def test_full_is_had_without_leaving_the_slice(host, prefix, unit):
    profile, cgroup, why_not = started(host, prefix)

    assert (profile, why_not) == ("full", None)
    assert fnmatch(cgroup, f"*/{unit}/bubblet-supervisor")


@pytest.mark.parametrize(
    ("host", "prefix", "unit", "reason"),
    [
        (f"{SERVICE} --uid=user sh -c", "", "run-*.service", "not delegated"),
        (HOSTS["login"], f"{USER_SCOPE} --property=MemoryMax=1G", "run-*.scope", "would escape"),
    ],
    ids=["a service with no delegation", "a scope with a limit"],
)
def test_it_stays_where_it_was_put_and_names_the_remedy(host, prefix, unit, reason):
    profile, cgroup, why_not = started(host, prefix)

    assert profile == "namespaces"
    assert fnmatch(cgroup, f"*/{unit}")
    assert reason in why_not
    assert "Delegate=yes" in why_not


def test_a_container_runs_only_where_landlock_can_refuse_truncation():
    container = "python tests/hosts/simulate.py docker /usr/bin/env"
    if landlock_abi() >= 3:
        assert started("sh -c", container)[0] == "landlock"
    else:
        assert "use Linux 6.2 or later" in start("sh -c", container).stderr
