"""Two Python programs in two sandboxes at once, joined by pipes and by nothing else."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field

from bubblet.model import Case, Limits
from bubblet.runner.programs import case_job, prepare
from bubblet.runner.runner import Runner
from bubblet.runner.scheduler import Slot, Work


@dataclass(frozen=True)
class Peer:
    """One side. Its descriptor 3 reads what the other writes to its descriptor 4."""

    source: str | bytes
    limits: Limits
    stdin: bytes = b""
    modules: Mapping[str, str] = field(default_factory=dict)


def submit_pair(runner: Runner, first: Peer, second: Peer, *, group: str = "") -> Future[tuple[Case, Case]]:
    """Run both in one slot. When `first` ends, `second` is killed: `skipped`, unless it hit a limit."""
    policy = runner._host.policy
    runner._budget.check(first.limits.memory_bytes + second.limits.memory_bytes)
    jobs = [
        (case_job(policy, prepare(policy, p.source, "python"), p.limits, modules=p.modules), p.stdin)
        for p in (first, second)
    ]
    cases: list[Case] = []

    def run_both(slot: Slot) -> None:
        cases.extend(slot.run(work.steering, *jobs))

    work = Work([run_both], lambda: tuple(cases))
    return runner._queue(work, group)
