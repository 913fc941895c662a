"""MultiPL-E: HumanEval and MBPP in other languages. Prompt, completion and tests are one program.

Its harness passes a program that exits with 0. Here the tests must also reach their end, where they print a
word that is new for each run.
"""

import os
import re
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from bubblet.judging.comparison import failed
from bubblet.judging.futures import driven
from bubblet.model import Outcome, Report, Verdict
from bubblet.model.errors import InputError
from bubblet.scoring.replies import any_code, language_named
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.base import Code, Rules, Score, encoded, score_of, starts_indented
from bubblet.scoring.tasks.tested import TestedTask

FIELDS = ("tests", "doctests")
ID_FIELD = "name"
_ASSERTION = re.compile(rb"(?i)assert|--- FAIL|Failure:|Failed tests")
_CLOSING = re.compile(r"\A\s*\}")


class _Dialect(NamedTuple):
    """`prints` is a statement that prints WORD. It goes where `end` matches in the tests."""

    prints: str
    end: str = r"\Z"
    runs_as: str = ""
    library: str = ""  # a program that fails if the tests' library is not installed


_LAST_BRACE = r"(?=\}\s*\Z)"
_DIALECTS = {
    "cpp": _Dialect('__builtin_puts("WORD");', _LAST_BRACE),
    "java": _Dialect('System.out.println("WORD");', r"(?=\}\s*\}\s*\Z)", "java:assertions"),
    "rust": _Dialect('println!("WORD");', _LAST_BRACE),
    "go": _Dialect('if !t.Failed() { fmt.Println("WORD") }', _LAST_BRACE),
    "javascript": _Dialect('console.log("WORD");'),
    "typescript": _Dialect('console.log("WORD");'),
    "bash": _Dialect("echo WORD"),
    "perl": _Dialect('print "WORD";'),
    "php": _Dialect('echo "WORD";'),
    "ruby": _Dialect('puts "WORD"', r"(?=\bend\s+end\s*\Z)", library="require 'test/unit'"),
    "lua": _Dialect('print("WORD")', r"(?=\bend\s+os\.exit\()", library="require('luaunit')"),
}


def name_of(row: Row) -> str | None:
    return "MultiPL-E" if row.has("tests") and row.has("prompt") and row.has("language") else None


def task_of(row: Row) -> "TestedTask | ProgramTask":
    language = language_named(row.get("language", str).removesuffix("_test.go"))
    prompt, tests = row.get("prompt", str), row.get("tests", str)
    if language == "python":
        context = "\n".join(re.findall(r"^(?:import|from) .*", prompt, re.MULTILINE))
        return TestedTask(place=row.place, tests=tests, prompt=prompt, setup=context, context=context)
    if language not in _DIALECTS:
        row.refuse("language", f"is {language!r}; the tests can be run in python, {', '.join(_DIALECTS)}")
    if not re.search(_DIALECTS[language].end, tests):
        row.refuse("tests", f"does not end as MultiPL-E's tests in {language} do")
    return ProgramTask(row.place, language, prompt, tests)


