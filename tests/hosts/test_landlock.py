"""Threads, children and a writable scratch with no namespaces, as a container's user and as its root."""

import shutil

import pytest

from bubblet import Limits, Runner
from tests.conftest import need

both = pytest.mark.parametrize("host", ["docker", "docker-root"])
MIB = 1 << 20

ORDINARY = {
    "threads": "import threading; t = threading.Thread(target=print, args=[1]); t.start(); t.join()",
    "asyncio": "import asyncio; print(asyncio.run(asyncio.to_thread(int, '1')))",
    "asyncio's children": """import asyncio
async def main(): await (await asyncio.create_subprocess_exec("echo", "1")).wait()
asyncio.run(main())""",
    "pipeline": "import os; os.system('for n in $(seq 40); do echo 1 | cat | cat; done | uniq')",
    "timeout": """import subprocess
try: subprocess.run(["sleep", "30"], timeout=0.05)
except subprocess.TimeoutExpired: print(1)""",
    "killpg": """import os, subprocess
child = subprocess.Popen(["sleep", "30"], start_new_session=True)
os.killpg(os.getpgid(child.pid), 1); print(-child.wait())""",
    "kill a zombie": """import os
os.waitid(os.P_PID, child := os.fork() or os._exit(1), os.WEXITED | os.WNOWAIT)
os.kill(child, 9); print(os.wait()[1] >> 8)""",
    "stop and continue": """import os, signal
child = os.fork() or (os.kill(os.getpid(), signal.SIGSTOP), os._exit(1))
assert os.WIFSTOPPED(os.waitpid(child, os.WUNTRACED)[1])
os.kill(child, signal.SIGCONT); print(os.wait()[1] >> 8)""",
    "exec from a thread": """import os, threading, time
threading.Thread(target=os.execvp, args=["echo", ["echo", "1"]]).start(); time.sleep(30)""",
    "tempfile": """import tempfile
with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(dir=folder) as file:
    print(file.write(b"x"))""",
    "sqlite3": """import sqlite3
db = sqlite3.connect("a.db"); db.execute("pragma journal_mode=wal"); db.execute("create table t as select 1")
print(*db.execute("select * from t").fetchone())""",
    "modes and times": """import os, shutil
open("a", "w").write("#!/bin/sh\\necho 1"); os.chmod("a", 0o750); os.utime("a", (5, 7))
shutil.copy2("a", "b"); os.symlink("a", "c"); os.utime("c", (1, 1), follow_symlinks=False)
assert (os.stat("b").st_mtime, os.stat("c").st_mtime, os.lstat("c").st_mtime) == (7, 7, 1)
os.system("touch d && ./b")""",
    "modes under a timer": """import os, signal
signal.signal(signal.SIGALRM, lambda *_: None); signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
for _ in range(200): os.chmod(".", 0o755)
signal.setitimer(signal.ITIMER_REAL, 0); print(1)""",
    "multiprocessing's Process and Pipe": """import multiprocessing as m
near, far = m.Pipe(); m.Process(target=far.send, args=[1]).start(); print(near.recv())""",
}
MESS = """import os
print(os.listdir(".."), os.listdir(), os.stat("..").st_mtime != 5, flush=True)
os.utime("..", (5, 5))
os.mkdir("shut", 0o300); open("shut/file", "w"); os.mkfifo("fifo"); os.symlink(input(), "link")
for _ in range(1500):
    os.mkdir("deep"); os.chdir("deep")
os.mkdir("last", 0)"""


@both
def test_ordinary_programs_work(hosts, host):
    cases = hosts.cases(host, "import sys; exec(sys.stdin.read())", list(ORDINARY.values()))

    results = {name: (case["stdout"], case["stderr"]) for name, case in zip(ORDINARY, cases, strict=True)}
    assert results == dict.fromkeys(ORDINARY, ("1\n", ""))


@both
def test_scratch_is_emptied_whatever_was_left_and_no_link_is_followed(hosts, host):
    script = f"""import bubblet, json, os, tempfile
with tempfile.TemporaryDirectory() as kept, tempfile.TemporaryDirectory() as tempfile.tempdir:
    open(f"{{kept}}/canary", "w")
    with bubblet.Runner(slots=1) as runner:
        cases = runner.run({MESS!r}, [kept] * 2).cases
    print(json.dumps([[c.stdout.decode() for c in cases], os.listdir(kept), os.listdir(tempfile.tempdir)]))"""

    (first, second), kept, left = hosts.json(host, script)

    assert (first == second, "['main.py'] True" in first, kept, left) == (True, True, ["canary"], [])


@pytest.mark.parametrize(
    "hiding",
    [
        "os.mkdir('shut', 0o300); os.chdir('shut'); write()",
        "files = write(); [os.unlink(name) for name in os.listdir()]",
        "ctypes.CDLL(None).prctl(4, 0); files = write(); [os.unlink(name) for name in os.listdir()]",
        "[os.mkdir(str(number)) for number in range(600)]",
        "f = os.open('x' * 250, os.O_CREAT); [ctypes.pythonapi.mmap(0, 1, 1, 1, f, 0) for _ in [0] * 15000]",
    ],
    ids=[
        "in a shut folder",
        "deleted",
        "deleted while not dumpable",
        "as folders",
        "among too many mappings",
    ],
)
def test_files_cannot_be_hidden(hosts, hiding):
    source = f"""import ctypes, os, time
def write():
    files = [open(str(number), "wb", 0) for number in range(4)]
    return files, [file.write(bytes(1 << 19)) for file in files]
{hiding}
time.sleep(5)"""
    (case,) = hosts.cases("docker", source, disk_bytes=MIB)

    assert (case["signal"], case["limits_hit"]) == (9, ["disk_bytes"])


def test_a_workspace_that_was_overfilled_loses_its_newest_files_and_works_again(hosts):
    script = """import bubblet, json
with bubblet.Sandbox(limits=bubblet.Limits(disk_bytes=1 << 20)) as sandbox:
    sandbox.run("import time; open('old', 'wb').write(bytes(700_000)); time.sleep(0.02)")
    full = sandbox.run("open('new', 'wb').write(bytes(700_000))").case
    sandbox.restore(sandbox.snapshot())
    left = sandbox.run("import os; print(os.listdir())").case.stdout.decode()
print(json.dumps([full.limits_hit, left]))"""

    assert hosts.json("docker", script) == [["disk_bytes"], "['old']\n"]


@pytest.mark.needs("landlock")
def test_a_plot_is_saved():
    source = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('a.png')"
    with Runner(slots=1, profile="landlock") as runner:
        (case,) = runner.run(source, collect=["a.png"], limits=Limits(cpu_seconds=30)).cases
    assert (case.stderr, case.files["a.png"][:4]) == (b"", b"\x89PNG")


@pytest.mark.needs("landlock")
def test_java_finds_the_temporary_folder():
    source = """class Main { public static void main(String[] words) throws Exception {
        System.out.print(java.io.File.createTempFile("abc", null).exists()); } }"""
    with Runner(slots=1, profile="landlock") as runner:
        need(shutil.which("javac"), "javac")
        assert runner.run(source, language="java").cases[0].stdout == b"true"
