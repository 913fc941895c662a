"""`bubblet serve`."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import click

from bubblet.cli.options import limit_options, runner_options, size
from bubblet.cli.service.hosting import FILE, audited_host, credentials_option, drain_option, duration
from bubblet.model.errors import InputError
from bubblet.service.addresses import is_loopback, parse_origin
from bubblet.service.api.admission import Quota, Service
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.api.guard import Access
from bubblet.service.app import create_app
from bubblet.service.backends.backend import Backend
from bubblet.service.connections import Connections, room_for_connections
from bubblet.service.logs import log_to_standard_error
from bubblet.service.server import bind, serve
from bubblet.service.tokens import Tokens


@click.command(context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="The address to listen on. Off loopback it needs --tokens.")
@click.option("--port", type=click.IntRange(0, 65535), default=8080, help="0 takes any free port.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for runs. Default: ~/.local/state/bubblet/service-PORT.",
)
@click.option(
    "--tokens", "tokens_file", type=FILE, help="Require a token from this file; see `bubblet token`."
)
@click.option(
    "--pool", metavar="URL", help="Run nothing here; be a front end of the pool at nats://HOST:PORT."
)
@credentials_option
@click.option(
    "--queue", type=click.IntRange(1), default=1000, help="Unfinished runs that one token may have."
)
@click.option(
    "--sandboxes", type=click.IntRange(0), default=16, help="Sandboxes that one token may have open."
)
@click.option(
    "--sandbox-idle", type=duration, default="15m", metavar="TIME", help="How long an unused sandbox is kept."
)
@click.option("--max-body", type=size, default="128M", metavar="SIZE", help="The largest request.")
@click.option(
    "--max-connections", type=click.IntRange(1), default=8192, help="Connections that may be open at once."
)
@click.option(
    "--allow-origin",
    "origins",
    multiple=True,
    metavar="ORIGIN",
    help="Let the web page at this origin, such as https://editor.example, call the service. Repeatable.",
)
@click.option("--retention", type=duration, default="24h", metavar="TIME", help="How long runs are kept.")
@drain_option
@limit_options
@runner_options
def command(
    host: str,
    port: int,
    data: Path | None,
    tokens_file: Path | None,
    pool: str | None,
    pool_credentials: Path | None,
    queue: int,
    sandboxes: int,
    sandbox_idle: float,
    max_body: int,
    max_connections: int,
    origins: tuple[str, ...],
    retention: float,
    drain: float,
    limits: dict[str, Any],
    runner_settings: dict[str, Any],
) -> None:
    """Accept programs over HTTP, once this host has passed its audit.

    Each limit option sets a ceiling: a request may ask for less, never for more.
    """
    if not (tokens_file or is_loopback(host)):
        raise InputError(
            f"serving on {host!r} needs --tokens FILE; make one with `bubblet token add NAME --tokens FILE`"
        )
    if pool and (data or runner_settings):
        raise InputError("a pool's front end stores and runs nothing: drop --data and the workers' options")
    if pool_credentials and not pool:
        raise InputError("--pool-credentials goes with --pool")
    ceilings = Ceilings(limits)
    access = Access(Tokens(tokens_file) if tokens_file else None, max_body, tuple(map(parse_origin, origins)))
    log_to_standard_error()

    async def main(opening: AbstractAsyncContextManager[Backend]) -> None:
        async with opening as backend:
            app = create_app(Service(backend, ceilings, queue, Quota(sandboxes, sandbox_idle)), access)
            await serve(app, listener, Connections(room_for_connections(max_connections)), drain)

    with ExitStack() as stack:
        listener = stack.enter_context(bind(host, port))
        if pool:
            asyncio.run(main(_front_end(pool, pool_credentials, queue, retention)))
            return
        from bubblet.service.backends.embedded.backend import Embedded
        from bubblet.service.backends.embedded.store import Store

        data = data or _state_home() / "bubblet" / f"service-{listener.getsockname()[1]}"
        store = stack.enter_context(Store(data))
        this_host = stack.enter_context(audited_host(runner_settings, [data, tokens_file]))
        ceilings = Ceilings(limits, this_host.runner.memory_budget_bytes)
        asyncio.run(main(Embedded(this_host, store, queue_size=queue, retention_seconds=retention)))


def _state_home() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")


@asynccontextmanager
async def _front_end(
    url: str, credentials: Path | None, queue: int, retention: float
) -> AsyncIterator[Backend]:
    from bubblet.service.backends.nats.connection import Address, connect
    from bubblet.service.backends.nats.front_end import FrontEnd

    async with (
        connect(Address.parse(url, credentials)) as client,
        FrontEnd(client, queue_size=queue, retention_seconds=retention) as backend,
    ):
        yield backend
