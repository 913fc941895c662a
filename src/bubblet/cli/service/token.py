"""`bubblet token`."""

from pathlib import Path

import click

from bubblet.cli.options import json_option, print_json
from bubblet.cli.service.hosting import FILE
from bubblet.model.text import printable
from bubblet.service.tokens import add_token, read_tokens, revoke_token

_file_option = click.option(
    "--tokens", "path", type=FILE, required=True, help="The file that `bubblet serve --tokens` reads."
)


@click.group()
def command() -> None:
    """Make and revoke tokens for the service. A running service follows the file."""


@command.command()
@click.argument("name")
@_file_option
def add(name: str, path: Path) -> None:
    """Make a token and print it. Only its hash is kept, so it cannot be shown again."""
    click.echo(add_token(path, name))


@command.command()
@click.argument("name")
@_file_option
def revoke(name: str, path: Path) -> None:
    """Remove a token. Its runs belong to the name, so a new token of that name sees them."""
    revoke_token(path, name)


@command.command("list")
@_file_option
@json_option
def list_tokens(path: Path, as_json: bool) -> None:
    """List the tokens' names, and when each was made."""
    tokens = [
        {"name": name, "created_at": entry.get("created_at")} for name, entry in read_tokens(path).items()
    ]
    if as_json:
        print_json({"tokens": tokens})
        return
    for token in tokens:
        click.echo(printable(f"{token['name']:<24} {token['created_at']}"))
