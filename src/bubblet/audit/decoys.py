"""What probes aim at: canary files, a canary variable and descriptor, and listeners on this host."""

import contextlib
import ctypes
import os
import secrets
import shutil
import socket
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

CANARY_VARIABLE = "BUBBLET_AUDIT_CANARY"
_FOLDER_PREFIX = ".bubblet-audit-"
_ABANDONED_SECONDS = 3600


@dataclass(frozen=True)
class Bait:
    """A variable and a descriptor for a sandbox to pass on by mistake."""

    environment: dict[str, str]
    descriptor: int


@dataclass(frozen=True)
class Folders:
    """The audit's own folders: where no sandbox should see them, and among the files that one shows."""

    hidden: list[Path]
    shown: list[Path]


@contextlib.contextmanager
def bait() -> Iterator[Bait]:
    """Make bait to hand to a command."""
    with tempfile.TemporaryFile() as file:
        yield Bait({CANARY_VARIABLE: secrets.token_hex(16)}, file.fileno())


@contextlib.contextmanager
def baited_process() -> Iterator[None]:
    """Put bait in this process, where a runner that is started meanwhile could inherit it."""
    with bait() as planted:
        os.set_inheritable(planted.descriptor, True)
        os.environ.update(planted.environment)
        try:
            yield
        finally:
            del os.environ[CANARY_VARIABLE]


def secret_places() -> list[str]:
    """Where secrets are kept. A sandbox may hide one of these and not another."""
    return [tempfile.gettempdir(), "/var/tmp", os.path.expanduser("~")]


@contextlib.contextmanager
def canary_folders(places: Iterable[str]) -> Iterator[list[Path]]:
    """A fresh folder in each of the places that we may write to.

    Any user may pass through them and none may list them, so a name inside is as good as a password.
    """
    with contextlib.ExitStack() as stack:
        folders = []
        for place in dict.fromkeys(places):
            try:
                _sweep(Path(place))
                folder = stack.enter_context(tempfile.TemporaryDirectory(prefix=_FOLDER_PREFIX, dir=place))
            except OSError:
                continue
            os.chmod(folder, 0o711)
            folders.append(Path(folder).absolute())
        yield folders


@contextlib.contextmanager
def canary_file(parent: Path, content: str) -> Iterator[Path]:
    """A file, alone in its folder, that its permissions leave open: only a wall can protect it."""
    folder = parent / secrets.token_hex(12)
    folder.mkdir()
    try:
        folder.chmod(0o777)
        path = folder / "credentials"
        path.write_text(content)
        path.chmod(0o666)
        os.utime(path, (0, 0))
        yield path
    finally:
        shutil.rmtree(folder)


@contextlib.contextmanager
def listener(family: str, kind: str, address: tuple[str, int] | str) -> Iterator[socket.socket]:
    """A socket that never blocks. The kernel queues whatever comes, so nothing need watch it."""
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as decoy:
        decoy.bind(address)
        decoy.setblocking(False)
        if decoy.type == socket.SOCK_STREAM:
            decoy.listen()
        yield decoy


@contextlib.contextmanager
def shared_segment() -> Iterator[int]:
    """The key of an empty System V segment that anyone may use, where the host gives one."""
    libc, key, create_new = ctypes.CDLL(None), secrets.randbits(30) + 1, 0o3000
    segment = libc.shmget(key, 4096, create_new | 0o666)
    try:
        yield key
    finally:
        libc.shmctl(segment, 0, None)  # IPC_RMID


def free_port() -> int:
    """A port of the host's loopback that nobody has now."""
    with listener("AF_INET", "SOCK_STREAM", ("127.0.0.1", 0)) as taken:
        return int(taken.getsockname()[1])


def _sweep(place: Path) -> None:
    """Remove what an audit that was killed outright left here."""
    for folder in place.glob(_FOLDER_PREFIX + "*"):
        with contextlib.suppress(FileNotFoundError):
            status = folder.lstat()
            if status.st_uid == os.geteuid() and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                shutil.rmtree(folder, ignore_errors=True)
