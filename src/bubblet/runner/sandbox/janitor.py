"""Removing the cgroups and folders of Sandboxes whose owner is killed, without waiting for the next start.

One shell waits for all of a process's Sandboxes. If its pipe closes with nothing said, it becomes `main`.
"""

import os
import sys
import threading
from contextlib import ExitStack, suppress

from bubblet.engine.host.cgroups import remove_cgroup
from bubblet.engine.host.commands import Child, own_python
from bubblet.engine.host.descriptors import Descriptors
from bubblet.engine.host.folders import remove_tree, sweep
from bubblet.engine.opening import Engine
from bubblet.runner.pipes import close_end, open_pipe

_WAIT = """trap '' HUP TERM; cd /; read -r _ || exec "$@" """
_START = f"import sys; sys.path.append(sys.argv.pop(1)); import {__name__} as janitor; janitor.main()"
_PACKAGES = os.path.abspath(f"{__file__}/../../../..")
_REMOVERS = {"cgroups": remove_cgroup, "folders": remove_tree}
_PATIENCE_SECONDS = 30


class _Janitor:
    def __init__(self, places: tuple[str, ...]) -> None:
        self._places, self._lock, self._users = places, threading.Lock(), 0

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                self._start()
            self._users += 1

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                os.write(self._pipe[1], b"\n")
                self._shell.wait(_PATIENCE_SECONDS)
                self._close_pipe()

    def _start(self) -> None:
        self._pipe = open_pipe()  # we keep both ends, so that writing cannot fail
        python = (own_python(), "-I", "-S", "-c", _START, _PACKAGES, *self._places)
        try:
            with Descriptors() as opened:
                nowhere = opened.add(os.open(os.devnull, os.O_WRONLY))
                streams = {0: self._pipe[0], 1: nowhere, 2: nowhere}
                self._shell = Child(["/bin/sh", "-c", _WAIT, "sh", *python], os.environ, streams)
        except OSError:
            self._close_pipe()
            raise

    def _close_pipe(self) -> None:
        for fd in self._pipe:
            close_end(fd)


_JANITORS: dict[tuple[object, ...], _Janitor] = {}  # by pid too, since a fork needs its own


def tidy_if_killed(engine: Engine, until: ExitStack) -> None:
    """If no shell can be started, or it is killed too, the next start of bubblet tidies up."""
    homes = [engine.folder] if engine.folder else engine.cgroup_homes.values()
    places = ("folders" if engine.folder else "cgroups", *sorted(set(map(os.path.dirname, homes))))
    if homes:
        janitor = _JANITORS.setdefault((os.getpid(), *places), _Janitor(places))
        with suppress(OSError):
            janitor.enter()
            until.callback(janitor.leave)


def main() -> None:
    """Only what no living process has locked is removed."""
    kind, *parents = sys.argv[1:]
    for parent in parents:
        sweep(parent, _REMOVERS[kind])
