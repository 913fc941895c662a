"""One host's whole policy: the settings that the core enforces, and their recital, from the same data."""

import functools
import os
import stat
from _blake2 import blake2b  # hashlib would load OpenSSL, which takes longer than a case
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from bubblet.confine.plans import Settings
from bubblet.model.errors import LanguageError
from bubblet.policy import mounts, syscalls
from bubblet.policy.bpf import compile_filters
from bubblet.policy.languages import Language
from bubblet.policy.profiles import Profile
from bubblet.policy.rlimits import tmpfs_options
from bubblet.policy.toolchains import Toolchain, find_toolchain

FIRST_UID, _UIDS = 0x7000_0000, 0x0FFE_0000  # a range that systemd leaves unused
_NAMESPACE_UID = 1000


class Template(NamedTuple):
    """What a fork server is for. Cases with equal templates can share one."""

    language: str
    warm: bool = False
    preload: tuple[str, ...] = ()
    modules: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Enclosure:
    """What a long-lived, recorded sandbox has besides."""

    paths: Mapping[str, str] = field(default_factory=dict)
    planted: Mapping[str, bytes] = field(default_factory=dict)
    workspace_bytes: int = 0
    preload: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Policy:
    """The reachable set under one profile."""

    profile: Profile
    languages: Mapping[str, Language]
    python: Toolchain
    user_namespace: bool
    landlock_abi: int
    enclosure: Enclosure | None = None
    cores: tuple[int, ...] = field(default_factory=lambda: tuple(sorted(os.sched_getaffinity(0))))
    _toolchains: dict[str, Toolchain] = field(default_factory=dict)

    @functools.cached_property
    def own_uids(self) -> bool:
        """Whether cases run under a uid that is not the operator's."""
        return self.profile.namespaces and not self.user_namespace

    @functools.cached_property
    def keeps_workspace(self) -> bool:
        """Whether the fork server holds files that must last, so that it cannot be replaced."""
        return bool(self.enclosure and self.enclosure.workspace_bytes)

    def toolchain(self, name: str) -> Toolchain:
        """The language's toolchain, or a LanguageError that says why it cannot run here."""
        if name not in self._toolchains:
            if name not in self.languages:
                raise LanguageError(f"unknown language {name!r}; choose from {', '.join(self.languages)}")
            if name != "python" and not self.profile.namespaces:
                raise LanguageError(
                    f"{name} needs processes, threads or files, which the {self.profile.name} profile cannot "
                    "bound; `bubblet audit` says what would unlock it"
                )
            toolchain = self.python if name == "python" else find_toolchain(self.languages[name])
            for path in self._view(toolchain).paths if self.own_uids else ():
                if os.path.isdir(path) and not os.stat(path).st_mode & stat.S_IXOTH:
                    raise LanguageError(
                        f"cases run as a user who cannot read {path}; run: chmod -R o+rX {path}"
                    )
            self._toolchains[name] = toolchain
        return self._toolchains[name]

    def settings(self, template: Template, keeper: int, scratch: str, core: int) -> Settings:
        """A fork server's settings. `scratch` is a folder of the host's only where there are no mounts."""
        toolchain = self.toolchain(template.language)
        view = self._view(toolchain)
        paths = {path: "read" if os.path.isdir(path) else "read-file" for path in view.paths}
        paths |= dict.fromkeys(mounts.DEVICES, "device")
        root, scratch_links, scratch_folders = None, dict[str, str](), [f"{scratch}/work"]
        if self.profile.namespaces:
            planted = self.enclosure.planted if self.enclosure else {}
            root, scratch_links = mounts.root_of(view, planted, counted_memory=self.profile.cgroups)
            scratch_folders += (f"{scratch}/tmp", f"{scratch}/shm")
            paths |= {"/": "list", "/proc": "read", scratch: "write"} | dict.fromkeys(planted, "read-file")
            if self.enclosure and self.enclosure.workspace_bytes:
                root["volumes"][mounts.WORKSPACE] = tmpfs_options(self.enclosure.workspace_bytes, [])
                paths[mounts.WORKSPACE] = "write"
        else:
            paths[scratch] = "read"
            paths["/dev/zero"] = (
                "read-file"  # open for writing, it could be mapped as memory that nothing counts
            )
        programs = self._programs
        return Settings(
            root=root,
            user=_own_uid(keeper) if self.own_uids else _NAMESPACE_UID,
            user_namespace=self.user_namespace,
            filters=[programs["guards"], programs["allow-list"]],
            lock_filter=programs["locks"],
            case_filter=programs["case"],
            record_filter=programs["record"],
            landlock_abi=self.landlock_abi,
            paths=paths,
            scratch=scratch,
            scratch_folders=[os.fsencode(folder) for folder in scratch_folders],
            scratch_links=list(scratch_links.items()),
            environment=self._environment(toolchain, scratch),
            python=toolchain.programs[toolchain.language.run[0]] if template.warm else None,
            script=f"{scratch}/work/{toolchain.language.source_name}",
            core=core,
            cores=list(self.cores),
            modules=dict(template.modules),
            preload=[*template.preload, *(self.enclosure.preload if self.enclosure else ())],
        )

    @functools.cached_property
    def digest(self) -> str:
        """Changes with the profile, a filter, a language's declaration or what Python can see."""
        enclosure = self.enclosure and (sorted(self.enclosure.paths), sorted(self.enclosure.planted))
        declared = (
            (self.profile.name, self.profile.open_files, self.user_namespace, self.landlock_abi),
            self._programs,
            [vars(language) for language in self.languages.values()],
            (sorted(self.python.paths), self.python.environment, mounts.DEVICES, enclosure),
        )
        return blake2b(ascii(declared).encode(), digest_size=8).hexdigest()

    def describe(self) -> dict[str, Any]:
        """The reachable set as JSON. It looks for every language's toolchain."""
        toolchains = {}
        for name in self.languages:
            try:
                toolchains[name] = self.toolchain(name)
            except LanguageError:
                continue
        return {
            "digest": self.digest,
            "profile": self.profile.name,
            "mechanisms": {item: self._mechanism(text) for item, text in self.profile.mechanisms.items()},
            "identity": self._identity(),
            "landlock_abi": self.landlock_abi,
            "open_files": self.profile.open_files,
            "environment": {name: self._environment(t, mounts.SCRATCH) for name, t in toolchains.items()},
            "mounts": {name: self._mounts(toolchain) for name, toolchain in toolchains.items()},
            "syscalls": [
                {
                    "filter": name,
                    "action": group.action,
                    "reason": group.reason,
                    "calls": [
                        f"{call}({', '.join(map(str, tests))})" if tests else call
                        for call, tests in group.rules
                    ],
                }
                for name, groups in self._filters.items()
                for group in groups
            ],
        }

    @functools.cached_property
    def _filters(self) -> dict[str, tuple[syscalls.Group, ...]]:
        return syscalls.filters(self.profile, recorded=self.enclosure is not None)

    @functools.cached_property
    def _programs(self) -> dict[str, bytes]:
        return compile_filters(self._filters)

    def _view(self, toolchain: Toolchain) -> mounts.View:
        return mounts.view_of({**toolchain.paths, **(self.enclosure.paths if self.enclosure else {})})

    def _environment(self, toolchain: Toolchain, scratch: str) -> dict[str, str]:
        return {"HOME": f"{scratch}/work", "LANG": "C.UTF-8", "USER": "bubblet", **toolchain.environment}

    def _mechanism(self, text: str) -> str:
        if self.enclosure:
            text = text.replace("refuses IP sockets", "refuses IP connections").replace(
                "IP and vsock", "vsock"
            )
        return text if self.landlock_abi else text.replace("; Landlock", "")

    def _identity(self) -> str:
        if self.own_uids:
            who = f"a uid and gid of each sandbox's own, from {FIRST_UID}"
        elif self.user_namespace:
            who = f"the operator's uid, seen as {_NAMESPACE_UID} in a user namespace of each sandbox's own"
        else:
            who = "the operator's uid"
        return f"{who}; no capabilities, and no way to gain any"

    def _mounts(self, toolchain: Toolchain) -> list[dict[str, str]]:
        rows = [(path, "read", reason) for path, reason in self._view(toolchain).paths.items()]
        rows += [(path, "write", "a device that holds nothing") for path in mounts.DEVICES]
        if self.profile.namespaces:
            rows.append(("/proc", "read", "the case's own processes"))
            rows.append((mounts.SCRATCH, "write", "the case's own scratch, with /tmp and /dev/shm"))
        if self.enclosure:
            rows += [(path, "read", "planted") for path in self.enclosure.planted]
            if self.enclosure.workspace_bytes:
                rows.append((mounts.WORKSPACE, "write", "the sandbox's own workspace"))
        return [{"path": path, "access": access, "reason": reason} for path, access, reason in rows]


def _own_uid(keeper: int) -> int:
    """Unique while that process lives. Containers repeat pids, so each starts elsewhere in the range."""
    start = os.stat("/proc/self/ns/pid").st_ino * 2_654_435_761
    return FIRST_UID + (start + keeper) % _UIDS
