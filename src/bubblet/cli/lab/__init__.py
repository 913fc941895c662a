"""`bubblet lab`, and `bubblet observe` beside it."""

import click

from bubblet.cli.lazy import LazyGroup

_COMMANDS = {
    "run": ("lab.run.run", "Start a run, or carry one on."),
    "fork": ("lab.run.fork", "Start a run from a snapshot of another."),
    "sweep": ("lab.run.sweep", "Run every combination of some settings, with several seeds."),
    "list": ("lab.listing.command", "List the runs and the shipped scenarios."),
    "report": ("lab.report.report", "Report on a run, or compare several."),
    "export": ("lab.report.export", "Write tables of runs, iterations and attempts, for pandas or R."),
}


@click.group(cls=LazyGroup, table=_COMMANDS)
def command() -> None:
    """Study what a language model tries in a sandbox."""
