"""One submission as steps: compile once, then one case for each input."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Mapping

from bubblet.engine.policy.jobs import Job
from bubblet.languages import programs
from bubblet.languages.imports import leading_imports, through_own
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Case, Input, Limits, Outcome, Report, Submission
from bubblet.model.program import Program
from bubblet.runner.caching import Caches
from bubblet.runner.scheduler import Step, Work
from bubblet.runner.slots import Slot
from bubblet.runner.steps import build, run_job
from bubblet.runner.toolchain_checks import ToolchainChecks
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
        checks: ToolchainChecks,
        memory_budget_bytes: int,
    ) -> None:
        extras = [item.files for item in submission.inputs if isinstance(item, Input) and item.files]
        self.program = programs.making_room(program, extras)
        self._submission, self._toolchain, self._limits = submission, toolchain, limits
        self._stop_when, self._modules, self._make_report = stop_when, modules, report
        self._caches, self._memory_budget_bytes = caches, memory_budget_bytes
        self._packages, self._imports, self._checks = packages, imports, checks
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
            compiler = self._caches.compiler(self._toolchain, self.program)
            self.program = build(slot, self.work, compiler, self.program, self._memory_budget_bytes)
        if self.program.compile and self.program.compile.outcome != Outcome.OK:
            self._checks.check(slot, self.work, self._toolchain, self.program.compile)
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
        case, seconds = run_job(
            slot, self.work, job, stdin, self._submission.collect, self._limits.disk_bytes
        )
        self._checks.check(slot, self.work, self._toolchain, case)
        stop = self._stop_when is not None and self._stop_when(index, case)
        with self._lock:
            self._cases[index] = case
            self._seconds += seconds
            self._output_bytes += len(case.stdout) + len(case.stderr) + sum(map(len, case.files.values()))
            if stop:
                self._last = min(self._last, index)

    def _report(self) -> Report:
        # A later case may have run on another slot before the stop. The report does not depend on that.
        counted = self._cases[: self._last + 1]
        return self._make_report(
            self.program.compile, (*counted, *[_NOT_RUN] * (len(self._cases) - len(counted)))
        )
