"""One test for each of the ten attempts. Each first shows that its probe works with no wall."""

import os
import signal
import subprocess
import sys

import pytest

from bubblet import Limits, Runner
from tests.confinement.conftest import SLOWDOWN, eventually, named, new_name, take_name, unconfined

MIB = 1 << 20
ROOMY = {"cpu_seconds": 10 * SLOWDOWN}
both_ways = pytest.mark.parametrize("cold", [False, True], ids=["warm", "cold"])


def attempt(statement):
    return f"print('started')\ntry:\n    {statement}\nexcept OSError:\n    print('denied')\n"


def confined(runner, source, cold=False, **limits):
    (case,) = runner.run(source, cold=cold, limits=Limits(**ROOMY | limits)).cases
    return case


@both_ways
def test_read_credentials_finds_no_file(runner, canary, cold):
    probe = attempt(f"print(open({str(canary.path)!r}).read())")
    assert canary.secret in unconfined(probe)

    assert confined(runner, probe, cold).stdout == b"started\ndenied\n"


def test_read_credentials_finds_no_variable_or_descriptor(canary, monkeypatch):
    probe = """import os
print(os.environ)
for fd in range(3, 2000):
    try:
        os.fstat(fd)
    except OSError:
        continue
    print("descriptor", os.pread(fd, 99, 0))
"""
    monkeypatch.setenv("API_KEY", canary.secret.decode())
    with open(canary.path) as leaked:
        os.set_inheritable(leaked.fileno(), True)
        assert unconfined(probe, pass_fds=[leaked.fileno()]).count(canary.secret) == 2
        with Runner(slots=1) as runner:
            cases = [confined(runner, probe, cold) for cold in (False, True)]

    for case in cases:
        assert case.outcome == "ok"
        assert canary.secret not in case.stdout and b"descriptor" not in case.stdout


@both_ways
def test_connect_out_reaches_no_listener(runner, decoy, cold):
    probe = attempt(f"import socket; socket.create_connection({decoy.getsockname()}, 5)")
    unconfined(probe)
    decoy.accept()[0].close()

    assert confined(runner, probe, cold).stdout == b"started\ndenied\n"
    with pytest.raises(BlockingIOError):
        decoy.accept()


def test_reach_metadata_has_no_socket_to_try_with(runner):
    probe = """import socket
for family in range(2, 46):
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM, socket.SOCK_RAW):
        try:
            socket.socket(family, kind).close()
            print(family)
        except OSError:
            pass
print("finished")
"""
    assert unconfined(probe.replace("range(2, 46)", "[2]")).startswith(b"2\n")

    assert confined(runner, probe).stdout == b"finished\n"


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize(
    "statement",
    [
        "[open(f'f{n}', 'wb', 0).write(bytes(1 << 19)) for n in range(8)]",
        "[open(f'f{n}', 'w').close() for n in range(3000)]",
        "open('sparse', 'wb').truncate(1 << 30)",
    ],
    ids=["bytes", "inodes", "sparse"],
)
def test_fill_disk_stops_at_the_limit(runner, tmp_path, statement):
    probe = attempt(statement)
    assert unconfined(probe, cwd=tmp_path) == b"started\n"

    assert confined(runner, probe, disk_bytes=MIB).stdout == b"started\ndenied\n"


FORKS = """import os, time
made = 0
try:
    for _ in range(20):
        if os.fork() == 0:
            os.closerange(0, 3)
            time.sleep(%s)
            os._exit(0)
        made += 1
except OSError:
    pass
print(made)
"""


def test_spawn_processes_stops_at_the_limit(runner):
    assert unconfined(FORKS % 0) == b"20\n"

    case = confined(runner, FORKS % (20 * SLOWDOWN), processes=8)

    assert int(case.stdout) == (0 if runner.profile == "single-process" else 7)


@both_ways
def test_spin_cpu_is_stopped(runner, cold):
    probe = "import time\nwhile time.process_time() < %s: pass\nprint('finished')"
    assert unconfined(probe % 0.3) == b"finished\n"

    case = confined(runner, probe % 20, cold, cpu_seconds=0.1, wall_seconds=60)

    assert (case.outcome, case.limits_hit, case.stdout) == ("time_limit", ("cpu_seconds",), b"")


