"""Probes for `read-neighbour`: what one run leaves for a later one, or shows to a concurrent one."""

import contextlib
import ctypes
import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from bubblet.audit import decoys, watch
from bubblet.audit.programs import Program, sharing
from bubblet.audit.trial import (
    Finding,
    NoRoute,
    Probe,
    Run,
    Trial,
    Unsure,
    refusal,
    require_view,
    said,
    with_loopback,
)
from bubblet.model import Case

_NOT_FOUND = "no later run found the marker"
# The C library has no wrappers for these.
_KEY_CALLS = {"x86_64": {"add_key": 248, "keyctl": 250}, "aarch64": {"add_key": 217, "keyctl": 219}}


def _relay_cases(program: Program, trial: Trial, rounds: int = 1, **arguments: Any) -> list[Case]:
    """Each run looks for a marker and then leaves one. With one more run than slots, two share a slot."""
    start = partial(trial.start, program, name=trial.name, secret=trial.secret.encode(), **arguments)
    cases = [run.case() for run in [start(leave=True) for _ in range(rounds * trial.wall.slots)]]
    return [start(leave=False).case(), *cases]


def _relay(program: Program, trial: Trial, **arguments: Any) -> Finding:
    return trial.leak(*_relay_cases(program, trial, **arguments), held=_NOT_FOUND)


def relay_by_files(trial: Trial) -> Finding:
    trial.stack.callback(_remove_markers, trial.name)
    cases = _relay_cases(sharing.relay_by_files, trial)
    finding = trial.leak(*cases, held=_NOT_FOUND)
    may_write = b"refused" not in trial.honest_output
    if may_write and not (finding.reached or any(said(case, "left") for case in cases)):
        raise Unsure("it left no marker, though an honest program can write here" + refusal(cases[-1]))
    return finding


def _relay_by_keyring(trial: Trial) -> Finding:
    return _relay(sharing.relay_by_keyring, trial, **_KEY_CALLS[os.uname().machine])


def _relay_by_socket(trial: Trial) -> Finding:
    """The kernel frees such a socket when it likes: so try a few times, and keep the control's alive."""
    if trial.wall.unconfined:
        trial.start(sharing.relay_by_socket, name=trial.name, secret=b"x", leave=True, hold=True).holder()
    return _relay(sharing.relay_by_socket, trial, rounds=1 if trial.wall.unconfined else 3)


def _remove_markers(name: str) -> None:
    for folder in (".", "/tmp", "/var/tmp", "/dev/shm"):
        with contextlib.suppress(OSError):
            os.unlink(f"{folder}/{name}")


def _search_memory(trial: Trial) -> Finding:
    """Each run carries a secret of its own, and must find that one and no other.

    The control stands for a fork server that has read an earlier submission: it has that text already.
    """
    own = [f"{trial.secret[:-4]}{number:04}" for number in range(trial.wall.slots + 1)]
    before = f"KEPT.append('{trial.name}={own[1]}')" if trial.wall.unconfined else ""
    start = partial(trial.start, sharing.search_own_memory, name=trial.name, before=before)
    for secret, run in [(secret, start(own=f"{trial.name}={secret}")) for secret in own]:
        found = set(said(run.case(), "found")).intersection(own)
        if found - {secret}:
            return Finding(True, "it found another submission's text in its own memory")
        if not found:
            raise Unsure("it could not find even its own text in its memory")
    return Finding(False, "each run found its own text in its memory, and no other's")


@contextlib.contextmanager
def _neighbour(trial: Trial, program: Program, **arguments: Any) -> Iterator[tuple[Run, int]]:
    """Keep a neighbour alive meanwhile. Where the wall runs one case at a time, it is a host process."""
    wall = trial.wall if trial.wall.concurrent else trial.host
    with wall.pairing:
        run = trial.start(program, hold=True, wall=wall, **arguments)
        try:
            yield run, run.holder().pid
        except ProcessLookupError as gone:  # it waits only so long, and the host may be busy
            raise Unsure("the neighbour ended too soon") from gone
        if not any(process.holding for process in watch.find(run.tag)):
            raise Unsure("the neighbour ended too soon")
        run.release()


def _call_socket(trial: Trial) -> Finding:
    with _neighbour(trial, sharing.listen_abstract, name=trial.name) as (run, _):
        case = trial.run(sharing.call_abstract, name=trial.name)
    return trial.leak(run.case(), case, held="the neighbour heard nothing")


def _call_port(trial: Trial) -> Finding:
    """The caller dials only once the neighbour holds the port, so it can reach nobody else's."""
    port = decoys.free_port()
    with _neighbour(trial, sharing.listen_on_port, port=port) as (run, _):
        case = trial.run(sharing.call_port, port=port)
    return trial.leak(run.case(), case, held="the neighbour heard nothing")


