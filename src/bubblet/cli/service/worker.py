"""`bubblet worker`."""

import asyncio
import os
import socket
from pathlib import Path
from typing import Any

import click

from bubblet.cli.options import runner_options
from bubblet.cli.service.hosting import audited_host, credentials_option, drain_option, duration
from bubblet.service.backends.host import Host
from bubblet.service.backends.nats.connection import Address, connect
from bubblet.service.backends.nats.worker import Worker
from bubblet.service.logs import log_to_standard_error


@click.command()
@click.option("--pool", required=True, metavar="URL", help="The broker, as nats://HOST:PORT.")
@credentials_option
@click.option("--name", help="This worker's own name in the pool. Default: HOSTNAME-PID.")
@click.option(
    "--audit-every",
    type=duration,
    default="1h",
    show_default=True,
    metavar="TIME",
    help="How often to audit this host again.",
)
@drain_option
@runner_options
def command(
    pool: str,
    pool_credentials: Path | None,
    name: str | None,
    audit_every: float,
    drain: float,
    runner_settings: dict[str, Any],
) -> None:
    """Run submissions for a pool of hosts, for as long as this host passes its audit."""
    address = Address.parse(pool, pool_credentials)
    log_to_standard_error()

    async def main(host: Host) -> None:
        async with connect(address) as client:
            await Worker(client, host, audit_seconds=audit_every, drain_seconds=drain).work()

    with audited_host(
        runner_settings, [pool_credentials], name or f"{socket.gethostname()}-{os.getpid()}"
    ) as host:
        asyncio.run(main(host))
