"""`python simulate.py HOST COMMAND...` runs a command as one of the weaker hosts would, on this kernel.

It works by taking things away, in a mount namespace of its own. It needs no root.
"""

import errno
import os
import sys
from dataclasses import dataclass, field

import pyseccomp as seccomp

from bubblet.engine.confine import kernel as k

USER = 61234
"""Who root becomes. Like many a container's user, it has no name."""

# What Docker's default seccomp profile refuses a container that has the default capabilities.
DOCKER = dict.fromkeys(
    """_sysctl acct add_key bpf clock_settime create_module delete_module fanotify_init finit_module fsconfig
    fsmount fsopen fspick get_kernel_syms get_mempolicy init_module io_uring_enter io_uring_register
    io_uring_setup ioperm iopl kcmp kexec_file_load kexec_load keyctl lookup_dcookie mbind migrate_pages mount
    mount_setattr move_mount move_pages nfsservctl open_by_handle_at open_tree perf_event_open personality
    pidfd_getfd pivot_root process_madvise query_module quotactl quotactl_fd reboot request_key set_mempolicy
    setdomainname sethostname setns settimeofday swapoff swapon sysfs syslog umount2 unshare uselib
    userfaultfd ustat vhangup""".split(),  # noqa: SIM905
    errno.EPERM,
) | {"clone3": errno.ENOSYS}
DOCKER_CAPABILITIES = (0, 1, 3, 4, 5, 6, 7, 8, 10, 13, 18, 27, 29, 31)
NAMESPACE_FLAGS = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
AF_VSOCK = 40


@dataclass(frozen=True)
class Host:
    """On every one, cgroups are read-only."""

    root: bool = False
    masked_proc: bool = False
    refused: dict[str, int] = field(default_factory=dict)

    @property
    def needs_landlock(self):
        """Whether it has no namespaces, and so can confine only if this kernel has Landlock."""
        return (self.masked_proc or "mount" in self.refused) and "landlock_create_ruleset" not in self.refused


HOSTS = {
    "cluster": Host(),
    "no-landlock": Host(refused={"landlock_create_ruleset": errno.ENOSYS}),
    "docker": Host(masked_proc=True, refused=DOCKER),
    "docker-root": Host(root=True, masked_proc=True, refused=DOCKER),
    "no-ptrace": Host(masked_proc=True, refused=DOCKER | {"ptrace": errno.EPERM}),
    "pod": Host(masked_proc=True),
    "pod-root": Host(root=True, masked_proc=True),
    # AppArmor lets the namespace be made, and then refuses the use of its capabilities.
    "ubuntu": Host(refused={"mount": errno.EACCES, "sethostname": errno.EPERM}),
    "nothing": Host(masked_proc=True, refused=DOCKER | {"landlock_create_ruleset": errno.ENOSYS}),
}


def become(host, lent=()):
    """`lent` has pairs of a folder that the user could not reach, and where to show it."""
    privileged = os.geteuid() == 0
    if not privileged:
        enter_user_namespace(0 if host.root else os.geteuid())
    k.unshare(k.CLONE_NEWNS)
    k.mount(b"", b"/", b"", k.MS_REC | k.MS_PRIVATE)
    k.restrict_mounts(b"/sys/fs/cgroup", k.MOUNT_ATTR_RDONLY, recursive=True)
    for places in lent:
        k.mount(*map(os.fsencode, places), b"", k.MS_BIND)
    if host.masked_proc:
        k.mount(b"/proc/sys", b"/proc/sys", b"", k.MS_BIND | k.MS_REC)
        k.restrict_mounts(b"/proc/sys", k.MOUNT_ATTR_RDONLY, recursive=True)
    if host.refused:
        refuse(host.refused)
    if host.root:
        with open("/proc/sys/kernel/cap_last_cap") as last:
            for capability in set(range(int(last.read()) + 1)).difference(DOCKER_CAPABILITIES):
                k.prctl(k.PR_CAPBSET_DROP, capability)
    elif privileged:
        os.setgroups(())
        os.setgid(USER)
        os.setuid(USER)


def enter_user_namespace(user):
    maps = {"setgroups": "deny", "uid_map": f"{user} {os.geteuid()} 1", "gid_map": f"{user} {os.getegid()} 1"}
    k.unshare(k.CLONE_NEWUSER)
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def refuse(calls):
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.set_attr(seccomp.Attr.CTL_NNP, 0)  # as in Docker, so that bubblet has to set it for itself
    for name, number in calls.items():
        rules.add_rule(seccomp.ERRNO(number), name)
    if "unshare" in calls:
        for flag in NAMESPACE_FLAGS:
            rules.add_rule(seccomp.ERRNO(errno.EPERM), "clone", seccomp.Arg(0, seccomp.MASKED_EQ, flag, flag))
        rules.add_rule(seccomp.ERRNO(errno.EPERM), "socket", seccomp.Arg(0, seccomp.EQ, AF_VSOCK))
    rules.load()


if __name__ == "__main__":
    become(HOSTS[sys.argv[1]])
    os.execv(sys.argv[2], sys.argv[2:])
