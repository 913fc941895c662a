"""A job as the sealed file that a case reads after the fork: its plan, then its files."""

import marshal
import os

from bubblet.confine.kernel import RLIMIT
from bubblet.confine.plans import Plan
from bubblet.policy.mounts import WORKSPACE
from bubblet.policy.policy import Policy
from bubblet.policy.rlimits import rlimits, tmpfs_options
from bubblet.runner.descriptors import Descriptors, memory_file, sealed_file
from bubblet.runner.programs import Job

_PLAIN_MARSHAL = 2  # later versions intern strings, which makes the case copy pages of that table


class PlanFile:
    """Keeps the last job's files, since the cases of a submission mostly share them."""

    def __init__(self, policy: Policy, scratch: str) -> None:
        self._policy, self._work = policy, f"{scratch}/work"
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
        policy, work = self._policy, self._work
        sizes = [len(content) for content in job.files.values()]
        language = policy.languages[job.template.language]
        limits = rlimits(
            job.limits,
            policy.profile,
            language,
            user_namespace=policy.user_namespace,
            planted_bytes=sum(sizes),
        )
        return Plan(
            argv=[*(word.replace("{folder}", work) for word in job.argv), *job.args],
            shares_bytecode=job.shares_bytecode,
            folder=os.fsencode(WORKSPACE if policy.keeps_workspace else work),
            files=[
                (os.fsencode(f"{work}/{path}"), size) for path, size in zip(job.files, sizes, strict=True)
            ],
            folders=[os.fsencode(f"{work}/{path}") for path in job.folders],
            scratch_options=tmpfs_options(job.limits.disk_bytes, sizes, len(job.folders)).encode(),
            recorded=recorded,
            rlimits=[(which, RLIMIT.pack(soft, hard)) for which, soft, hard in limits],
        )
