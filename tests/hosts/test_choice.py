"""Each host gets the most capable profile that it can hold, and says what would unlock more."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from bubblet import HostError, Runner
from tests.conftest import need, need_profile
from tests.hosts import simulate
from tests.hosts.conftest import PRIVILEGED

PRINT_ONE = """
import bubblet, json, os
with bubblet.Runner(slots=1) as runner:
    report = runner.run("print(1)")
    unlock = runner.policy()["unlock"]
print(json.dumps([report.profile, report.cases[0].stdout.decode(), unlock, os.getuid()]))
"""


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("cluster", "namespaces"),
        ("docker", "landlock"),
        ("docker-root", "landlock"),
        ("pod", "landlock"),
        ("pod-root", "landlock"),
        ("ubuntu", "landlock"),
        ("no-ptrace", "single-process"),
    ],
)
def test_a_weaker_host_runs_confined_and_says_how(hosts, host, expected):
    profile, stdout, unlock, uid = hosts.json(host, PRINT_ONE)

    assert (profile, stdout, uid == 0) == (expected, "1\n", simulate.HOSTS[host].root)
    assert "cgroup" in unlock
    assert ("allow user namespaces" in unlock) == (profile != "namespaces")


def test_a_host_with_nothing_is_refused_with_the_remedy(hosts):
    marker = hosts.home / "ran"
    (hosts.home / "marks.py").write_text(f"open({str(marker)!r}, 'w')")

    done = hosts.bubblet("nothing", "run", "marks.py")

    assert (done.returncode, done.stdout, marker.exists()) == (3, "", False)
    for remedy in ("cgroup", "allow user namespaces", "with landlock among its lsm= boot options"):
        assert remedy in done.stderr


@pytest.mark.parametrize(
    ("host", "profile", "remedy"),
    [("cluster", "full", "cgroup"), ("docker", "namespaces", "user namespaces")],
)
def test_a_required_profile_is_never_traded_for_a_weaker(hosts, host, profile, remedy):
    done = hosts.bubblet(host, "languages", "--profile", profile)

    assert (done.returncode, done.stdout) == (3, "")
    assert remedy in done.stderr


def test_a_long_lived_sandbox_is_refused_where_nothing_can_be_written(hosts):
    done = hosts.run("no-ptrace", "-c", "import bubblet; bubblet.Sandbox()")

    assert "HostError" in done.stderr
    assert "allow user namespaces" in done.stderr


@pytest.mark.skipif(not PRIVILEGED, reason="only root can be root under another name")
@pytest.mark.needs("landlock")
def test_root_under_another_name_is_not_trusted_to_rlimit_nproc(hosts):
    command = ["unshare", "--map-user=1000", "--map-group=1000", hosts.python, "-m", "bubblet", "policy"]
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, env={"PATH": os.defpath})

    policy = json.loads(done.stdout)
    assert policy["profile"] == "landlock"
    assert "RLIMIT_NPROC does not bind" in policy["why"]


def as_root_under(*wrapper, script):
    need(PRIVILEGED and shutil.which(wrapper[0]), f"root and {wrapper[0]}")
    need_profile("full")
    command = [*wrapper, sys.executable, "-c", f"import bubblet\n{script}"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("capability", ["dac_override", "kill", "setpcap", "setuid"])
def test_a_capability_that_root_lacks_is_named(capability):
    script = "bubblet.Runner(profile='namespaces')"
    done = as_root_under("setpriv", "--bounding-set", f"-{capability}", script=script)

    assert f"root lacks CAP_{capability.upper()}, which the namespaces profile needs" in done.stderr


def test_root_without_net_admin_has_loopback_only_in_warm_python():
    script = "for cold in (False, True): print(bubblet.run('', loopback=True, cold=cold).ok)"
    done = as_root_under("setpriv", "--bounding-set", "-net_admin", script=script)

    assert done.stdout == "True\n"
    assert "HostError: root lacks CAP_NET_ADMIN, which loopback" in done.stderr


def test_no_case_is_measured_through_the_proc_of_another_pid_namespace():
    done = as_root_under("unshare", "--pid", "--fork", script="bubblet.Runner(profile='namespaces')")

    assert "HostError" in done.stderr and "another PID namespace" in done.stderr


@pytest.mark.needs("landlock")
def test_a_program_is_not_blamed_for_a_temporary_folder_that_is_noexec(tmp_path):
    mount = 'mount -t tmpfs -o noexec tmpfs "$0" && TMPDIR="$0" exec "$@"'
    script = "for n in ('python', 'c'): print(bubblet.Runner(profile='landlock').run('', language=n).ok)"
    done = as_root_under("unshare", "--mount", "sh", "-c", mount, tmp_path, script=script)

    assert done.stdout == "True\n"
    assert "LanguageError" in done.stderr and "noexec" in done.stderr


@pytest.mark.parametrize(
    ("release", "version", "named"),
    [
        ("4.18.0-553.el8_10.x86_64", "#1 SMP Fri May 24 08:32:12 EDT 2024", "4.18.0-553"),
        ("4.4.0", "#1 SMP Sun Jan 10 15:06:54 PST 2016", "gVisor"),
        ("4.19.0-gvisor", "#1 SMP Sun Jan 10 15:06:54 PST 2016", "gVisor"),
    ],
)
def test_a_kernel_that_cannot_confine_is_named(release, version, named, monkeypatch):
    claimed = os.uname_result(("Linux", "host", release, version, os.uname().machine))
    monkeypatch.setattr(os, "uname", lambda: claimed)

    with pytest.raises(HostError, match=f"needs Linux 5.14 or later, not {named}"):
        Runner(slots=1)
