"""`bubblet policy`: what a program can reach, printed from the data that enforces it."""

from collections.abc import Iterable, Mapping
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bubblet.cli.options import json_option, print_json, runner_options
from bubblet.model.errors import LanguageError
from bubblet.model.text import format_size, printable

_FILTERS = {
    "allow-list": "System calls. Any other fails with ENOSYS, and one of a foreign architecture is fatal",
    "guards": "Narrowed further",
    "locks": "Narrowed where an inode is shared with other sandboxes",
    "case": "Closed before the program starts",
    "loopback": "Added for a submission that asks for loopback",
}


@click.command()
@click.option("--language", default="python", metavar="NAME", help="Whose files and environment to show.")
@runner_options
@json_option
def command(language: str, runner_settings: dict[str, Any], as_json: bool) -> None:
    """Print what a program can reach: files, system calls, identity, environment and limits.

    The digest is the one that every report carries. With --json, every usable language is included.
    """
    from bubblet.runner import Runner

    language = language.lower()
    with Runner(**runner_settings) as runner:
        policy, reasons = runner.policy(), runner.languages()
    if language not in policy["mounts"]:
        unknown = f"unknown language {language!r}; choose from {', '.join(reasons)}"
        raise LanguageError(reasons.get(language) or unknown)
    if as_json:
        print_json(policy)
    else:
        _show(policy, language)


def _show(policy: Mapping[str, Any], language: str) -> None:
    console = Console(highlight=False)

    def section(title: str, rows: Iterable[tuple[str | Text, ...]]) -> None:
        table = Table(box=None, show_header=False, padding=(0, 0, 0, 2))
        for row in rows:
            table.add_row(
                *(Text(printable(cell, keep="")) if isinstance(cell, str) else cell for cell in row)
            )
        for column in table.columns:
            column.overflow = "fold"
        if table.rows:
            console.print(Text(title, "bold"), table, "")

    section(f"Policy {policy['digest']}", _overview(policy))
    section("What holds each item", policy["mechanisms"].items())
    section(
        f"Files, for {language}. No other can be opened",
        ((mount["path"], mount["access"], mount["reason"]) for mount in policy["mounts"][language]),
    )
    section(f"Environment, for {language}", policy["environment"][language].items())
    section("Limits", _limits(policy))
    for name, title in _FILTERS.items():
        section(title, (_calls(group) for group in policy["syscalls"] if group["filter"] == name))


def _overview(policy: Mapping[str, Any]) -> Iterable[tuple[str, str]]:
    yield "profile", f"{policy['profile']} ({policy['why']})"
    if policy["unlock"]:
        yield "to unlock full", policy["unlock"]
    yield "identity", policy["identity"]
    yield "Landlock", f"ABI {policy['landlock_abi']}" if policy["landlock_abi"] else "not on this host"
    yield "languages", ", ".join(policy["mounts"])
    yield "slots", f"{policy['slots']}, within {format_size(policy['memory_budget_bytes'])} of memory"


def _limits(policy: Mapping[str, Any]) -> Iterable[tuple[str | Text, ...]]:
    yield "", Text("a case, by default", "dim"), Text("a compiler", "dim")
    for name, value in policy["limits"].items():
        show = format_size if name.endswith("_bytes") else "{:g}".format
        yield name, show(value), "" if name.startswith("total_") else show(policy["compile_limits"][name])
    yield "open files", str(policy["open_files"]), str(policy["open_files"])


def _calls(group: Mapping[str, Any]) -> tuple[Text, Text]:
    """A group's answer and reason, with the conditions on one call gathered under its name."""
    values: dict[tuple[str, str], list[str]] = {}
    for rule in group["calls"]:
        call, _, condition = rule.removesuffix(")").partition("(")
        test, _, value = condition.rpartition(" ")
        values.setdefault((call, test), []).append(value)
    calls = " ".join(
        f"{call}({test} {' or '.join(each)})" if test else call for (call, test), each in values.items()
    )
    action = Text(group["action"].ljust(7), "green" if group["action"] == "allow" else "yellow")
    return action, Text.assemble(group["reason"], "\n", (calls, "dim"))
