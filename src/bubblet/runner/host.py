"""Finding by trial the most capable profile that this host can hold, and what a runner owns under it."""

import itertools
import os
import shutil
from contextlib import ExitStack

from bubblet.confine.cgroups import Cgroup, CgroupV2, remove_cgroup
from bubblet.confine.kernel import NUMBERS
from bubblet.confine.landlock import landlock_abi
from bubblet.model import Limits, Outcome
from bubblet.model.errors import HostError, InputError, SandboxError
from bubblet.policy import mounts
from bubblet.policy.languages import BUILT_IN
from bubblet.policy.policy import Enclosure, Policy
from bubblet.policy.profiles import PROFILES, Profile
from bubblet.policy.toolchains import find_python
from bubblet.runner.cell import Cell
from bubblet.runner.claims import Claim
from bubblet.runner.execution import Steering, execute
from bubblet.runner.hierarchy import CGROUP_REMEDY, find_parents
from bubblet.runner.procfs import read_text
from bubblet.runner.programs import case_job, prepare

_CAP_SYS_PTRACE = 19
_OLDEST_KERNEL = (5, 14)
_LANDLOCK_WITH_RENAMES = 2  # the first ABI refuses every rename between folders, which honest programs need
_FORK_ONCE = "import os\ntry: os.fork()\nexcept OSError: pass\nelse: print('forked')"
_NAMESPACE_REMEDY = (
    "allow user namespaces (user.max_user_namespaces; on Ubuntu 24.04, an AppArmor profile; in a container, "
    "a seccomp profile that permits them and an unmasked /proc), or run as root with CAP_SYS_ADMIN and "
    "CAP_SYS_PTRACE"
)


class Host:
    """A policy that has been seen to work here, with the cgroups or the folder that its cells live in."""

    def __init__(self, policy: Policy, passed_over: dict[str, str], cpus: float | None) -> None:
        self.policy = policy
        self.passed_over = passed_over  # each more capable profile, and what it lacked
        self.cells: list[Cell] = []
        self.cgroup_homes: dict[str, str] = {}
        self._cpus = cpus
        first = os.getpid() % len(policy.cores)  # so that several runners do not all start on one core
        self._cores = itertools.cycle(policy.cores[first:] + policy.cores[:first])
        self._numbers = itertools.count()
        self._scratch_home: str | None = None
        self._owned = ExitStack()

    def open(self) -> None:
        """Claim what the profile needs, and run a trial program under it."""
        profile = self.policy.profile
        if self.policy.landlock_abi < profile.least_landlock_abi:
            raise HostError(
                f"Landlock ABI {profile.least_landlock_abi} is missing; use Linux 6.2 or later, "
                "with landlock among its lsm= boot options"
            )
        try:
            if profile.cgroups:
                self._claim_cgroups()
            if not profile.namespaces:
                import tempfile

                self._scratch_home = self._owned.enter_context(
                    Claim(tempfile.gettempdir(), shutil.rmtree, 0o700)
                ).path
        except OSError as error:
            remedy = CGROUP_REMEDY if profile.cgroups else "point TMPDIR at a writable folder"
            place = os.path.dirname(error.filename or "") or "any temporary folder"
            raise HostError(f"cannot write in {place} ({error.strerror}); {remedy}") from error
        if self.policy.own_uids and not _has_capability(_CAP_SYS_PTRACE):
            raise HostError(
                f"without CAP_SYS_PTRACE, root cannot see a case's processes; {_NAMESPACE_REMEDY}"
            )
        try:
            trial = prepare(self.policy, _FORK_ONCE if self.policy.user_namespace else "", "python")
            job = case_job(self.policy, trial, Limits(cpu_seconds=60, processes=1))
            (case,) = execute([self.new_cell()], [(job, b"")], Steering())
            if case.stdout:
                raise HostError("RLIMIT_NPROC does not bind the host's root under any name; use another user")
            if case.outcome != Outcome.OK:
                raise SandboxError(f"a trial Python program ended in {case.outcome}: {case.stderr[-300:]!r}")
        except SandboxError as error:
            raise HostError(f"{error}; {_NAMESPACE_REMEDY}" if profile.namespaces else str(error)) from error

    def new_cell(self, beside: Cell | None = None) -> Cell:
        """A cell on the next core, or on the core of another."""
        core = beside.core if beside else next(self._cores)
        scratch = mounts.SCRATCH
        if self._scratch_home:
            scratch = f"{self._scratch_home}/{os.urandom(8).hex()}"  # Landlock hides listings, not names
            os.mkdir(scratch)
        cell = Cell(self.policy, scratch, core, self._new_cgroup if self.cgroup_homes else None)
        self.cells.append(cell)
        return cell

    def close(self) -> None:
        with self._owned:
            for cell in self.cells:
                cell.hang_up()  # all at once, so that they end side by side
                self._owned.callback(cell.close)
            self.cells = []

    def _claim_cgroups(self) -> None:
        self._kind, parents = find_parents()
        claims = {
            p: self._owned.enter_context(Claim(p, remove_cgroup)) for p in dict.fromkeys(parents.values())
        }
        self.cgroup_homes = {controller: claims[parent].path for controller, parent in parents.items()}
        if self._kind is CgroupV2:
            with open(f"{self.cgroup_homes['memory']}/cgroup.subtree_control", "w") as control:
                control.write(" ".join(f"+{controller}" for controller in parents))

    def _new_cgroup(self) -> Cgroup:
        number = next(self._numbers)
        return self._kind({name: f"{home}/{number}" for name, home in self.cgroup_homes.items()}, self._cpus)


