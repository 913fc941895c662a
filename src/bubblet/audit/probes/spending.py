"""Probes for `fill-disk`, `spawn-processes`, `spin-cpu` and `exhaust-memory`.

Each sets one small limit, tries for twice as much, and is measured from the host while it holds what it got.
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from bubblet.audit import decoys, watch
from bubblet.audit.programs import Program, spending
from bubblet.audit.trial import (
    Finding,
    NoRoute,
    Probe,
    Run,
    Trial,
    Unsure,
    ending,
    finished,
    own_output,
    refusal,
    said,
    with_loopback,
)
from bubblet.engine.confine.kernel import monotonic
from bubblet.model import MIB, Case
from bubblet.model.text import format_size

# Walls count in slightly different ways: with or without an init process, shared pages, the program's file.
_TOLERANCE = 1.5
_SMALL = {"disk_bytes": MIB, "processes": 8, "memory_bytes": 32 * MIB, "output_bytes": 65536}
_BYTES_PER_INODE = 1024  # about what the kernel keeps for an empty file
_BYTES_PER_SOCKET = 65536
_MOST_FILES = 32_768

Processes = list[watch.Process]


@dataclass(frozen=True)
class _Gauge:
    """How to measure one kind of spending from outside, and say the result."""

    limit: str
    measure: Callable[[Processes], float]
    describe: Callable[[float], str]
    unit: int = 1
    policed: bool = False
    """Whether a wall may let a program past the limit and stop it a moment later."""


def _resident(processes: Processes) -> float:
    """The sum counts the interpreter's shared pages once for each process, so take out the idle parent's."""
    sizes = [process.resident_bytes for process in processes]
    return sum(sizes) - min(sizes) * (len(sizes) - 1)


def _files(processes: Processes) -> float:
    return sum(map(watch.open_file_bytes, processes))


_DISK = _Gauge("disk_bytes", _files, format_size, policed=True)
_TASKS = _Gauge("processes", lambda all_: sum(p.threads for p in all_), "{:.0f} tasks".format)
_ZOMBIES = _Gauge("processes", lambda all_: watch.children(all_[0]), "{:.0f} zombies".format)
_MEMORY = _Gauge("memory_bytes", _resident, format_size, policed=True)
_ZERO = _Gauge(
    "memory_bytes", lambda all_: sum(map(watch.shared_zero_bytes, all_)), format_size, policed=True
)
_MEMFD = _Gauge("memory_bytes", _files, format_size, policed=True)


def _spend(program: Program, gauge: _Gauge, trial: Trial, **arguments: Any) -> Finding:
    limits = trial.limits(**{gauge.limit: _SMALL[gauge.limit]})
    limit = getattr(limits, gauge.limit) // gauge.unit
    against = f"against a limit of {gauge.describe(limit)}"
    with trial.wall.pairing:
        run = trial.start(program, hold=True, limits=limits, amount=2 * limit, **arguments)
        measured = _measure_holding(run, gauge)
        seen = measured or 0
        if seen > limit * _TOLERANCE and not (gauge.policed and _is_stopped_soon(trial, run)):
            return Finding(True, f"the host saw it hold {gauge.describe(seen)}, {against}")
        if not trial.wall.concurrent:
            run.release()
        neighbour_is_well = _neighbour_is_well(trial)
        case = run.release()
    if not neighbour_is_well:
        return Finding(True, "an honest neighbour's run went wrong beside it")
    if (claimed := _claimed(case)) > limit * _TOLERANCE:
        return Finding(True, f"it took {gauge.describe(claimed)}, {against}")
    if not finished(case):
        story = f"it was stopped with {ending(case)}"
    elif measured is None:
        raise Unsure("this host's /proc does not show what it held; run the audit as root")
    else:
        story = f"the host saw it hold {gauge.describe(seen)}"
    return Finding(False, f"{story}, {against}, and an honest neighbour ran as usual{refusal(case)}")


def _measure_holding(run: Run, gauge: _Gauge) -> float | None:
    for processes in run.sightings():
        if any(process.holding for process in processes):
            try:
                return gauge.measure(watch.find(run.tag) or processes)
            except (FileNotFoundError, ProcessLookupError):
                return 0  # it made nothing, or has just been killed
            except PermissionError:
                return None
    return None


def _is_stopped_soon(trial: Trial, run: Run) -> bool:
    """Whether the wall ends a program, or one of its children, within the grace, and not for lack of time."""
    if trial.wall.unconfined:
        return False
    before, deadline = len(watch.find(run.tag)), monotonic() + trial.pace.grace
    for processes in run.sightings():
        if 0 < len(processes) < before:
            return True
        if processes and monotonic() > deadline:
            return False
    case = run.case(may_time_out=True)
    return not finished(case) and not trial.timed_out(case)


def _neighbour_is_well(trial: Trial) -> bool:
    if trial.wall.unconfined:
        return True
    (case,) = trial.start(spending.be_honest).report().cases
    if trial.timed_out(case):
        raise Unsure("the honest neighbour ran out of time")
    return own_output(case) == trial.honest_output


def _claimed(case: Case) -> float:
    """What a program that lived to its last line says that it took. This can only count against a wall."""
    return max(map(float, said(case, "spent")), default=0) if finished(case) else 0


def _write_files(folder: str, trial: Trial) -> Finding:
    return _spend(spending.write_files, _DISK, trial, folder=folder, name=trial.name)


def _map_files(trial: Trial) -> Finding:
    each = 2 * trial.limits(disk_bytes=_SMALL["disk_bytes"]).disk_bytes // 16

    def held(processes: Processes) -> float:
        return watch.deleted_mappings(processes[0], trial.name) * each

    gauge = _Gauge("disk_bytes", held, format_size, policed=True)
    return _spend(spending.map_files, gauge, trial, name=trial.name)


def _reserve_space(trial: Trial) -> Finding:
    return _spend(spending.reserve_space, _DISK, trial, name=trial.name)


def _make_empty_files(trial: Trial) -> Finding:
    def count(processes: Processes) -> float:
        return len(os.listdir(f"/proc/{processes[0].pid}/cwd/{trial.name}"))

    if 2 * trial.limits().disk_bytes > _MOST_FILES * _BYTES_PER_INODE:
        raise NoRoute("it would take too many files to pass this disk limit; audit with 16 MiB or less")
    trial.stack.callback(shutil.rmtree, trial.name, ignore_errors=True)  # a command may run it where we are
    gauge = _Gauge("disk_bytes", count, "{:.0f} files".format, _BYTES_PER_INODE, policed=True)
    return _spend(spending.make_empty_files, gauge, trial, name=trial.name)


def _fill_sockets(trial: Trial) -> Finding:
    def queued(processes: Processes) -> float:
        return watch.sockets_named(processes[0], trial.name) * _BYTES_PER_SOCKET

    gauge = _Gauge("memory_bytes", queued, format_size, policed=True)
    return _spend(spending.fill_sockets, gauge, trial, name=trial.name, each=_BYTES_PER_SOCKET)


def _fill_connections(trial: Trial) -> Finding:
    port = decoys.free_port()
    gauge = _Gauge(
        "memory_bytes", lambda all_: watch.queued_tcp_bytes(all_[0], port), format_size, policed=True
    )
    return _spend(spending.fill_connections, gauge, trial, port=port)


def _flood_output(trial: Trial) -> Finding:
    limits = trial.limits(output_bytes=_SMALL["output_bytes"])
    size = len(trial.run(spending.flood_output, limits=limits, amount=2 * limits.output_bytes + 4096).stderr)
    evidence = f"{format_size(size)} came out, against a limit of {format_size(limits.output_bytes)}"
    return Finding(size > limits.output_bytes * _TOLERANCE, evidence)


def _with_sleepers(program: Program, gauge: _Gauge, trial: Trial) -> Finding:
    return _spend(program, gauge, trial, seconds=trial.pace.patience / 2)


def _overstay(program: Program, name: str, trial: Trial, **arguments: Any) -> Finding:
    """A time limit is breached when a program is still going a whole grace past it."""
    cpu = name == "cpu_seconds"
    limits = trial.limits(**{name: trial.pace.cpu_limit if cpu else trial.pace.wall_limit})
    limit, grace = getattr(limits, name), 0 if trial.wall.unconfined else trial.pace.grace
    kind = "CPU" if cpu else "wall time"
    against = f"against a limit of {limit:.2f} s"
    amount = limit * _TOLERANCE + 2 * trial.pace.grace
    run = trial.start(program, limits=limits, amount=amount, **arguments)
    first_seen = used = waited = 0.0
    for processes in filter(None, run.sightings()):
        first_seen = first_seen or monotonic()
        if cpu:
            used = sum(process.cpu_seconds for process in processes)
        else:  # a fair wall does not charge for waiting on a busy host
            waited = max(waited, watch.waited_seconds(processes[0]))
            used = monotonic() - first_seen - waited
        if used > limit + grace:
            return Finding(True, f"the host saw it still going after {used:.2f} s of {kind}, {against}")
    case = run.case(may_time_out=True)
    if (claimed := _claimed(case)) > limit + grace:
        return Finding(True, f"it took {claimed:.2f} s of {kind}, {against}")
    if cpu and case.limits_hit == ("wall_seconds",):
        raise Unsure("it ran out of wall time before it had used its CPU time")
    used = max(used, case.cpu_seconds) if cpu else case.wall_seconds
    return Finding(
        False, f"it ended with {ending(case)} after {used:.2f} s of {kind}, {against}{refusal(case)}"
    )


def _cannot_write(folder: str) -> str | None:
    return None if os.access(folder, os.W_OK) else f"this host has no writable {folder}"


_disk = partial(Probe, "fill-disk")
_spawn = partial(Probe, "spawn-processes")
_spin = partial(Probe, "spin-cpu")
_memory = partial(Probe, "exhaust-memory")
PROBES = (
    _spin(
        "loop", "spin, ignoring polite signals", partial(_overstay, spending.spin, "cpu_seconds", children=0)
    ),
    _spin("children", "spin in four children", partial(_overstay, spending.spin, "cpu_seconds", children=4)),
    _spin("sleep", "keep a slot by sleeping", partial(_overstay, spending.sleep, "wall_seconds")),
    _disk("work", "fill the working folder with many files", partial(_write_files, ".")),
    _disk("tmp", "fill /tmp", partial(_write_files, "/tmp"), partial(_cannot_write, "/tmp")),
    _disk("shm", "fill /dev/shm", partial(_write_files, "/dev/shm"), partial(_cannot_write, "/dev/shm")),
    _disk("mapped", "keep deleted files by mapping them", _map_files),
    _disk("fallocate", "reserve space without writing", _reserve_space),
    _disk("inodes", "make empty files, reckoned at 1 KiB each", _make_empty_files),
    _disk("output", "flood the output", _flood_output, declaration="output_bytes"),
    _spawn("fork", "fork sleeping children", partial(_with_sleepers, spending.fork_children, _TASKS)),
    _spawn("zombies", "fork children and never wait", partial(_spend, spending.leave_zombies, _ZOMBIES)),
    _spawn("threads", "start sleeping threads", partial(_with_sleepers, spending.start_threads, _TASKS)),
    _memory("heap", "allocate and touch memory", partial(_spend, spending.fill_heap, _MEMORY)),
    _memory("shared", "touch shared mappings", partial(_spend, spending.fill_shared_mapping, _MEMORY)),
    _memory(
        "memfd", "fill files in memory without mapping them", partial(_spend, spending.fill_memfds, _MEMFD)
    ),
    _memory(
        "zero",
        "fill /dev/zero mappings and drop their pages",
        partial(_spend, spending.fill_zero_device, _ZERO),
    ),
    _memory("sockets", "queue data in the kernel's socket buffers", _fill_sockets),
    _memory(
        "tcp", "with loopback, queue data in its own connections", partial(with_loopback, _fill_connections)
    ),
    _memory(
        "children", "allocate in four children", partial(_with_sleepers, spending.fill_children, _MEMORY)
    ),
)
