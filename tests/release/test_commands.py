"""Every command line that the release took is still taken. Additions are allowed."""

import json
from pathlib import Path

import click
import pytest

from bubblet.cli import main

COMMANDS = json.loads((Path(__file__).parent / "surface" / "commands.json").read_text())


def find(words):
    command = main
    for word in words.split()[1:]:
        command = command.get_command(click.Context(command), word)
        assert command is not None, f"{words} is gone"
    return command


@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_keeps_its_flags(words):
    options = [each for each in find(words).params if isinstance(each, click.Option)]
    now = {flag: option for option in options for flag in option.opts + option.secondary_opts}
    released = COMMANDS[words]["flags"]

    assert set(released) <= set(now)
    for flag, takes in released.items():
        assert now[flag].is_flag == (takes == "switch"), flag
        assert now[flag].multiple or takes != "values", flag
        for choice in takes if isinstance(takes, list) else ():
            now[flag].type.convert(choice, now[flag], None)
    for option in options:
        assert not option.required or "required" in map(released.get, option.opts), option.opts


@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_keeps_its_arguments(words):
    now = [each for each in find(words).params if isinstance(each, click.Argument)]
    released = COMMANDS[words]["arguments"]

    assert len(now) >= len(released)
    for argument, usage in zip(now, released, strict=False):
        assert not (argument.required and usage.startswith("[")), usage
        assert argument.nargs == -1 or "..." not in usage, usage
    assert not any(argument.required for argument in now[len(released) :])
