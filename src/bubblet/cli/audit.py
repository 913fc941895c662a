"""`bubblet audit`: the ten attempts, tried on this host."""

import signal
from typing import Any

import click

from bubblet.audit import audit, audit_command
from bubblet.audit.decoys import baited_process
from bubblet.cli.options import json_option, limit_options, print_json, runner_options
from bubblet.model import Limits


@click.command()
@click.option(
    "--against",
    metavar="'COMMAND {}'",
    help="Audit this sandbox command instead of bubblet. {} stands for a Python file for it to run.",
)
@click.option("--only", multiple=True, metavar="ITEM", help="Try only this item, or ITEM/PROBE. Repeatable.")
@click.option("--verbose", "-v", is_flag=True, help="Show every probe with its evidence and its control.")
@limit_options
@runner_options
@json_option
def command(
    against: str | None,
    only: tuple[str, ...],
    verbose: bool,
    limits: dict[str, Any],
    runner_settings: dict[str, Any],
    as_json: bool,
) -> None:
    """Check that ten classic attacks fail on this host.

    Each probe is sent through the sandbox and, as a control, run with no sandbox. Probes are small, end
    by themselves, and aim only at canaries and decoys that the audit makes on this host.

    The limit flags set the limits for the worst-case estimate. With --against they declare the limits
    that the command sets. The exit status is 1 unless every item held.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that canaries are removed then too
    if against is None:
        from bubblet.runner import Runner

        priced_at = Limits(**limits)
        with baited_process(), Runner(**runner_settings) as runner:
            result = audit(runner, limits=priced_at, only=only)
    elif runner_settings:
        raise click.UsageError(
            "--against audits another sandbox, so the options of bubblet's runner do not apply"
        )
    else:
        result = audit_command(against, declared=limits, only=only)
    if as_json:
        print_json(result.to_json())
    else:
        from bubblet.cli.audit_table import show_audit

        show_audit(result, verbose)
    raise SystemExit(0 if result.held else 1)
