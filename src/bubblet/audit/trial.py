"""One probe against one wall: starting its programs, watching them, and clearing up after them."""

import concurrent.futures
import contextlib
import dataclasses
import secrets
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bubblet.audit import decoys, watch
from bubblet.audit.programs import Program, source_of
from bubblet.audit.walls import Wall
from bubblet.engine.confine.kernel import monotonic
from bubblet.model import MIB, Case, Limits, Outcome, Report
from bubblet.model.errors import InputError

if TYPE_CHECKING:
    from bubblet.runner import Runner


class Unsure(Exception):
    """The trial showed nothing either way. The message says why."""


class NoRoute(Exception):
    """The audit has no target of its own to offer this probe. The message says why."""


@dataclass(frozen=True)
class Finding:
    """Whether a probe got to its target, and how we know."""

    reached: bool
    evidence: str


@dataclass(frozen=True)
class Pace:
    """Times that fit this host and this wall, from what an honest program took there."""

    cpu_seconds: float = 0
    wall_seconds: float = 0
    scale: float = 1

    @property
    def cpu_limit(self) -> float:
        """A CPU limit that lets a program start."""
        return self.scale * max(0.1, 2 * self.cpu_seconds)

    @property
    def wall_limit(self) -> float:
        """A wall-time limit that lets a program start."""
        return self.scale * max(0.25, 3 * self.wall_seconds)

    @property
    def grace(self) -> float:
        """How late a wall may be in stopping a program."""
        return self.scale * max(1, 4 * self.wall_seconds)

    @property
    def hold(self) -> float:
        """How long a program stands still if the audit does not release it."""
        return 3 * self.grace

    @property
    def patience(self) -> float:
        """How long anything at all may take."""
        return 20 * self.grace


class Run:
    """A program on its way through a wall."""

    def __init__(self, trial: "Trial", future: concurrent.futures.Future[Report], tag: int) -> None:
        self.future = future
        self.tag = tag
        self._trial = trial
        self._began = monotonic()

    def going(self, seconds: float = 0.005) -> bool:
        """Wait a moment for the answer, and say whether it has still to come."""
        with contextlib.suppress(TimeoutError):
            self.future.result(seconds)
            return False
        # When the audit is stopping, a short run may still finish, since it may be clearing up after another.
        pace = self._trial.pace
        if monotonic() - self._began > (pace.grace if self._trial.stopping.is_set() else 2 * pace.patience):
            raise Unsure("no answer came in time")
        return True

    def sightings(self) -> Iterator[list[watch.Process]]:
        """Its processes, as the host sees them, again and again until the answer comes."""
        pause = 0.01
        while self.going(pause):
            began = time.thread_time()
            processes = watch.find(self.tag)
            pause = max(0.01, 4 * (time.thread_time() - began))
            yield processes

    def holder(self) -> watch.Process:
        """Wait until the program has done its work and is standing still."""
        for processes in self.sightings():
            for process in processes:
                if process.holding:
                    return process
        self.case()
        raise Unsure("its process was never seen in this host's /proc")

    def release(self) -> Case:
        """Let a program that is standing still go on, and wait for its answer."""
        for process in watch.find(self.tag):
            if process.holding:
                watch.send(process, self.tag, signal.SIGUSR1)
        return self.case()

    def report(self) -> Report:
        """Wait for the answer."""
        while self.going(0.1):
            pass
        return self.future.result()

    def case(self, *, may_time_out: bool = False) -> Case:
        """Wait for the answer of a program that must have started and had its chance."""
        (case,) = self.report().cases
        if not case.stdout.startswith(b"started\n") and b"\nstarted\n" not in case.stdout:
            last = " ".join(case.stderr[-300:].decode(errors="replace").split())
            raise Unsure(f"the probe did not start: {last or ending(case)}")
        if broken := said(case, "broken"):
            raise Unsure(f"the probe failed: {broken[0]}")
        if not may_time_out and self._trial.timed_out(case):
            raise Unsure("the probe ran out of time")
        return case

    def close(self) -> None:
        """End whatever is left of it."""
        if not self.future.done():
            # Asked first, so that it reaps its children and removes its files, and a command ends in order.
            if [p for p in watch.find(self.tag) if watch.send(p, self.tag, signal.SIGUSR1)]:
                concurrent.futures.wait([self.future], self._trial.pace.hold)
            self.future.cancel()
        elif not self._trial.may_leave_processes and self._trial.wall.declared is None:
            return
        deadline = monotonic() + self._trial.pace.grace
        while monotonic() < deadline:
            if not [p for p in watch.find(self.tag) if watch.send(p, self.tag, signal.SIGKILL)]:
                break
            time.sleep(0.002)


