"""Two programs in two sandboxes at once, joined by pipes and by nothing else."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from bubblet.engine.supervise.watch import Watch
from bubblet.languages.programs import case_job, prepare
from bubblet.model import Case, Limits, Outcome
from bubblet.model.files import checked_files
from bubblet.runner.outcomes import case_of
from bubblet.runner.pipes import close_end, open_pipe
from bubblet.runner.runner import Runner
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot


@dataclass(frozen=True)
class Peer:
    """One side, in Python. Its descriptor 3 reads what the other writes to its descriptor 4."""

    source: str | bytes
    limits: Limits
    stdin: bytes = b""
    modules: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, str | bytes] = field(default_factory=dict)


def submit_pair(runner: Runner, first: Peer, second: Peer, *, group: str = "") -> Future[tuple[Case, Case]]:
    """Run both in one slot. When `first` ends, `second` is killed: `skipped`, unless it hit a limit."""
    python, peers = runner._toolchain("python"), (first, second)
    memory_bytes = first.limits.memory_bytes + second.limits.memory_bytes
    runner._budget.check(memory_bytes)
    jobs = [
        case_job(
            python, prepare(python, peer.source, checked_files(peer.files)), peer.limits, modules=peer.modules
        )
        for peer in peers
    ]
    cases = [Case(Outcome.SKIPPED)] * 2

    def attempt(slot: Slot, watch: Watch) -> None:
        (first_reads, second_writes), (second_reads, first_writes) = open_pipe(), open_pipe()
        channels = (first_reads, first_writes), (second_reads, second_writes)
        try:
            leader, follower = (
                slot.box(side).start(jobs[side], watch, peers[side].stdin, channel=channels[side])
                for side in (0, 1)
            )
        finally:  # so that each side sees the other's end
            for fd in (*channels[0], *channels[1]):
                close_end(fd)

        def steer() -> None:
            if work.cancelled:
                leader.kill()
            if work.cancelled or leader.done:
                follower.kill()

        watch.run(steer)
        cases[:] = (case_of(process.end(), process.job.limits) for process in (leader, follower))

    work = Work(
        [lambda slot: slot.run(memory_bytes, lambda watch: attempt(slot, watch))], lambda: tuple(cases)
    )
    return runner._queue(work, group)
