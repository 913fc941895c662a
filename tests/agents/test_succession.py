"""A runner's Sandbox takes over the fork server of one that has closed, and nothing else of it."""

import os
import re
import signal
import venv
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.serving import descendants, survivors
from bubblet import BubbletError, Limits, Runner, Sandbox, SandboxError
from bubblet.engine.confine.kernel import syscall
from bubblet.engine.supervise import process
from bubblet.runner.sandbox.workspace import Workspaces
from tests.agents.conftest import MIB, open_sandbox, value
from tests.confinement.conftest import eventually, named, new_name, take_name
from tests.conftest import need

LIMITS = Limits(cpu_seconds=60, disk_bytes=MIB)
LEAVE = """import fcntl, os, socket, tempfile
for folder in (".", os.path.expanduser("~"), tempfile.gettempdir()):
    open(f"{folder}/left", "w").write("x" * 500_000)
os.utime(".", (7, 7))
os.chmod(".", 0o701)
# A socket that is sent to itself outlives its process, and so do the files that are sent with it.
lock, server, pair = open(os.__file__), socket.socket(socket.AF_UNIX), socket.socketpair()
fcntl.flock(lock, fcntl.LOCK_EX)
server.bind("\\0left")
server.listen()
socket.send_fds(pair[0], [b"x"], [each.fileno() for each in (*pair, lock, server)])
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).connect_ex(("127.0.0.1", 9))  # a network counts refusals
"""
LOOK = """import fcntl, os, socket, tempfile
fcntl.flock(open(os.__file__), fcntl.LOCK_EX | fcntl.LOCK_NB)
socket.socket(socket.AF_UNIX).bind("\\0left")
top, room = os.stat("."), os.statvfs(".")
print(top.st_mode, top.st_mtime > 7, top.st_atime > 7, room.f_bfree, room.f_ffree, os.listdir())
print(os.path.exists(os.path.expanduser("~/left")), os.listdir(tempfile.gettempdir()), os.getpid())
print(os.fstat(os.open("new", os.O_CREAT)).st_ino)
print(os.popen("cat /proc/self/net/snmp 2>&1").read())  # most kernels hide it
"""


@pytest.fixture
def workspaces():
    yield (kept := Workspaces(1))
    kept.close()


@pytest.fixture
def full(runner):
    need(runner.profile == "full", "the full profile")
    return runner


def keeper_of(box):
    (server,) = box._workspace.engine.boxes[0].servers.values()
    return server.keeper


@pytest.mark.parametrize("profile", ["full", "namespaces"])
@pytest.mark.parametrize("by_script", [False, True])
def test_a_successor_finds_what_a_new_sandbox_would(profile, by_script, workspaces):
    def run(box, source):
        result = box.run(source).case if by_script else box.run_code(source)
        assert result.outcome == "ok", result
        return result.stdout

    with open_sandbox(profile, disk_bytes=MIB) as new:
        expected = run(new, LOOK)
    name = new_name()
    with Sandbox(limits=LIMITS, profile=profile, _workspaces=workspaces) as first:
        value(first, take_name(name) + "import os, time\nif not os.fork(): os.setsid(); time.sleep(120)")
        run(first, LEAVE)
        keeper = keeper_of(first)
        assert (len(named(name)), first.read_file("left")[:1]) == (2, b"x")
    assert not named(name)

    with Sandbox(limits=LIMITS, profile=profile, _workspaces=workspaces) as second:
        assert (keeper_of(second) is keeper, run(second, LOOK)) == (not by_script, expected)
        for stale in (lambda: first.read_file("new"), lambda: first.run("pass"), first.snapshot):
            with pytest.raises(BubbletError, match="closed"):
                stale()
        first.close()
        assert second.read_file("new") == b""


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize(
    "other", [{"files": {"/etc/planted": "theirs"}}, {"limits": Limits(disk_bytes=2 * MIB)}, {"cpus": 0.5}]
)
def test_only_a_sandbox_with_the_same_settings_succeeds_another(other, workspaces):
    settings = {"limits": LIMITS, "files": {"/etc/planted": "ours"}, "_workspaces": workspaces}
    with Sandbox(**settings | other) as first:
        keeper = keeper_of(first)

    with Sandbox(**settings) as second:
        assert (keeper_of(second) is keeper, second.read_file("/etc/planted")) == (False, b"ours")
    assert not os.path.exists(f"/proc/{keeper.pid}")  # there was room to keep only one


