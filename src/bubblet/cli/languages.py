"""`bubblet languages`."""

import sys
from typing import Any

import click

from bubblet.cli.options import json_option, print_json, runner_options
from bubblet.model.text import printable
from bubblet.runner import Runner
from bubblet.runner.selftest import self_test

_COLOURS = {"ok": "green", "unavailable": "yellow", "broken": "red"}


@click.command("languages")
@runner_options
@json_option
def command(runner_settings: dict[str, Any], as_json: bool) -> None:
    """List the languages, and run the self-test of each whose toolchain is here."""
    with Runner(**runner_settings) as runner:
        results = self_test(runner)
    if as_json:
        print_json({"languages": [vars(result) for result in results]})
    else:
        for result in results:
            status = click.style(f"{result.status:12}", fg=_COLOURS[result.status])
            start = printable(f"{result.language:11} {' '.join(result.extensions):19}")
            click.echo(f"{start} {status} {printable(result.detail, keep='')}".rstrip())
    sys.exit(1 if any(result.status == "broken" for result in results) else 0)
