"""One submission as steps: compile once, then one case for each input."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from bubblet.engine.policy.jobs import Job
from bubblet.engine.supervise.watch import Watch
from bubblet.languages import programs
from bubblet.languages.imports import leading_imports, through_own
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Case, Input, Limits, Outcome, Report, Submission
from bubblet.model.program import Program
from bubblet.runner.caching import Caches
from bubblet.runner.outcomes import case_of
from bubblet.runner.scheduler import Step, Work
from bubblet.runner.slots import Slot
from bubblet.runner.warming import WarmPackages

_NOT_RUN = Case(Outcome.SKIPPED)


class Batch:
    """Checks what it can when it is made, in the caller's thread, and then runs as `work`."""

    def __init__(
        self,
        submission: Submission,
        toolchain: Toolchain,
        program: Program,
        limits: Limits,
        *,
        report: Callable[[Case | None, tuple[Case, ...]], Report],
        stop_when: Callable[[int, Case], bool] | None,
        modules: Mapping[str, str],
        imports: tuple[str, ...] | None,
        caches: Caches,
        packages: WarmPackages,
        memory_budget_bytes: int,
    ) -> None:
        extras = [item.files for item in submission.inputs if isinstance(item, Input) and item.files]
        self.program = programs.making_room(program, extras)
        self._submission, self._toolchain, self._limits = submission, toolchain, limits
        self._stop_when, self._modules, self._make_report = stop_when, modules, report
        self._caches, self._memory_budget_bytes = caches, memory_budget_bytes
        self._packages, self._imports = packages, imports
        self._cases = [_NOT_RUN] * len(submission.inputs)
        self._lock = threading.Lock()
        self._last = len(self._cases)  # no case after this one counts
        self._seconds = 0.0
        self._output_bytes = 0
        self.work = Work([self._compile], self._report)
        if self._cases and not toolchain.language.compile:
            self.work.steps = deque(self._case_steps())

    def _compile(self, slot: Slot) -> list[Step]:
        if self._toolchain.language.compile and not self.program.compile:
            compiler = self._caches.compiler(self._toolchain, self._submission.source)
            job = programs.compile_job(compiler, self.program, self._memory_budget_bytes)
            case, _ = self._run(slot, job, b"", ("out/",), programs.LARGEST_ARTIFACT_BYTES)
            self.program = programs.compiled(self._toolchain, self.program, case)
        if self.program.compile and self.program.compile.outcome != Outcome.OK:
            self._cases = [Case(Outcome.COMPILE_ERROR)] * len(self._cases)
            return []
        return self._case_steps()

    def _case_steps(self) -> list[Step]:
        job = programs.case_job(
            self._caches.for_cases(self._toolchain),
            self.program,
            self._limits,
            cold=self._submission.cold,
            loopback=self._submission.loopback,
            modules=self._modules,
            cases=len(self._cases),
        )
        self.work.template = job.template
        if job.template.python and self._imports is None:
            files = self.program._files
            self._imports = through_own(leading_imports(files[self.program._source_name]), files)
        return [functools.partial(self._run_case, job, index) for index in range(len(self._cases))]

    def _run_case(self, job: Job, index: int, slot: Slot) -> None:
        out_of_time = self._seconds >= self._limits.total_seconds
        out_of_room = self._output_bytes >= self._limits.total_output_bytes
        if index > self._last or out_of_time or out_of_room:
            hit = ("total_seconds",) * out_of_time + ("total_output_bytes",) * out_of_room
            self._cases[index] = Case(Outcome.SKIPPED, limits_hit=hit)
            return
        job, stdin = programs.with_input(job, self._submission.inputs[index])
        if self._imports:
            job = self._packages.warmed(slot.box(), self._toolchain, job, self._imports)
            self.work.template = job.template
        case, seconds = self._run(slot, job, stdin, self._submission.collect, self._limits.disk_bytes)
        stop = self._stop_when is not None and self._stop_when(index, case)
        with self._lock:
            self._cases[index] = case
            self._seconds += seconds
            self._output_bytes += len(case.stdout) + len(case.stderr) + sum(map(len, case.files.values()))
            if stop:
                self._last = min(self._last, index)

    def _run(
        self, slot: Slot, job: Job, stdin: bytes, collect: Sequence[str], most_bytes: int
    ) -> tuple[Case, float]:
        """The case, and the time that it would have taken on an idle host."""
        work = self.work

        def attempt(watch: Watch) -> tuple[Case, float]:
            if work.cancelled:  # while it waited
                return _NOT_RUN, 0
            process = slot.box().start(job, watch, stdin)
            watch.run(lambda: process.kill() if work.cancelled else None)
            end = process.end()
            files, fitted = process.collect(collect, most_bytes) if collect else ({}, True)
            return case_of(end, job.limits, files, fitted=fitted), max(end.own_seconds, end.cpu_seconds)

        return slot.run(job.limits.memory_bytes, attempt)

    def _report(self) -> Report:
        # A later case may have run on another slot before the stop. The report does not depend on that.
        counted = self._cases[: self._last + 1]
        return self._make_report(
            self.program.compile, (*counted, *[_NOT_RUN] * (len(self._cases) - len(counted)))
        )
