"""Options and output that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from bubblet.model.errors import InputError
from bubblet.model.text import parse_size

Command = Callable[..., Any]


def size(text: str) -> int:
    """A click type for sizes such as `256M`."""
    try:
        return parse_size(str(text))
    except InputError as error:
        raise click.BadParameter(str(error)) from error


_LIMITS: dict[str, tuple[str, Any, str, str]] = {
    "cpu_seconds": ("--cpu", float, "SECONDS", "CPU time of a case, all processes together."),
    "wall_seconds": ("--wall", float, "SECONDS", "Wall time of a case. Default: 3 x CPU + 1."),
    "memory_bytes": ("--memory", size, "SIZE", "Memory of a case, such as 256M."),
    "processes": ("--processes", int, "N", "Processes and threads of a case."),
    "output_bytes": ("--output", size, "SIZE", "Output of a case, on each stream."),
    "disk_bytes": ("--disk", size, "SIZE", "Scratch space of a case."),
    "total_seconds": ("--total-time", float, "SECONDS", "Time of all a submission's cases together."),
    "total_output_bytes": ("--total-output", size, "SIZE", "Output of all a submission's cases together."),
}
_RUNNER: dict[str, tuple[str, Any, str, str]] = {
    "python": ("--python", str, "PATH", "The interpreter for Python programs. Default: bubblet's own."),
    "slots": ("--slots", int, "N", "Cases to run at once. Default: one per core."),
    "profile": ("--profile", str, "NAME", "Refuse to run unless this host can hold this profile."),
    "languages": ("--languages", str, "FILE", "A TOML file that declares more languages."),
    "memory_budget_bytes": ("--memory-budget", size, "SIZE", "Memory for all running cases together."),
}


def _group(target: str, table: dict[str, tuple[str, Any, str, str]]) -> Callable[[Command], Command]:
    """A decorator that adds a table's options and passes those that were given as one dictionary."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def gather(*args: Any, **kwargs: Any) -> Any:
            given = {name: value for name in table if (value := kwargs.pop(name)) is not None}
            return function(*args, **kwargs, **{target: given})

        command: Command = gather
        for name, (flag, kind, metavar, summary) in reversed(table.items()):
            command = click.option(flag, name, type=kind, metavar=metavar, help=summary)(command)
        return command

    return decorate


limit_options = _group("limits", _LIMITS)
"""Passes `limits`: keyword arguments for `Limits`, holding only the flags that were given."""

runner_options = _group("runner_settings", _RUNNER)
"""Passes `runner_settings`: keyword arguments for `Runner`."""

entry_option = click.option("--entry", metavar="FILE", help="The file that starts a project. Default: found.")
loopback_option = click.option(
    "--loopback", is_flag=True, help="Give each case a network that holds only localhost."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def print_json(document: object) -> None:
    """Print a command's one JSON document. It is ASCII, so no program's text can act on a terminal."""
    import json

    click.echo(json.dumps(document).replace("\x7f", "\\u007f"))
