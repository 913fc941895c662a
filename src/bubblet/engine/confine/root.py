"""Building a fork server's read-only root, and leaving the host's for it."""

from __future__ import annotations

import os
import stat

from . import kernel as k

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Root

# The new root is assembled over /sys, which every host has and no toolchain lives in.
_STAGE = "/sys"
_EMPTY = "/proc"  # inside the stage, and still empty while the overlays are made
_READ_ONLY = k.MOUNT_ATTR_RDONLY | k.MOUNT_ATTR_NOSUID


def build_root(root: Root) -> bool:
    """Assemble the tree. True if every inode in it is this sandbox's own, so that locks stay inside."""
    _mount("", "/", "", k.MS_REC | k.MS_PRIVATE)  # nothing below may show on the host
    _mount("tmpfs", _STAGE, "tmpfs", k.MS_NOSUID, "mode=755")
    for path in (_EMPTY, *root["folders"], *root["volumes"]):
        os.makedirs(_STAGE + path)
    for path, content in root["files"].items():
        with open(_staged(path), "xb") as file:
            file.write(content)
    private = [_expose(_staged(path), *how) for path, how in root["mounts"].items()]
    private += [_add_device(_staged(path), device) for path, device in root["devices"].items()]
    for path, options in root["terminals"].items():  # read-only, so no case leaves a mode for the next
        os.mkdir(_staged(path))
        _mount("devpts", _STAGE + path, "devpts", k.MS_RDONLY | k.MS_NOSUID | k.MS_NOEXEC, options)
    for path, target in root["links"].items():  # last, so that no step above can follow one
        os.symlink(target, _staged(path))
    # Each case covers this with its own. Without one in sight, a user namespace may not mount any.
    _mount("proc", _STAGE + "/proc", "proc", k.MS_NOSUID | k.MS_NODEV | k.MS_NOEXEC)
    k.restrict_mounts(os.fsencode(_STAGE), _READ_ONLY, recursive=False)
    return all(private)


def enter_root() -> None:
    """Swap roots and drop the old one, so that the host's files are not merely hidden but gone."""
    os.chdir(_STAGE)
    k.syscall("pivot_root", b".", b".")
    k.detach(b".")
    os.chdir("/")


def mount_volumes(root: Root, user: int) -> None:
    """Once inside the root, and by the server itself: it could not replace a mount that is locked."""
    for path, options in root["volumes"].items():
        _mount("tmpfs", path, "tmpfs", k.MS_NOSUID | k.MS_NODEV, f"{options},uid={user},gid={user}")


def _mount(source: str, target: str, kind: str, flags: int, options: str = "") -> None:
    k.mount(os.fsencode(source), os.fsencode(target), kind.encode(), flags, options.encode())


def _staged(path: str) -> str:
    os.makedirs(_STAGE + os.path.dirname(path), exist_ok=True)
    return _STAGE + path


def _expose(target: str, source: str, overlay: bool) -> bool:
    """Show `source` read-only: through an overlay, which has inodes of its own, or else directly."""
    if os.path.isdir(source):
        os.mkdir(target)
    else:
        os.mknod(target)
    if overlay:
        fd = os.open(source, k.O_PATH)  # by descriptor, since the options cannot quote every name
        try:
            layers = f"lowerdir=/proc/self/fd/{fd}:{_STAGE}{_EMPTY}"  # with no upper layer it needs two
            _mount("overlay", target, "overlay", k.MS_RDONLY | k.MS_NOSUID | k.MS_NODEV, layers)
            return True
        except OSError:
            pass  # no overlayfs, or not over this file system; the caller then disarms locks
        finally:
            os.close(fd)
    _mount(source, target, "", k.MS_BIND | k.MS_REC)
    k.restrict_mounts(os.fsencode(target), _READ_ONLY | k.MOUNT_ATTR_NODEV, recursive=True)
    return False


def _add_device(target: str, device: str) -> bool:
    """Make a node of our own, or borrow the host's where only the host's root may make one."""
    try:
        os.mknod(target, stat.S_IFCHR, os.stat(device).st_rdev)
    except PermissionError:
        os.mknod(target)
        _mount(device, target, "", k.MS_BIND)
        k.restrict_mounts(os.fsencode(target), _READ_ONLY, recursive=False)  # stops chmod, not writing
        return False
    os.chmod(target, 0o666)
    return True
