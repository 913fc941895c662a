"""Compiling groups of system calls to the programs that seccomp loads, with libseccomp.

Its Python bindings find the library with `subprocess`, which is slow, and stalls if another thread forks.
"""

import ctypes
import errno
import functools
import os
from _struct import Struct
from collections.abc import Mapping

from bubblet.engine.confine import wire
from bubblet.engine.confine.kernel import syscall
from bubblet.engine.policy.syscalls import Condition, Group
from bubblet.model.errors import HostError, SandboxError

# From seccomp.h. The lower half of an errno's or a tracer's action is a number to go with it.
_KILL, _ERRNO, _NOTIFY, _TRACE, _ALLOW = (n << 16 for n in (0x8000, 5, 0x7FC0, 0x7FF0, 0x7FFF))
_ACTIONS = {"allow": _ALLOW, "pretend": _ERRNO, "record": _NOTIFY, "emulate": _NOTIFY}
_ACTIONS |= {"trace": _TRACE, "count": _TRACE | wire.NEW_TASK, "check": _TRACE | wire.NAMES_TASK}
_FOREIGN_ARCHITECTURE, _OPTIMIZE, _AS_A_TREE = 2, 8, 2
_TESTS, _MASKED_EQUAL, _COMPARISON = {"!=": 1, "==": 4, ">=": 5}, 7, Struct("IiQQ")


def compile_filters(filters: Mapping[str, tuple[Group, ...]]) -> dict[str, bytes]:
    """A program for this architecture for each filter; empty where it has no groups."""
    return {
        name: _compile(groups, name == "allow-list") if groups else b"" for name, groups in filters.items()
    }


@functools.lru_cache(maxsize=256)  # the library's copy of each name is never freed
def name_of_call(number: int) -> str:
    name: bytes | None = _library().seccomp_syscall_resolve_num_arch(0, number)
    if name is None:
        raise SandboxError(f"libseccomp cannot name the system call {number}")
    return name.decode()


@functools.cache  # each Sandbox has a policy of its own, and they all have the same filters
def _compile(groups: tuple[Group, ...], closed: bool) -> bytes:
    library = _library()
    if not (rules := ctypes.c_void_p(library.seccomp_init(_ERRNO | errno.ENOSYS if closed else _ALLOW))):
        raise MemoryError("libseccomp could not start a filter")
    try:
        _check(library.seccomp_attr_set(rules, _FOREIGN_ARCHITECTURE, _KILL))
        if closed:
            _check(library.seccomp_attr_set(rules, _OPTIMIZE, _AS_A_TREE))
        for group in groups:
            action = _ACTIONS.get(group.action) or _ERRNO | getattr(errno, group.action)
            for call, conditions in group.rules:
                number = library.seccomp_syscall_resolve_name(call.encode())
                if number == -1 and not closed:
                    raise HostError(f"this libseccomp cannot name the call {call}; install 2.5 or later")
                if number >= 0:  # or it is not on this architecture, or unknown and so left to ENOSYS
                    tests = b"".join(map(_comparison, conditions))
                    _check(library.seccomp_rule_add_array(rules, action, number, len(conditions), tests))
        with open(syscall("memfd_create", b"filter", 1), "rb", buffering=0) as file:
            _check(library.seccomp_export_bpf(rules, file.fileno()))
            file.seek(0)
            return file.read()
    finally:
        library.seccomp_release(rules)


def _comparison(condition: Condition) -> bytes:
    if condition.mask is None:
        return _COMPARISON.pack(condition.argument, _TESTS[condition.test], condition.value, 0)
    return _COMPARISON.pack(condition.argument, _MASKED_EQUAL, condition.mask, condition.value)


def _check(result: int) -> None:
    if result:
        raise OSError(-result, f"libseccomp: {os.strerror(-result)}")


@functools.cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL("libseccomp.so.2")
    except OSError as error:
        raise HostError(f"libseccomp is missing ({error}); install the package libseccomp2") from error
    library.seccomp_init.restype = ctypes.c_void_p
    library.seccomp_syscall_resolve_num_arch.restype = ctypes.c_char_p
    return library
