"""Judging a program by what it prints: by comparison with the answer, or by a checker."""

import re
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

from bubblet.grading.excerpts import around
from bubblet.grading.grades import GradedCase
from bubblet.grading.judges.judgement import Judgement, graded, ruled
from bubblet.grading.problem import Problem, ProblemCase
from bubblet.grading.prompts import prompt_pattern, without_prompts
from bubblet.judging.backend import Backend
from bubblet.judging.checker import Check, CompiledChecker, Ruling
from bubblet.judging.comparison import answered, failed, find_difference
from bubblet.judging.failures import with_syntax_errors
from bubblet.judging.futures import then
from bubblet.model import Case, Input, Outcome, Report, Verdict
from bubblet.projects.entry import Project
from bubblet.projects.sources import family_of

PROMPT_HINT = "the output holds the program's prompts; --ignore-prompts leaves them out"

_Prompts = re.Pattern[bytes] | None


class OutputJudge:
    """Runs a program on each case. The answers stay here, or go to the checker's own sandbox."""

    def __init__(self, backend: Backend, problem: Problem, *, ignore_prompts: bool, loopback: bool) -> None:
        self._backend = backend
        self._problem = problem
        self._ignore_prompts = ignore_prompts
        self._loopback = loopback
        self._checker = problem.checker and CompiledChecker(backend, problem.checker)
        # Groups share cases, and the format lets a judge run each once.
        shares = problem.scoring is not None
        places: dict[object, int] = {}
        self._first_cases: list[ProblemCase] = []
        self._places: list[int] = []
        for index, case in enumerate(problem.cases):
            key = (case.input, *case.args) if shares and not case.files else index
            self._places.append(places.setdefault(key, len(places)))
            if len(places) > len(self._first_cases):
                self._first_cases.append(case)
        self._inputs = [Input(case.input, case.args, case.files) for case in self._first_cases]

    def submit(self, project: Project, stop_on: Collection[Verdict]) -> Future[Judgement]:
        """A case with a verdict in `stop_on` spares the later ones."""
        family = family_of(project.entry)
        prompts = prompt_pattern(text for path, text in project.files.items() if family_of(path) == family)
        future = self._backend.submit(
            **project.arguments(silent_input=self._ignore_prompts),
            inputs=self._inputs,
            limits=self._problem.limits,
            loopback=self._loopback,
            collect=[self._problem.output_file] if self._problem.output_file else [],
            stop_when=partial(self._stops, prompts, stop_on) if stop_on else None,
        )
        return then(future, partial(self._judge, prompts))

    def _stops(self, prompts: _Prompts, stop_on: Collection[Verdict], place: int, case: Case) -> bool:
        if self._checker and case.outcome == Outcome.OK:
            return False
        return self._compared(prompts, self._first_cases[place], case).case.verdict in stop_on

    def _judge(self, prompts: _Prompts, report: Report) -> Judgement | Future[Judgement]:
        report = with_syntax_errors(report)
        pairs = [
            (spec, report.cases[place]) for spec, place in zip(self._problem.cases, self._places, strict=True)
        ]
        ran = [(spec, self._with_output(case)) for spec, case in pairs if case.outcome == Outcome.OK]
        if not (self._checker and ran):
            return Judgement(
                report.language, report.compile, [self._compared(prompts, *pair) for pair in pairs]
            )

        def merge(rulings: Sequence[Ruling]) -> Judgement:
            said = (ruled(self._problem, *pair, ruling) for pair, ruling in zip(ran, rulings, strict=True))
            cases = [next(said) if c.outcome == Outcome.OK else graded(spec, failed(c)) for spec, c in pairs]
            prompted = prompts and any(
                each.case.verdict == Verdict.WRONG_ANSWER and prompts.match(each.case.stdout)
                for each in cases
            )
            notes = [PROMPT_HINT] if prompted and not self._ignore_prompts else []
            return Judgement(report.language, report.compile, cases, notes)

        strip = partial(prompts.sub, b"") if prompts and self._ignore_prompts else bytes
        checks = [Check(s.name, s.input, s.answer, strip(case.stdout), s.checker_args) for s, case in ran]
        return then(self._checker.rule(checks), merge)

    def _with_output(self, case: Case) -> Case:
        name = self._problem.output_file
        return replace(case, stdout=case.files.get(name, b""), files={}) if name else case

    def _compared(self, prompts: _Prompts, spec: ProblemCase, case: Case) -> GradedCase:
        if case.outcome != Outcome.OK:
            return graded(spec, failed(case))
        case = self._with_output(case)
        output, hint = case.stdout, ""
        difference = find_difference(spec.answer, output, spec.comparison)
        for bare in without_prompts(prompts, case.stdout) if difference and prompts else ():
            remaining = find_difference(spec.answer, bare, spec.comparison)
            if self._ignore_prompts and (remaining is None or output is case.stdout):
                output, difference = bare, remaining
            if remaining is None:
                hint = f" ({PROMPT_HINT})"
                break
        if difference is None:
            return graded(spec, answered(case, None))
        context = (around(spec.answer, difference.expected_at), around(output, difference.actual_at))
        return GradedCase(spec.name, answered(case, difference.message + hint), context=context)
