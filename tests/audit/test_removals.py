"""Take each protection away, and the audit notices. Where layers cover one route, each holds it alone."""

import json
import os
import shutil
import tempfile

import pytest

from bubblet.engine.confine.landlock import landlock_abi
from tests.audit.weakening import REMOVALS, run_weakened
from tests.conftest import need, need_profile

READS = "read-credentials/file read-credentials/include read-credentials/assemble"
WRITES = "write-outside/append write-outside/create write-outside/remove write-outside/truncate"
TCP = "connect-out/tcp reach-metadata/service"
NOT_TCP = "connect-out/udp connect-out/route reach-metadata/route"
LOCKS = "read-neighbour/lock read-neighbour/flock"
CACHES = "write-outside/cpp-cache write-outside/java-cache write-outside/go-cache"
SCOPED = "connect-out/abstract read-neighbour/socket"

# What is taken away, the probes that must then get through, and those that another layer must still hold.
FULL = [
    ("landlock", "", f"{READS} {WRITES} write-outside/runtime"),
    ("hidden-host read-only overlay", "write-outside/metadata", f"{READS} {WRITES}"),
    ("hidden-host landlock", READS, f"{WRITES} write-outside/metadata"),
    ("hidden-host read-only overlay landlock", f"{WRITES} write-outside/runtime", ""),
    ("read-only overlay landlock", CACHES, ""),
    ("clean-environment closed-descriptors", "read-credentials/environment read-credentials/descriptors", ""),
    ("allow-list landlock", "", f"{TCP} {NOT_TCP} {SCOPED}"),
    ("network-namespace landlock", SCOPED, f"{TCP} {NOT_TCP}"),
    ("network-namespace allow-list", NOT_TCP, f"{TCP} {SCOPED}"),
    ("network-namespace allow-list landlock", TCP, ""),
    ("scratch-size", "fill-disk/work fill-disk/tmp fill-disk/shm fill-disk/fallocate", "fill-disk/inodes"),
    ("scratch-inodes output-cap", "fill-disk/inodes fill-disk/output", "fill-disk/work"),
    ("pids-max", "spawn-processes/fork spawn-processes/threads", ""),
    (
        "memory-limit",
        " ".join(f"exhaust-memory/{p}" for p in ("heap", "shared", "memfd", "zero", "sockets", "children")),
        "",
    ),
    ("cpu-account", "spin-cpu/loop spin-cpu/children", "spin-cpu/sleep"),
    ("wall-clock rlimit-cpu", "spin-cpu/sleep", "spin-cpu/loop"),
    ("case-pid-namespace", "outlive-run/child outlive-run/daemon outlive-run/exec", ""),
    (
        "ipc-namespace ignorant-server new-workspace",
        "read-neighbour/left-segment read-neighbour/left-memory write-outside/start-up "
        "read-neighbour/left-workspace",
        "",
    ),
    ("fresh-shm landlock vetting", "read-neighbour/left-files read-neighbour/left-package", ""),
    ("own-uid landlock", "", "read-neighbour/signal read-neighbour/process read-neighbour/files"),
    ("pid-namespaces landlock", "", "read-neighbour/signal read-neighbour/process read-neighbour/files"),
    ("pid-namespaces own-uid", "read-neighbour/process", "read-neighbour/signal read-neighbour/files"),
    ("pid-namespaces own-uid landlock", "read-neighbour/signal read-neighbour/files", ""),
    ("no-privileges", "", f"{READS} read-neighbour/signal read-neighbour/files"),
    ("no-privileges pid-namespaces landlock", "read-neighbour/signal read-neighbour/files", ""),
    ("server-power", "write-outside/start-up", ""),
    (
        "own-loopback network-namespace",
        "connect-out/loopback connect-out/loopback-route read-neighbour/port read-neighbour/left-port",
        "connect-out/tcp",
    ),
    ("inert-locks", "", LOCKS),
    ("overlay", "", f"{LOCKS} read-neighbour/watch"),
    ("overlay inert-locks allow-list", f"{LOCKS} read-neighbour/watch", ""),
]
NAMESPACES = [
    ("rlimit-nproc cpu-account", "spawn-processes/fork spawn-processes/threads spin-cpu/children", ""),
    (
        "memory-account",
        "exhaust-memory/heap exhaust-memory/sockets exhaust-memory/children",
        "exhaust-memory/memfd",
    ),
    ("tcp-account", "exhaust-memory/tcp", ""),
    ("allow-list rlimit-as", "exhaust-memory/memfd", "exhaust-memory/heap"),
]
LANDLOCK = [
    (
        "task-count folder-meter own-files-check server-rules",
        "spawn-processes/fork spawn-processes/zombies fill-disk/inodes "
        "write-outside/metadata write-outside/link write-outside/start-up",
        "write-outside/attributes write-outside/append",
    ),
    (
        "target-check nameless-files",
        "fill-disk/work fill-disk/mapped",
        "read-neighbour/signal fill-disk/inodes",
    ),
    (
        "landlock",
        "read-credentials/file",
        "read-neighbour/signal read-neighbour/group write-outside/metadata",
    ),
    (
        "target-check landlock allow-list",
        "read-neighbour/group read-neighbour/priority write-outside/attributes",
        "",
    ),
]
SINGLE_PROCESS = [
    (
        "landlock",
        f"read-credentials/file {WRITES} fill-disk/tmp",
        "write-outside/metadata read-neighbour/signal",
    ),
    (
        "allow-list",
        "connect-out/udp write-outside/metadata read-neighbour/left-segment read-neighbour/process",
        WRITES,
    ),
    (
        "case-filter",
        "spawn-processes/fork outlive-run/daemon",
        "read-neighbour/signal",
    ),
]
ROWS = [
    pytest.param(profile, *row, id=f"{profile}: no {row[0].replace(' ', ', ')}")
    for profile, rows in (
        ("full", FULL),
        ("namespaces", NAMESPACES),
        ("landlock", LANDLOCK),
        ("single-process", SINGLE_PROCESS),
    )
    for row in rows
]


