"""Connecting to the broker, and staying connected."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import nats.errors
from nats.aio.client import Client

from bubblet.model.errors import InputError
from bubblet.service.addresses import is_loopback
from bubblet.service.logs import log

# The broker is away, slow or refusing. Each is worth another try.
BROKER_ERRORS = (nats.errors.Error, TimeoutError, OSError)


@dataclass(frozen=True)
class Address:
    """Where the broker is, and how to sign in. `url` holds no secret, so it may be logged."""

    url: str
    credentials: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str, credentials_file: Path | None = None) -> Self:
        """The credentials, in the file or else in the URL, are `USER:PASSWORD` or a token."""
        try:
            parts = urlsplit(url.strip())
            if parts.scheme not in ("nats", "tls") or not parts.hostname or parts.port == 0:
                raise ValueError
        except ValueError:
            raise InputError(
                "the pool's address must look like nats://HOST:4222 or tls://HOST:4222"
            ) from None
        given, _, place = parts.netloc.rpartition("@")
        words = (
            _read(credentials_file).split(":", 1) if credentials_file else map(unquote, given.split(":", 1))
        )
        match list(words):
            case [user, password]:
                credentials = {"user": user, "password": password}
            case [token] if token:
                credentials = {"token": token}
            case _ if is_loopback(parts.hostname):
                credentials = {}
            case _:
                raise InputError(
                    f"a broker off loopback needs credentials: give --pool-credentials for {place}"
                )
        return cls(f"{parts.scheme}://{place}", credentials)


def _read(path: Path) -> str:
    try:
        lines = path.read_text(encoding="utf-8-sig").strip().splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read the pool's credentials from {path}: {error}") from error
    if len(lines) != 1:
        raise InputError(f"{path} must hold one line: USER:PASSWORD, or a token")
    return lines[0]


@asynccontextmanager
async def connect(address: Address) -> AsyncIterator[Client]:
    """Wait for the broker without end, now and after each loss. Wrong credentials are an error."""
    client, refused, leaving, last_trouble = Client(), asyncio.Event(), False, ""

    async def on_error(error: Exception) -> None:
        nonlocal last_trouble
        if "authorization violation" in str(error).lower():
            refused.set()
        if last_trouble != (last_trouble := str(error) or type(error).__name__):
            log("broker", url=address.url, error=last_trouble)

    async def on_reconnected() -> None:
        nonlocal last_trouble
        last_trouble = ""
        log("broker", url=address.url, connected=True)

    async def on_closed() -> None:
        if not leaving:  # the broker has thrown us out, and the library will not try again
            log("broker", url=address.url, error=f"closed for good: {client.last_error}")
            signal.raise_signal(signal.SIGTERM)

    connecting = asyncio.create_task(
        client.connect(
            address.url,
            error_cb=on_error,
            reconnected_cb=on_reconnected,
            closed_cb=on_closed,
            max_reconnect_attempts=-1,
            reconnect_time_wait=0.5,  # type: ignore[arg-type]
            ping_interval=2,
            max_outstanding_pings=4,
            **address.credentials,
        )
    )
    refusal = asyncio.create_task(refused.wait())
    try:
        await asyncio.wait([connecting, refusal], return_when="FIRST_COMPLETED")
        if refused.is_set():
            raise InputError(f"the broker at {address.url} refused the credentials; see --pool-credentials")
        connecting.result()
        _require_lock(client, address)
        yield client
    finally:
        leaving = True
        connecting.cancel()
        refusal.cancel()
        with suppress(*BROKER_ERRORS):
            await asyncio.wait_for(client.close(), 2)


def _require_lock(client: Client, address: Address) -> None:
    """Whoever can reach an open broker can read every submission and forge every result."""
    if not (is_loopback(urlsplit(address.url).hostname or "") or client._server_info.get("auth_required")):
        raise InputError(f"the broker at {address.url} lets anyone in; start it with authorization")
