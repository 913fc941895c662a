"""A job as the sealed file that a case gets: the system calls that confine it, then its files."""

import errno
import functools
import marshal
import os

from bubblet.engine.confine.call_list import CallList
from bubblet.engine.confine.case import confine
from bubblet.engine.confine.plans import Plan
from bubblet.engine.confine.wire import FIELDS, LARGEST_IMAGE_BYTES, RUN
from bubblet.engine.host.descriptors import Descriptors, memory_file, sealed_file
from bubblet.engine.policy import profiles
from bubblet.engine.policy.jobs import Job, Place
from bubblet.engine.policy.policy import Policy
from bubblet.engine.policy.rlimits import Room, rlimits, room_for, whole_pages
from bubblet.engine.supervise.forkserver import ForkServer, StepFailedError
from bubblet.model.errors import SandboxError

_KEPT_LISTS = 6  # of calls. To write one takes as long as the rest of a case's supervision
_OUR_PROCESSES = 3  # a keeper, the server and the init, where they have the cases' uid too
_PLAIN_MARSHAL = 2  # later versions intern strings, which makes the case copy pages of that table
# Until its exec, what a vfork plants is charged to the server's cgroup, its plan adds to the server's peak,
# and the kernel will not kill it for want of memory. So a vfork is only for jobs where none of that matters.
_SMALL_FILES_BYTES, _SMALL_IMAGE_BYTES, _AMPLE_MEMORY_BYTES = 1 << 20, 32 << 10, 64 << 20


class PlanFile:
    """Keeps the last job's files, since the cases of a submission mostly share them."""

    def __init__(self, policy: Policy, place: Place) -> None:
        self._policy, self._place = policy, place
        self.forked_servers = 0  # each is one more process of ours under the cases' uid
        self.request = b""  # the RUN message
        self.fds = Descriptors()  # the plan and, if the job shares its bytecode, the file for that
        self._last: tuple[object, ...] = ()
        self._calls, self._list_calls = CallList(0), functools.lru_cache(_KEPT_LISTS)(_list_calls)

    def write(self, job: Job, server: ForkServer, cgroups: int, streams: int, *, recorded: bool) -> None:
        """Plan for a process that is given so many cgroups and streams."""
        if self._last == (wanted := (job, server, cgroups, streams, recorded)):
            return
        self.close()
        plan = self._plan(job, server, cgroups, recorded)
        self._calls, image = self._list_calls(server, plan, streams, job.shares_bytecode)
        self.fds.add(sealed_file([image, *job.files.values()]))
        if job.shares_bytecode:
            self.fds.add(memory_file())
        is_small = len(image) <= _SMALL_IMAGE_BYTES
        if plan.loopback or not is_small:  # a loopback's calls depend on whether the host has IPv6 by now
            self._list_calls.cache_clear()
        self.request = RUN + FIELDS[RUN].pack(
            len(image), job.limits.processes, plan.borrows_memory and is_small
        )
        self._last = wanted

    def failure(self, index: int, error: int) -> StepFailedError:
        """The error for a call of the last plan that has failed."""
        notes, code = self._calls.notes, errno.errorcode.get(error, str(error))
        step, call, arguments = (
            notes[index] if 0 <= index < len(notes) else ("perform", "reading the plan", ())
        )
        paths = [f": {text!r}" for text in arguments if isinstance(text, str) and text.startswith("/")]
        message = f"step {step} failed with {code}: {call}: {os.strerror(error)}{''.join(paths[:1])}"
        return StepFailedError(message, step, code)

    def close(self) -> None:
        self._last = ()
        self.fds.close()

    def _plan(self, job: Job, server: ForkServer, cgroups: int, recorded: bool) -> Plan:
        policy, work, warm = self._policy, self._place.own_folder, job.template.python
        tmp = "/tmp" if policy.own_root else f"{self._place.scratch}/tmp"
        sizes = [len(content) for content in job.files.values()]
        sizes[-1:] = map(whole_pages, sizes[-1:])
        wanted = rlimits(
            job.limits,
            policy.profile,
            reserved_bytes=job.template.runtime.reserved_bytes,
            planted_bytes=sum(sizes),
            our_processes=_OUR_PROCESSES + self.forked_servers if policy.user_namespace or warm else 0,
        )
        return Plan(
            argv=(*(word.replace("{folder}", work).replace("{tmp}", tmp) for word in job.argv), *job.args),
            variables=job.variables,
            folder=self._place.working_folder,
            files=tuple(zip([f"{work}/{path}" for path in job.files], sizes, strict=True)),
            folders=tuple(f"{work}/{path}" for path in job.folders),
            scratch_options=scratch_room(job).tmpfs_options,
            recorded=recorded,
            loopback=job.loopback,
            rlimits=tuple(wanted),
            cgroups=cgroups,
            server_pid=server.keeper.pid,
            # The server sleeps until the exec, so it could not trace it, or kill it while it is recorded.
            borrows_memory=policy.profile.metering is profiles.CGROUP
            and not (warm or recorded)
            and sum(sizes) <= _SMALL_FILES_BYTES
            and job.limits.memory_bytes >= _AMPLE_MEMORY_BYTES,
        )


def _list_calls(
    server: ForkServer, plan: Plan, streams: int, shares_bytecode: bool
) -> tuple[CallList, bytes]:
    calls = CallList(1 + plan.cgroups + streams + shares_bytecode)
    confine(calls, server.settings, plan)
    script = list(plan.argv) if server.settings["python"] else [], streams * shares_bytecode
    image = calls.image(marshal.dumps(script, _PLAIN_MARSHAL))
    if len(image) > LARGEST_IMAGE_BYTES:
        raise SandboxError("a job has too many files or arguments")
    return calls, image


def scratch_room(job: Job) -> Room:
    return room_for(job.limits.disk_bytes, [len(content) for content in job.files.values()], len(job.folders))
