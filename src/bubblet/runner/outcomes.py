"""Naming what happened to a case, from the engine's account of its end."""

from collections.abc import Mapping

from bubblet.engine.policy.jobs import Job
from bubblet.engine.policy.profiles import Profile
from bubblet.engine.supervise.process import End
from bubblet.model import Case, Limits, Outcome
from bubblet.runner.allocations import died_of_allocation, lost_a_thread, was_too_large_to_load

_LIMITS = ("cpu_seconds", "wall_seconds", "memory_bytes", "processes", "output_bytes", "disk_bytes")
_OUTCOMES = {  # of the limits that end a case, the first that it hit names the outcome
    "memory_bytes": Outcome.MEMORY_LIMIT,
    "output_bytes": Outcome.OUTPUT_LIMIT,
    "cpu_seconds": Outcome.TIME_LIMIT,
    "wall_seconds": Outcome.TIME_LIMIT,
}


def case_of_job(
    end: End, job: Job, profile: Profile, files: Mapping[str, bytes], *, fitted: bool, joined: bool = False
) -> Case:
    """For a whole program. `fitted` says whether the files that were to be collected all fitted.

    One that was `joined` to another printed to that, so we cannot tell that it gave no answer.
    """
    if not fitted:
        end = end._replace(limits_hit=end.limits_hit | {"output_bytes"})
    gave_nothing = not (joined or end.stdout or any(files.values()))
    starved = (gave_nothing and lost_a_thread(end.stderr)) or was_too_large_to_load(end, job, profile)
    if starved and _ended_by_itself(end):
        end = end._replace(limits_hit=end.limits_hit | {"memory_bytes"})
    return case_of(end, job.limits, files)


def case_of(end: End, limits: Limits, files: Mapping[str, bytes] = {}) -> Case:
    hit = end.limits_hit
    if _ended_by_itself(end) and died_of_allocation(end, limits):
        hit |= {"memory_bytes"}
    outcome = Outcome.SKIPPED if end.stopped else Outcome.RUNTIME_ERROR if end.code else Outcome.OK
    return Case(
        outcome=next((named for name, named in _OUTCOMES.items() if name in hit), outcome)
        if hit
        else outcome,
        exit_code=end.code if end.code >= 0 else None,
        signal=-end.code if end.code < 0 else None,
        limits_hit=tuple(sorted(hit, key=_LIMITS.index)),
        stdout=end.stdout,
        stderr=end.stderr,
        cpu_seconds=end.cpu_seconds,
        wall_seconds=end.wall_seconds,
        memory_bytes=end.memory_bytes,
        files=dict(files),
    )


def _ended_by_itself(end: End) -> bool:
    return not (end.stopped or end.limits_hit & _OUTCOMES.keys())
