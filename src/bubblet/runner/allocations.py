"""Telling that a program failed because memory was refused to it, which no meter shows.

To forge the signs only changes one failure's name for another's.
"""

import re
import signal
import struct

from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.process import End
from bubblet.model import Limits
from bubblet.model.text import without_quoted_source

_CRASHES = (-signal.SIGSEGV, -signal.SIGBUS, -signal.SIGABRT)
_REPORT_BYTES = 128 << 10  # some runtimes put their report before a long trace. Java's longest fits
_LAST_WORDS = (  # of each runtime, as it dies of an allocation that it or the kernel refused
    *(b"std::bad_alloc", b"memory allocation of", b"runtime: out of memory", b"fatal error: out of memory"),
    *(b"runtime: cannot allocate memory", b"heap out of memory", b"Array buffer allocation failed"),
    *(b"failed to allocate memory", b": cannot allocate", b"not enough memory", b"Out of memory"),
    *(b"main: out of memory", b"exception Out_of_memory", b"Runtime error 203 ", b"OutOfMemoryException"),
    rb"java\.lang\.OutOfMemoryError(?!: unable to create)",  # which is how Java names the limit on threads
)
_THREAD_DEATHS = (b"Exception in thread ", b"from the UncaughtExceptionHandler in thread ")

_ELF_64, _MOST_SEGMENTS, _LOADED = b"\x7fELF\2\1", 64, 1
_ELF_HEADER = struct.Struct("<32xQ16xH")  # where the segments are listed, and how many there are
_SEGMENT = struct.Struct("<I36xQ8x")  # its kind, and its size in memory


def died_of_allocation(end: End, limits: Limits) -> bool:
    """Whether that is why it failed."""
    if end.code in _CRASHES and end.largest_allocation_bytes > limits.memory_bytes:
        return True
    return bool(end.code) and names_allocation(end.stderr[-_REPORT_BYTES:])


def gave_nothing_for_want_of_memory(end: End, job: Job) -> bool:
    """Whether a program that printed nothing was too large to load, or lost a thread to an allocation.

    The kernel answers the first with SIGSEGV. After the second, Java and Python still exit with status 0.
    """
    if end.stdout:
        return False
    if end.code == -signal.SIGSEGV:
        room_bytes = 2 * job.limits.memory_bytes + job.template.runtime.reserved_bytes
        return static_bytes(job.files.get(job.argv[0], b"")) > room_bytes
    report = end.stderr[-_REPORT_BYTES:]
    return any(words in report for words in _THREAD_DEATHS) and names_allocation(report)


def static_bytes(executable: bytes) -> int:
    """The memory that it takes to load an executable, its global arrays included. Any other file gives 0."""
    if not executable.startswith(_ELF_64) or len(executable) < _ELF_HEADER.size:
        return 0
    start, count = _ELF_HEADER.unpack_from(executable)
    table_bytes = min(count, _MOST_SEGMENTS) * _SEGMENT.size
    table = executable[start : start + table_bytes]
    segments = _SEGMENT.iter_unpack(table) if len(table) == table_bytes else ()
    return sum(size for kind, size in segments if kind == _LOADED)


def names_allocation(report: bytes) -> bool:
    """Whether this standard error has a runtime's last words about one."""
    if b"Traceback (most recent call last)" in report:  # only Python's last line is what it died of
        return report.rstrip().rpartition(b"\n")[2].partition(b":")[0].endswith(b"MemoryError")
    said = without_quoted_source(report)
    return any(re.search(words, said) for words in _LAST_WORDS)
