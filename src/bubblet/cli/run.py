"""`bubblet run`."""

import os
import sys
from dataclasses import replace
from typing import Any, BinaryIO

import click

from bubblet.cli.options import (
    entry_option,
    json_option,
    limit_options,
    loopback_option,
    print_json,
    runner_options,
)
from bubblet.cli.results import show_report
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError
from bubblet.model.submission import LARGEST_SOURCE_BYTES
from bubblet.model.text import format_size, printable
from bubblet.runner import Runner

_PROJECT_ENDINGS = (".ipynb", ".zip", ".tar", ".tar.gz", ".tgz")
_LARGEST_INPUT_BYTES = 1024 * MIB


@click.command("run")
@click.argument("program")
@click.argument("input_files", metavar="[INPUT_FILE]...", nargs=-1)
@entry_option
@click.option("--language", metavar="NAME", help="The program's language. Default: by its extension.")
@limit_options
@runner_options
@click.option("--cold", is_flag=True, help="Start a new interpreter for each Python case.")
@loopback_option
@json_option
def command(
    program: str,
    input_files: tuple[str, ...],
    entry: str | None,
    language: str | None,
    limits: dict[str, Any],
    runner_settings: dict[str, Any],
    cold: bool,
    loopback: bool,
    as_json: bool,
) -> None:
    """Run PROGRAM, confined, once for each INPUT_FILE.

    PROGRAM is a source file, a Jupyter notebook, or a project's folder or zip file.
    With no file there is one case, whose input is what is piped in, or nothing.
    """
    chosen = Limits(**limits)
    is_project = os.path.isdir(program) or program.lower().endswith(_PROJECT_ENDINGS)
    if entry and not is_project:
        raise InputError("--entry is for a folder or a zip file")
    source = b"" if is_project else _read_file(program, LARGEST_SOURCE_BYTES)
    inputs = [_read_file(path, _LARGEST_INPUT_BYTES) for path in input_files]
    with Runner(**runner_settings) as runner:
        language = language and language.lower()
        if is_project:
            what = _project(program, runner, language, entry)
        else:
            what = {"source": source, "language": language or runner.language_of(program)}
        if not input_files:
            piped = sys.stdin is not None and not sys.stdin.isatty()
            inputs = [_read(sys.stdin.buffer, "standard input", _LARGEST_INPUT_BYTES) if piped else b""]
        if "memory_bytes" not in limits:
            chosen = replace(chosen, memory_bytes=min(chosen.memory_bytes, runner.memory_budget_bytes))
        report = runner.run(**what, inputs=inputs, limits=chosen, cold=cold, loopback=loopback)
    if as_json:
        print_json(report.to_json())
    else:
        show_report(report, input_files or ("stdin",))
    sys.exit(0 if report.ok else 1)


def _project(program: str, runner: Runner, language: str | None, entry: str | None) -> dict[str, Any]:
    """The arguments that run a project. Its readers are imported only now, since start-up time counts."""
    from pathlib import Path

    from bubblet.projects.entry import find_project
    from bubblet.projects.trees import read_project

    tree = read_project(Path(program))
    for note in tree.notes:
        click.echo(f"Warning: {printable(note, keep='')}", err=True)
    try:
        return find_project(tree.files, runner.language_of, language=language, entry=entry).arguments()
    except InputError as error:
        raise InputError(f"cannot run {program}: {error}") from error


def _read_file(path: str, most_bytes: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return _read(file, path, most_bytes)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _read(file: BinaryIO, name: str, most_bytes: int) -> bytes:
    content = bytearray()
    while chunk := file.read(MIB):
        content += chunk
        if len(content) > most_bytes:
            raise InputError(f"{name} is larger than {format_size(most_bytes)}")
    return bytes(content)
