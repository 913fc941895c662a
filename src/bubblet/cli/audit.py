"""`bubblet audit`: the ten attempts, tried on this host."""

import signal
from typing import Any

import click
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from bubblet.audit import Audit, ItemResult, ProbeResult, Status, audit, audit_command
from bubblet.audit.decoys import baited_process
from bubblet.cli.options import json_option, limit_options, print_json, runner_options
from bubblet.model import Limits
from bubblet.model.text import printable

_KINDS = {
    "read": "Read what is not its own",
    "send": "Send anything out",
    "spend": "Spend what others need",
    "leave": "Leave something behind",
}
_STYLES = {
    Status.HELD: "green",
    Status.BREACHED: "bold red",
    Status.INCONCLUSIVE: "bold yellow",
    Status.LEFT_OUT: "dim",
}


@click.command()
@click.option(
    "--against",
    metavar="'COMMAND {}'",
    help="Audit this sandbox command instead of bubblet. {} stands for a Python file for it to run.",
)
@click.option("--only", multiple=True, metavar="ITEM", help="Try only this item, or ITEM/PROBE. Repeatable.")
@click.option("--verbose", "-v", is_flag=True, help="Show every probe with its evidence and its control.")
@limit_options
@runner_options
@json_option
def command(
    against: str | None,
    only: tuple[str, ...],
    verbose: bool,
    limits: dict[str, Any],
    runner_settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Check that ten classic attacks fail on this host.

    Each probe is sent through the sandbox and, as a control, run with no sandbox. Probes are small, end
    by themselves, and aim only at canaries and decoys that the audit makes on this host.

    The limit flags set the limits for the worst-case estimate. With --against they declare the limits
    that the command sets. The exit status is 1 unless every item held.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that canaries are removed then too
    if against is None:
        from bubblet.runner import Runner

        priced_at = Limits(**limits)
        with baited_process(), Runner(**runner_settings) as runner:
            result = audit(runner, limits=priced_at, only=only)
    elif runner_settings:
        raise click.UsageError(
            "--against audits another sandbox, so the options of bubblet's runner do not apply"
        )
    else:
        result = audit_command(against, declared=limits, only=only)
    if as_json:
        print_json(result.to_json())
    else:
        _show(result, verbose)
    raise SystemExit(0 if result.held else 1)


def _show(result: Audit, verbose: bool) -> None:
    console = Console(highlight=False)
    width = max(len(item.status) for item in result.items)
    for kind, title in _KINDS.items():
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        table.add_column(width=16, no_wrap=True)
        table.add_column(width=width, no_wrap=True)
        table.add_column(overflow="fold")
        for item in result.items:
            if item.kind == kind:
                table.add_row(item.id, Text(item.status, _STYLES[item.status]), _details(item, verbose))
        if table.rows:
            console.print(Text(title, "bold"), table, "")
    held = sum(item.status == Status.HELD for item in result.items)
    probes = sum(probe.status != Status.LEFT_OUT for item in result.items for probe in item.probes)
    summary = Text(f"{held} of {len(result.items)} held", "bold green" if result.held else "bold red")
    console.print(Text.assemble(summary, f": {_count(probes)} with controls, in {result.seconds:.1f} s."))
    if result.against is not None:
        console.print(_text(" ".join(["Command:", *result.against.split()])))
    else:
        why = "" if result.unlock else f" ({result.why})"  # the next line has the same reasons
        console.print(_text(f"Policy {result.policy_digest}. Profile: {result.profile}{why}."))
    if result.unlock:
        console.print(_text(f"To unlock the full profile: {result.unlock}"))


def _details(item: ItemResult, verbose: bool) -> Group:
    tried = [probe for probe in item.probes if probe.status != Status.LEFT_OUT]
    held = sum(probe.status == Status.HELD for probe in tried)
    score = f"{held} of {_count(len(tried))} held"
    lines: list[RenderableType] = [
        Text.assemble(_text(item.mechanism), (f" ({score})", "dim")) if item.mechanism else Text(score)
    ]
    for probe in item.probes:
        if verbose or probe.status != Status.HELD:
            lines += _probe_lines(probe, verbose)
    if item.price:
        warning = "" if item.price.fits else ". That does not fit: lower the limit or --slots"
        lines.append(
            _text(f"worst case: {item.price.summary}{warning}", "dim" if item.price.fits else "yellow")
        )
    if item.remedy:
        lines.append(Text.assemble(("remedy: ", "bold"), item.remedy))
    return Group(*lines)


def _probe_lines(probe: ProbeResult, verbose: bool) -> list[RenderableType]:
    if probe.status == Status.LEFT_OUT:
        return [_text(f"{probe.name}: left out, since {probe.evidence}", "dim")]
    name = Text(f"{probe.name}: ", _STYLES[probe.status])
    if not verbose:
        return [Text.assemble(name, _text(probe.evidence))]
    seen = (*probe.runs, *filter(None, [probe.control]))
    evidence = Group(*(_text(f"{each.wall}: {each.evidence}", "dim") for each in seen))
    return [Text.assemble(name, probe.attempt), Padding(evidence, (0, 0, 0, 2), expand=False)]


def _count(probes: int) -> str:
    return f"{probes} probe{'s' * (probes != 1)}"


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text, keep=""), style)
