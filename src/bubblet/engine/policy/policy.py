"""One host's whole policy. A fork server's settings are made from it, and so is the printed policy."""

import functools
import os
import stat
from dataclasses import dataclass, field
from typing import NamedTuple

from bubblet.engine.confine import kernel as k
from bubblet.engine.confine.plans import Root, Settings
from bubblet.engine.policy import mounts, profiles
from bubblet.engine.policy.bpf import compile_filters
from bubblet.engine.policy.jobs import Enclosure, Place, Runtime, Template
from bubblet.engine.policy.rlimits import room_for
from bubblet.engine.policy.syscalls import Group
from bubblet.model.errors import InputError, LanguageError

FIRST_UID, _UIDS = 0x7000_0000, 0x0FFE_0000  # a range that systemd leaves unused
NAMESPACE_UID = 1000
# All that a server needs: to read its interpreter, and to kill, name and mount for its cases.
SERVER_CAPABILITIES = {"DAC_OVERRIDE": 1, "KILL": 5, "SETGID": 6, "SETUID": 7, "SYS_ADMIN": 21}
CAPABILITIES = SERVER_CAPABILITIES | {"SETPCAP": 8, "NET_ADMIN": 12, "SYS_PTRACE": 19}


class Grant(NamedTuple):
    """A path that a case may use. `access` is one of Landlock's kinds in `confine.landlock`."""

    path: str
    access: str
    reason: str


