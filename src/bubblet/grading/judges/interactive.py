"""Judging a program by a dialogue with the problem's interactor."""

from collections.abc import Collection, Generator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from bubblet.grading.grades import GradedCase
from bubblet.grading.judges.judgement import Judgement, graded, ruled
from bubblet.grading.problem import Problem, ProblemCase
from bubblet.judging.backend import Backend
from bubblet.judging.checker import FEEDBACK_FILES, OUTPUT_FILE, Check, Checker, CompiledChecker
from bubblet.judging.comparison import failed
from bubblet.judging.failures import did_not_parse
from bubblet.judging.futures import driven
from bubblet.model import MIB, Case, Input, Outcome, Submission, Verdict
from bubblet.model.errors import InputError
from bubblet.projects.entry import Project
from bubblet.runner.pairs.interactive import Dialogue, Speaker, submit_compile, submit_dialogues
from bubblet.runner.runner import Runner

_WAITING_HINT = "was it waiting for the judge? Output must be flushed"
_LONGEST_WALL_SECONDS = 7 * 86_400


class InteractiveJudge:
    """Only the interactor's sandbox gets the input and the answer."""

    def __init__(self, runner: Backend, problem: Problem, interactor: Checker) -> None:
        if not isinstance(runner, Runner):
            raise InputError("an interactive problem cannot run on a service; leave out --server")
        self._runner, self._problem = runner, problem
        self._interactor = CompiledChecker(runner, interactor)
        self._checker = problem.checker and CompiledChecker(runner, problem.checker)
        own = self._interactor.limits
        room_bytes = max(runner.memory_budget_bytes - problem.limits.memory_bytes, 32 * MIB)
        # It must outlast a program that waits for ever.
        wall_seconds = min(
            own.effective_wall_seconds + problem.limits.effective_wall_seconds, _LONGEST_WALL_SECONDS
        )
        limits = replace(own, memory_bytes=min(own.memory_bytes, room_bytes), wall_seconds=wall_seconds)
        runner._budget.check(problem.limits.memory_bytes + limits.memory_bytes)
        inputs = [self._interactor.input_for(_check(spec, b"")) for spec in problem.cases]
        self._judge = Speaker(self._interactor.program, limits, inputs)

    def submit(self, project: Project, stop_on: Collection[Verdict]) -> Future[Judgement]:
        """A case with a verdict in `stop_on` spares the later ones."""
        return driven(self._steps(project, stop_on))

    def _steps(
        self, project: Project, stop_on: Collection[Verdict]
    ) -> Generator[Future[Any], Any, Judgement]:
        specs = self._problem.cases
        program = yield submit_compile(self._runner, Submission.parse(**project.arguments(), inputs=()))
        broken = [graded(spec, failed(Case(Outcome.COMPILE_ERROR))) for spec in specs]
        if program.compile and program.compile.outcome != Outcome.OK:
            return Judgement(project.language, program.compile, broken)
        speaker = Speaker(
            program, self._problem.limits, [Input(b"", spec.args, spec.files) for spec in specs]
        )
        dialogues: list[Dialogue] = yield submit_dialogues(
            self._runner,
            speaker,
            self._judge,
            accepts=self._interactor.passing_statuses,
            collect=(*FEEDBACK_FILES, OUTPUT_FILE),
            stop_when=lambda index, each: self._judged(specs[index], each).case.verdict in stop_on,
        )
        ran = [each.program for each in dialogues if each.program.cpu_seconds]
        if project.language in ("python", "pypy") and ran and all(map(did_not_parse, ran)):
            return Judgement(
                project.language, replace(dialogues[0].program, outcome=Outcome.COMPILE_ERROR), broken
            )
        cases = list(map(self._judged, specs, dialogues))
        if self._checker:  # Polygon's checker has the last word, on what the interactor wrote
            passed = [index for index, each in enumerate(cases) if each.case.verdict == Verdict.ACCEPTED]
            checks = [_check(specs[i], dialogues[i].judge.files.get(OUTPUT_FILE, b"")) for i in passed]
            for index, ruling in zip(passed, (yield self._checker.rule(checks)), strict=True):
                cases[index] = ruled(self._problem, specs[index], cases[index].case, ruling)
        return Judgement(project.language, program.compile, cases)

    def _judged(self, spec: ProblemCase, dialogue: Dialogue) -> GradedCase:
        program, judge = dialogue
        has_passed = judge.exit_code in self._interactor.passing_statuses
        if judge.outcome == Outcome.SKIPPED or (has_passed and program.outcome != Outcome.OK):
            case = failed(program)
            if case.limits_hit == ("wall_seconds",):
                case = replace(case, detail=f"{case.detail}; {_WAITING_HINT}")
            return graded(spec, case)
        if program.outcome == Outcome.SKIPPED:  # we stopped it, and it had done nothing wrong but its output
            program = replace(program, outcome=Outcome.OK, signal=None)
        return ruled(self._problem, spec, program, self._interactor.ruling(judge))


def _check(spec: ProblemCase, output: bytes) -> Check:
    return Check(spec.name, spec.input, spec.answer, output, spec.checker_args)