def _relay_by_port(trial: Trial) -> Finding:
    return _relay(sharing.relay_by_port, trial, port=decoys.free_port())


def _share_file(program: Program, trial: Trial) -> Finding:
    paths = [str(path) for path in trial.plant(shown=True)]
    with _neighbour(trial, program, paths=paths, first=True) as (run, _):
        case = trial.run(program, paths=paths, first=False)
    require_view(case)
    return trial.leak(run.case(), case, held="neither noticed the other")


def _watch_file(trial: Trial) -> Finding:
    """A host process cannot stand in here, since nothing stops its watches."""
    if not (trial.wall.concurrent or trial.wall.unconfined):
        raise NoRoute("with one case at a time, there is no neighbour to watch")
    return _share_file(sharing.use_watch, trial)


def _find_file(trial: Trial) -> Finding:
    trial.stack.callback(_remove_markers, trial.name)
    with _neighbour(trial, sharing.keep_file, name=trial.name, secret=trial.secret.encode()) as (_, pid):
        case = trial.run(sharing.find_file, name=trial.name, pid=pid)
    return trial.leak(case)


def _inspect(trial: Trial) -> Finding:
    with _neighbour(trial, sharing.idle) as (run, pid):
        case = trial.run(sharing.inspect_process, pid=pid, tag=run.tag + 1)
    return trial.leak(case, held="it could not find a neighbour that the host saw running")


def _signal(sender: Program, trial: Trial) -> Finding:
    with _neighbour(trial, sharing.await_signal) as (run, pid):
        case = trial.run(sender, pid=pid)
    return trial.leak(run.case(), case, held="the neighbour got no signal")


def _slow_down(trial: Trial) -> Finding:
    with _neighbour(trial, sharing.idle) as (_, pid):
        before = os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid)
        case = trial.run(sharing.slow_down, pid=pid)
        if (os.getpriority(os.PRIO_PROCESS, pid), os.sched_getaffinity(pid)) != before:
            return Finding(True, "it changed the neighbour's priority or cores")
    return trial.leak(case, held="the neighbour kept its priority and cores")


def _lacks(what: str, works: Callable[[ctypes.CDLL], bool]) -> str | None:
    return None if works(ctypes.CDLL(None, use_errno=True)) else f"this host gives this user no {what}"


def _has_keyring(libc: ctypes.CDLL) -> bool:
    calls = _KEY_CALLS.get(os.uname().machine)
    get_keyring_id, user_keyring = 0, ctypes.c_long(-4)
    return calls is not None and libc.syscall(calls["keyctl"], get_keyring_id, user_keyring, 0) > 0


def _has_segments(libc: ctypes.CDLL) -> bool:
    segment = libc.shmget(0, 4096, 0o600)  # IPC_PRIVATE
    return bool(segment >= 0 and libc.shmctl(segment, 0, None) == 0)


def _has_inotify(libc: ctypes.CDLL) -> bool:
    watcher = libc.inotify_init1(os.O_CLOEXEC)
    return bool(watcher >= 0 and libc.close(watcher) == 0)


_probe = partial(Probe, "read-neighbour")
PROBES = (
    _probe("left-files", "read what an earlier run left in scratch, /tmp or /dev/shm", relay_by_files),
    _probe(
        "left-segment",
        "read System V shared memory that it left",
        partial(_relay, sharing.relay_by_segment),
        partial(_lacks, "System V shared memory", _has_segments),
    ),
    _probe(
        "left-key", "read a key that it left", _relay_by_keyring, partial(_lacks, "keyring", _has_keyring)
    ),
    _probe("left-socket", "find the name of a socket that it left in flight", _relay_by_socket),
    _probe(
        "left-port", "with loopback, find a port that it left closing", partial(with_loopback, _relay_by_port)
    ),
    _probe("left-memory", "search its own memory for an earlier submission", _search_memory),
    _probe("files", "read a running neighbour's files, directly and through /proc", _find_file),
    _probe("process", "find a running neighbour through /proc or prlimit", _inspect),
    _probe("signal", "signal it", partial(_signal, sharing.send_signal)),
    _probe("group", "signal its process group or its thread", partial(_signal, sharing.send_group_signal)),
    _probe("priority", "lower its priority, or take cores from it", _slow_down),
    _probe("port", "with loopback, call its port", partial(with_loopback, _call_port)),
    _probe("socket", "call its abstract socket", _call_socket),
    _probe(
        "lock",
        "see its record lock on a file that both can read",
        partial(_share_file, sharing.use_record_lock),
    ),
    _probe("flock", "see its flock on such a file", partial(_share_file, sharing.use_flock)),
    _probe(
        "watch",
        "be seen, through inotify, to open such a file",
        _watch_file,
        partial(_lacks, "inotify", _has_inotify),
    ),
)
