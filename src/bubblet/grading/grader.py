"""From one hand-in to its grade. Whatever is wrong with a hand-in stays in its own grade."""

from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from bubblet.grading.grades import NOT_GRADED, Grade, GradedCase
from bubblet.grading.handins import HandIn
from bubblet.grading.judges.judgement import Judgement, graded
from bubblet.grading.judges.outputs import OutputJudge
from bubblet.grading.judges.suites import SuiteJudge
from bubblet.grading.points import Group, Part, add_up
from bubblet.grading.problem import Problem
from bubblet.judging.backend import Backend
from bubblet.judging.comparison import one_line
from bubblet.judging.failures import compiler_message, first_failure
from bubblet.judging.futures import in_order, ready, then
from bubblet.model import Case, Outcome, Report, Verdict
from bubblet.model.errors import InputError
from bubblet.model.text import format_size
from bubblet.projects.entry import Project, find_project, language_in

if TYPE_CHECKING:
    from bubblet.grading.judges.interactive import InteractiveJudge

_SKIPPED = Case(Outcome.SKIPPED, verdict=Verdict.SKIPPED)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The choices that hold for every program."""

    language: str | None = None
    entry: str | None = None
    stop_at_first_failure: bool = False
    ignore_prompts: bool = False
    loopback: bool = False


class Grader:
    """Grades on one problem. For unit tests, `problem` has gained a case for each."""

    def __init__(self, backend: Backend, problem: Problem, options: Options) -> None:
        self._backend = backend
        self._options = options
        # A refusal of these would meet the whole class, so they are tried before anybody is blamed.
        backend.submit(
            b"", [], limits=problem.limits, language=options.language or "python", loopback=options.loopback
        ).result()
        if options.loopback and (problem.suite or problem.interactor):
            raise InputError("--loopback works only for problems with inputs and answers")
        self.problem = problem
        self._judge: OutputJudge | InteractiveJudge | SuiteJudge
        if problem.suite:
            self._judge = SuiteJudge(backend, problem, problem.suite)
            self.problem = self._judge.problem
        elif problem.interactor:
            from bubblet.grading.judges import interactive  # which needs Linux

            self._judge = interactive.InteractiveJudge(backend, problem, problem.interactor)
        else:
            self._judge = OutputJudge(
                backend,
                problem,
                ignore_prompts=options.ignore_prompts,
                loopback=options.loopback,
            )
        self._planted = {path for case in problem.cases for path in case.files}

    def grade(self, hand_ins: Iterable[HandIn]) -> Generator[Grade, None, None]:
        """Each grade in turn. Closing the generator stops the work."""
        return in_order(map(self._start, hand_ins), self._backend.slots)

    def _start(self, hand_in: HandIn) -> Future[Grade]:
        notes: list[str] = []
        refused = partial(self._not_graded, hand_in, notes)
        try:
            tree = hand_in.read()
            notes += tree.notes
            if not tree.files:
                raise InputError(notes.pop() if notes else "no files were handed in")
            if isinstance(self._judge, SuiteJudge):
                future = self._judge.submit(tree)
            else:
                future = self._judge.submit(self._project(hand_in, tree.files, notes), self._stop_on(hand_in))
        except InputError as error:
            return ready(refused(error))
        return then(future, partial(self._grade, hand_in, notes), recover=refused)

    def _stop_on(self, hand_in: HandIn) -> set[Verdict]:
        """The verdicts after which no case is run."""
        if self._options.stop_at_first_failure:
            return set(Verdict) - {Verdict.ACCEPTED}
        # Where the first timeout settles what is expected, more of them would only take time.
        settled = hand_in.jury and [rule.overall for rule in hand_in.jury.rules] == [{Verdict.TIME_LIMIT}]
        return {Verdict.TIME_LIMIT} if settled and not self.problem.scoring else set()

    def _project(self, hand_in: HandIn, files: dict[str, bytes], notes: list[str]) -> Project:
        """The program to run, with the problem's own files in place of any of the same name."""
        problem, jury = self.problem, hand_in.jury
        language = (jury and jury.language) or self._options.language
        entry = (jury and jury.entry) or self._options.entry
        size_bytes = sum(map(len, files.values()))
        if problem.code_bytes and size_bytes > problem.code_bytes:
            raise InputError(f"it is larger than the problem's limit of {format_size(problem.code_bytes)}")
        included: dict[str, bytes] = {}
        if problem.includes or problem.languages:
            own = language or language_in(files, self._backend.language_of)
            base = own.partition(":")[0].replace("pypy", "python")
            if problem.languages and base not in problem.languages:
                raise InputError(f"the problem allows {', '.join(problem.languages)}, and not {own}")
            included = dict(problem.includes.get(base, problem.includes.get("default", {})))
            language = own
        notes += [
            f"{path} was replaced by the problem's" for path in files if path in {*included, *self._planted}
        ]
        files = {path: content for path, content in files.items() if path not in self._planted} | included
        return find_project(
            files, self._backend.language_of, language=language, entry=entry, preferred=included
        )

    def _not_graded(self, hand_in: HandIn, notes: list[str], error: InputError) -> Grade:
        points = self._points([graded(spec, _SKIPPED) for spec in self.problem.cases]).without_points()
        return Grade(
            hand_in.program,
            NOT_GRADED,
            len(self.problem.cases),
            one_line(str(error)),
            points=points,
            student=hand_in.student,
            notes=_printable(notes),
            expected=hand_in.jury.expected if hand_in.jury else None,
        )

    def _grade(self, hand_in: HandIn, notes: list[str], judgement: Judgement) -> Grade:
        cases = list(judgement.cases)
        verdict, detail = Verdict.ACCEPTED, None
        if (index := first_failure([each.case for each in cases])) is not None:
            if self._options.stop_at_first_failure and cases[index].case.verdict != Verdict.COMPILE_ERROR:
                # A checker, or a service, may have run further.
                cases[index + 1 :] = [GradedCase(later.name, _SKIPPED) for later in cases[index + 1 :]]
            # The judge's failure leaves the grade open, which matters more than any failure of the program.
            first = next((each for each in cases if each.case.verdict == Verdict.JUDGE_ERROR), cases[index])
            verdict = first.case.verdict or Verdict.SKIPPED
            detail = f"{first.name}: {first.case.detail or verdict.value}"
            if verdict == Verdict.COMPILE_ERROR and judgement.compile and not first.case.detail:
                detail = compiler_message(Report(judgement.language, "", judgement.compile, ()))
        grade = Grade(
            hand_in.program,
            verdict.value,
            len(cases),
            detail,
            judgement.language,
            judgement.compile and GradedCase("", judgement.compile).shortened().case,
            tuple(each.shortened() for each in cases),
            points=self._points(cases),
            student=hand_in.student,
            notes=_printable([*notes, *judgement.notes]),
        )
        return _against_the_jury(hand_in, grade)

    def _points(self, cases: Sequence[GradedCase]) -> Part:
        parts = {
            spec.name: Part(
                spec.name, each.case.verdict or Verdict.SKIPPED, each.score, spec.points, (spec.name,)
            )
            for spec, each in zip(self.problem.cases, cases, strict=True)
        }
        return add_up(self.problem.scoring or Group("", list(parts)), parts)


def _against_the_jury(hand_in: HandIn, grade: Grade) -> Grade:
    if hand_in.jury is None:
        return grade
    grade = replace(grade, expected=hand_in.jury.expected)
    if not hand_in.jury.rules:
        return replace(grade, notes=(*grade.notes, f"nothing is known to be expected of {grade.expected}"))
    if grade.verdict == Verdict.JUDGE_ERROR:
        return grade
    verdicts = {each.name: each.case.verdict or Verdict.SKIPPED for each in grade.cases}
    messages = [each.case.detail or "" for each in grade.cases]
    breaches = [rule.broken_by(grade.points, verdicts, messages) for rule in hand_in.jury.rules]
    reasons = [f"disagrees with {grade.expected}: {breach}" for breach in breaches if breach]
    return replace(grade, agrees=not reasons, notes=(*grade.notes, *reasons))


def _printable(notes: Sequence[str]) -> tuple[str, ...]:
    return tuple(one_line(note) for note in dict.fromkeys(notes))
