"""A report as a terminal table. It does without rich, whose import would take longer than ten cases."""

import shutil
import signal
import unicodedata
from collections import Counter
from collections.abc import Container, Sequence

import click

from bubblet.model import Case, Outcome, Report
from bubblet.model.text import format_size, printable

_MOST_LINES = 40
_MOST_CHARACTERS = 4000
_MOST_DETAILED_CASES = 10
_NUMBER_COLUMNS = (2, 3, 4)
_COLOURS = {Outcome.OK: "green", Outcome.SKIPPED: "yellow"}


def show_report(report: Report, names: Sequence[str]) -> None:
    """Print a row for each case, then in full what the rows had no room for."""
    if report.compile and (messages := report.compile.stderr + report.compile.stdout):
        _block("compiler", messages)
    if report.compile and report.compile.outcome not in (Outcome.OK, Outcome.COMPILE_ERROR):
        click.echo(f"The compiler was stopped: {report.compile.outcome}\n")
    labels = [printable(name, keep="") for name in names]
    rows = [("input", "outcome", "cpu", "wall", "memory")]
    rows += [_row(label, case) for label, case in zip(labels, report.cases, strict=True)]
    widths = [max(display_width(row[column]) for row in rows) for column in range(len(rows[0]))]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), 12)
    click.secho("  ".join([*padded(rows[0], widths, _NUMBER_COLUMNS), "output"]), bold=True)
    blocks = []
    for label, case, row in zip(labels, report.cases, rows[1:], strict=True):
        cells = padded(row, widths, _NUMBER_COLUMNS)
        cells[1] = click.style(cells[1], fg=_COLOURS.get(case.outcome, "red"))
        preview, whole = _preview(case.stdout, room)
        click.echo("  ".join([*cells, preview]).rstrip())
        streams = [("output", b"" if whole else case.stdout), ("errors", case.stderr)]
        blocks.append([(f"{label}: {title}", stream) for title, stream in streams if stream])
    click.echo()
    blocks = [block for block in blocks if block]
    for block in blocks[:_MOST_DETAILED_CASES]:
        for title, stream in block:
            _block(title, stream, to_the_end=title.endswith("errors"))
    if len(blocks) > _MOST_DETAILED_CASES:
        click.echo(
            f"{len(blocks) - _MOST_DETAILED_CASES} more cases printed more than their rows show; use --json."
        )
    counts = ", ".join(
        f"{count} {outcome}" for outcome, count in Counter(c.outcome for c in report.cases).items()
    )
    click.secho(f"{counts} ({report.language}, profile {report.profile})", bold=True)


def _row(label: str, case: Case) -> tuple[str, str, str, str, str]:
    notes = [f"hit {name}" for name in case.limits_hit]
    if case.outcome == Outcome.RUNTIME_ERROR:
        known = {number.value: number.name for number in signal.Signals}
        notes.insert(
            0, known.get(case.signal, f"signal {case.signal}") if case.signal else f"exit {case.exit_code}"
        )
    outcome = f"{case.outcome} ({', '.join(notes)})" if notes else str(case.outcome)
    if case.outcome in (Outcome.SKIPPED, Outcome.COMPILE_ERROR):
        return label, outcome, "", "", ""
    return (
        label,
        outcome,
        f"{case.cpu_seconds:.3f} s",
        f"{case.wall_seconds:.3f} s",
        format_size(case.memory_bytes),
    )


def padded(row: Sequence[str], widths: Sequence[int], numbers: Container[int] = ()) -> list[str]:
    """Each cell at its column's width. The columns in `numbers` are aligned to the right."""
    gaps = [" " * (width - display_width(cell)) for cell, width in zip(row, widths, strict=True)]
    return [
        gap + cell if column in numbers else cell + gap
        for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
    ]


def display_width(text: str) -> int:
    """How many columns of a terminal printable text takes."""
    return len(text) + sum(unicodedata.east_asian_width(c) in "WF" for c in text if not c.isascii())


def _preview(stream: bytes, room: int) -> tuple[str, bool]:
    """The start of the first line, and whether that is all there is."""
    first, _, rest = stream[: 4 * room + 2].partition(b"\n")
    text = printable(first, keep="")
    if not rest and display_width(text) <= room and len(stream) <= len(first) + 1:
        return text, True
    text = text[: room - 4]
    while display_width(text) > room - 4:
        text = text[:-1]
    return f"{text} ...", False


def _block(title: str, stream: bytes, *, to_the_end: bool = False) -> None:
    """A stream behind a margin, so that no line of it can pass for one of ours.

    Errors are shown `to_the_end`, where the cause of a crash is, at the price of their middle.
    """
    click.secho(title, bold=True)
    stream = stream.removesuffix(b"\n")
    share = 2 if to_the_end else 1
    characters, lines = _MOST_CHARACTERS // share, _MOST_LINES // share
    start = b"\n".join(stream[:characters].split(b"\n")[:lines])
    rest = stream[len(start) :].removeprefix(b"\n")
    end = b"\n".join(rest[-characters:].split(b"\n")[-lines:]) if to_the_end else b""
    _print_lines(start)
    if left := len(rest) - len(end):
        click.echo(f"  ... and {format_size(left)} more; use --json for all of it")
    if end:
        _print_lines(end)
    click.echo()


def _print_lines(text: bytes) -> None:
    for line in text.split(b"\n"):
        click.echo(f"  | {printable(line)}")