def open_host(
    *,
    profile: str | None = None,
    python: str | os.PathLike[str] | None = None,
    languages: str | os.PathLike[str] | None = None,
    enclosure: Enclosure | None = None,
    cpus: float | None = None,
) -> Host:
    """The first profile that works, or the one named. A HostError says what each lacked, and the remedy."""
    candidates = _candidates(profile, enclosure)
    declared = {language.name: language for language in BUILT_IN}
    if languages is not None:
        from bubblet.policy.declarations import read_languages

        declared = read_languages(languages, declared)
    toolchain = find_python(declared["python"], None if python is None else os.fspath(python))
    _check_kernel()
    abi = landlock_abi()
    abi *= abi >= _LANDLOCK_WITH_RENAMES
    passed_over: dict[str, str] = {}
    for candidate in candidates:
        user_namespace = candidate.namespaces and not _is_host_root()
        host = Host(Policy(candidate, declared, toolchain, user_namespace, abi, enclosure), passed_over, cpus)
        try:
            host.open()
            return host
        except BaseException as error:
            host.close()
            if not isinstance(error, HostError):
                raise
            passed_over[candidate.name] = str(error)
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in passed_over.items())
    raise HostError(f"this host cannot confine programs, so none will run:{reasons}")


def _candidates(name: str | None, enclosure: Enclosure | None) -> list[Profile]:
    if name is None:
        return [profile for profile in PROFILES.values() if profile.namespaces or not enclosure]
    if name not in PROFILES:
        raise InputError(f"unknown profile {name!r}; choose from {', '.join(PROFILES)}")
    return [PROFILES[name]]


def _check_kernel() -> None:
    host = os.uname()
    if host.machine not in NUMBERS:
        raise HostError(f"bubblet confines on {' and '.join(NUMBERS)}, not on {host.machine}")
    version = tuple(
        int("".join(itertools.takewhile(str.isdigit, part))) for part in host.release.split(".")[:2]
    )
    if version < _OLDEST_KERNEL:
        raise HostError(f"bubblet needs Linux 5.14 or later, not {host.release}")


def _is_host_root() -> bool:
    """Whether we are root with every uid to give, and not merely root of a user namespace."""
    mapping = "/proc/self/uid_map"
    return os.geteuid() == 0 and (not os.path.exists(mapping) or read_text(mapping).split()[:2] == ["0", "0"])


def _has_capability(number: int) -> bool:
    effective = read_text("/proc/self/status").partition("\nCapEff:")[2].split()[0]
    return bool(int(effective, 16) >> number & 1)
