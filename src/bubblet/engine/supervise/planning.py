"""A job as the sealed file that a case reads after the fork: its plan, then its files."""

import marshal
import os

from bubblet.engine.confine.kernel import RLIMIT
from bubblet.engine.confine.plans import Plan
from bubblet.engine.host.descriptors import Descriptors, memory_file, sealed_file
from bubblet.engine.policy.jobs import Job, Place
from bubblet.engine.policy.policy import Policy
from bubblet.engine.policy.rlimits import Room, rlimits, room_for

_OUR_PROCESSES = 3  # a keeper, the server and the init, where they have the cases' uid too
_PLAIN_MARSHAL = 2  # later versions intern strings, which makes the case copy pages of that table


class PlanFile:
    """Keeps the last job's files, since the cases of a submission mostly share them."""

    def __init__(self, policy: Policy, place: Place) -> None:
        self._policy, self._place = policy, place
        self.forked_servers = 0  # each is one more process of ours under the cases' uid
        self._last: tuple[Job, bool] | None = None
        self._fds = Descriptors()

    def descriptors(self, job: Job, *, recorded: bool) -> list[int]:
        """The plan and, if the job shares its bytecode, the file for that. Good until the next call."""
        if self._last != (job, recorded):
            self.close()
            plan = marshal.dumps(self._plan(job, recorded), _PLAIN_MARSHAL)  # type: ignore[arg-type]
            self._fds.add(sealed_file([marshal.dumps(len(plan)) + plan, *job.files.values()]))
            if job.shares_bytecode:
                self._fds.add(memory_file())
            self._last = job, recorded
        return self._fds

    def close(self) -> None:
        self._last = None
        self._fds.close()

    def _plan(self, job: Job, recorded: bool) -> Plan:
        policy, work = self._policy, self._place.own_folder
        tmp = "/tmp" if policy.own_root else f"{self._place.scratch}/tmp"
        sizes = [len(content) for content in job.files.values()]
        limits = rlimits(
            job.limits,
            policy.profile,
            reserved_bytes=job.template.runtime.reserved_bytes,
            planted_bytes=sum(sizes),
            our_processes=_OUR_PROCESSES + self.forked_servers
            if policy.user_namespace or job.template.python
            else 0,
        )
        return Plan(
            argv=[*(word.replace("{folder}", work).replace("{tmp}", tmp) for word in job.argv), *job.args],
            shares_bytecode=job.shares_bytecode,
            folder=os.fsencode(self._place.working_folder),
            files=[
                (os.fsencode(f"{work}/{path}"), size) for path, size in zip(job.files, sizes, strict=True)
            ],
            folders=[os.fsencode(f"{work}/{path}") for path in job.folders],
            scratch_options=scratch_room(job).tmpfs_options.encode(),
            recorded=recorded,
            loopback=job.loopback,
            rlimits=[(which, RLIMIT.pack(soft, hard)) for which, soft, hard in limits],
        )


def scratch_room(job: Job) -> Room:
    return room_for(job.limits.disk_bytes, [len(content) for content in job.files.values()], len(job.folders))
