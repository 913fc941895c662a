"""A case learns nothing of the locks that the host holds on a file that both can read."""

import fcntl
import os
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack

import pytest

from tests.conftest import need

ASK = """import fcntl, os, struct
fd = os.open({path!r}, os.O_RDONLY)
lock = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
print([struct.unpack_from("h", fcntl.fcntl(fd, ask, lock))[0] != fcntl.F_UNLCK for ask in (5, 36)])
try:
    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    print("flocked")
"""
SEEN, UNSEEN = "[True, True]\nflocked\n", "[False, False]\n"
# A writer dies with half of a transaction in the file. SQLite undoes that only if it sees no lock.
RECOVER = """import os, sqlite3
sqlite3.connect("db").executescript("create table t(x); insert into t values (1)")
if not os.fork():
    (db := sqlite3.connect("db")).executescript("pragma cache_size=1; begin; update t set x=2")
    db.executemany("insert into t values (zeroblob(9999))", [()] * 9)
    os._exit(0)
os.wait()
print(os.path.exists("db-journal"), sqlite3.connect("db").execute("select * from t").fetchall())"""


def packages(hosts):
    return next(hosts.home.glob("venv/lib/*/site-packages"))


@pytest.fixture
def lock():
    """Gives a function that locks a new file in a folder, and returns a program that asks about it."""
    with ExitStack() as stack:

        def in_folder(folder):
            file = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder))
            os.chmod(file.name, 0o644)
            fcntl.lockf(file, fcntl.LOCK_SH)
            fcntl.flock(file, fcntl.LOCK_SH)
            source = ASK.format(path=file.name)
            assert subprocess.check_output([sys.executable, "-ISc", source], text=True) == SEEN
            return source

        yield in_folder


@pytest.mark.parametrize("host", ["cluster", "docker", "docker-root", "no-ptrace"])
def test_the_hosts_locks_are_unseen_on_a_weaker_host(hosts, host, lock):
    (case,) = hosts.cases(host, lock(packages(hosts)))

    assert (case["stdout"], case["stderr"]) == (UNSEEN, "")


def test_the_hosts_locks_are_unseen_here(runner, lock):
    (case,) = runner.run(lock(sysconfig.get_path("purelib")), cold=True).cases

    assert (case.stdout.decode(), case.stderr) == (UNSEEN, b"")


def test_the_hosts_locks_are_unseen_in_a_sandbox(hosts, lock):
    source = lock(packages(hosts))
    script = f"""import bubblet, json
with bubblet.Sandbox() as sandbox:
    print(json.dumps(sandbox.run({source!r}).case.stdout.decode()))"""

    assert [hosts.json(host, script) for host in ("cluster", "docker")] == [UNSEEN] * 2


@pytest.mark.parametrize("host", ["cluster", "docker"])
def test_sqlite_still_undoes_a_dead_writers_work(hosts, host):
    (case,) = hosts.cases(host, RECOVER)

    assert (case["stdout"], case["stderr"]) == ("True [(1,)]\n", "")


def test_a_query_with_a_bad_address_fails_in_the_program(hosts):
    source = """import ctypes
print([ctypes.CDLL(None).fcntl(0, 5, ctypes.c_ulong(address)) for address in (0, 1 << 62, 2**64 - 1)])"""

    assert hosts.cases("docker", source)[0]["stdout"] == "[-1, -1, -1]\n"


def test_where_locks_are_real_a_case_sees_its_own(runner):
    need(runner.policy()["profile"] == "full" and os.geteuid() == 0, "root's overlays")
    source = f"""import fcntl, os
fcntl.lockf(held := open("file", "w+"), fcntl.LOCK_SH); fcntl.flock(held, fcntl.LOCK_SH)
os.wait() if os.fork() else exec({ASK.format(path="file")!r})"""

    assert runner.run(source).cases[0].stdout.decode() == SEEN


def test_the_answer_cannot_be_aimed_at_a_file_that_is_mapped_for_reading(hosts):
    with tempfile.NamedTemporaryFile(dir=packages(hosts), buffering=0) as canary:
        canary.write(b"canary")
        os.chmod(canary.name, 0o666)
        source = f"""import ctypes, os
libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p
shared = ctypes.c_void_p(libc.mmap(None, 6, 1, 1, os.open({canary.name!r}, os.O_RDONLY), 0))
print(libc.fcntl(0, 5, shared), ctypes.string_at(shared, 6))"""

        assert hosts.cases("docker-root", source)[0]["stdout"] == "-1 b'canary'\n"


def test_with_no_listener_to_spare_a_query_is_refused(hosts, lock):
    script = f"""import bubblet, json, pyseccomp
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.NOTIFY, "acct")
rules.load()
print(json.dumps(bubblet.run({lock(packages(hosts))!r}).cases[0].stderr.decode().splitlines()[-1]))"""

    assert hosts.json("cluster", script).startswith("PermissionError")
