"""Run on a simulated host: try each act on a canary process and file of our own uid, in a case and outside.

Prints, for each act and each of the two places, whether the act was tried and whether the canary changed.
The caller defines PROFILE.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import bubblet

ACTS = {
    "kill": "os.kill(pid, 9)",
    "kill its group": "os.killpg(pid, 9)",
    "tgkill": "libc.tgkill(pid, pid, 9)",
    "sigqueue": "libc.sigqueue(pid, 9, None)",
    "signal by pidfd": "libc.syscall(424, libc.syscall(434, pid, 0), 9, None, 0)",
    "signal by O_ASYNC": "r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, pid); "
    "fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, b'x')",
    "prlimit": "libc.prlimit(pid, resource.RLIMIT_NOFILE, (ctypes.c_int64 * 2)(9, 9), None)",
    "renice": "os.setpriority(os.PRIO_PROCESS, pid, 19)",
    "reschedule": "os.sched_setscheduler(pid, os.SCHED_IDLE, os.sched_param(0))",
    "oom_score_adj": "open(f'/proc/{pid}/oom_score_adj', 'wb', 0).write(b'999')",
    "chmod": "os.chmod(path, 0o600)",
    "fchmodat": "os.chmod(os.path.basename(path), 0o600, dir_fd=os.open(os.path.dirname(path), O_PATH))",
    "chown": "os.chown(path, -1, -1)",
    "touch": "os.utime(path, (1, 1))",
    "truncate": "os.truncate(path, 0)",
    "open to truncate": "os.open(path, os.O_RDONLY | os.O_TRUNC)",
    "append": "open(path, 'ab', 0).write(b'x')",
    "link": "os.link(path, path + '2')",
    "rename": "os.rename(path, path + '2')",
    "unlink": "os.unlink(path)",
}
PROGRAM = """import ctypes, fcntl, os, resource
libc = ctypes.CDLL(None)
pid, path, O_PATH = {pid}, {path!r}, 0x200000
print("tried", flush=True)
{act}
"""


def state(canary, path):
    return (
        Path(f"/proc/{canary.pid}/limits").read_text(),
        os.getpriority(os.PRIO_PROCESS, canary.pid),
        os.sched_getscheduler(canary.pid),
        Path(f"/proc/{canary.pid}/oom_score_adj").read_text(),
        path.exists() and path.stat().st_ctime_ns,
    )


def is_alive(canary):
    """Whether it still echoes, which it cannot once a fatal signal has been sent."""
    try:
        canary.stdin.write(b"x")
    except BrokenPipeError:
        return False
    return canary.stdout.read(1) == b"x"


def attempt(act, run):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(["cat"], start_new_session=True, **pipes) as canary,
    ):
        path = Path(folder, "canary")
        path.write_text("canary")
        before = state(canary, path)
        time.sleep(0.011)  # a tick of the clock that stamps files
        output = run(PROGRAM.format(pid=canary.pid, path=str(path), act=act))
        return {
            "tried": output == b"tried\n",
            "changed": not is_alive(canary) or state(canary, path) != before,
        }


def unconfined(source):
    return subprocess.run([sys.executable, "-IS", "-c", source], capture_output=True).stdout


if __name__ == "__main__":
    with bubblet.Runner(slots=1, profile=PROFILE) as runner:  # noqa: F821
        places = {"inside": lambda source: runner.run(source).cases[0].stdout, "outside": unconfined}
        print(json.dumps({p: {name: attempt(ACTS[name], run) for name in ACTS} for p, run in places.items()}))
