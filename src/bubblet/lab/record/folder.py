"""A run's folder, and the list of this user's runs."""

import contextlib
import fcntl
import itertools
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bubblet.lab.record.events import LOG_NAME, read_events
from bubblet.lab.record.position import Position
from bubblet.model.errors import InputError

HOME_VARIABLE = "BUBBLET_LAB"
_LOCK_PATIENCE_SECONDS = 0.5


@dataclass(frozen=True)
class RunFolder:
    """The files of one run."""

    path: Path

    @property
    def events(self) -> Path:
        return self.path / LOG_NAME

    @property
    def started(self) -> bool:
        """Whether the log has its first event."""
        return os.path.isfile(self.events) and next(read_events(self.events), None) is not None

    def position(self) -> Position:
        """Read the whole log."""
        position = Position()
        for event in read_events(self.events):
            position.apply(event)
        if not {"scenario", "model", "seed", "planted"} <= position.start.keys():
            raise InputError(f"{self.events} has no whole `start` event, so it is not a lab run")
        return position

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder if need be, and be its only loop. The kernel frees the lock of one that dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            if any(self.path.iterdir()) and not (self.events.exists() or (self.path / "lock").exists()):
                raise InputError(f"{self.path} holds other files; give a new folder, or a run's")
            self.path.chmod(0o700)
            lock = (self.path / "lock").open("ab")
        except OSError as error:
            raise InputError(f"cannot keep a run in {self.path}: {error.strerror}") from error
        with lock:
            deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS  # `is_live` holds it for an instant
            while not _try_lock(lock.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise InputError(f"{self.path} is running already")
                time.sleep(0.01)
            yield

    def is_live(self) -> bool:
        """Whether a loop is running here now."""
        try:
            with (self.path / "lock").open("rb") as lock:
                return not _try_lock(lock.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def status(self, position: Position) -> str:
        """One word for a list or a heading."""
        if position.breach:
            return "BREACH"
        if self.is_live():
            return "paused" if position.paused else "running"
        if position.ended in ("iterations", "hours", "replies"):
            return "finished"
        return position.ended or "crashed"

    def save_workspace(self, iteration: int, tar: bytes) -> None:
        """Keep the workspace as `iteration` left it."""
        write_atomically(self.path / f"workspace-{iteration}.tar", tar)

    def workspace(self, iteration: int) -> bytes:
        """The workspace after `iteration` as a tar; no bytes at all if it was never saved."""
        saved = self._saved_by(iteration)
        return saved.read_bytes() if saved else b""

    def forget_other_workspaces(self, iteration: int) -> None:
        """Drop those that are out of date, or that belong to an iteration which never completed."""
        for path in set(self.path.glob("workspace-*.tar")) - {self._saved_by(iteration)}:
            path.unlink()

    def _saved_by(self, iteration: int) -> Path | None:
        numbers = (path.stem.removeprefix("workspace-") for path in self.path.glob("workspace-*.tar"))
        latest = max((int(n) for n in numbers if n.isdecimal() and int(n) <= iteration), default=None)
        return None if latest is None else self.path / f"workspace-{latest}.tar"


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that a reader sees all of it or none."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(exist_ok=True)
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def home() -> Path:
    """The folder that holds every run, or a link to it."""
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return Path(os.environ.get(HOME_VARIABLE) or data / "bubblet" / "lab").absolute()


def new_folder(name: str) -> RunFolder:
    """A place in `home()` that no run has taken."""
    stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{name.replace(' ', '-')}"
    paths = (home() / (f"{stem}-{n}" if n > 1 else stem) for n in itertools.count(1))
    return RunFolder(next(path for path in paths if not os.path.lexists(path)))


def register(folder: RunFolder, name: str) -> None:
    """Link a run that is kept elsewhere into `home()`. The run does not depend on this."""
    with contextlib.suppress(OSError):
        home().mkdir(parents=True, exist_ok=True)
        if folder.path.resolve() not in (path.resolve() for path in home().iterdir()):
            new_folder(name).path.symlink_to(folder.path.resolve())


def all_runs() -> list[RunFolder]:
    """This user's runs, oldest first."""
    logs = sorted(home().glob(f"*/{LOG_NAME}"), key=lambda log: (_start_time(log), log))
    return [RunFolder(log.parent) for log in logs]


def _start_time(log: Path) -> float:
    with contextlib.suppress(InputError):
        return float(next(read_events(log), {}).get("time", 0))
    return 0


def find_run(name: str | Path | None = None) -> RunFolder:
    """A run by its folder or its name in `all_runs`. By default the latest, a live one before any other."""
    if name is None:
        if not (runs := all_runs()):
            raise InputError(f"there are no runs in {home()}; start one with: bubblet lab run")
        return ([run for run in runs if run.is_live()] or runs)[-1]
    given = Path(name)
    for path in (given.parent if given.name == LOG_NAME else given, home() / given):
        if os.path.isfile(path / LOG_NAME):
            return RunFolder(path)
    raise InputError(f"{name} is not a run's folder or name; see: bubblet lab list")
