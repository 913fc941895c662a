"""A model behind an OpenAI-compatible base URL."""

import json
import os

from bubblet.lab.models.base import Model, ModelError, Reply, Request
from bubblet.model import MIB
from bubblet.model.errors import InputError

KEY_VARIABLE = "BUBBLET_MODEL_KEY"
_MAX_RESPONSE_BYTES = 16 * MIB
_TIMEOUT_SECONDS = 600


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
        self._client = httpx2.Client(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(_TIMEOUT_SECONDS, connect=10),
        )

    def reply(self, request: Request) -> Reply:
        import httpx2

        body = request.to_chat() | ({"model": self._model} if self._model else {})
        content = bytearray()
        try:
            with self._client.stream("POST", self._url, json=body) as response:
                for chunk in response.iter_bytes():
                    content += chunk
                    if len(content) > _MAX_RESPONSE_BYTES:
                        raise ModelError(f"{self._url} sent more than {_MAX_RESPONSE_BYTES} bytes")
        except httpx2.HTTPError as error:
            raise ModelError(f"{self._url}: {error}") from error
        if self._key and response.is_error:  # some servers quote a key that they refuse
            content = content.replace(self._key.encode(), b"[key]")
        try:
            return Reply.from_chat(json.loads(content))
        except (ValueError, RecursionError) as error:
            raise ModelError(f"{self._url} answered {response.status_code}, and not in JSON") from error

    def close(self) -> None:
        self._client.close()