@dataclass(frozen=True, eq=False)
class Policy:
    """The reachable set under one profile."""

    profile: profiles.Profile
    user_namespace: bool
    landlock_abi: int
    enclosure: Enclosure | None = None
    warm: bool = True  # whether a server can give up its power over the host, and so may run others' code
    listens: bool = True  # whether we can have the one seccomp listener that a process may have
    cores: tuple[int, ...] = field(default_factory=lambda: tuple(sorted(os.sched_getaffinity(0))))
    _programs: dict[bool, dict[str, bytes]] = field(default_factory=dict, init=False)

    @functools.cached_property
    def own_root(self) -> bool:
        return self.profile.view is profiles.OWN_ROOT

    @functools.cached_property
    def own_uids(self) -> bool:
        """Whether cases run under a uid that is not the operator's."""
        return self.own_root and not self.user_namespace

    def check(self, runtime: Runtime) -> None:
        """Raise LanguageError if cases could not use these files."""
        for path in self.view(runtime).paths:
            if self.own_uids and os.path.isdir(path) and not os.stat(path).st_mode & stat.S_IXOTH:
                raise LanguageError(f"cases run as a user who cannot read {path}; run: chmod -R o+rX {path}")

    def check_loopback(self) -> None:
        if not self.own_root:
            raise InputError(
                f"loopback needs a network namespace, which the {self.profile.name} profile lacks; "
                "`bubblet audit` says what would unlock it"
            )

    def capabilities(self, template: Template) -> list[str]:
        """What its server keeps. A warm one has them only in a user namespace of its own."""
        return [*SERVER_CAPABILITIES, *["NET_ADMIN"] * template.loopback] if self.own_root else []

    def view(self, runtime: Runtime) -> mounts.View:
        return mounts.view_of({**runtime.paths, **(self.enclosure.paths if self.enclosure else {})})

    def grants(self, view: mounts.View, place: Place) -> list[Grant]:
        """Every path that a case may use."""
        shown = view.paths.items()
        grants = [Grant(path, "read" if os.path.isdir(path) else "read-file", why) for path, why in shown]
        for path in mounts.DEVICES:
            # Open for writing, the host's /dev/zero can be mapped as memory that only a cgroup counts.
            closed = path == "/dev/zero" and not self.own_root  # `_root` has a stand-in for it
            grants.append(Grant(path, "read-file" if closed else "device", "a device that holds nothing"))
        if self.own_root:
            planted = self.enclosure.planted if self.enclosure else {}
            names = [path for path in mounts.account_files(0, "") if path not in planted]
            grants += [Grant(path, "read-file", "names for its own user and host") for path in names]
            grants += [Grant(path, "read-file", "planted") for path in planted]
            grants.append(Grant(mounts.TERMINALS, "device", "pseudo-terminals of its own"))
            grants.append(Grant(mounts.OWN_TERMINAL, "device", "whichever of those it has made its terminal"))
            grants.append(Grant("/", "list", "the folders that lead to the others"))
            grants.append(Grant("/proc", "read", "the case's own processes"))
            grants.append(Grant(place.scratch, "write", "the case's own scratch, with /tmp and /dev/shm"))
        elif self.profile.scratch is profiles.METERED_FOLDER:
            grants.append(Grant(place.scratch, "write", "the case's own scratch, with its TMPDIR"))
        else:
            grants.append(Grant(place.scratch, "read", "the case's own files"))
        if place.workspace:
            grants.append(Grant(place.workspace, "write", "the sandbox's own workspace"))
        return grants

    def environment(self, runtime: Runtime, place: Place) -> dict[str, str]:
        own = {"HOME": place.own_folder, "LANG": "C.UTF-8", "USER": "bubblet"}
        if self.profile.scratch is profiles.METERED_FOLDER:
            own["TMPDIR"] = f"{place.scratch}/tmp"
        if self.profile.metering is not profiles.CGROUP:  # or libc takes 64 MiB of RLIMIT_AS for a thread
            own["MALLOC_ARENA_MAX"] = "3"
        return own | dict(runtime.environment)

    def filters(self, *, loopback: bool = False) -> dict[str, tuple[Group, ...]]:
        recorded = self.enclosure is not None
        chosen = profiles.filters(self.profile, ip_sockets=loopback or recorded, recorded=recorded)
        return {
            name: tuple(
                group for group in groups if self.listens or group.action not in ("record", "emulate")
            )
            for name, groups in chosen.items()
        }

    def programs(self, *, loopback: bool = False) -> dict[str, bytes]:
        if loopback not in self._programs:
            self._programs[loopback] = compile_filters(self.filters(loopback=loopback))
        return self._programs[loopback]

    def settings(self, template: Template, keeper: int, place: Place, core: int) -> Settings:
        user = _own_uid(keeper) if self.own_uids else NAMESPACE_UID
        view = self.view(template.runtime)
        root, scratch_links = self._root(view, place, user) if self.own_root else (None, {})
        programs = self.programs(loopback=template.loopback)
        undisturbed = k.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV * (k.version() >= (5, 19))  # by signals
        folders = ("work", "tmp", "shm") if root else ("", "work", "tmp")
        return Settings(
            root=root,
            user=user,
            user_namespace=self.user_namespace,
            capabilities=[CAPABILITIES[name] for name in self.capabilities(template)],
            traced=self.profile.metering is profiles.TRACED_PROC,
            filters=[programs["guards"], programs["allow-list"]],
            lock_filter=programs["locks"],
            case_filter=programs["case"],
            record_filter=programs["record"],
            filter_flags=(k.SECCOMP_FILTER_FLAG_NEW_LISTENER | undisturbed) * self.listens,
            landlock_abi=self.landlock_abi,
            paths={grant.path: grant.access for grant in self.grants(view, place)},
            scratch=place.scratch,
            scratch_folders=[f"{place.scratch}/{name}" for name in folders],
            scratch_links=list(scratch_links.items()),
            environment=self.environment(template.runtime, place),
            python=template.python,
            script=f"{place.own_folder}/main.py",
            workspace=place.workspace,
            core=core,
            cores=list(self.cores),
            modules=dict(template.modules),
            preload=list(template.preload),
        )

    def _root(self, view: mounts.View, place: Place, user: int) -> tuple[Root, dict[str, str]]:
        planted = self.enclosure.planted if self.enclosure else {}
        devices = {device: device for device in (*mounts.DEVICES, mounts.OWN_TERMINAL)}
        if self.profile.metering is not profiles.CGROUP:
            devices["/dev/zero"] = "/dev/full"  # reads the same, but cannot be mapped, even without Landlock
        root, scratch_links = mounts.root_of(view, planted, devices)
        root["files"] = mounts.account_files(user, place.own_folder) | root["files"]
        if self.enclosure and place.workspace:
            root["volumes"][place.workspace] = room_for(self.enclosure.workspace_bytes).tmpfs_options
        return root, scratch_links


def _own_uid(keeper: int) -> int:
    """Unique while that process lives. Containers repeat pids, so each starts elsewhere in the range."""
    start = os.stat("/proc/self/ns/pid").st_ino * 2_654_435_761
    return FIRST_UID + (start + keeper) % _UIDS
