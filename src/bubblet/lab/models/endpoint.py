"""A model behind an OpenAI-compatible base URL."""

import contextlib
import email.utils
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from bubblet.lab.models.base import (
    ContextOverflowError,
    Model,
    ModelBusyError,
    ModelError,
    ModelUnreachableError,
    Request,
)
from bubblet.lab.models.chat import is_overflow, read_reply, request_body
from bubblet.lab.reply import Reply
from bubblet.model import MIB
from bubblet.model.errors import BubbletError, InputError

if TYPE_CHECKING:
    pass

KEY_VARIABLE = "BUBBLET_MODEL_KEY"
_MAX_RESPONSE_BYTES = 16 * MIB
_TIMEOUT_SECONDS = 600
_BUSY = (408, 409, 425, 429, 502, 503, 504, 529)
_SERVER_FAULT_TRIES = 3  # a 500 may be a passing fault, or this very prompt's
_OPTIONAL = ("top_p", "temperature", "seed")
_UNSUPPORTED = re.compile(
    r"unsupported|not support|unknown|unrecognized|not permitted|cannot both|deprecated", re.IGNORECASE
)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt")


@dataclass(frozen=True)
class _Response:
    status: int
    headers: Mapping[str, str]
    text: str
    document: Any

    @property
    def cause(self) -> str:
        """The server's own words for an error."""
        error = self.document.get("error", self.document) if isinstance(self.document, dict) else self.text
        return " ".join(str(error.get("message", error) if isinstance(error, dict) else error).split())[:400]


class EndpointModel(Model):
    """`URL` or `URL#MODEL`. The key comes from the environment, because the URL goes into the record."""

    retry_seconds = 1.0

    def __init__(self, name: str) -> None:
        import httpx2

        base, _, self._model = name.partition("#")
        try:
            url = httpx2.URL(base)
        except httpx2.InvalidURL as error:
            raise InputError(f"the model's URL is malformed: {error}") from error
        if url.userinfo:
            raise InputError(f"the model's URL is recorded, so put its key in {KEY_VARIABLE} instead")
        path = url.path.rstrip("/").removesuffix("/chat/completions")
        self._url = url.copy_with(path=f"{path}/chat/completions")
        key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds characters that no key has")
        self._key = key
        self._client: httpx2.Client | None = None
        self._has_answered = False
        self._server_faults = 0
        self._cap_name = "max_tokens"
        self._ignored: list[str] = []

    def reply(self, request: Request) -> Reply:
        response = self._post(request)
        while response.status in (400, 422) and self._adapt(response):
            response = self._post(request)
        if response.status >= 300:
            raise self._failure(response)
        self._server_faults = 0
        if response.document is None:
            raise ModelError(f"{self._url} answered {response.status}, and not in JSON")
        reply = read_reply(response.document)
        return replace(
            reply, ignored=tuple(self._ignored), served_by=str(response.document.get("model") or "")
        )

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _post(self, request: Request) -> _Response:
        import httpx2

        body = {name: value for name, value in request_body(request).items() if name not in self._ignored}
        body[self._cap_name] = body.pop("max_tokens")
        if self._model:
            body["model"] = self._model
        self._client = self._client or httpx2.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=httpx2.Timeout(_TIMEOUT_SECONDS, connect=10),
        )
        content = bytearray()
        try:
            with self._client.stream("POST", self._url, json=body) as response:
                self._has_answered = True
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > _MAX_RESPONSE_BYTES:
                        raise ModelError(f"{self._url} sent more than {_MAX_RESPONSE_BYTES} bytes")
        except httpx2.HTTPError as error:
            if isinstance(error, httpx2.ConnectError) and not self._has_answered:
                raise ModelUnreachableError(f"{self._url}: {error}. Is the server running there?") from error
            raise ModelBusyError(f"{self._url}: {error or type(error).__name__}") from error
        return self._read(response.status_code, response.headers, content.decode(errors="replace"))

    def _read(self, status: int, headers: Mapping[str, str], text: str) -> _Response:
        match _json(text):
            case {"choices": [_, *_]} as document if status < 300:
                return _Response(status, headers, text, document)
            case {"error": {"code": int(code)}} if status < 300:  # a gateway, passing on another's failure
                status = code
        if self._key:  # some servers quote a key that they refuse
            text = text.replace(self._key, "[key]")
        return _Response(status, headers, text, _json(text))

    def _adapt(self, response: _Response) -> bool:
        """Do without a field that the server does not know, and say whether there was one."""
        if is_overflow(response.text) or not _UNSUPPORTED.search(response.text):
            return False
        if self._cap_name == "max_tokens" and "max_completion_tokens" in response.text:
            self._cap_name = "max_completion_tokens"
            return True
        named = [n for n in _OPTIONAL if n not in self._ignored and re.search(rf"\b{n}\b", response.cause)]
        self._ignored += named[:1]
        return bool(named)

    def _failure(self, response: _Response) -> BubbletError:
        status = response.status
        message = f"{self._url} answered {status}: {response.cause}"
        if status in _BUSY and "insufficient_quota" not in response.text:
            return ModelBusyError(message, _retry_after(response.headers))
        if status == 413 or is_overflow(response.text):
            return ContextOverflowError(message)
        if status >= 500:
            self._server_faults += 1
            if self._server_faults % _SERVER_FAULT_TRIES:
                return ModelBusyError(message, _retry_after(response.headers))
        if status >= 500 or _FILTERED.search(response.text):
            return ModelError(message)
        return InputError(f"{message.rstrip('.')}. {self._remedy(response)}".strip())

    def _remedy(self, response: _Response) -> str:
        cause = response.cause.lower()
        if response.status < 400:
            return f"Give the URL that it points to: {response.headers.get('location')}"
        if response.status in (401, 403) or "api key" in cause:
            return f"Check the key in {KEY_VARIABLE}." if self._key else f"Put the key in {KEY_VARIABLE}."
        if response.status in (402, 429):
            return "Check the account's credit."
        if "tool" in cause:
            return "Turn tool calls on in the server, or run with --set tool_calls=false."
        if "model" in cause:
            return f"Check the model's name, {self._model}." if self._model else "Name the model: URL#NAME."
        return "Check the URL, which usually ends in /v1." if response.status in (404, 405) else ""


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait that Retry-After asks for, in seconds or until a date."""
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    with contextlib.suppress(ValueError, OverflowError):
        if date := email.utils.parsedate_tz(value):
            return max(email.utils.mktime_tz(date) - time.time(), 0)
    return None
