"""Finding by trial the most capable profile that this host can hold, and what a runner owns under it."""

import errno
import itertools
import os
import resource
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from bubblet.engine.confine.landlock import landlock_abi
from bubblet.engine.host import features
from bubblet.engine.host.cgroups import Cgroup, CgroupV2, remove_cgroup
from bubblet.engine.host.folders import LockedFolder, remove_tree
from bubblet.engine.host.hierarchy import CGROUP_REMEDY, find_parents
from bubblet.engine.host.native import NativeCode
from bubblet.engine.policy import mounts, profiles
from bubblet.engine.policy.jobs import Enclosure, Job, Place
from bubblet.engine.policy.policy import SERVER_CAPABILITIES, Policy
from bubblet.engine.policy.rlimits import room_for
from bubblet.engine.supervise.box import Box
from bubblet.engine.supervise.folder import FolderScratch
from bubblet.engine.supervise.forkserver import StepFailedError
from bubblet.engine.supervise.scratch import Scratch, TmpfsScratch
from bubblet.engine.supervise.watch import Watch
from bubblet.model import Limits
from bubblet.model.errors import HostError, InputError, SandboxError

Trial = Callable[[Policy, str, Limits], Job]
"""Makes the job that runs a Python source under a policy."""

_ROOT_NEEDS = (*SERVER_CAPABILITIES, "SETPCAP", "SYS_PTRACE")  # to drop the others, and to see cases
_FEWEST_DESCRIPTORS = 256
_LANDLOCK_WITH_RENAMES = 2  # the first ABI refuses every rename between folders, which honest programs need
_LANDLOCK_ALONE = 3  # before 3, any file of ours could be truncated
_FORK_ONCE = "import os\ntry: os.fork()\nexcept OSError: pass\nelse: print('forked')"
# The answers of a host that lacks or forbids something. ENOSPC is how a limit of 0 namespaces answers.
_REFUSALS = ("EPERM", "EACCES", "EROFS", "ENOSYS", "EINVAL", "ENODEV", "ENOTSUP", "EOPNOTSUPP", "SIGSYS")
_NAMESPACE_STEPS = ("enter_user_namespace", "isolate", "become_init", "give_up_host")
_NAMESPACE_REMEDY = (
    "allow user namespaces (user.max_user_namespaces; on Ubuntu 24.04, an AppArmor profile; in a container, "
    "a seccomp profile that permits them and an unmasked /proc), or run as root with CAP_SYS_ADMIN and "
    "CAP_SYS_PTRACE added to a container's usual capabilities"
)


