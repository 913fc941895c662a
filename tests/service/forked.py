"""Services and workers as forks of a process that has imported their libraries, which is half of a start.

A fork is in the network namespace of the whole test run. For another, use `benchmarks.serving` itself.
"""

import atexit
import functools
import multiprocessing
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile

from benchmarks import serving

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        *("bubblet.cli.service.serve", "bubblet.cli.service.worker", "bubblet.runner"),
        *("bubblet.audit.examiner", "bubblet.audit.probes", "bubblet.service.backends.embedded.backend"),
        *("bubblet.service.backends.nats.front_end", "bubblet.service.backends.nats.worker"),
        "tests.toolchains",
    ]
)


@functools.cache
def _audits_folder():
    atexit.register(shutil.rmtree, folder := tempfile.mkdtemp())
    return folder


class _Fork:
    """As much of `Popen` as a `Daemon` offers, for a command that runs a Python file."""

    def __init__(self, command, stdout, stderr, env=None):
        assert os.path.samefile("/proc/thread-self/ns/net", "/proc/self/ns/net")
        logs = [f"/proc/{os.getpid()}/fd/{stream.fileno()}" for stream in (stdout, stderr)]
        environment = {"BRIEF_AUDITS": _audits_folder(), **(env or os.environ)}
        self._process = _FORKS.Process(target=_run, args=(command[1:], logs, environment))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired("bubblet", timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)


def _run(argv, logs, environment):
    for number, log in enumerate(logs, 1):
        with open(log, "ab") as file:
            os.dup2(file.fileno(), number)
    os.environ.clear()
    os.environ.update({"BUBBLET_NATIVE": "0"} | environment)  # few run long enough to repay building it
    sys.argv = argv
    sys.path.insert(0, os.path.dirname(argv[0]))
    runpy.run_path(argv[0], run_name="__main__")


start_service = functools.partial(serving.start_service, start=_Fork)
start_worker = functools.partial(serving.start_worker, start=_Fork)
