"""Landlock: a second wall behind the mounts, and the only one on a host with no namespaces."""

from __future__ import annotations

import errno
import os
from _struct import Struct, pack

from .kernel import syscall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .plans import Rules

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


def rules_of(abi: int, paths: dict[str, str], fresh: tuple[str, ...] = ()) -> Rules | None:
    """The allow-list. What all cases share is opened here, once. Each mounts its own `fresh` paths."""
    if not abi:
        return None
    handled = (1 << _FILE_RIGHTS[min(abi, len(_FILE_RIGHTS) - 1)]) - 1
    network, scopes = _TCP_BIND_AND_CONNECT * (abi >= 4), _ABSTRACT_SOCKETS_AND_SIGNALS * (abi >= 6)
    rights = {path: _ALLOWED[access] & handled for path, access in paths.items()}
    return {
        "request": pack("3Q", handled, network, scopes),
        "loopback_request": pack("3Q", handled, 0, scopes),
        "fresh": [(place, rights.pop(path)) for place, path in enumerate(fresh) if path in rights],
        "shared": [_rule(allowed, os.open(path, os.O_PATH)) for path, allowed in rights.items()],
    }


def restrict_paths(rules: Rules | None, fresh: list[int], loopback: bool = False) -> None:
    """Deny every other file and, where the ABI can, TCP and signals or sockets outside the case."""
    if rules is None:
        return
    request = rules["loopback_request"] if loopback else rules["request"]
    ruleset = syscall("landlock_create_ruleset", request, len(request), 0)
    for place, allowed in rules["fresh"]:
        syscall("landlock_add_rule", ruleset, _RULE_PATH_BENEATH, _rule(allowed, fresh[place]), 0)
    for rule in rules["shared"]:
        syscall("landlock_add_rule", ruleset, _RULE_PATH_BENEATH, rule, 0)
    syscall("landlock_restrict_self", ruleset, 0)