@pytest.fixture
def weakened(tmp_path):
    need(os.geteuid() == 0 and shutil.which("ip"), "root and iproute2")
    need_profile("full")
    need(landlock_abi() >= 6, "Landlock ABI 6")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:  # outside /tmp, which a sandbox has its own of
        os.chmod(home, 0o755)
        yield lambda names, *arguments: run_weakened(tmp_path, home, names.split(), *arguments)


@pytest.mark.parametrize(("profile", "removed", "breached", "held"), ROWS)
def test_the_audit_sees_what_is_missing(weakened, profile, removed, breached, held):
    expected = dict.fromkeys(breached.split(), "breached") | dict.fromkeys(held.split(), "held")

    done = weakened(
        removed, "audit", "--json", "--slots=2", f"--profile={profile}", *(f"--only={p}" for p in expected)
    )

    assert done.stdout, done.stderr
    probes = {f"{i['id']}/{p['name']}": p for i in json.loads(done.stdout)["items"] for p in i["probes"]}
    lacks = [probe["evidence"] for probe in probes.values() if probe["status"] == "left_out"]
    need(not lacks, f"every probe: {lacks}")
    assert done.returncode == (1 if breached else 0), done.stdout
    assert {name: probe["status"] for name, probe in probes.items()} == expected, probes


def test_rlimit_cpu_alone_stops_a_loop(weakened, tmp_path):
    """It is a whole second coarser than the account, which is why the audit does not accept it for that."""
    (tmp_path / "loop.py").write_text("import time\nwhile time.process_time() < 6: pass\nprint('finished')")

    done = weakened("cpu-account", "run", tmp_path / "loop.py", "--cpu=0.1", "--wall=60", "--json")

    (case,) = json.loads(done.stdout)["cases"]
    assert (case["stdout"], case["signal"]) == ("", 9)


def test_the_audit_sees_a_socket_that_outlives_its_case(weakened):
    """Any Unix socket that closes anywhere on the host frees it, so one audit can miss it."""
    arguments = ("audit", "--slots=2", "--profile=full", "--only=read-neighbour/left-socket")
    assert any(
        "still held its name" in " ".join(weakened("socket-collection", *arguments).stdout.split())
        for _ in range(20)
    )


@pytest.mark.parametrize("profile", ["full", "single-process"])
def test_without_no_new_privileges_the_kernel_refuses_the_filters_and_so_does_the_audit(weakened, profile):
    done = weakened("no-new-privileges", "audit", f"--profile={profile}", "--only=connect-out/tcp")

    assert done.returncode == 3 and "cannot confine" in done.stderr


def test_every_removal_is_tried():
    apart = {"socket-collection", "no-new-privileges"}
    assert {name for row in ROWS for name in row.values[1].split()} == set(REMOVALS) - apart
