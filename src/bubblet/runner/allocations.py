"""Telling that a program failed because memory was refused to it, which no meter shows.

A program that forges the signs can only harm itself.
"""

import os
import re
import resource
import signal
import struct

from bubblet.engine.policy.jobs import Job
from bubblet.engine.policy.profiles import Profile
from bubblet.engine.policy.rlimits import rlimits
from bubblet.engine.supervise.process import End
from bubblet.model import Limits
from bubblet.model.text import without_quoted_source

_CRASHES = (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT)
_REPORT_BYTES = 16 << 10  # some runtimes put their report before a long trace
_LAST_WORDS = (  # of each runtime, as it dies of an allocation that it or the kernel refused
    *(b"std::bad_alloc", b"memory allocation of", b"runtime: out of memory", b"fatal error: out of memory"),
    *(b"runtime: cannot allocate memory", b"heap out of memory", b"Array buffer allocation failed"),
    *(b"OutOfMemoryError: Java heap", b"OutOfMemoryError: Requested array", b"OutOfMemoryException"),
    *(b"failed to allocate memory", b": cannot allocate", b"not enough memory", b"Out of memory"),
    *(b"main: out of memory", b"exception Out_of_memory", b"Runtime error 203 "),
)
_THREAD_REPORT_BYTES = 128 << 10  # Java's longest stack fits
_THREAD_DEATHS = (
    rb'(?m)^Exception in thread "[^"\n]*" java\.lang\.OutOfMemoryError: '
    rb"(?:Java heap|Requested array|Required (?:array )?length|Cannot reserve|Direct buffer)",
    rb"(?m)^Exception: java\.lang\.OutOfMemoryError thrown from",  # it had no room to say more
    rb"(?m)^Exception in thread .*\nTraceback .*\n(?> .*\n)++(?:numpy\.[\w.]*_Array)?MemoryError\b",
)

_ELF_64, _MOST_SEGMENTS, _LOADED = b"\x7fELF\2\1", 64, 1
_ELF_HEADER = struct.Struct("<32xQ16xH")  # where the segments are listed, and how many there are
_SEGMENT = struct.Struct("<I36xQ8x")  # its kind, and its size in memory


def died_of_allocation(end: End, limits: Limits) -> bool:
    """Whether that is why it failed."""
    if end.code in _CRASHES and end.largest_allocation_bytes > limits.memory_bytes:
        return True
    return bool(end.code) and names_allocation(end.stderr)


def names_allocation(stderr: bytes) -> bool:
    """Whether a runtime's last words are of one."""
    report = stderr[-_REPORT_BYTES:]
    if b"Traceback (most recent call last)" in report:  # only Python's last line is what it died of
        return report.rstrip().rpartition(b"\n")[2].partition(b":")[0].endswith(b"MemoryError")
    said = without_quoted_source(report)
    return any(words in said for words in _LAST_WORDS) or lost_a_thread(stderr)


def lost_a_thread(stderr: bytes) -> bool:
    """Whether one of Java's or Python's died of an allocation. Only the main one's death sets the status."""
    report = stderr[-_THREAD_REPORT_BYTES:]
    return b"MemoryError" in report and any(re.search(death, report) for death in _THREAD_DEATHS)


def was_too_large_to_load(end: End, job: Job, profile: Profile) -> bool:
    """The kernel answers with SIGSEGV an executable that exceeds its address space or the host's memory."""
    if end.code != -signal.SIGSEGV:
        return False
    reserved_bytes = job.template.runtime.reserved_bytes
    given = rlimits(job.limits, profile, reserved_bytes=reserved_bytes, planted_bytes=0, our_processes=0)
    ceilings = [soft for which, soft, _ in given if which == resource.RLIMIT_AS]
    ceilings.append(os.sysconf("SC_PHYS_PAGES") * resource.getpagesize())
    return static_bytes(job.files.get(job.argv[0], b"")) > min(ceilings)


def static_bytes(executable: bytes) -> int:
    """The memory that it takes to load an executable, its global arrays included. Any other file gives 0."""
    if not executable.startswith(_ELF_64) or len(executable) < _ELF_HEADER.size:
        return 0
    start, count = _ELF_HEADER.unpack_from(executable)
    table_bytes = min(count, _MOST_SEGMENTS) * _SEGMENT.size
    table = executable[start : start + table_bytes]
    segments = _SEGMENT.iter_unpack(table) if len(table) == table_bytes else ()
    return sum(size for kind, size in segments if kind == _LOADED)
