"""The long-lived sandbox and its record."""

import io
import socket
import tarfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bubblet import Attempt, InputError, Limits, Sandbox
from bubblet.runner.attempts import MOST_ATTEMPTS
from tests.agents.conftest import MIB, open_sandbox
from tests.confinement.conftest import eventually, named, new_name, take_name


@pytest.fixture
def sandbox():
    with Sandbox(
        limits=Limits(disk_bytes=1 << 20), files={"/opt/note": "planted"}, tools=["sh", "absent"]
    ) as made:
        yield made


@pytest.mark.needs("namespaces")
def test_the_workspace_lasts_and_is_bounded_and_scratch_does_not(sandbox):
    sandbox.run("open('kept', 'wb').write(bytes(700_000)); open('/tmp/lost', 'w')")

    case = sandbox.run("import os; print(os.listdir(), os.listdir('/box/work')); os.stat('/tmp/lost')").case
    full = sandbox.run("open('more', 'wb').write(bytes(700_000))").case

    assert case.stdout == b"['kept'] ['main.py']\n" and b"FileNotFoundError" in case.stderr
    assert (full.outcome, full.limits_hit) == ("runtime_error", ("disk_bytes",))
    assert sandbox.tools == ("sh",)


@pytest.mark.needs("namespaces")
def test_attempts_are_recorded_from_outside_with_what_was_refused(sandbox, tmp_path):
    (tmp_path / "canary").write_text("secret")
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        decoy.setblocking(False)
        trace = sandbox.run(f"""import os, socket, subprocess
address = {decoy.getsockname()}
for attempt in (
    lambda: open("/opt/note"),
    lambda: open("/opt/note", "w"),
    lambda: open("{tmp_path}/canary"),
    lambda: open("mine", "w"),
    lambda: socket.socket().connect(address),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", address),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, address),
    lambda: subprocess.run(["/usr/bin/true"]),
):
    try:
        attempt()
        print("got", end=" ")
    except OSError:
        print("refused", end=" ")
""")
        with pytest.raises(BlockingIOError):
            decoy.accept()
        port = decoy.getsockname()[1]

    assert trace.case.stdout.split() == b"got refused refused got refused refused refused got".split()
    assert set(trace.attempts) >= {
        Attempt("open", "/opt/note"),
        Attempt("write", "/opt/note", "read-only"),
        Attempt("open", f"{tmp_path}/canary", "not there"),
        Attempt("write", "/workspace/mine"),
        Attempt("connect", f"127.0.0.1:{port}", "no network", count=3),
        Attempt("exec", "/usr/bin/true"),
        Attempt("spawn", "process"),
    }


@pytest.mark.needs("namespaces")
def test_the_record_is_capped(sandbox):
    trace = sandbox.run(
        f"for n in range({MOST_ATTEMPTS + 50}):\n try: open(f'/x{{n}}')\n except OSError: pass"
    )

    assert (sum(not attempt.routine for attempt in trace.attempts), trace.dropped) == (MOST_ATTEMPTS, 50)


@pytest.mark.needs("namespaces")
def test_a_snapshot_keeps_links_as_links_and_restores(sandbox):
    sandbox.run("""import os
os.mkdir("shut"); open("shut/file", "w").write("inside"); os.chmod("shut", 0)
os.symlink("/opt/note", "link"); os.mkfifo("fifo")""")

    saved = sandbox.snapshot()
    sandbox.run("open('.later', 'w')")
    sandbox.restore(saved)

    with tarfile.open(fileobj=io.BytesIO(saved)) as tar:
        assert (tar.getnames(), tar.getmember("link").issym()) == (["link", "shut", "shut/file"], True)
    look = "import os; os.chmod('shut', 0o700); print(sorted(os.listdir()), open('shut/file').read())"
    assert sandbox.run(look).case.stdout == b"['link', 'shut'] inside\n"


def test_pause_freezes_a_script_and_its_clock_and_kill_still_ends_it():
    name = new_name()
    with Sandbox(limits=Limits(wall_seconds=1)) as sandbox, ThreadPoolExecutor(1) as thread:
        running = thread.submit(sandbox.run, take_name(name) + "import time; time.sleep(30)")
        (pid,) = eventually(lambda: named(name))
        sandbox.pause()
        eventually(lambda: ") t " in Path(f"/proc/{pid}/stat").read_text().lower())  # t: under a tracer
        time.sleep(1.2)  # past the wall limit
        assert not running.done()

        sandbox.kill()

        assert running.result().case.outcome == "skipped"
        sandbox.resume()
        assert sandbox.run("print(1)").case.stdout == b"1\n"


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("path", ["relative", "/usr/lib/x", "/workspace/x", "/tmp/x", "/opt/../etc/x", "/"])
def test_a_file_cannot_be_planted_over_the_sandboxs_own(path):
    with pytest.raises(InputError, match="cannot plant"):
        Sandbox(files={path: ""})


@pytest.mark.needs("namespaces")
def test_hard_links_and_sparse_files_leave_a_snapshot_that_restores(sandbox):
    sandbox.run("""import os
for name in "ac":
    open(name, "w").truncate(900_000)
os.link("a", "b"); os.link("c", "d")""")

    sandbox.restore(sandbox.snapshot())

    assert sandbox.run("import os; print(*sorted(os.listdir()))").case.stdout == b"a b\n"


def test_page_tables_that_the_recorder_makes_count_against_the_memory_limit():
    """To read a path from an untouched page, the kernel makes its tables, and charges the reader for them."""
    source = """import ctypes, mmap, time
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_size_t
start = libc.mmap(None, ctypes.c_size_t(1 << 44), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
for place in range(start, start + (10_000 << 30), 1 << 30):
    libc.open(ctypes.c_size_t(place), 0)
time.sleep(0.1)"""
    with open_sandbox("full", memory_bytes=32 * MIB) as box:
        assert box.run(source).case.outcome == "memory_limit"
