"""One submission as steps: compile once, then one case for each input."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from bubblet.model import Case, Input, Limits, Outcome, Report
from bubblet.model.errors import InputError
from bubblet.model.files import as_bytes, checked_files, folders_of
from bubblet.policy.policy import Policy
from bubblet.runner.programs import Job, Program, checked_args, compile_job, compiled, with_extras
from bubblet.runner.scheduler import Slot, Step, Work

MOST_CASES = 1_000_000


class Submission:
    """Checks its inputs when it is made, in the caller's thread, and then runs as `work`."""

    def __init__(
        self,
        policy: Policy,
        program: Program,
        inputs: Sequence[str | bytes | Input],
        limits: Limits,
        *,
        case_job: Callable[[Program, int], Job],
        stop_when: Callable[[int, Case], bool] | None,
        memory_budget_bytes: int,
    ) -> None:
        if isinstance(inputs, str | bytes | Input | Mapping):
            raise InputError("inputs must be a list with one item for each case, such as ['1 2']")
        self._inputs = [_checked(item, program) for item in inputs]
        if len(self._inputs) > MOST_CASES:
            raise InputError(f"a submission may have at most {MOST_CASES:,} cases")
        self._policy, self._limits, self._case_job, self._stop_when = policy, limits, case_job, stop_when
        self._compile_job = compile_job(policy, program, memory_budget_bytes)
        self.program = program
        self._cases = [Case(Outcome.SKIPPED)] * len(self._inputs)
        self._lock = threading.Lock()
        self._last = len(self._inputs)  # no case after this one counts
        self._seconds = 0.0
        self._output_bytes = 0
        self.work = Work([self._compile], self._report)
        if self._inputs and not (self._compile_job or program.compile):
            self.work.steps = deque(self._case_steps())

    def _compile(self, slot: Slot) -> list[Step]:
        if self._compile_job:
            (case,) = slot.run(self.work.steering, (self._compile_job, b""))
            self.program = compiled(self._policy, self.program, case)
        if self.program.compile and self.program.compile.outcome != Outcome.OK:
            self._cases = [Case(Outcome.COMPILE_ERROR)] * len(self._inputs)
            return []
        return self._case_steps()

    def _case_steps(self) -> list[Step]:
        job = self._case_job(self.program, len(self._inputs))
        self.work.template = job.template
        return [functools.partial(self._run, job, index) for index in range(len(self._inputs))]

    def _run(self, job: Job, index: int, slot: Slot) -> None:
        out_of_time = self._seconds >= self._limits.total_seconds
        out_of_room = self._output_bytes >= self._limits.total_output_bytes
        if index > self._last or out_of_time or out_of_room:
            hit = ("total_seconds",) * out_of_time + ("total_output_bytes",) * out_of_room
            self._cases[index] = Case(Outcome.SKIPPED, limits_hit=hit)
            return
        stdin, args, files = self._inputs[index]
        (case,) = slot.run(
            self.work.steering, (with_extras(job, args, files) if args or files else job, stdin)
        )
        stop = self._stop_when is not None and self._stop_when(index, case)
        with self._lock:
            self._cases[index] = case
            self._seconds += max(case.wall_seconds, case.cpu_seconds)
            self._output_bytes += len(case.stdout) + len(case.stderr) + sum(map(len, case.files.values()))
            if stop:
                self._last = min(self._last, index)

    def _report(self) -> Report:
        # A later case may have run on another slot before the stop. The report does not depend on that.
        counted = self._cases[: self._last + 1]
        cases = (*counted, *[Case(Outcome.SKIPPED)] * (len(self._cases) - len(counted)))
        policy = self._policy
        return Report(self.program.language, policy.profile.name, self.program.compile, cases, policy.digest)


def _checked(item: str | bytes | Input, program: Program) -> tuple[bytes, tuple[str, ...], dict[str, bytes]]:
    if not isinstance(item, Input):
        return as_bytes(item, "an input"), (), {}
    files = checked_files(item.files)
    if clash := files.keys() & program._files.keys():
        raise InputError(f"the input's file {min(clash)!r} would replace one of the program's")
    folders_of([*files, *program._files])
    return as_bytes(item.stdin, "an input"), checked_args(item.args), files
