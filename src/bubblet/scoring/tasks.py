"""Tasks: what a row of HumanEval, MBPP, APPS or TACO asks, and how a Python program is scored on it."""

import builtins
import json
import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import (
    DEFAULT_COMPARISON,
    answered,
    failed,
    judge_case,
    one_line,
    within_tolerance,
)
from bubblet.judging.failures import compiler_message, first_failure, with_syntax_errors
from bubblet.judging.futures import then
from bubblet.judging.harness import inside_source
from bubblet.judging.testing import submit_tests
from bubblet.model import Case, Limits, Outcome, Report, Verdict
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.tests import Mode
from bubblet.scoring.rows import Row, parse_json

_DEFINITION = re.compile(r"^(?:def|class)[ \t]+(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Rules:
    """How programs are run and judged. Without `every_case`, a program stops at its first failure."""

    limits: Limits
    mode: Mode = "auto"
    comparison: Comparison = DEFAULT_COMPARISON
    every_case: bool = False


@dataclass(frozen=True)
class Score:
    """A program's result on a task. `share` is the part of its cases that were accepted."""

    verdict: Verdict
    detail: str | None
    share: float


@dataclass(frozen=True)
class TestedTask:
    """A task that comes with Python tests. `imports` are put before the program, as the data set promises."""

    place: str
    tests: str
    setup: str = ""
    entry_points: Sequence[str] | None = None
    prompt: str = ""
    imports: str = ""
    reference: str | None = None

    def program(self, code: str, *, whole: bool) -> str:
        """The program that a sample's code stands for."""
        return code if whole and not _starts_indented(code) else self.prompt + code

    def submit(self, runner: Backend, program: str, rules: Rules) -> Future[Score]:
        """Score a whole program."""
        future = submit_tests(
            runner,
            self.imports + program,
            self.tests,
            setup=self.setup,
            entry_points=self.entry_points,
            mode=rules.mode,
            limits=rules.limits,
        )
        return then(future, _score, recover=self._name_the_row)

    def _name_the_row(self, error: InputError) -> Score:
        raise InputError(f"{self.place}: {error}") from error


@dataclass(frozen=True)
class CaseTask:
    """A task that comes with cases: standard input and output or, with `function`, arguments and results."""

    place: str
    inputs: Sequence[str]
    outputs: Sequence[Any]
    function: str | None = None
    starter: str = ""
    reference: str | None = None

    def program(self, code: str, *, whole: bool) -> str:
        """The program that a sample's code stands for. Most samples repeat the starter code themselves."""
        return f"{self.starter.rstrip()}\n{code}" if self.starter and _starts_indented(code) else code

    def submit(self, runner: Backend, program: str, rules: Rules) -> Future[Score]:
        """Score a whole program. Each case has a fresh sandbox, and the outputs stay in this process."""
        if self.function:
            program = f"{inside_source('call')}\ncall({program!r}, {self.function!r})\n"
        judged = self._judge(rules.comparison)
        future = runner.submit(
            _encoded(program),
            [_encoded(text) for text in self.inputs],
            limits=rules.limits,
            stop_when=None if rules.every_case else lambda *at: judged(*at).verdict != Verdict.ACCEPTED,
        )

        def conclude(report: Report) -> Score:
            report = with_syntax_errors(report)
            return _score(replace(report, cases=tuple(judged(*at) for at in enumerate(report.cases))), True)

        return then(future, conclude)

    def _judge(self, comparison: Comparison) -> Callable[[int, Case], Case]:
        if not self.function:
            return lambda index, case: judge_case(case, self.outputs[index], comparison)
        # Some sources wrap every result in a list and others none, and no field says which.
        wrapped = all(isinstance(output, list) and len(output) == 1 for output in self.outputs)
        return lambda index, case: _judge_result(case, self.outputs[index], wrapped, comparison)


Task = TestedTask | CaseTask


def task_of(row: Row) -> Task | None:
    """The task in a row of any of the data sets, or None for a row that was published without cases."""
    if row.has("test_list"):
        return _mbpp_task(row)
    if row.has("test") or row.has("entry_point"):
        return _humaneval_task(row)
    if "input_output" in row.fields or row.has("inputs"):
        return _case_task(row)
    raise InputError(
        f"{row.place}: the row has no tests; it needs the field 'test' (HumanEval), 'test_list' (MBPP)"
        " or 'input_output' (APPS, TACO)"
    )


def _humaneval_task(row: Row) -> TestedTask:
    prompt, tests, name = row.get("prompt", str), row.get("test", str), row.get("entry_point", str)
    if not name.isidentifier():
        row.refuse("entry_point", f"must be a function's name, not {name!r}")
    if not re.search(r"\bdef\s+check\b", tests):
        row.refuse("test", "must be Python that defines check(candidate)")
    # The tests get their own copy of the prompt's imports and helpers, so a solution cannot replace them.
    before, found, _ = f"\n{prompt}".rpartition(f"\ndef {name}(")
    setup = f"{before}{found}): pass\n" if before.strip() else ""
    solution = row.get("canonical_solution", str, None)
    reference = None if solution is None else prompt + solution
    return TestedTask(row.place, f"{tests}\ncheck({name})\n", setup, [name], prompt, reference=reference)


def _mbpp_task(row: Row) -> TestedTask:
    assertions = row.texts("test_list")
    if not "".join(assertions).strip():
        row.refuse("test_list", "is empty, so any solution would pass")
    # The setup code may use the solution's classes, so it is part of the tests.
    tests = "\n".join([row.get("test_setup_code", str, ""), *assertions]).lstrip("\n")
    imports = "".join(f"{line}\n" for line in row.texts("test_imports", []))
    reference = row.get("code", str, None)
    # A task may ask for a function with a builtin's name, which the tests would not otherwise take.
    wanted = [name for name in _DEFINITION.findall(reference or "") if re.search(rf"\b{name}\b", tests)]
    names = wanted if any(hasattr(builtins, name) for name in wanted) else None
    return TestedTask(row.place, tests, imports, names, imports=imports, reference=reference)


def _case_task(row: Row) -> CaseTask | None:
    cases = (
        row
        if row.has("inputs")
        else Row(f"{row.place}, in 'input_output'", row.get("input_output", dict, {}))
    )
    if not cases.fields:
        return None
    inputs, outputs = cases.get("inputs", list), cases.get("outputs", list)
    if len(inputs) != len(outputs):
        cases.refuse("outputs", f"has {len(outputs)} items for {len(inputs)} inputs")
    if not inputs:
        return None
    if function := cases.get("fn_name", str, None):
        try:
            calls = [_call(given, wanted) for given, wanted in zip(inputs, outputs, strict=True)]
        except (ValueError, TypeError) as error:
            cases.refuse(
                "inputs", f"must hold the arguments of each call, and 'outputs' its result ({error})"
            )
        inputs, outputs = zip(*calls, strict=True)
    else:
        inputs, outputs = ([_stream(item) for item in items] for items in (inputs, outputs))
    reference = next(iter(row.texts("solutions", [])), None)
    return CaseTask(row.place, inputs, outputs, function or None, row.get("starter_code", str, ""), reference)


def _call(arguments: Any, result: Any) -> tuple[str, Any]:
    """A call is a list of arguments or, as verl has it, text with one JSON value a line."""
    if isinstance(arguments, str):
        arguments = [parse_json(line) for line in arguments.split("\n") if line.strip()]
        result = parse_json(result) if isinstance(result, str) else result
    if not isinstance(arguments, list):
        raise TypeError(f"found {type(arguments).__name__} instead of a list")
    return json.dumps(arguments), result


def _stream(item: Any) -> str:
    """Some rows give a stream as a list of its lines."""
    return "".join(f"{line}\n" for line in item) if isinstance(item, list) else str(item)


def _starts_indented(code: str) -> bool:
    """Such code can only continue a prompt, whatever field it came in."""
    lines = (line for line in code.splitlines() if line.strip() and not line.lstrip().startswith("#"))
    return next(lines, "").startswith((" ", "\t"))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _judge_result(case: Case, expected: Any, wrapped: bool, comparison: Comparison) -> Case:
    if case.outcome != Outcome.OK:
        return failed(case)
    try:
        result = parse_json(case.stdout.decode())
    except ValueError:
        return replace(case, verdict=Verdict.RUNTIME_ERROR, detail="the function did not return a result")
    if _same(expected, result, comparison) or (wrapped and _same(expected[0], result, comparison)):
        return answered(case, None)
    try:
        shown = json.dumps(expected[0] if wrapped else expected)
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


def _score(report: Report, numbered: bool = False) -> Score:
    share = sum(case.verdict == Verdict.ACCEPTED for case in report.cases) / len(report.cases)
    if (index := first_failure(report.cases)) is None:
        return Score(Verdict.ACCEPTED, None, share)
    case = report.cases[index]
    detail = case.detail
    if case.verdict == Verdict.COMPILE_ERROR:
        detail = detail or compiler_message(report)
    elif numbered:
        detail = f"case {index + 1}: {detail or case.verdict}"
    return Score(case.verdict or Verdict.SKIPPED, detail, share)
