"""Connecting to the broker, and staying connected."""

import asyncio
import signal
import ssl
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

_PATIENT: dict[str, Any] = {"max_reconnect_attempts": -1, "reconnect_time_wait": 0.5}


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
    """Wait for the broker without end, now and after each loss.

    Raises `InputError` if the broker is not to be trusted or refuses us. Should that happen later, the
    process is sent SIGTERM, and the error is raised when it has drained.
    """
    connection = _Connection(address)
    try:
        await connection.open()
        yield connection.client
    finally:
        await connection.close()
    if connection.fault.done():
        raise connection.fault.result()


class _Connection:
    def __init__(self, address: Address) -> None:
        self.client = Client()
        self.fault: asyncio.Future[InputError] = asyncio.Future()  # one that waiting would not cure
        self._address = address
        self._in_use = False
        self._last_trouble = ""
        self._tasks: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        self._tasks = [opening := asyncio.create_task(self._sign_in())]
        endings: list[asyncio.Future[Any]] = [opening, self.fault]
        await asyncio.wait(endings, return_when="FIRST_COMPLETED")
        if self.fault.done():
            raise self.fault.result()
        opening.result()
        self._in_use = True

    async def close(self) -> None:
        self._in_use = False
        for task in self._tasks:
            task.cancel()
        await _close(self.client)

    async def _sign_in(self) -> None:
        await self.client.connect(
            self._address.url,  # for tls://, nats-py from 2.17 sends nothing until it has verified the broker
            error_cb=self._on_error,
            reconnected_cb=self._on_reconnected,
            closed_cb=self._on_closed,
            ping_interval=2,
            max_outstanding_pings=4,
            **_PATIENT,
            **self._address.credentials,
        )
        await self._require_sign_in()

    async def _require_sign_in(self) -> None:
        """Whoever can use the broker can read every submission and forge every result."""
        url = self._address.url
        if not is_loopback(urlsplit(url).hostname or "") and await _admits_strangers(url):
            self._give_up("lets anyone in; start it with authorization, and with no no_auth_user")

    def _give_up(self, why: str) -> None:
        if self.fault.done():
            return
        self.fault.set_result(InputError(f"the broker at {self._address.url} {why}"))
        if self._in_use:
            log("broker", url=self._address.url, error=str(self.fault.result()))
            self._tasks.append(asyncio.create_task(_close(self.client)))
            signal.raise_signal(signal.SIGTERM)

    async def _on_error(self, error: Exception) -> None:
        if isinstance(error, nats.errors.SecureConnWantedError):
            self._give_up("offers no TLS, so it was sent no credentials; give it a certificate")
        elif isinstance(error, ssl.SSLCertVerificationError):
            self._give_up(
                f"has a certificate that cannot be trusted ({error.verify_message}). Use the name that it "
                "was made for, and set SSL_CERT_FILE if the authority is your own"
            )
        elif not self._in_use and type(error) is ssl.SSLError:  # its subclasses mean a broken connection
            self._give_up(f"could not agree on TLS ({error.reason})")
        elif not self._in_use and _is_refusal(error):
            self._give_up("refused the credentials; see --pool-credentials")
        elif self._last_trouble != (trouble := str(error) or type(error).__name__):
            self._last_trouble = trouble
            log("broker", url=self._address.url, error=trouble)

    async def _on_reconnected(self) -> None:
        self._last_trouble = ""
        log("broker", url=self._address.url, connected=True)
        self._tasks = [task for task in self._tasks if not task.done()]
        self._tasks.append(asyncio.create_task(self._require_sign_in()))  # it may have new settings

    async def _on_closed(self) -> None:
        if self._in_use:  # the broker has thrown us out, and the library will not try again
            self._give_up(f"closed the connection for good: {self.client.last_error}")


async def _admits_strangers(url: str) -> bool:
    """Try without credentials, until the broker says yes or no. What it says of itself proves nothing."""

    async def ignore(_: Exception) -> None:
        pass

    while True:
        stranger = Client()
        try:
            await stranger.connect(
                url, name="bubblet check", error_cb=ignore, allow_reconnect=False, **_PATIENT
            )
            if stranger.is_connected:  # the library also returns if the broker hung up without a word
                return True
        except BROKER_ERRORS as error:
            if _is_refusal(error):
                return False
        finally:
            await _close(stranger)
        await asyncio.sleep(_PATIENT["reconnect_time_wait"])


def _is_refusal(error: Exception) -> bool:
    return "authorization violation" in str(error).lower()


async def _close(client: Client) -> None:
    with suppress(*BROKER_ERRORS):
        await asyncio.wait_for(client.close(), 2)
