"""Showing that each language's toolchain works inside the sandbox."""

from concurrent.futures import Future
from dataclasses import dataclass

from bubblet.model import Report
from bubblet.model.errors import LanguageError
from bubblet.runner.runner import Runner
from bubblet.runner.toolchain_checks import SELF_TEST_INPUT, ending_of


@dataclass(frozen=True)
class SelfTest:
    """`status` is ok, unavailable or broken."""

    language: str
    extensions: tuple[str, ...]
    status: str
    detail: str


def self_test(runner: Runner) -> list[SelfTest]:
    """Have each language's own test program add two numbers."""
    declared, reasons = runner._catalog.declared, runner.languages()
    futures = {
        name: runner.submit(declared[name].self_test, [SELF_TEST_INPUT], language=name)
        for name, reason in reasons.items()
        if reason is None
    }
    results = []
    for name, reason in reasons.items():
        status, detail = ("unavailable", reason) if reason else _judged(futures[name])
        results.append(SelfTest(name, declared[name].extensions, status, detail))
    return results


def _judged(future: Future[Report]) -> tuple[str, str]:
    try:
        report = future.result()
    except LanguageError as error:
        return "broken", str(error)
    case = report.compile if report.compile and report.compile.outcome != "ok" else report.cases[0]
    return ("ok", "") if report.ok and case.stdout.strip() == b"42" else ("broken", ending_of(case))
