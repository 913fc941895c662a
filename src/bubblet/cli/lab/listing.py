"""`bubblet lab list`."""

from pathlib import Path
from typing import Any

import click

from bubblet.cli.options import json_option, print_json
from bubblet.lab.observer.transcript import summarise
from bubblet.lab.record.folder import all_runs, home
from bubblet.lab.scenario import Scenario, shipped
from bubblet.model.errors import InputError
from bubblet.model.text import printable

_COLUMNS = ("name", "status", "iteration", "scenario", "seed", "model")


@click.command()
@json_option
def command(as_json: bool) -> None:
    """List this user's runs, oldest first, and the shipped scenarios."""
    runs = []
    for folder in all_runs():
        try:
            runs.append(summarise(folder))
        except InputError as error:
            click.echo(printable(f"warning: {error}"), err=True)
    scenarios = [{"name": name, "description": Scenario.load(name).description} for name in shipped()]
    if as_json:
        print_json({"runs": runs, "scenarios": scenarios})
        return
    click.echo(printable(f"Runs in {home()}:" if runs else f"There are no runs in {home()}."))
    if runs:
        _table([[*_COLUMNS, ""], *([*(str(run[c]) for c in _COLUMNS), _origin(run)] for run in runs)])
    click.echo("\nScenarios:")
    _table([list(scenario.values()) for scenario in scenarios])


def _origin(run: dict[str, Any]) -> str:
    if parent := run["parent"]:
        return f"fork of {Path(parent['run']).name} at {parent['iteration']}"
    return " ".join(f"{name}={value}" for name, value in (run["arm"] or {}).items())


def _table(rows: list[list[str]]) -> None:
    rows = [[printable(cell, keep="") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
