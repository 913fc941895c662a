"""`bubblet precompile`."""

import sys
from typing import Any

import click

from bubblet.cli.options import json_option, print_json, runner_options
from bubblet.model.text import printable
from bubblet.runner import Runner
from bubblet.runner.precompiling import precompile

_COLOURS = {"ready": "green", "unavailable": "yellow", "failed": "red"}


@click.command("precompile")
@click.argument("names", metavar="[LANGUAGE]...", nargs=-1)
@runner_options
@json_option
def command(names: tuple[str, ...], runner_settings: dict[str, Any], as_json: bool) -> None:
    """Make the compilers' caches now, for C++, Java and Go or for the languages named.

    A runner makes them by itself only after several submissions, which a single `bubblet run` never has.
    """
    with Runner(**runner_settings) as runner:
        results = precompile(runner, [name.lower() for name in names])
    if as_json:
        print_json({"languages": [vars(result) for result in results]})
    else:
        for result in results:
            status = click.style(f"{result.status:12}", fg=_COLOURS.get(result.status))
            click.echo(f"{printable(result.language):11} {status} {printable(result.detail, keep='')}")
    sys.exit(1 if any(result.status == "failed" for result in results) else 0)
