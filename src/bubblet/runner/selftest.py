"""Showing that each language's toolchain works inside the sandbox."""

from dataclasses import dataclass

from bubblet.runner.runner import Runner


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
        name: runner.submit(declared[name].self_test, ["20 22\n"], language=name)
        for name, reason in reasons.items()
        if reason is None
    }
    results = []
    for name, reason in reasons.items():
        status, detail = "unavailable", reason or ""
        if name in futures:
            report = futures[name].result()
            case = report.compile if report.compile and report.compile.outcome != "ok" else report.cases[0]
            status = "ok" if report.ok and case.stdout.strip() == b"42" else "broken"
            if status == "broken":
                detail = (
                    f"{case.outcome}: {(case.stderr or case.stdout)[:300].decode(errors='replace').strip()}"
                )
        results.append(SelfTest(name, declared[name].extensions, status, detail))
    return results
