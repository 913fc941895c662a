"""Requests to one service: its address and token, trying again, and turning refusals into exceptions."""

import errno
import os
import random
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2

from bubblet.client.errors import UnavailableError, error_of
from bubblet.model.errors import CapacityError, InputError, SandboxError

MOST_REQUESTS = 256

_RETRIED = (429, 502, 503, 504)


class Transport:
    """Safe across threads. `url` holds no secret."""

    def __init__(self, url: str, token: str | None, retry_seconds: float) -> None:
        address = _parse_url(url)
        token = (token or address.password or address.username or os.environ.get("BUBBLET_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("the token has characters that no token has; copy it again")
        self.url = str(address.copy_with(userinfo=b"")).rstrip("/")
        self._retry_seconds = retry_seconds
        self._http = httpx2.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(120, connect=10),
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=MOST_REQUESTS),
            # Loading the certificates takes longer than a run. Plain HTTP needs none, and so trusts none.
            verify=True if address.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        )

    def close(self) -> None:
        self._http.close()

    def ask(self, method: str, path: str, *arguments: Any, **options: Any) -> Any:
        """`send`, for an answer in JSON."""
        response = self.send(method, path, *arguments, **options)
        try:
            return response.json()
        except ValueError as error:
            raise self._foreign(response) from error

    def send(
        self,
        method: str,
        path: str,
        cancelled: Callable[[], bool] = lambda: False,
        patience: float | None = None,
        **request: Any,
    ) -> httpx2.Response:
        """A successful answer. Overload is waited out for ever, and absence for `patience` seconds."""
        patience = self._retry_seconds if patience is None else patience
        absent_since, pause = None, 0.05
        while True:
            try:
                response = self._http.request(method, path, **request)
            except httpx2.TransportError as error:
                status, trouble = None, str(error) or type(error).__name__
            else:
                if response.is_success:
                    return response
                refusal = self._refusal(response)
                if response.status_code not in _RETRIED or isinstance(refusal, CapacityError):
                    raise refusal
                status, trouble = response.status_code, response.text[:300]
            absent_since = None if status == 429 else absent_since or time.monotonic()
            if cancelled() or (absent_since and time.monotonic() - absent_since >= patience):
                raise UnavailableError(f"the service at {self.url} is not available: {trouble}")
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 1)

    def _refusal(self, response: httpx2.Response) -> Exception:
        try:
            document = response.json()
            code, message = document["code"], document["error"]
        except (ValueError, KeyError, TypeError):
            return self._foreign(response)
        if code == "file_error":
            number = getattr(errno, document["errno"], errno.EIO)
            return OSError(number, os.strerror(number))
        if response.status_code in (401, 403, 413):
            message = f"the service at {self.url} refused: {message}"
        return error_of(code, message)

    def _foreign(self, response: httpx2.Response) -> SandboxError:
        what = f"HTTP {response.status_code}, {response.text[:100]!r}"
        return SandboxError(f"{self.url} does not answer as a bubblet service does: {what}")


def _parse_url(url: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        address = httpx2.URL(url.strip())
        if address.scheme in ("http", "https") and address.host:
            return address
    raise InputError("the service's address must look like http://127.0.0.1:8080")
