"""Running one job, or one compile, in a slot. Cancelling the work kills it."""

from collections.abc import Sequence

from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.watch import Watch
from bubblet.languages import programs
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Case, Outcome
from bubblet.model.program import Program
from bubblet.runner.outcomes import case_of_job
from bubblet.runner.scheduler import Work
from bubblet.runner.slots import Slot


def run_job(
    slot: Slot, work: Work, job: Job, stdin: bytes, collect: Sequence[str] = (), most_bytes: int = 0
) -> tuple[Case, float]:
    """The case, and the time that it would have taken on an idle host."""

    def attempt(watch: Watch) -> tuple[Case, float]:
        if work.cancelled:  # while it waited
            return Case(Outcome.SKIPPED), 0
        process = slot.box().start(job, watch, stdin)
        watch.run(lambda: process.kill() if work.cancelled else None)
        end = process.end()
        files, fitted = process.collect(collect, most_bytes) if collect else ({}, True)
        case = case_of_job(end, job, slot.box().policy.profile, files, fitted=fitted)
        return case, max(end.own_seconds, end.cpu_seconds)

    return slot.run(job.limits.memory_bytes, attempt)


def build(slot: Slot, work: Work, compiler: Toolchain, program: Program, memory_budget_bytes: int) -> Program:
    """`program`, with what the compiler made of it and said."""
    job = programs.compile_job(compiler, program, memory_budget_bytes)
    case, _ = run_job(slot, work, job, b"", ("out/",), programs.LARGEST_ARTIFACT_BYTES)
    return programs.compiled(compiler, program, case)