@pytest.mark.needs("namespaces")
def test_a_workspace_with_large_planted_files_is_not_kept(workspaces):
    with Sandbox(files={"/etc/planted": bytes(MIB + 1)}, _workspaces=workspaces) as box:
        keeper = keeper_of(box)

    assert not os.path.exists(f"/proc/{keeper.pid}")


@pytest.mark.needs("namespaces")
def test_a_process_that_a_pth_file_started_does_not_hold_up_closing(workspaces, tmp_path):
    venv.create(tmp_path)
    tmp_path.chmod(0o755)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    lingering = take_name(name := new_name()) + "import os, time\ntime.sleep(120); os._exit(0)"
    (packages / "helper.pth").write_text(f"import os; os.fork() or exec({lingering!r})")

    with Sandbox(python=tmp_path, _workspaces=workspaces) as box:
        assert value(box, "6 * 7") == "42" and eventually(lambda: named(name))
        keeper = keeper_of(box)

    assert (named(name), keeper.has_ended(0)) == ([], False)


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("while_open", [True, False])
def test_a_fork_server_that_has_died_is_not_taken_over(while_open, workspaces):
    with Sandbox(_workspaces=workspaces) as first:
        keeper = keeper_of(first)
        if not while_open:
            first.close()
        syscall("pidfd_send_signal", keeper.pidfd, signal.SIGKILL, None, 0)
        assert keeper.has_ended(60)

    with Sandbox(_workspaces=workspaces) as second:
        assert value(second, "6 * 7") == "42"


def test_a_runner_starts_few_servers_for_sandboxes_in_turn_and_ends_them_all(profile):
    before, keepers = descendants(os.getpid()), set()
    with Runner(slots=1, profile=profile) as runner:
        for _ in range(5):
            with runner.sandbox() as box:
                assert value(box, "import os; os.mkdir('made'); os.listdir()") == "['made']"
                keepers.add(keeper_of(box))

    assert len(keepers) == 5 if profile == "landlock" else len(keepers) <= 3
    assert not survivors(descendants(os.getpid()) - before)


def test_a_script_that_holds_the_interpreters_socket_does_not_hold_up_its_end():
    name = new_name()
    hold = "import socket, time\nserver = socket.create_server('door', family=socket.AF_UNIX)\n"
    hold += f"kept = server.accept()\n{take_name(name)}time.sleep(120)"
    call = "import socket, time\nwhile socket.socket(socket.AF_UNIX).connect_ex('door'): time.sleep(0.01)"
    with ThreadPoolExecutor() as thread, open_sandbox("full") as box:
        thread.submit(box.run, hold)
        value(box, call)
        eventually(lambda: named(name))

        assert box.run_code("import os; os.kill(os.getppid(), 9); time.sleep(60)").state_kept is False
        assert named(name)


def test_a_cgroups_name_does_not_count_the_earlier_ones(full, workspaces):
    names = []
    for _ in range(2):
        with Sandbox(profile=full.profile, _workspaces=workspaces) as box:
            names += set(re.findall(rb"/bubblet-[^/\n]+/(\w+)$", box.read_file("/proc/self/cgroup"), re.M))

    assert len(set(names)) == 2 and all(re.fullmatch(rb"[0-9a-f]{16}", name) for name in names)


def test_sockets_that_are_never_collected_are_an_error_and_end_the_fork_server(full, workspaces, monkeypatch):
    """The kernel collects them too soon for a test to see one, so here the wait for it fails."""

    def never(table, _):
        assert os.pread(table, 3, 0) == b"Num"  # the table of Unix sockets
        raise TimeoutError("still there")

    with Sandbox(profile=full.profile, _workspaces=workspaces) as box:
        assert value(box, "6 * 7") == "42"
        keeper = keeper_of(box)
        monkeypatch.setattr(process, "collect_sockets", never)

    assert not os.path.exists(f"/proc/{keeper.pid}")
    with pytest.raises(SandboxError, match="still there"):
        full.run("", loopback=True)
