"""With no namespaces a case has the operator's uid, and must still touch nothing of the operator's."""

from pathlib import Path

import pytest

from tests.hosts import same_user

CANARIES = Path(same_user.__file__).read_text()
# From ABI 6 Landlock stops signals too, which would hide a gap in the filter on every older kernel.
OLDEST_LANDLOCK = "import bubblet.engine.opening as opening; opening.landlock_abi = lambda: 3\n"


@pytest.mark.parametrize(
    ("host", "profile"), [("docker", "single-process"), ("docker", "landlock"), ("docker-root", "landlock")]
)
def test_a_process_and_a_file_of_the_same_uid_are_out_of_reach(hosts, host, profile):
    results = hosts.json(host, f"{OLDEST_LANDLOCK}PROFILE = {profile!r}\n{CANARIES}")

    assert results["outside"] == {act: {"tried": True, "changed": True} for act in same_user.ACTS}
    assert results["inside"] == {act: {"tried": True, "changed": False} for act in same_user.ACTS}


def test_root_regains_no_capability_by_exec(hosts):
    show = """import ctypes, os, struct
sets = ctypes.create_string_buffer(24)
print(os.getuid(), ctypes.CDLL(None).capget(struct.pack("Ii", 0x20080522, 0), sets), any(sets.raw))
"""
    (case,) = hosts.cases(
        "docker-root", f"import os, sys; os.execv(sys.executable, ['python', '-c', {show!r}])"
    )

    assert hosts.run("docker-root", "-c", show).stdout == "0 0 True\n"
    assert case["stdout"] == "0 0 False\n"


@pytest.mark.parametrize("host", ["no-ptrace", "docker", "docker-root"])
def test_a_case_dies_with_its_fork_server_even_after_an_exec(hosts, host):
    script = """
import bubblet, json, os, pathlib, select, time
from bubblet.engine.confine.kernel import syscall
with bubblet.Runner(slots=1) as runner:
    source = "import os; os.execv('/bin/sleep', ['sleep', '30'])"
    future = runner.submit(source, limits=bubblet.Limits(wall_seconds=60))
    (server,) = (server.keeper.pid for server in runner._engine.boxes[0].servers.values())
    children = pathlib.Path(f"/proc/{server}/task/{server}/children")
    while not (pid := children.read_text().strip()) or open(f"/proc/{pid}/comm").read() != "sleep\\n":
        time.sleep(0.01)
    case = syscall("pidfd_open", int(pid), 0)
    os.kill(server, 9)
    print(json.dumps(bool(select.select([case], [], [], 20)[0])))
    future.cancel()
"""
    assert hosts.json(host, script) is True


def test_with_one_process_no_file_can_be_made_or_changed_even_in_the_working_folder(hosts):
    source = """import os
O_TMPFILE = 0x400000 | os.O_DIRECTORY
for path, flags in [("new", os.O_CREAT), (".", O_TMPFILE), ("main.py", 0), ("/dev/shm", O_TMPFILE)]:
    try:
        os.open(path, flags | os.O_WRONLY)
    except OSError as error:
        print(type(error).__name__)
"""
    assert hosts.cases("no-ptrace", source)[0]["stdout"] == "PermissionError\n" * 4
