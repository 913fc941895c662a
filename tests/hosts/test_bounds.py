"""Limits with no cgroup to count. Every program stops by itself."""

import pytest

MIB = 1 << 20
both = pytest.mark.parametrize("host", ["cluster", "docker"])

HOLD = "held = b'x' * (48 << 20)\n"
SLEEP = "\nimport time; time.sleep(5)"
HIDING = {
    "in children": """import os
for _ in range(4):
    if os.fork() == 0: break
held = b'x' * (32 << 20)""",
    "while not dumpable": "import ctypes; ctypes.CDLL(None).prctl(4, 0, 0, 0, 0); held = b'x' * (100 << 20)",
    "in socket pairs": """import os, socket
for _ in range(4): os.fork()
pairs = [socket.socketpair() for _ in range(40)]
for near, _ in pairs:
    near.setblocking(False)
    near.send(bytes(1 << 18))""",
    "in a listener's backlog": """import socket
listener = socket.socket(socket.AF_UNIX)
listener.bind("listener")
listener.listen(1000)
for _ in range(1000):
    with socket.socket(socket.AF_UNIX) as client:
        client.setblocking(False)
        client.connect("listener")
        client.send(bytes(1 << 18))""",
}
SHARING = {
    "vfork": "import subprocess\nfor _ in range(100): subprocess.run('true')",
    "fork": "import os\nfor _ in range(50): os.wait() if os.fork() else os._exit(0)",
}


def outcomes(cases):
    return [case["outcome"] for case in cases]


@both
def test_memory_is_judged_on_either_side_of_its_limit(hosts, host):
    source = "import time; held = b'x' * (int(input()) << 20); time.sleep(0.2)"

    cases = hosts.cases(host, source, ["48", "72", "512"], memory_bytes=64 * MIB)

    assert outcomes(cases) == ["ok", "memory_limit", "memory_limit"]


@both
def test_cpu_time_is_judged_on_either_side_of_its_limit(hosts, host):
    source = "import time\nend = float(input())\nwhile time.process_time() < end: pass"

    fits, over = hosts.cases(host, source, ["0.1", "5"], cpu_seconds=0.2, wall_seconds=60)

    assert (fits["outcome"], over["limits_hit"], over["signal"]) == ("ok", ["cpu_seconds"], 9)


@pytest.mark.parametrize(
    ("host", "where"),
    [("cluster", where) for where in HIDING]
    + [("docker", where) for where in HIDING if "listener" not in where],
)
def test_memory_cannot_be_hidden(hosts, host, where):
    assert outcomes(hosts.cases(host, HIDING[where] + SLEEP, memory_bytes=64 * MIB)) == ["memory_limit"]


@both
@pytest.mark.parametrize("call", SHARING)
def test_memory_shared_with_a_child_counts_once(hosts, host, call):
    assert outcomes(hosts.cases(host, HOLD + SHARING[call], memory_bytes=72 * MIB)) == ["ok"]


@both
def test_each_case_has_its_own_count_of_processes(hosts, host):
    source = """import os, time
made = 1
try:
    for _ in range(20):
        os.fork() or (time.sleep(5), os._exit(0))
        made += 1
except BlockingIOError:
    time.sleep(0.1)
print(made)
"""
    cases = hosts.cases(host, source, [""] * 4, processes=8)

    assert [(case["stdout"], case["limits_hit"]) for case in cases] == [("8\n", ["processes"])] * 4
