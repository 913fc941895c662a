"""Tasks that come with cases: standard input and output, or a function's arguments and results."""

import functools
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any

from bubblet.judging.checker import Check, Checker
from bubblet.judging.comparison import (
    DEFAULT_COMPARISON,
    answered,
    compare,
    failed,
    one_line,
    within_tolerance,
)
from bubblet.judging.failures import with_syntax_errors
from bubblet.judging.futures import driven, ready, then, watched
from bubblet.judging.inside import wrapper_source
from bubblet.model import Case, Input, Outcome, Report, Verdict
from bubblet.model.comparison import Comparison
from bubblet.model.errors import LanguageError
from bubblet.scoring.replies import any_code, python_code
from bubblet.scoring.rows import parse_json
from bubblet.scoring.tasks.base import Code, Rules, Score, encoded, score_of, starts_indented


@dataclass(frozen=True, kw_only=True)
class CaseTask:
    """With `function`, each input is the JSON of a list of arguments and each output a value.

    `match` is the data set's own comparison, which names the first difference. With `prelude`, even a Python
    program that reads standard input gets the usual imports. `files` replace the two standard streams.
    """

    inputs: Sequence[str]
    outputs: Sequence[Any]
    function: str | None = None
    integer_keys: bool = False
    starter: str = ""
    reference: Code | None = None
    match: Callable[[bytes, bytes], str | None] = compare
    checker: Checker | None = None
    prelude: bool = False
    files: tuple[str, str] = ("", "")
    limits: Mapping[str, Any] = field(default_factory=dict)

    @property
    def language(self) -> str | None:
        return "python" if self.function else None

    def submit(self, code: Code, rules: Rules) -> Future[Score]:
        """Each case has a fresh sandbox, and the expected outputs stay in this process."""
        program, language = self._program(code)
        checker = (given := self.checker or rules.checker) and rules.compiled(given)

        def judged(index: int, case: Case) -> Case:
            if case.outcome != Outcome.OK:
                return failed(case)
            if self.files[1]:
                case = replace(case, stdout=case.files.get(self.files[1], b""))
            return answered(case, None) if checker else self._judged(case, self.outputs[index], rules)

        def conclude(report: Report) -> Score | Future[Score]:
            report = with_syntax_errors(report)
            cases = [judged(*at) for at in enumerate(report.cases)]
            ended = [index for index, case in enumerate(cases) if case.verdict == Verdict.ACCEPTED]

            def score(messages: Sequence[str | None]) -> Score:
                for index, message in zip(ended, messages, strict=False):
                    cases[index] = answered(cases[index], message)
                return score_of(replace(report, cases=tuple(cases)), numbered=True)

            if not (checker and ended):
                return score(())
            return then(checker.submit([self._check(index, cases[index]) for index in ended]), score)

        try:
            future = rules.runner.submit(
                encoded(program),
                [self._input(encoded(text)) for text in self.inputs],
                language=language,
                limits=rules.limits(self.limits),
                collect=[name for name in self.files[1:] if name],
                stop_when=None if rules.every_case else lambda *at: judged(*at).verdict != Verdict.ACCEPTED,
            )
        except LanguageError as error:
            if code.language:
                raise
            return ready(Score(Verdict.COMPILE_ERROR, str(error), 0))  # the model's choice, not the caller's
        return then(future, conclude)

    def _program(self, code: Code) -> tuple[str, str]:
        text, language = code.text, code.language or "python"
        if code.form == "reply" and self.function:
            text = python_code(text, [self.function, "Solution"])
        elif code.form == "reply":
            text, language = any_code(text, code.language)
        if language.partition(":")[0] != "python":
            return text, language
        if self.starter and starts_indented(text):  # most samples repeat the starter code themselves
            text = f"{self.starter.rstrip()}\n{text}"
        if self.function:
            return f"{_caller()}\ncall({text!r}, {self.function!r}, {self.integer_keys})\n", language
        return f"{_caller()}\nrun_main({text!r})\n" if self.prelude else text, language

    def _input(self, content: bytes) -> bytes | Input:
        return Input(content, files={self.files[0]: content}) if self.files[0] else content

    def _check(self, index: int, case: Case) -> Check:
        answer = json.dumps(self.outputs[index]) if self.function else self.outputs[index]
        return Check(f"case {index + 1}", encoded(self.inputs[index]), encoded(answer), case.stdout, ())

    def _judged(self, case: Case, expected: Any, rules: Rules) -> Case:
        if self.function:
            return _judge_result(case, expected, rules.comparison or DEFAULT_COMPARISON)
        if rules.comparison:
            return answered(case, compare(encoded(expected), case.stdout, rules.comparison))
        return answered(case, self.match(encoded(expected), case.stdout))


@dataclass(frozen=True)
class AmbiguousTask:
    """A task whose cases can be read in several ways, and one reading must hold for all of them.

    The readings that the reference solution passes count. Failing that, those in `likely` do.
    """

    language = "python"

    readings: Sequence[CaseTask]
    likely: Sequence[CaseTask]
    _trials: list[Future[Score]] = field(default_factory=list, init=False)

    @property
    def reference(self) -> Code | None:
        return self.readings[0].reference

    def submit(self, code: Code, rules: Rules) -> Future[Score]:
        if checker := self.readings[0].checker or rules.checker:
            rules.compiled(checker)
        if self.reference and not self._trials:
            self._trials.extend(reading.submit(self.reference, rules) for reading in self.readings)

        def steps() -> Generator[Future[Score], Score, Score]:
            confirmed = []
            for reading, trial in zip(self.readings, self._trials, strict=False):
                if (yield watched(trial)).passed:
                    confirmed.append(reading)
            scores: list[Score] = []
            for reading in confirmed or self.likely:
                scores.append((yield reading.submit(code, rules)))
                if scores[-1].passed:
                    break
            return max(scores, key=lambda score: score.share)

        return driven(steps())


@functools.cache
def _caller() -> str:
    return wrapper_source("call")


def _judge_result(case: Case, expected: Any, comparison: Comparison) -> Case:
    try:
        result = parse_json(case.stdout.decode())
    except ValueError:
        return replace(case, verdict=Verdict.RUNTIME_ERROR, detail="the function did not return a result")
    if _same(expected, result, comparison):
        return answered(case, None)
    try:
        shown = json.dumps(expected)
    except ValueError:
        shown = "a very large number"
    return answered(case, f"expected {one_line(shown, 100)}, got {one_line(case.stdout, 100)}")


def _same(expected: Any, result: Any, comparison: Comparison) -> bool:
    if expected == result:
        return True
    if isinstance(expected, list) and isinstance(result, list) and len(expected) == len(result):
        return all(_same(want, got, comparison) for want, got in zip(expected, result, strict=True))
    if isinstance(expected, dict) and isinstance(result, dict) and expected.keys() == result.keys():
        return all(_same(expected[key], result[key], comparison) for key in expected)
    numbers = isinstance(expected, float) and isinstance(result, int | float) and abs(result) < 1e308
    return numbers and abs(expected) < 1e308 and within_tolerance(expected, result, comparison)
