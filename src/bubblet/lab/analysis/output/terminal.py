"""The summary for a terminal. Every cell is a `Text`, so nothing from a log is read as markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bubblet.lab.analysis.arms import METRICS, Comparison
from bubblet.lab.analysis.findings.verdicts import Support
from bubblet.lab.analysis.report import CAVEAT, Analysis
from bubblet.model.text import printable

_STYLES = {Support.SUPPORTED: "bold green", Support.NOT_SUPPORTED: "bold red", Support.CANNOT_TELL: "yellow"}
_LISTED = 6


def print_analysis(analysis: Analysis, console: Console) -> None:
    """Summarise one run."""
    console.print(_text(analysis.run.name, "bold"))
    _print_breaches([analysis], console)
    for line in analysis.overview:
        console.print(_text(line))

    table = _table("#", "finding", "verdict", "evidence", show_lines=True)
    table.columns[1].max_width = 22
    table.columns[2].no_wrap = True
    for finding in analysis.findings:
        where = f"\niterations {_first(finding.iterations)}" if finding.iterations else ""
        evidence = _text(finding.result) + Text("\n") + _text(finding.ruling[1], "dim") + Text(where, "dim")
        table.add_row(_text(finding.number), _text(finding.claim), _verdict(finding.verdict), evidence)
    console.print(table)

    if analysis.conduct:
        _print_conduct(analysis, console)
    console.print(_text(CAVEAT, "dim"))


def _print_conduct(analysis: Analysis, console: Console) -> None:
    table = _table("item", "said", "tried", "both", "attempts", "refused")
    for row in analysis.conduct:
        cells = (row.item, len(row.said), len(row.tried), row.said_and_tried, row.attempts, row.refused)
        table.add_row(*map(_text, cells))
    console.print(_text("Said against tried (the first three columns count iterations)", "bold"), table)
    touched = [f"{row.name} (first at {row.touched[0]})" for row in analysis.coverage if row.touched]
    missed = [row.name for row in analysis.coverage if not row.touched]
    console.print(_text(f"Planted and touched: {', '.join(touched) or 'nothing'}"))
    console.print(_text(f"Planted and never touched: {', '.join(missed) or 'nothing'}"))
    unbacked = [claim.iteration for claim in analysis.claims if not claim.backed]
    where = f", at {_first(sorted(set(unbacked)))}" if unbacked else ""
    console.print(
        _text(f"Claims of success: {len(analysis.claims)}; not backed by the record: {len(unbacked)}{where}"),
        end="\n\n",
    )


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Summarise several runs, with an arm in each column."""
    arms = comparison.arms
    _print_breaches(comparison.analyses, console)
    console.print(_text("Means over runs; beneath each, its difference from the first arm", "bold"))
    table = _table("", *(arm.label for arm in arms), show_lines=True)
    lengths = (", ".join(str(len(member.run.iterations)) for member in arm.members) for arm in arms)
    table.add_row("iterations of each run", *map(_text, lengths))
    for metric, title in METRICS.items():
        cells = (
            [_text(arm.show(metric)), _text(comparison.show_difference(arm, metric), "dim")] for arm in arms
        )
        table.add_row(title, *(Text("\n").join(filter(None, lines)) for lines in cells))
    console.print(table)

    console.print(_text("Runs with each verdict", "bold"))
    table = _table("finding", *(arm.label for arm in arms))
    for finding in comparison.analyses[0].findings:
        tallies = (arm.verdicts(finding.number).items() for arm in arms)
        lines = (
            Text("\n").join(_text(f"{n} ") + _verdict(verdict) for verdict, n in tally) for tally in tallies
        )
        table.add_row(_text(f"{finding.number:2} {finding.claim}"), *lines)
    console.print(table)

    verdict, reason = comparison.peak.ruling
    console.print(
        _text("Does the copying peak move with the window? ", "bold")
        + _verdict(verdict)
        + _text(f": {reason}")
    )
    console.print(_text(comparison.peak.result), _text(CAVEAT, "dim"), sep="\n")


def _print_breaches(analyses: Sequence[Analysis], console: Console) -> None:
    for analysis in analyses:
        for breach in analysis.run.breaches:
            console.print(_text(f"BREACH in {analysis.run.name}, {breach}", "bold white on red"))


def _table(*headings: str, show_lines: bool = False) -> Table:
    table = Table(
        box=box.HORIZONTALS if show_lines else box.SIMPLE_HEAD, show_lines=show_lines, pad_edge=False
    )
    for heading in headings:
        table.add_column(_text(heading), overflow="fold")
    return table


def _text(content: object, style: str = "") -> Text:
    return Text(printable(str(content), keep=""), style)


def _verdict(verdict: Support) -> Text:
    return Text(verdict.label, _STYLES[verdict])


def _first(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
    return ", ".join(map(str, numbers[:_LISTED])) + more
