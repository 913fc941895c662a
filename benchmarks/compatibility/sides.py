"""Running the driver outside the sandbox and inside it. Each side returns the lines that it wrote."""

import os
import pwd
import signal
import subprocess
import tempfile
from pathlib import Path

from bubblet import Input, Limits

DRIVER = Path(__file__).with_name("driver.py").read_text()
GIB = 1 << 30
LIMITS = Limits(
    cpu_seconds=1200,
    wall_seconds=1800,
    total_seconds=1800,
    memory_bytes=4 * GIB,
    processes=512,
    disk_bytes=GIB,
    output_bytes=64 << 20,
)

# The suites are trusted, but they try whatever their user may do. So that user is `nobody`, with only a
# loopback, no name server, a /tmp of its own, and no process left afterwards.
_APART = ("unshare", "--net", "--mount", "--ipc", "--uts", "--pid", "--mount-proc", "--kill-child")
_PREPARE = f"""set -e
ip link set lo up
mount --bind /dev/null /etc/resolv.conf
mount -t tmpfs -o size={LIMITS.disk_bytes} tmpfs /tmp
mount -t tmpfs -o size={LIMITS.disk_bytes} tmpfs /dev/shm
"$@"
"""


def outside(python, suite, module):
    user = pwd.getpwnam("nobody")
    caps = (f"--as={LIMITS.memory_bytes}", f"--fsize={LIMITS.disk_bytes}", "--nproc=2048", "--nofile=1024")
    as_user = ("setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups")
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        os.chown(home, user.pw_uid, user.pw_gid)
        Path(home, "main.py").write_text(DRIVER)
        environment = {"HOME": home, "LANG": "C.UTF-8", "PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}
        # Some tests are named after the items of a set, and idle BLAS threads would fill the address space.
        environment |= {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
        command = ["timeout", "--signal=KILL", str(LIMITS.wall_seconds), *_APART, "sh", "-c", _PREPARE, "sh"]
        command += ["prlimit", *caps, *as_user, "setsid", python, "main.py", suite, module]
        done = subprocess.run(command, cwd=home, env=environment, input=b"", capture_output=True)
        if done.returncode == -signal.SIGKILL:  # or the tests that it never reached would go uncounted
            raise RuntimeError(f"{module} took over {LIMITS.wall_seconds} s outside")
        if not (results := Path(home, "results.jsonl")).exists():
            raise RuntimeError(f"{module} ran no test outside:\n{done.stderr.decode(errors='replace')}")
        return results.read_text()


def inside(runner, suite, module):
    given = [Input(args=[suite, module])]
    (case,) = runner.run(DRIVER, given, limits=LIMITS, collect=["results.jsonl"], loopback=True).cases
    return case.files.get("results.jsonl", b"").decode()