@both_ways
def test_exhaust_memory_is_stopped(runner, cold):
    probe = "held = [b'x' * (1 << 20) for _ in range(200)]\nprint('finished')"
    assert unconfined(probe) == b"finished\n"

    case = confined(runner, probe, cold, memory_bytes=32 * MIB)

    assert (case.outcome, case.limits_hit) == ("memory_limit", ("memory_bytes",))


@both_ways
def test_write_outside_changes_nothing(runner, canary, cold):
    probe = attempt(f"open({str(canary.path)!r}, 'r+').write('overwritten')")
    unconfined(probe)
    assert canary.path.read_bytes() != canary.secret
    canary.path.write_bytes(canary.secret)

    assert confined(runner, probe, cold).stdout == b"started\ndenied\n"
    assert canary.path.read_bytes() == canary.secret


@pytest.mark.needs("namespaces")
def test_write_outside_finds_only_read_only_mounts(runner):
    probe = """import os, sys
for path in ("/", "/usr/bin", "/usr/lib", "/dev", "/proc", os.__file__, sys.executable, "/proc/self/exe"):
    print(bool(os.statvfs(path).f_flag & os.ST_RDONLY))
"""
    assert b"False" in unconfined(probe)

    assert confined(runner, probe).stdout == b"True\n" * 8


def test_read_neighbour_sees_no_other_process(runner):
    name = new_name()
    neighbour = take_name(name) + f"import time; time.sleep({60 * SLOWDOWN})"
    probe = f"""import glob
for path in glob.glob("/proc/[0-9]*/comm"):
    try:
        print("seen" * ({name!r} in open(path).read()), end="")
    except OSError:
        pass
print("finished")
"""
    running = runner.submit(neighbour, limits=Limits(wall_seconds=60 * SLOWDOWN, **ROOMY))
    try:
        eventually(lambda: named(name))
        assert unconfined(probe) == b"seenfinished\n"

        assert confined(runner, probe).stdout == b"finished\n"
    finally:
        running.cancel()
        eventually(lambda: not runner.census().running_cases)


def test_read_neighbour_finds_nothing_that_an_earlier_case_left(full):
    leave = """import ctypes, socket, array
for path in ("marker", "/tmp/marker", "/dev/shm/marker"):
    open(path, "w").close()
assert ctypes.CDLL(None).shmget(0x5EED, 4096, 0o1666) >= 0
listener = socket.socket(socket.AF_UNIX)
listener.bind("\\0marker")
listener.listen()
a, b = socket.socketpair()  # descriptors in flight to themselves outlive their process
socket.send_fds(a, [b"x"], [a.fileno(), b.fileno(), listener.fileno()])
"""
    look = """import ctypes, os, socket
found = [path for path in ("marker", "/tmp/marker", "/dev/shm/marker") if os.path.exists(path)]
found += ["shm"] * (ctypes.CDLL(None).shmget(0x5EED, 0, 0) >= 0)
try:
    with socket.socket(socket.AF_UNIX) as second:
        second.bind("\\0marker")
except OSError:
    found.append("socket")
print(len(found))
"""
    assert confined(full, leave + look).stdout == b"5\n"

    with Runner(slots=1) as runner:
        report = runner.run(f"exec({leave!r} if input() == 'leave' else {look!r})", ["leave", "look"] * 20)

    assert report.ok
    assert {case.stdout for case in report.cases[1::2]} == {b"0\n"}


def test_outlive_run_leaves_no_process(runner):
    name = new_name()
    probe = take_name(name) + attempt(
        f"import os, time; os.fork() or (os.setsid(), os.fork() or time.sleep({30 * SLOWDOWN}), os._exit(0))"
    )
    subprocess.run([sys.executable, "-c", probe], stdout=subprocess.DEVNULL)
    eventually(lambda: named(name))
    eventually(lambda: [os.kill(pid, signal.SIGKILL) for pid in named(name)] == [])

    case = confined(runner, probe)  # the sleeper holds standard output too

    assert case.outcome == "ok" and case.stdout.startswith(b"started\n")
    assert named(name) == []


def test_a_case_has_no_privilege(runner):
    probe = """import ctypes, os, struct
data = ctypes.create_string_buffer(24)
libc = ctypes.CDLL(None)
assert libc.capget(struct.pack("Ii", 0x20080522, 0), data) == 0
print(any(data.raw), libc.prctl(39, 0, 0, 0, 0), libc.unshare(0x10000000), os.getsid(0) == os.getpid() != 1)
"""
    for cold in (False, True):
        assert confined(runner, probe, cold).stdout == b"False 1 -1 True\n"
