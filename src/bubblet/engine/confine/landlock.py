"""Landlock: a second wall behind the mounts, and the only one on a host with no namespaces."""

from __future__ import annotations

import errno
import os
from _struct import Struct, pack

from .kernel import O_PATH, syscall
from .wire import FIRST_PATH_FD

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _TRUNCATE, _IOCTL_DEV = 1, 2, 4, 8, 1 << 14, 1 << 15
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ALLOWED = {
    "list": _READ_DIR,
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "read-file": _EXECUTE | _READ_FILE,
    "device": _READ_FILE | _WRITE_FILE | _TRUNCATE | _IOCTL_DEV,
    "write": ~_MAKE_DEVICES,
}
# How many rights over files each ABI knows. Every right that it knows is denied unless a rule gives it.
_FILE_RIGHTS = (0, 13, 14, 15, 15, 16, 16, 16, 16, 17)
_TCP_BIND_AND_CONNECT = _ABSTRACT_SOCKETS_AND_SIGNALS = 3
_RULE_PATH_BENEATH = 1
_rule = Struct("=Qi").pack


def landlock_abi() -> int:
    """The version of Landlock that answers here, or 0 if it is not built in, turned off or filtered out."""
    try:
        return syscall("landlock_create_ruleset", None, 0, 1)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EOPNOTSUPP, errno.EPERM):
            raise
        return 0


def open_paths(paths: dict[str, str], later: tuple[str, ...] = ()) -> None:
    """Give each path the descriptor by which `restrict` names it, except those that are opened `later`."""
    for number, path in enumerate(paths, FIRST_PATH_FD):
        if path not in later:
            os.dup2(fd := os.open(path, O_PATH), number, inheritable=False)
            os.close(fd)


def restrict(call: Callable[..., object], abi: int, paths: dict[str, str], loopback: bool = False) -> None:
    """Deny every other file and, where the ABI can, TCP and signals or sockets outside the case.

    `call` makes a system call, or plans it.
    """
    handled = (1 << _FILE_RIGHTS[min(abi, len(_FILE_RIGHTS) - 1)]) - 1
    network = _TCP_BIND_AND_CONNECT * (abi >= 4 and not loopback)
    request = pack("3Q", handled, network, _ABSTRACT_SOCKETS_AND_SIGNALS * (abi >= 6))
    ruleset = call("landlock_create_ruleset", request, len(request), 0)
    for fd, access in enumerate(paths.values(), FIRST_PATH_FD):
        call("landlock_add_rule", ruleset, _RULE_PATH_BENEATH, _rule(_ALLOWED[access] & handled, fd), 0)
    call("landlock_restrict_self", ruleset, 0)