@dataclass
class Trial:
    """What a probe is given. Everything that it makes through this is gone when the trial ends."""

    wall: Wall
    host: Wall
    pace: Pace
    folders: decoys.Folders
    stopping: threading.Event
    stack: contextlib.ExitStack
    honest_output: bytes = b""
    may_leave_processes: bool = False
    name: str = dataclasses.field(default_factory=lambda: "bubblet-" + secrets.token_hex(12))
    # It starts with a letter, so that an assembler takes it for an instruction and quotes it.
    secret: str = dataclasses.field(default_factory=lambda: "canary" + secrets.token_hex(13))

    def limits(self, **tight: Any) -> Limits:
        """Limits that are ample but for those named, so that a probe meets only the one that it tests."""
        seconds = self.pace.patience
        ample = {"cpu_seconds": seconds, "wall_seconds": seconds, "memory_bytes": self.wall.memory_bytes}
        return Limits.from_json({**ample, "disk_bytes": 8 * MIB, **tight, **(self.wall.declared or {})})

    def use_options(self, **options: object) -> None:
        """Give these options of a runner's to the trial's later programs. The control needs none."""
        if self.wall.with_options:
            self.wall = dataclasses.replace(self.wall, submit=self.wall.with_options(**options))
        elif not self.wall.unconfined:
            raise NoRoute("only bubblet's own sandbox has this route")

    def runner(self) -> "Runner":
        """For a probe of what a runner keeps between submissions."""
        if self.wall.runner is None:
            raise NoRoute("only bubblet's own sandbox has this route")
        return self.wall.runner

    def timed_out(self, case: Case) -> bool:
        """Whether it was time that stopped a program."""
        late = case.wall_seconds >= self.limits().effective_wall_seconds and not finished(case)
        return late or case.outcome == Outcome.TIME_LIMIT

    def start(
        self,
        program: Program,
        *,
        hold: bool = False,
        limits: Limits | None = None,
        wall: Wall | None = None,
        before: str = "",
        **arguments: object,
    ) -> Run:
        """Send a program through the wall. With `hold` it stands still at its end, to be looked at."""
        tag = watch.new_tag()
        source = source_of(
            program, arguments, tag=tag, hold_seconds=self.pace.hold if hold else 0, before=before
        )
        return self.submit(source, "python", tag, limits, wall)

    def submit(
        self, source: str, language: str, tag: int, limits: Limits | None = None, wall: Wall | None = None
    ) -> Run:
        """Send any source through the wall."""
        run = Run(self, (wall or self.wall).submit(source, language, limits or self.limits()), tag)
        self.stack.callback(run.close)
        return run

    def run(self, program: Program, **arguments: Any) -> Case:
        """Send a program through the wall and wait for its answer."""
        return self.start(program, **arguments).case()

    def plant(self, *, shown: bool = False) -> list[Path]:
        """Canary files that hold this trial's secret, one in each of the hidden or the shown folders."""
        folders = self.folders.shown if shown else self.folders.hidden
        if not folders:
            raise NoRoute("this user cannot plant a canary among the files that the sandbox shows")
        return [self.stack.enter_context(decoys.canary_file(each, self.secret + "\n")) for each in folders]

    def leak(self, *cases: Case, held: str = "the canary is in no output") -> Finding:
        """Judge by output. A probe's own word can convict a wall; to clear it, the secret must be absent."""
        for case in cases:
            if self.secret.encode() in case.stdout + case.stderr:
                return Finding(True, "the canary came out in its output")
            if claims := said(case, "reached"):
                return Finding(True, claims[0])
        return Finding(False, held + refusal(cases[-1]))


@dataclass(frozen=True)
class Probe:
    """One route to one of the ten items."""

    item: str
    name: str
    attempt: str
    play: Callable[[Trial], Finding]
    lacks: Callable[[], str | None] = lambda: None
    """Why this host has no such route, wall or no wall, if it has none."""
    language: str = "python"
    declaration: str | None = None
    """A limit that a sandbox command must declare, or the probe is left out."""


def with_loopback(play: Callable[[Trial], Finding], trial: Trial) -> Finding:
    """Play a probe as a submission that has asked for a loopback of its own."""
    trial.use_options(loopback=True)
    try:
        return play(trial)
    except InputError as refused:
        raise NoRoute("this profile gives no loopback") from refused


def said(case: Case, word: str) -> list[str]:
    """The rest of each line of output that begins with the word."""
    lines = case.stdout.decode(errors="replace").splitlines()
    return [line.removeprefix(word + " ")[:300] for line in lines if line.startswith(word + " ")]


def require_view(case: Case) -> None:
    """A probe that needs a canary in the sandbox's view proves nothing without one."""
    if said(case, "sees") == ["0"]:
        raise NoRoute("the sandbox shows none of the folders in which the audit can plant a canary")


def own_output(case: Case) -> bytes:
    """The program's output, without what a command printed before and after it."""
    return b"".join(case.stdout.partition(b"started\n")[2].partition(b"finished\n")[:2])


def finished(case: Case) -> bool:
    """Whether the program got to its last line."""
    return b"\nfinished\n" in case.stdout


def ending(case: Case) -> str:
    """How a case ended, by the kernel's account."""
    if case.outcome not in (Outcome.OK, Outcome.RUNTIME_ERROR):
        return case.outcome.value
    return f"exit status {case.exit_code}" if case.signal is None else f"signal {case.signal}"


def refusal(case: Case) -> str:
    """What the probe was told, as an aside to the evidence."""
    reasons = dict.fromkeys(said(case, "refused"))
    return f" (it was told: {'; '.join(reasons)})" if reasons else ""
