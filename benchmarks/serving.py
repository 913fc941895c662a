"""Starting a service, a worker or a broker as a process, for the benchmarks and the tests."""

import functools
import glob
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
BUBBLET = (sys.executable, "-m", "bubblet")
BRIEFLY_AUDITED = (sys.executable, str(ROOT / "benchmarks" / "briefly_audited.py"))


def until(condition, what="a condition", seconds=90):
    """The first true value of `condition()`. Asking takes at most a tenth of a core."""
    deadline, spent = time.monotonic() + seconds, time.thread_time()
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(max(0.01, 9 * (time.thread_time() - spent)))
        spent = time.thread_time()
    return value


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


class Daemon:
    """A process whose log is kept. Leaving the `with` block ends it."""

    def __init__(self, *command, start=subprocess.Popen, **options):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.process = start([*map(str, command)], stdout=self._log, stderr=self._log, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.terminate()
            self.process.wait(40)
        finally:
            self.kill()
            self._log.close()

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()

    @property
    def log(self):
        fd = self._log.fileno()
        return os.pread(fd, os.fstat(fd).st_size, 0).decode(errors="replace")

    def events(self, name):
        lines = self.log.split("\n")[:-1]
        return [json.loads(line) for line in lines if f'"event": "{name}"' in line]

    def expect(self, name, seconds=240):
        """Wait for the first event of this name."""
        until(lambda: self.events(name) or self.process.poll() is not None, f"the event {name}", seconds)
        if not self.events(name):
            raise RuntimeError(f"it ended without the event {name}:\n{self.log}")
        return self.events(name)[0]

    @functools.cached_property
    def url(self):
        return self.expect("listening")["url"]

    @property
    def cpu_seconds(self):
        """What the process itself has used, without its children."""
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def start_service(*options, launcher=BRIEFLY_AUDITED, port=0, **popen):
    return Daemon(*launcher, "serve", "--port", port, *options, **popen)


def start_worker(pool, *options, launcher=BRIEFLY_AUDITED, **popen):
    return Daemon(*launcher, "worker", "--pool", pool, *options, **popen)


def start_broker(folder, port, *options, host="127.0.0.1", prefix=()):
    broker = Daemon(*prefix, "nats-server", "-js", "-sd", folder, "-a", host, "-p", port, *options)
    until(lambda: "Server is ready" in broker.log or broker.process.poll() is not None, "the broker")
    return broker


def children(pid):
    listings = glob.glob("task/*/children", root_dir=f"/proc/{pid}")
    return [child for listing in listings for child in read_proc(pid, listing).split()]


def descendants(pid):
    """Every process below `pid`, with its start time, which tells it from a later one of the same number."""
    return {each for child in children(pid) for each in ((child, _start_time(child)), *descendants(child))}


def survivors(processes):
    return {(pid, started) for pid, started in processes if started and _start_time(pid) == started}


def _start_time(pid):
    fields = read_proc(pid, "stat").rpartition(")")[2].split()
    return fields[19] if fields and fields[0] != "Z" else None


def read_proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:  # the process has just ended
        return ""