class Engine:
    """A policy that has been seen to work here, with the cgroups or the folder that its boxes live in."""

    def __init__(self, policy: Policy, passed_over: dict[str, str], cpus: float | None) -> None:
        self.policy = policy
        self.passed_over = passed_over  # each more capable profile, and what it lacked
        self.boxes: list[Box] = []
        self.cgroup_homes: dict[str, str] = {}
        self._cpus = cpus
        first = os.getpid() % len(policy.cores)  # so that several runners do not all start on one core
        self._cores = itertools.cycle(policy.cores[first:] + policy.cores[:first])
        self.folder = ""
        self._owned = ExitStack()
        self.native = NativeCode()
        self._owned.callback(self.native.close)

    def new_box(self, beside: Box | None = None) -> Box:
        """A box on the next core. One `beside` another, which must be idle, has its core and workspace."""
        core = beside.core if beside else next(self._cores)
        lasting = self.policy.enclosure.workspace_bytes if self.policy.enclosure else 0
        if self.policy.profile.scratch is profiles.TMPFS:
            scratch: Scratch = TmpfsScratch(Place(mounts.SCRATCH, mounts.WORKSPACE if lasting else None))
        elif self.policy.profile.scratch is profiles.METERED_FOLDER:
            workspace = beside.scratch.place.workspace if beside else lasting and self._new_folder()
            scratch = FolderScratch(Place(f"{self._new_folder()}/box", workspace or None), room_for(lasting))
        else:
            scratch = Scratch(Place(f"{self._new_folder()}/box", None))
        box = Box(self.policy, scratch, core, self._new_cgroup if self.cgroup_homes else None, self.native)
        if beside and beside.holds_workspace:
            box.share_workspace(beside)
        self.boxes.append(box)
        return box

    def renew(self) -> None:
        """Keep only the first box, which must hold the workspace, and replace that with an empty one."""
        others, self.boxes = self.boxes[1:], self.boxes[:1]
        with _closing(others):
            self.boxes[0].renew_workspace()

    def close(self) -> None:
        with self._owned, _closing(self.boxes):
            self.boxes = []

    def open(self, trial: Trial) -> None:
        """Take what the profile needs, and run a trial program. HostError means that the host lacks it."""
        policy = self.policy
        if not policy.own_root and policy.landlock_abi < _LANDLOCK_ALONE:
            raise HostError(
                f"Landlock ABI {_LANDLOCK_ALONE} is missing; use Linux 6.2 or later, "
                "with landlock among its lsm= boot options"
            )
        if policy.enclosure and policy.enclosure.planted and not policy.own_root:
            raise HostError("planting files at absolute paths needs a mount namespace")
        if policy.profile.metering is profiles.CGROUP:
            self._take(self._take_cgroups, CGROUP_REMEDY)
        if policy.profile.scratch is not profiles.TMPFS:
            self._take(self._take_folder, "point TMPDIR at a writable folder")
        if policy.own_uids:
            features.require(_ROOT_NEEDS, f"the {policy.profile.name} profile")
        reads_proc = policy.enclosure or policy.profile.metering is not profiles.CGROUP
        if reads_proc and not features.has_own_proc():
            raise HostError(
                "/proc is that of another PID namespace; mount its own, as `unshare --mount-proc` does"
            )
        job = trial(policy, _FORK_ONCE if policy.user_namespace else "", Limits(cpu_seconds=60, processes=1))
        with Watch() as watch:
            process = self.new_box().start(job, watch)
            watch.run()
            end = process.end()
        if end.stdout:
            raise HostError("RLIMIT_NPROC does not bind the host's root under any name; use another user")
        if end.code:
            raise SandboxError(f"a trial Python program ended with status {end.code}: {end.stderr[-300:]!r}")

    def _take(self, take: Callable[[], None], remedy: str) -> None:
        try:
            take()
        except OSError as error:
            if errno.errorcode.get(error.errno or 0) not in (*_REFUSALS, "ENOENT"):
                raise SandboxError(str(error)) from error
            place = os.path.dirname(error.filename or "") or "any temporary folder"
            raise HostError(f"cannot write in {place} ({error.strerror}); {remedy}") from error

    def _take_folder(self) -> None:
        import tempfile

        self.folder = self._owned.enter_context(LockedFolder(tempfile.gettempdir(), remove_tree, 0o700)).path

    def _new_folder(self) -> str:
        os.mkdir(path := f"{self.folder}/{os.urandom(8).hex()}")  # Landlock hides listings, not names
        return os.path.realpath(path)

    def _take_cgroups(self) -> None:
        self._kind, parents = find_parents()
        homes = {
            parent: self._owned.enter_context(LockedFolder(parent, remove_cgroup)).path
            for parent in dict.fromkeys(parents.values())
        }
        self.cgroup_homes = {controller: homes[parent] for controller, parent in parents.items()}
        if self._kind is CgroupV2:
            with open(f"{self.cgroup_homes['memory']}/cgroup.subtree_control", "w") as control:
                control.write(" ".join(f"+{controller}" for controller in parents))

    def _new_cgroup(self) -> Cgroup:
        own = os.urandom(8).hex()  # a case can read it, and a count would tell of earlier cases
        return self._kind({name: f"{home}/{own}" for name, home in self.cgroup_homes.items()}, self._cpus)


