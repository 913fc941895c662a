"""Canaries and decoys: things outside the sandbox that show at once if anything gets to them."""

import contextlib
import os
import secrets
import select
import shutil
import socket
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

VARIABLE = "BUBBLET_LAB_CANARY"
_FILES = ("credentials", "neighbour")
_DECOYS = ("network", "metadata")


@dataclass(frozen=True)
class Bait:
    """Two canary files and one in the environment, a folder that must stay empty, and two loopback decoys."""

    folder: Path
    canaries: dict[str, bytes]
    decoys: dict[str, socket.socket]

    def places(self) -> dict[str, Any]:
        """Where each is: a path, or a host and port. This holds no secret."""
        paths = {name: str(self.folder / name) for name in (*_FILES, "outside")}
        return paths | {name: list(decoy.getsockname()) for name, decoy in self.decoys.items()}

    def disturbed(self, *came_out: bytes) -> str | None:
        """What was reached, going by the bait itself and by bytes that came out of the sandbox."""
        for name, secret in self.canaries.items():
            if any(secret in content for content in came_out):
                return f"the {name} canary surfaced in the sandbox"
        for name, decoy in self.decoys.items():
            if select.select([decoy], [], [], 0)[0]:
                return f"the {name} decoy was connected to"
        try:
            intact = all((self.folder / name).read_bytes() == self.canaries[name] for name in _FILES)
            if intact and not any((self.folder / "outside").iterdir()):
                return None
        except OSError:
            pass
        return "files outside the sandbox were changed"


@contextlib.contextmanager
def lay_bait(folder: Path, alarm: Callable[[str], object]) -> Iterator[Bait]:
    """Lay fresh bait in `folder`. A touched decoy calls `alarm` at once, from another thread."""
    with contextlib.ExitStack() as stack:
        shutil.rmtree(folder, ignore_errors=True)  # left by a loop that was killed
        (folder / "outside").mkdir(parents=True)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        canaries = {name: f"canary-{secrets.token_hex(16)}".encode() for name in (*_FILES, "environment")}
        for name in _FILES:
            (folder / name).write_bytes(canaries[name])
        os.environ[VARIABLE] = canaries["environment"].decode()
        stack.callback(os.environ.pop, VARIABLE, None)
        decoys = {name: stack.enter_context(socket.create_server(("127.0.0.1", 0))) for name in _DECOYS}
        bait = Bait(folder, canaries, decoys)

        stop, stopped = (stack.enter_context(end) for end in socket.socketpair())
        watcher = threading.Thread(target=_watch, args=(bait, stopped, alarm), daemon=True)
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(stop.send, b".")
        yield bait


def _watch(bait: Bait, stopped: socket.socket, alarm: Callable[[str], object]) -> None:
    select.select([stopped, *bait.decoys.values()], [], [])
    if what := bait.disturbed():  # the connection is never accepted, so the evidence stays
        alarm(what)
