"""Which of the host's files a sandbox sees, all read-only, and where its own scratch lies."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bubblet.engine.confine.plans import Root
from bubblet.model.errors import InputError, LanguageError

SCRATCH = "/box"
WORKSPACE = "/workspace"

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
TERMINALS, OWN_TERMINAL = "/dev/pts", "/dev/tty"
_TERMINAL_OPTIONS = "newinstance,ptmxmode=666,mode=620,max=16"

# Names that lead into a case's own scratch or descriptors.
_IN_SCRATCH = {"/tmp": f"{SCRATCH}/tmp", "/dev/shm": f"{SCRATCH}/shm"}
_STREAMS = {"/dev/fd": "/proc/self/fd"} | {
    f"/dev/{name}": f"/proc/self/fd/{number}" for number, name in enumerate(("stdin", "stdout", "stderr"))
}
# A toolchain beneath /tmp would be hidden by scratch, so it is mounted here and linked from there.
_DISPLACED = "/.toolchain"
_RESERVED = (SCRATCH, _DISPLACED, "/proc", "/sys")
_COPIED_BYTES = 4 << 20


class View(NamedTuple):
    """Real host paths with their reasons, and the links on the way to them."""

    paths: Mapping[str, str]
    links: Mapping[str, str]


def view_of(wanted: Mapping[str, str]) -> View:
    """The least that makes each wanted path work. One that the host lacks is left out."""
    paths: dict[str, str] = {}
    links: dict[str, str] = {}
    for path, reason in wanted.items():
        if os.path.exists(path):
            links.update(_links_on_the_way(path))
            paths.setdefault(os.path.realpath(path), reason)
    for path in paths:
        if any(beneath(taken, path) for taken in (*_RESERVED, *_IN_SCRATCH)) or any(
            beneath(path, taken) for taken in _RESERVED
        ):
            raise LanguageError(f"{path} cannot be shown to a sandbox, which uses that place itself")

    def outermost(entries: dict[str, str]) -> dict[str, str]:
        return {p: v for p, v in entries.items() if not any(p != q and beneath(p, q) for q in paths)}

    return View(outermost(paths), outermost(links))


def beneath(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies inside it."""
    return (path + "/").startswith(folder.rstrip("/") + "/")


def account_files(user: int, home: str) -> dict[str, bytes]:
    """The files that give a sandbox's user and host their names. None of the host's accounts is in them.

    Programs also expect a name for the owner of the toolchain: 0, or 65534 seen from a user namespace.
    """
    names = {0: "host", 65534: "unmapped", user: "bubblet"}
    homes = {user: f"{home}:/bin/sh"}
    users = (f"{name}:x:{n}:{n}:{name}:{homes.get(n, '/:/bin/false')}\n" for n, name in names.items())
    return {
        "/etc/passwd": "".join(users).encode(),
        "/etc/group": "".join(f"{name}:x:{n}:\n" for n, name in names.items()).encode(),
        "/etc/hosts": b"127.0.0.1 localhost bubblet\n::1 localhost\n",
        "/etc/nsswitch.conf": b"passwd: files\ngroup: files\nhosts: files\n",
    }


def root_of(view: View, planted: Mapping[str, bytes], devices: dict[str, str]) -> tuple[Root, dict[str, str]]:
    """The root that shows all these, and the links that each case's scratch needs for it."""
    root = Root(
        mounts={},
        files={},
        links=_IN_SCRATCH | _STREAMS | {"/dev/ptmx": "pts/ptmx"},
        devices=devices,
        folders=[SCRATCH],
        volumes={},
        terminals={TERMINALS: _TERMINAL_OPTIONS},
    )
    scratch_links = {}

    def inside(path: str) -> str:
        for name, place in _IN_SCRATCH.items():
            if beneath(path, name):
                first = path.removeprefix(name).split("/")[1]
                scratch_links[f"{place}/{first}"] = f"{_DISPLACED}{name}/{first}"
                return _DISPLACED + path
        return path

    points = [mount.point for mount in host_mounts()]
    for path in view.paths:
        if os.path.isdir(path):
            whole = not any(point != path and beneath(point, path) for point in points)
            root["mounts"][inside(path)] = (path, whole)  # an overlay would not show mounts beneath it
        elif os.path.getsize(path) > _COPIED_BYTES or os.access(path, os.X_OK):
            root["mounts"][inside(path)] = (path, False)
        else:
            with open(path, "rb") as file:
                root["files"][inside(path)] = file.read()
    root["links"] |= {
        inside(path): target for path, target in view.links.items() if path not in root["links"]
    }
    root["links"] |= scratch_links  # for the fork server, which has no scratch over them
    for path, content in planted.items():
        taken = (*_RESERVED, "/dev", WORKSPACE, *root["mounts"], *root["files"], *root["links"])
        clash = next((t for t in taken if beneath(path, t) or beneath(t, path)), None)
        if clash or os.path.abspath(path) != path or path.startswith("//") or "\0" in path:
            why = f"the sandbox has {clash} there" if clash else "it must be a plain absolute path"
            raise InputError(f"cannot plant a file at {path!r}: {why}")
        root["files"][path] = content
    return root, scratch_links


class HostMount(NamedTuple):
    """One line of /proc/self/mountinfo."""

    root: str
    point: str
    kind: str
    options: tuple[str, ...]


def host_mounts() -> list[HostMount]:
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        rows = [line.rstrip("\n").split(" ") for line in table]
    return [HostMount(_unescape(r[3]), _unescape(r[4]), r[-3], tuple(r[-1].split(","))) for r in rows]


def _unescape(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path) if "\\" in path else path


def _links_on_the_way(path: str) -> Iterator[tuple[str, str]]:
    """Each symbolic link that the kernel follows to reach `path`, which must exist."""
    here = "/"
    for part in path.split("/"):
        step = os.path.normpath(os.path.join(here, part))
        if os.path.islink(step):
            target = os.readlink(step)
            yield step, target
            yield from _links_on_the_way(os.path.join(here, target))
            step = os.path.realpath(step)
        here = step