@dataclass(frozen=True)
class ProgramTask:
    reference = None

    place: str
    language: str
    prompt: str
    tests: str

    def submit(self, code: Code, rules: Rules) -> Future[Score]:
        dialect, word = _DIALECTS[self.language], os.urandom(16).hex()
        tests = re.sub(dialect.end, f"\n{dialect.prints.replace('WORD', word)}\n", self.tests, count=1)
        program = _FINISHERS.get(self.language, str)(self._joined(code, tests))
        files = {"org/javatuples/Pair.java": _java_pair()} if self.language == "java" else {}
        language, limits = dialect.runs_as or self.language, rules.limits()

        def steps() -> Generator[Future[Report], Report, Score]:
            report = yield rules.runner.submit(
                encoded(program), language=language, limits=limits, files=files
            )
            (case,) = report.cases
            if case.outcome == Outcome.OK and word.encode() in case.stdout:
                return Score(Verdict.ACCEPTED, None, 1, "inline")
            if dialect.library and not (yield rules.runner.submit(dialect.library, language=language)).ok:
                raise InputError(f"{self.place}: the tests need a library that is missing: {dialect.library}")
            case = (
                failed(case) if case.outcome != Outcome.OK else replace(case, verdict=Verdict.RUNTIME_ERROR)
            )
            if case.outcome == Outcome.OK:
                case = replace(case, detail="the solution exited before the tests finished")
            elif case.outcome == Outcome.RUNTIME_ERROR and self._is_wrong(case.stdout + case.stderr):
                case = replace(case, verdict=Verdict.WRONG_ANSWER, detail="a test failed")
            return replace(score_of(replace(report, cases=(case,))), judged="inline")

        return driven(steps())

    def _is_wrong(self, output: bytes) -> bool:
        return bool(_ASSERTION.search(output)) or (self.language == "bash" and not output)

    def _joined(self, code: Code, tests: str) -> str:
        """The prompt leaves a function open, and in some languages it is the tests that close it."""
        text, function = code.text, self._function()
        if code.form == "reply":
            text, _ = any_code(text, self.language, function)
        is_body = starts_indented(text) and not re.search(function, text, re.MULTILINE)
        if code.form == "completion" or (is_body and text.count("}") <= text.count("{")):
            return f"{self.prompt}{text}\n{tests}"
        tests = _CLOSING.sub("", tests)
        if is_body:
            text = self.prompt + text
        text = re.sub(r"\b(int|void|fn|func)(\s+)main(\s*\()", r"\1\2their_main\3", text)
        if self.language == "java":
            return _java_program(self.prompt, text, tests)
        preamble = re.findall(r"^(?:#include|<\?php).*\n", self.prompt, re.MULTILINE)
        if self.language == "javascript":  # so that both may declare `assert`
            tests = f"{{\n{tests}\n}}"
        return "".join([*preamble, text.removeprefix("<?php"), "\n", tests])

    def _function(self) -> str:
        """A pattern for the line that opens the prompt's function."""
        line = self.prompt.rstrip().rpartition("\n")[2]
        name = found[1] if (found := re.search(r"(\w+)\s*(?:\(|\{?$)", line)) else ""
        by_keyword = rf"\b(?:def|function|fn|func|sub|const|let|var)\s+{name}\b"
        return rf"{by_keyword}|\b{name}\s*\([^;{{}}]{{0,500}}\)[\w\s]{{0,80}}\{{"


def _java_program(prompt: str, solution: str, tests: str) -> str:
    """The tests are the last method of the solution's class, which a reply may have left out."""
    imports = re.compile(r"^[ \t]*import .*\n", re.MULTILINE)
    body = imports.sub("", solution).rstrip()
    has_class = re.search(r"^(?:(?:public|final)\s+)*class\b", body, re.MULTILINE)
    is_closed = body.count("{") <= body.count("}")
    body = (body.rpartition("}")[0] if is_closed else body) if has_class else f"class Problem {{\n{body}"
    return "".join([*imports.findall(prompt), *imports.findall(solution), body, "\n", tests])


def _java_pair() -> bytes:
    return Path(__file__).with_name("Pair.java").read_bytes()


def _go_program(source: str) -> str:
    """`go test` would write this main function, which hands the last test to the standard runner."""
    test = list(re.finditer(r"^func Test\w*\(", source, re.MULTILINE))[-1:]
    for found in test:
        source = f"{source[: found.start()]}func theTests({source[found.end() :]}"
    source = re.sub(r"^package .*", "", source, count=1, flags=re.MULTILINE)
    lacking = [
        name for name in ("fmt", "testing") if not re.search(rf'(?m)(?:^|import|\()\s*"{name}"', source)
    ]
    imports = "".join(f'import "{name}"; ' for name in lacking)
    return f"""package main; {imports}{source}
func main() {{
    all := func(string, string) (bool, error) {{ return true, nil }}
    testing.Main(all, []testing.InternalTest{{{{Name: "Test", F: theTests}}}}, nil, nil)
}}
"""


def _cpp_program(source: str) -> str:
    """Whatever the solution has made of `assert`, the tests get the real one."""
    before, found, rest = source.rpartition("\nint main(")
    return f"{before}\n#undef NDEBUG\n#include <assert.h>{found}{rest}"


_FINISHERS: dict[str, Callable[[str], str]] = {
    "go": _go_program,
    "cpp": _cpp_program,
    "rust": lambda source: source.replace(" assert_eq!(candidate", " ::std::assert_eq!(candidate"),
}
