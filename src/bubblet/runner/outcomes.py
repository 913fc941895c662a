"""Naming what happened to a case, from the engine's account of its end."""

import signal
from collections.abc import Mapping

from bubblet.engine.supervise.process import End
from bubblet.model import Case, Limits, Outcome

_LIMITS = ("cpu_seconds", "wall_seconds", "memory_bytes", "processes", "output_bytes", "disk_bytes")
_OUTCOMES = {  # of the limits that end a case, the first that it hit names the outcome
    "memory_bytes": Outcome.MEMORY_LIMIT,
    "output_bytes": Outcome.OUTPUT_LIMIT,
    "cpu_seconds": Outcome.TIME_LIMIT,
    "wall_seconds": Outcome.TIME_LIMIT,
}
_CRASHES = (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT)

# How runtimes report an allocation that they or the kernel refused, as they die of it. To forge one only
# changes one failure's name for another's.
_REFUSED_ALLOCATION = (
    *(b"std::bad_alloc", b"memory allocation of", b"runtime: out of memory", b"fatal error: out of memory"),
    *(b"runtime: cannot allocate memory", b"heap out of memory", b"Array buffer allocation failed"),
    *(b"OutOfMemoryError: Java heap", b"OutOfMemoryError: Requested array", b"OutOfMemoryException"),
    *(b"failed to allocate memory", b": cannot allocate", b"not enough memory", b"Out of memory"),
    *(b"main: out of memory", b"exception Out_of_memory", b"Runtime error 203 "),
)
_REPORT_BYTES = 16 << 10  # some runtimes put their report before a long trace


def case_of(end: End, limits: Limits, files: Mapping[str, bytes] = {}, *, fitted: bool = True) -> Case:
    """`fitted` says whether the files that were to be collected all fitted."""
    hit = end.limits_hit if fitted else end.limits_hit | {"output_bytes"}
    if end.code and not (end.stopped or hit & _OUTCOMES.keys()) and _died_of_allocation(end, limits):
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


def _died_of_allocation(end: End, limits: Limits) -> bool:
    if end.code in _CRASHES and end.largest_allocation_bytes > limits.memory_bytes:
        return True
    report = end.stderr[-_REPORT_BYTES:]
    if b"Traceback (most recent call last)" in report:  # only Python's last line is what it died of
        return report.rstrip().rpartition(b"\n")[2].partition(b":")[0].endswith(b"MemoryError")
    return any(words in report for words in _REFUSED_ALLOCATION)