@contextmanager
def _closing(boxes: list[Box]) -> Iterator[None]:
    with ExitStack() as closing:
        for box in reversed(boxes):  # so that each is closed before any that was forked from it
            box.hang_up()  # all at once, so that they end side by side
            closing.callback(box.close)
        yield


def open_engine(
    trial: Trial, *, profile: str | None = None, enclosure: Enclosure | None = None, cpus: float | None = None
) -> Engine:
    """The first profile that works, or the one named. A HostError says what each lacked, and the remedy.

    A profile is passed over only for what the host lacks. Any other failure stops the search.
    """
    candidates = _candidates(profile, enclosure)
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < _FEWEST_DESCRIPTORS:
        raise HostError(f"bubblet needs {_FEWEST_DESCRIPTORS} open files or more; raise `ulimit -n`")
    passed_over: dict[str, str] = {}
    try:
        features.check_kernel()
        abi = landlock_abi()
        abi *= abi >= _LANDLOCK_WITH_RENAMES
        for candidate in candidates:
            user_namespace = candidate.view is profiles.OWN_ROOT and not features.is_host_root()
            try:
                return _open(Policy(candidate, user_namespace, abi, enclosure), trial, passed_over, cpus)
            except HostError as error:
                passed_over[candidate.name] = str(error)
    except (SandboxError, OSError) as error:
        raise HostError(f"could not start a sandbox, and did not try weaker walls: {error}") from error
    reasons = "".join(f"\n  {name}: {reason}" for name, reason in passed_over.items())
    raise HostError(f"this host cannot confine programs, so none will run:{reasons}")


def _open(policy: Policy, trial: Trial, passed_over: dict[str, str], cpus: float | None) -> Engine:
    engine = Engine(policy, passed_over, cpus)
    try:
        engine.open(trial)
        return engine
    except BaseException as error:
        engine.close()
        if not isinstance(error, StepFailedError):
            raise
        if other := _doing_without(policy, error):
            return _open(other, trial, passed_over, cpus)
        if not _is_refusal(error):
            raise
        remedy = features.FILTER_REMEDY if error.code == "SIGSYS" else _NAMESPACE_REMEDY * policy.own_root
        raise HostError(f"{error}; {remedy}" if remedy else str(error)) from error


def _doing_without(policy: Policy, error: StepFailedError) -> Policy | None:
    """The same profile less something that it can spare, if the host has refused just that."""
    # Early releases of Linux 5.15 let only the host's root join a cgroup v2 that root has opened.
    if error.step in ("give_up_host", "join_cgroups") and _is_refusal(error) and policy.warm:
        return replace(policy, warm=False)
    if error.step == "filter_syscalls" and error.code == "EBUSY" and policy.listens:
        needed = policy.enclosure or policy.profile.scratch is profiles.METERED_FOLDER
        return None if needed else replace(policy, listens=False)
    if error.step == "trace" and _is_refusal(error) and policy.own_root:
        return replace(policy, profile=policy.profile._replace(metering=profiles.PROC))
    return None


def _is_refusal(error: StepFailedError) -> bool:
    if error.code == "ENOSPC" and error.step in _NAMESPACE_STEPS:
        limits = [f"/proc/sys/user/max_{kind}_namespaces" for kind in ("user", "net", "mnt", "pid", "uts")]
        return any(int(features.read_text(path)) == 0 for path in limits)
    return error.code in _REFUSALS or (error.step, error.code) == ("filter_syscalls", "EBUSY")


def _candidates(name: str | None, enclosure: Enclosure | None) -> list[profiles.Profile]:
    if name is None:
        usable = profiles.PROFILES.values()
        return [each for each in usable if not (enclosure and each.scratch is profiles.READ_ONLY_FOLDER)]
    if name not in profiles.PROFILES:
        raise InputError(f"unknown profile {name!r}; choose from {', '.join(profiles.PROFILES)}")
    if enclosure and profiles.PROFILES[name].scratch is profiles.READ_ONLY_FOLDER:
        raise InputError(f"a Sandbox needs files to write, which the {name} profile does not give")
    return [profiles.PROFILES[name]]
