"""Getting a cgroup v2 subtree that is ours to manage, without leaving the operator's limits."""

import contextlib
import errno
import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from bubblet.engine.confine.kernel import monotonic
from bubblet.engine.host.commands import ask
from bubblet.model.errors import HostError

_LEAF = "bubblet-supervisor"
_NEEDED = ("memory", "pids")
_PATIENCE_SECONDS = 30
_REMEDY = (
    "give the service Delegate=yes, start it with `systemd-run --user --scope -p Delegate=yes`, "
    "or give the container writable cgroups"
)
_BUS_REMEDY = "install dbus-user-session and log in directly (su and sudo -u start no user manager)"
_SYSTEMD = "/run/systemd/system"
# The process moves as a whole, so its threads must not each ask for a scope. A fork needs a lock of its own.
_MOVING: dict[int, threading.Lock] = {}


def take_cgroup(own: Callable[[], str]) -> tuple[str, list[str]]:
    """A folder whose children get the controllers, and their names. `own` says where we are now."""
    with _MOVING.setdefault(os.getpid(), threading.Lock()):
        return _take(Path(own()), own)


def _take(folder: Path, own: Callable[[], str]) -> tuple[str, list[str]]:
    if folder.name == _LEAF:
        folder = folder.parent
    elif not _is_delegated(folder):
        folder = _new_scope(folder, own)
    available = (folder / "cgroup.controllers").read_text().split()
    if missing := [name for name in _NEEDED if name not in available]:
        raise HostError(f"the cgroup {folder} is not given the {missing[0]} controller; {_REMEDY}")
    controllers = [name for name in (*_NEEDED, "cpu") if name in available]
    try:
        _enable_controllers(str(folder), controllers)
    except OSError as error:
        raise HostError(f"cannot manage the cgroup {folder} ({error.strerror}); {_REMEDY}") from error
    return str(folder), controllers


def _enable_controllers(folder: str, controllers: list[str]) -> None:
    """Hand the controllers down. A cgroup that does so may hold no process, so they move into a leaf."""
    control = Path(folder, "cgroup.subtree_control")
    deadline = monotonic() + _PATIENCE_SECONDS
    while not set(controllers) <= set(control.read_text().split()):
        try:
            control.write_text(" ".join(f"+{name}" for name in controllers))
        except OSError as error:
            if error.errno != errno.EBUSY or monotonic() > deadline:
                raise
            Path(folder, _LEAF).mkdir(exist_ok=True)
            for pid in Path(folder, "cgroup.procs").read_text().split():
                if pid == "0":  # in another PID namespace, so we cannot move it
                    raise
                with contextlib.suppress(ProcessLookupError):
                    Path(folder, _LEAF, "cgroup.procs").write_text(pid)


def _is_delegated(folder: Path) -> bool:
    """Whether no service manager will undo what we do here."""
    if not os.access(folder / "cgroup.subtree_control", os.W_OK):
        return False
    if not os.path.isdir(_SYSTEMD):
        return True
    for mark in ("user.delegate", "trusted.delegate"):
        with contextlib.suppress(OSError):
            return os.getxattr(folder, mark) == b"1"
    # Before version 251 systemd left no mark, but gave a service's user the folder only to delegate it.
    return os.geteuid() != 0 and "/user@" not in str(folder)


def _new_scope(folder: Path, own: Callable[[], str]) -> Path:
    """Ask systemd to move this process from a login's scope into a delegated one beside it."""
    # A service's process must stay where `systemctl stop` will find it.
    if folder.suffix != ".scope" or not os.path.isdir(_SYSTEMD):
        raise HostError(f"the cgroup {folder} is not delegated to us; {_REMEDY}")
    root = os.geteuid() == 0
    manager = next((parent for parent in folder.parents if parent.name.startswith("user@")), None)
    home = manager.parent if root and manager else folder.parent
    if not (root or f"user-{os.geteuid()}.slice" in folder.parts):
        raise HostError(f"the cgroup {folder} is not part of a login of this user; {_REMEDY}")
    _check_no_limit_is_left(folder, home)
    unit = f"bubblet_{os.getpid()}_{os.urandom(4).hex()}.scope"
    properties = [("PIDs", "au", "1", str(os.getpid())), ("Delegate", "b", "true")]
    if home.suffix == ".slice" and (root or manager):  # a user's manager is itself inside the login's slice
        properties.append(("Slice", "s", home.name))
    _start_unit("--system" if root else "--user", unit, properties)
    deadline = monotonic() + _PATIENCE_SECONDS
    while (folder := Path(own())).name != unit:
        if monotonic() > deadline:
            raise HostError(f"systemd did not move us into {unit}; {_REMEDY}")
        time.sleep(0.005)
    return folder


def _check_no_limit_is_left(folder: Path, home: Path) -> None:
    for left in (folder, *folder.parents[: folder.parents.index(home)]):
        for limit in (left / name for name in ("memory.max", "memory.high", "cpu.max")):
            if limit.exists() and not limit.read_text().startswith("max"):
                raise HostError(f"moving to a delegated cgroup would escape the limit {limit}; {_REMEDY}")


def _start_unit(bus: str, unit: str, properties: Sequence[tuple[str, ...]]) -> None:
    command = ["busctl", bus, "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"]
    command += ["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail"]
    # A case that meets its memory limit must not stop the scope. Older systemd neither does nor knows that.
    for chosen in ([*properties, ("OOMPolicy", "s", "continue")], properties):
        words = [*command, str(len(chosen)), *itertools.chain(*chosen), "0"]
        try:
            answer = ask(words)
        except OSError as error:
            raise HostError(f"cannot ask systemd for a cgroup ({error}); {_REMEDY}") from error
        if answer.code == 0:
            return
    raise HostError(f"systemd gave us no cgroup ({answer.complaint}); {_BUS_REMEDY}")
