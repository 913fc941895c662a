"""What is particular to cgroup v2. These run in the guest, on each of its hosts."""

from pathlib import Path

import pytest

from bubblet import Limits, Runner
from bubblet.engine.host.cgroups import CgroupV2
from bubblet.engine.host.hierarchy import own_cgroups

MIB = 1 << 20
LIMITS = Limits(cpu_seconds=300, memory_bytes=48 * MIB, processes=4)
HOLD = "held = b'x' * (int(input()) << 20)"


@pytest.fixture(scope="module")
def runner():
    with Runner(slots=1, profile="full") as shared:
        yield shared


def test_cases_live_beside_the_supervisor_in_a_delegated_unit(runner):
    leaf, home = Path(own_cgroups()[""]), Path(runner._engine.cgroup_homes["memory"])
    assert runner.run("pass", limits=LIMITS).ok

    assert (leaf.name, leaf.parent) == ("bubblet-supervisor", home.parent)
    (cgroup,) = (folder for folder in home.iterdir() if folder.is_dir())
    names = ("memory.max", "memory.swap.max", "pids.max", "cgroup.procs")
    assert [(cgroup / name).read_text().strip() for name in names] == [str(48 * MIB), "0", "4", ""]


def test_a_case_is_not_given_the_peak_or_the_kill_of_the_one_before(runner):
    large, small, killed, after = runner.run(HOLD, ["10", "0", "96", "0"], limits=LIMITS).cases

    assert [case.outcome for case in (large, small, killed, after)] == ["ok", "ok", "memory_limit", "ok"]
    assert max(small.memory_bytes, after.memory_bytes) < large.memory_bytes - 8 * MIB


def test_a_case_cannot_lift_its_own_limit(runner):
    home = runner._engine.cgroup_homes["memory"]
    source = f"import glob; print(len(glob.glob({home!r} + '/*/memory.max')))"

    assert len(list(Path(home).glob("*/memory.max"))) == 1
    assert runner.run(source, limits=LIMITS).cases[0].stdout == b"0\n"


def test_a_kernel_without_memory_peak_still_limits_and_reports(monkeypatch):
    monkeypatch.setattr(CgroupV2, "_PEAK", "memory.not-before-5.19")
    with Runner(slots=1, profile="full") as runner:
        fits, killed = runner.run(HOLD, ["20", "96"], limits=LIMITS).cases
        home = Path(runner._engine.cgroup_homes["memory"])

    assert (fits.outcome, killed.outcome) == ("ok", "memory_limit")
    assert fits.memory_bytes > 20 * MIB
    assert not home.exists()
