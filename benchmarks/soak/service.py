"""A service of our own that can be killed and started again, and the audit's view of it."""

import os
import signal
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import httpx2

from benchmarks.serving import (
    BRIEFLY_AUDITED,
    children,
    descendants,
    free_port,
    start_service,
    survivors,
    until,
)
from bubblet import Client
from bubblet.audit.trial import NoRoute
from bubblet.audit.walls import runner_walls
from bubblet.engine.confine.kernel import syscall
from bubblet.engine.confine.wire import CONTROL_FD, SUPERVISOR_FD
from bubblet.service.tokens import add_token

PATIENCE_SECONDS = 900
# A probe asks for plenty of everything but what it tests.
_CEILINGS = ("--cpu", 3600, "--processes", 1024, "--total-time", 3600)


class Service:
    """It keeps its address, tokens and runs from one life to the next."""

    def __init__(self, folder, options):
        self.tokens = {name: add_token(folder / "tokens", name) for name in ("honest", "probing")}
        self.temporary = folder / "temporary"
        self.temporary.mkdir()
        self._options = ("--data", folder / "data", "--tokens", folder / "tokens", *_CEILINGS, *options)
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        headers = {"Authorization": f"Bearer {self.tokens['honest']}", "Connection": "close"}
        self._api = httpx2.Client(base_url=self.url, headers=headers, timeout=PATIENCE_SECONDS)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        with self._daemon:
            self._api.close()

    def start(self, launcher=BRIEFLY_AUDITED):
        """Its audit may show nothing on a starved host, and is then tried again."""
        options = {"env": os.environ | {"TMPDIR": str(self.temporary)}, "start_new_session": True}
        for tries_left in (2, 1, 0):
            self._daemon = start_service(*self._options, launcher=launcher, port=self._port, **options)
            self.pid = self._daemon.process.pid
            try:
                self._daemon.expect("listening", PATIENCE_SECONDS)
                return
            except BaseException as error:
                with self._daemon:
                    if not tries_left or "(inconclusive)" not in str(error) or "(breached)" in str(error):
                        raise

    def kill(self):
        """SIGKILL it. Returns those of its processes that would not die with it."""
        with self._daemon:
            processes = descendants(self.pid)
            self._daemon.kill()
        with suppress(TimeoutError):
            until(lambda: not survivors(processes), seconds=PATIENCE_SECONDS / 3)
        return survivors(processes)

    def kill_fork_servers(self, chance):
        """SIGKILL about half of them, busy or idle. Returns how many."""
        killed = 0
        for pidfd in _fork_servers(self.pid):
            if chance.random() < 0.5:
                with suppress(ProcessLookupError):
                    syscall("pidfd_send_signal", pidfd, signal.SIGKILL, None, 0)
                    killed += 1
        return killed

    def ask(self, path, body=None, **query):
        return self._api.request("POST" if body else "GET", f"/v1/{path}", json=body, params=query).json()

    def rest(self):
        """Wait until it is idle, and return its load."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            (load,) = self.ask("status")["hosts"]
            if not any(load[name] for name in ("running_cases", "sandboxes", "processes", "scratch_bytes")):
                return load
            if time.monotonic() > deadline:
                raise TimeoutError(f"the service does not come to rest: {load}")
            time.sleep(0.2)

    def stored(self):
        """How many of the honest token's runs have each status."""
        statuses, after = Counter(), 0
        while after is not None:
            page = self.ask("runs", limit=1000, after=after)
            statuses.update(run["status"] for run in page["runs"])
            after = page["next"]
        return statuses


def _fork_servers(parent):
    """A pidfd for the topmost process of each branch that has a server's socket. Those below are cases."""
    for pid in children(parent):
        with suppress(OSError):  # it has just ended
            pidfd = syscall("pidfd_open", int(pid), 0)
            try:
                if pid not in children(parent):  # the number has passed to someone else's process
                    continue
                if os.path.lexists(f"/proc/{pid}/fd/{CONTROL_FD}"):
                    yield pidfd
                elif _is_keeper(pid):
                    yield from _fork_servers(pid)
            finally:
                os.close(pidfd)


def _is_keeper(pid):
    """A server that is dying has closed its socket too, and its child would pass for a server."""
    return os.path.lexists(f"/proc/{pid}/fd/{SUPERVISOR_FD}")


class Audited(Client):
    """As much of a runner as the audit needs. The service is on this host, so the audit can watch it."""

    def __init__(self, service):
        super().__init__(service.url, service.tokens["probing"], retry_seconds=PATIENCE_SECONDS)
        self._service = service
        self.profile, self.memory_budget_bytes = map(self._policy().get, ("profile", "memory_budget_bytes"))

    def _policy(self, *_):
        return self._service.ask("policy")

    def _languages(self, *_):
        return self.languages()

    def walls(self):
        return [replace(wall, runner=None) for wall in runner_walls(self)]

    def submit(self, *arguments, **options):
        if any(name.startswith("_") for name in options):
            raise NoRoute("it cannot be sent over HTTP, so the service plays it as it starts")
        return super().submit(*arguments, **options)
