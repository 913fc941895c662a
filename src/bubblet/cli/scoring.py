"""What `grade` and `eval` share: where programs run, how output is compared, and the progress bar."""

import functools
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import click

from bubblet.cli.options import Command, json_option, limit_options, runner_options
from bubblet.judging.backend import Backend
from bubblet.model.comparison import MODES
from bubblet.model.errors import InputError

OpenBackend = Callable[[], AbstractContextManager[Backend]]

_LOG_SECONDS = 10
_OPTIONS: list[Callable[[Command], Command]] = [
    click.option(
        "--compare",
        type=click.Choice(MODES, case_sensitive=False),
        help="How to compare output. Default: tokens, as Kattis does.",
    ),
    click.option("--case-sensitive", is_flag=True, help="Mind letter case when comparing tokens."),
    click.option("--tolerance", type=float, metavar="E", help="Accept this absolute or relative error."),
    click.option("--server", metavar="URL", help="Run on a bubblet service. The token is BUBBLET_TOKEN."),
    limit_options,
    runner_options,
    json_option,
]


def scoring_options(function: Command) -> Command:
    """Passes `open_backend`, `limits`, `as_json`, and `comparison`: the `Comparison` fields that were set."""

    @functools.wraps(function)
    def gather(
        *,
        compare: str | None,
        case_sensitive: bool,
        tolerance: float | None,
        server: str | None,
        runner_settings: dict[str, Any],
        **others: Any,
    ) -> Any:
        changes: dict[str, Any] = {"mode": compare} if compare else {}
        if case_sensitive:
            changes["case_sensitive"] = True
        if tolerance is not None or compare not in (None, "tokens"):  # those drop a package's tolerances
            changes |= {"float_absolute_tolerance": tolerance, "float_relative_tolerance": tolerance}
        open_backend = functools.partial(_open_backend, server, runner_settings)
        return function(comparison=changes, open_backend=open_backend, **others)

    command: Command = gather
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def _open_backend(server: str | None, runner_settings: dict[str, Any]) -> AbstractContextManager[Backend]:
    """This host's runner, or a service's client."""
    if server is None:
        from bubblet.runner import Runner

        return Runner(**runner_settings)
    if runner_settings:
        raise InputError(f"with --server, the service decides {', '.join(runner_settings)}; leave it out")
    from bubblet.client import Client

    return Client(server)


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[int, int], None]]:
    """A function of (done, total) that draws a bar on a terminal, and elsewhere logs a line now and then."""
    if not sys.stderr.isatty():
        yield _progress_log(unit)
        return
    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), unit, progress.TimeRemainingColumn())
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, refresh_per_second=4
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _progress_log(unit: str) -> Callable[[int, int], None]:
    last = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _LOG_SECONDS:
            last = time.monotonic()
            click.echo(f"{done}/{total} {unit}", err=True)

    return log
