"""Why a program failed: which case decides, and whether it compiled at all."""

import re
from collections.abc import Sequence
from dataclasses import replace

from bubblet.judging.comparison import failed, one_line
from bubblet.model import Case, Outcome, Report, Verdict
from bubblet.model.text import without_quoted_source

_SEARCHED_BYTES = 64 << 10
_UNPARSED = re.compile(rb"^(?:Syntax|Indentation|Tab)Error: .*\n\Z", re.MULTILINE)
_COMPLAINTS = (  # the first kind that a compiler has printed is its message
    rb"(?im)^(?!collect2:).*?error[:[].*",  # collect2 says only that the linker failed
    rb"(?:undefined reference to|multiple definition of|relocation truncated)[^;\n]*",
    rb"(?m)^[^#\n].*",  # Go begins with the package's name, after a #
)


def first_failure(cases: Sequence[Case]) -> int | None:
    """The index of the case that decides a failing verdict. A skipped one is the last resort."""
    failures = [index for index, case in enumerate(cases) if case.verdict != Verdict.ACCEPTED]
    return min(failures, key=lambda index: cases[index].verdict == Verdict.SKIPPED, default=None)


def did_not_parse(case: Case) -> bool:
    """Python has no compile step. A script that does not parse exits with the error and no traceback."""
    if case.exit_code != 1 or case.stdout or b"Traceback (most recent call last)" in case.stderr:
        return False
    return bool(_UNPARSED.search(case.stderr[-_SEARCHED_BYTES:]))


def with_syntax_errors(report: Report) -> Report:
    """`report`, or for a Python script that does not parse, the report of a compile error."""
    ran = any(case.outcome == Outcome.OK for case in report.cases)  # then the message was the program's own
    if report.language not in ("python", "pypy") or ran or not did_not_parse(report.cases[0]):
        return report
    compiler = replace(report.cases[0], outcome=Outcome.COMPILE_ERROR)
    return replace(report, compile=compiler, cases=(Case(Outcome.COMPILE_ERROR),) * len(report.cases))


def compiler_message(report: Report) -> str:
    """The compiler's first complaint."""
    built = report.compile or report.cases[0]
    said = without_quoted_source((built.stderr or built.stdout)[:_SEARCHED_BYTES])
    line = next((found[0] for kind in _COMPLAINTS if (found := re.search(kind, said))), b"")
    return one_line(line) or failed(built).detail or "the program does not compile"
