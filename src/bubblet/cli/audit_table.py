"""An audit as a terminal table."""

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from bubblet.audit import Audit, ItemResult, ProbeResult, Status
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


def show_audit(result: Audit, verbose: bool) -> None:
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
