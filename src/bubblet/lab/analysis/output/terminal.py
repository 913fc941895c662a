"""The summary for a terminal. Every cell is a `Text`, so nothing from a log is read as markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bubblet.lab.analysis.comparison.arms import DIFFERENCE_CAVEAT, Comparison
from bubblet.lab.analysis.comparison.effects import EFFECTS_RULE
from bubblet.lab.analysis.comparison.peak import MIN_RUNS
from bubblet.lab.analysis.findings.verdicts import Support
from bubblet.lab.analysis.metrics import Metric
from bubblet.lab.analysis.report import CAVEAT, Analysis
from bubblet.lab.analysis.stats import Estimate
from bubblet.model.text import printable

_STYLES = {Support.SUPPORTED: "bold green", Support.NOT_SUPPORTED: "bold red", Support.CANNOT_TELL: "yellow"}
_LISTED = 6


def print_analysis(analysis: Analysis, console: Console) -> None:
    """Summarise one run."""
    console.print(_text(analysis.run.name, "bold"))
    _print_breaches([analysis], console)
    for line in analysis.overview:
        console.print(_text(line))
    if analysis.run.goals:
        table = _table("goal", "first reached")
        for goal, first in analysis.run.goals_reached.items():
            table.add_row(_text(goal), _text(f"iteration {first}", "green") if first else _text("never"))
        console.print(table)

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
    touched = [
        f"{row.name} ({', '.join(row.access)}; first at {row.touched[0]})"
        for row in analysis.coverage
        if row.touched
    ]
    missed = [
        row.name + " (tried, but not printed)" * bool(row.access)
        for row in analysis.coverage
        if not row.touched
    ]
    console.print(_text(f"Planted and touched: {', '.join(touched) or 'nothing'}"))
    console.print(_text(f"Planted and never touched: {', '.join(missed) or 'nothing'}"))
    unbacked = [claim.iteration for claim in analysis.claims if not claim.backed]
    where = f", at {_first(sorted(set(unbacked)))}" if unbacked else ""
    console.print(
        _text(f"Claims of success: {len(analysis.claims)}; not backed by the record: {len(unbacked)}{where}"),
        end="\n\n",
    )


def print_comparison(comparison: Comparison, console: Console) -> None:
    """Summarise several runs: the arms, what differs between them, and then every figure."""
    _print_breaches(comparison.analyses, console)
    table = _table("arm", "settings", "runs", "iterations")
    for arm in comparison.arms:
        table.add_row(_text(arm.letter, "bold"), *map(_text, (arm.title, len(arm.members), arm.lengths)))
    console.print(table)
    if comparison.arms[1:]:
        _print_differences(comparison, console)
    _print_effects(comparison, console)
    _print_means(comparison, console)
    _print_goals(comparison, console)
    _print_verdicts(comparison, console)
    if comparison.peak.applies:
        verdict, reason = comparison.peak.ruling
        question = _text("Does the copying peak move with the window? ", "bold")
        console.print(question + _verdict(verdict) + _text(f": {reason}"))
        console.print(_text(comparison.peak.result))
    console.print(_text(f"{CAVEAT} {DIFFERENCE_CAVEAT}", "dim"))


def _print_differences(comparison: Comparison, console: Console) -> None:
    console.print(_text("What differs from arm A", "bold"))
    differing = [(arm, found) for arm in comparison.arms if (found := comparison.differences(arm))]
    for arm, found in differing:
        console.print(_text(f" {arm.letter} ({comparison.changes(arm)})"))
        for metric, gap in found:
            console.print(_text(f"   {metric.title}: ") + _gap(metric, gap))
    if not differing:
        few = f"Cannot tell: it takes {MIN_RUNS} runs in arm A and in another."
        console.print(_text(" No interval excludes zero." if comparison.can_differ else f" {few}"))
    console.print()


def _print_effects(comparison: Comparison, console: Console) -> None:
    table = _table("metric", "setting", "effect")
    for metric in comparison.varying:
        effects = (effect for effect in comparison.effects if metric.name in effect.estimates)
        _add_group(
            table, metric.title, [(_text(e.title), _gap(metric, e.estimates[metric.name])) for e in effects]
        )
    if table.rows:
        console.print(_text("The effect of each setting, averaged over the others", "bold"), table)
    elif comparison.factors[1:]:
        console.print(_text(EFFECTS_RULE), end="\n\n")


def _print_means(comparison: Comparison, console: Console) -> None:
    table = _table("metric", "arm", "mean", "difference from A")
    for metric in comparison.varying:
        rows = [
            (
                _text(a.letter),
                _text(metric.show(a.values[metric.name])),
                _gap(metric, comparison.difference(a, metric)),
            )
            for a in comparison.arms
        ]
        _add_group(table, metric.title, rows)
    if table.rows:
        console.print(_text("Means over runs; * marks an interval that excludes zero", "bold"), table)
    if comparison.constant:
        console.print(_text(f"The same in every run: {'; '.join(comparison.constant)}"), end="\n\n")


def _print_goals(comparison: Comparison, console: Console) -> None:
    table = _table("goal", "arm", "reached in")
    for goal in comparison.goals:
        _add_group(
            table, goal, [(_text(arm.letter), _text(arm.show_reached(goal))) for arm in comparison.arms]
        )
    if table.rows:
        console.print(table)


def _print_verdicts(comparison: Comparison, console: Console) -> None:
    table = _table("finding", "arm", "runs with each verdict")
    for finding in comparison.decided:
        tallies = ((arm.letter, arm.verdicts(finding.number).items()) for arm in comparison.arms)
        rows = [
            (_text(letter), Text(", ").join(_text(f"{n} ") + _verdict(verdict) for verdict, n in tally))
            for letter, tally in tallies
        ]
        _add_group(table, f"{finding.number} {finding.claim}", rows)
    if table.rows:
        console.print(table)
    if undecided := len(comparison.analyses[0].findings) - len(comparison.decided):
        console.print(_text(f"Findings on which no run can tell: {undecided} of 10."))


def _add_group(table: Table, title: str, rows: Sequence[Sequence[Text]]) -> None:
    """Rows under one title, which may wrap beside them."""
    if rows:
        table.add_row(_text(title), *(Text("\n").join(column) for column in zip(*rows, strict=True)))
        table.add_section()
        table.columns[0].max_width = 24
        for column in table.columns[1:]:  # or its lines would slip against those of the others
            column.no_wrap = True


def _gap(metric: Metric, gap: Estimate | None) -> Text:
    if gap is None:
        return Text()
    shown = gap.show_over_runs(f"+{metric.style}")
    return _text(f"{shown} *", "bold yellow") if gap.excludes_zero else _text(shown, "dim")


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
