"""Compiling groups of system calls to the programs that seccomp loads. Numbers come from libseccomp."""

import errno
import functools
from collections.abc import Mapping

from bubblet.engine.confine import wire
from bubblet.engine.confine.kernel import syscall
from bubblet.engine.policy.syscalls import Group
from bubblet.model.errors import HostError

_BINARY_TREE = 2


def compile_filters(filters: Mapping[str, tuple[Group, ...]]) -> dict[str, bytes]:
    """A program for this architecture for each filter; empty where it has no groups."""
    return dict(_compile(tuple(filters.items())))


@functools.cache  # each Sandbox has a policy of its own, and they all have the same filters
def _compile(filters: tuple[tuple[str, tuple[Group, ...]], ...]) -> dict[str, bytes]:
    try:
        import pyseccomp as seccomp
    except (OSError, RuntimeError) as error:
        raise HostError(f"libseccomp is missing ({error}); install the package libseccomp2") from error

    actions = {"allow": seccomp.ALLOW, "pretend": seccomp.ERRNO(0), "trace": seccomp.TRACE(0)}
    actions |= {"count": seccomp.TRACE(wire.NEW_TASK), "check": seccomp.TRACE(wire.NAMES_TASK)}
    actions |= {"record": seccomp.NOTIFY, "emulate": seccomp.NOTIFY}
    comparisons = {"==": seccomp.EQ, "!=": seccomp.NE, ">=": seccomp.GE}
    programs = {name: b"" for name, _ in filters}
    for name, groups in filters:
        if not groups:
            continue
        closed = name == "allow-list"
        compiled = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS) if closed else seccomp.ALLOW)
        compiled.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.KILL_PROCESS)
        if closed:
            compiled.set_attr(seccomp.Attr.CTL_OPTIMIZE, _BINARY_TREE)
        for group in groups:
            action = actions.get(group.action) or seccomp.ERRNO(getattr(errno, group.action))
            for call, conditions in group.rules:
                number = seccomp.resolve_syscall(seccomp.Arch.NATIVE, call)
                if number == -1 and not closed:
                    raise HostError(f"this libseccomp cannot name the call {call}; install 2.5 or later")
                if number < 0:
                    continue  # not on this architecture, or unknown and so left to ENOSYS
                tests = [
                    seccomp.Arg(c.argument, comparisons[c.test], c.value)
                    if c.mask is None
                    else seccomp.Arg(c.argument, seccomp.MASKED_EQ, c.mask, c.value)
                    for c in conditions
                ]
                compiled.add_rule(action, number, *tests)
        with open(syscall("memfd_create", b"filter", 1), "rb+", buffering=0) as file:
            compiled.export_bpf(file)
            file.seek(0)
            programs[name] = file.read()
    return programs
