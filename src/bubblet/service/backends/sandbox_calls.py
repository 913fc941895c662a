"""A request to one sandbox, and carrying it out."""

import asyncio
import errno
import hashlib
import json
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from bubblet.client.sandbox import VERBS
from bubblet.model.errors import BubbletError
from bubblet.service.backends.refusals import Refusal
from bubblet.service.logs import log

if TYPE_CHECKING:
    from bubblet.runner.sandbox import Sandbox

T = TypeVar("T")

_CALLS = {verb: kind for kind, verb in VERBS.items()}


@dataclass(frozen=True)
class SandboxRequest:
    """`arguments` have been checked, and each is bytes or fits in JSON. A repeat has the same `key`."""

    owner: str
    sandbox: str
    verb: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    key: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def place(self) -> str:
        return self.sandbox.partition("-")[0]

    def encode_arguments(self) -> bytes:
        """A line of JSON, and then those that are bytes, one after another."""
        binary = {name: value for name, value in self.arguments.items() if isinstance(value, bytes)}
        others = {name: value for name, value in self.arguments.items() if name not in binary}
        line = json.dumps([others, {name: len(value) for name, value in binary.items()}])
        return b"".join([line.encode(), b"\n", *binary.values()])

    def digest(self) -> tuple[str, int]:
        """What tells a repeat from another use of its key, and the arguments' size."""
        encoded = self.encode_arguments()
        return self.verb + hashlib.sha256(encoded).hexdigest(), len(encoded)


def decode_arguments(encoded: bytes) -> dict[str, Any]:
    at = encoded.index(b"\n") + 1
    arguments, sizes = json.loads(encoded[:at])
    for name, size in sizes.items():
        arguments[name] = encoded[at : (at := at + size)]
    return dict(arguments)


async def perform(box: "Sandbox", request: SandboxRequest) -> bytes:
    """The answer: a file's or a snapshot's own bytes, and otherwise JSON."""
    if kind := _CALLS.get(request.verb):
        result = await asyncio.wrap_future(box._submit(kind(**request.arguments)))
    elif request.verb in ("snapshot", "restore", "kill", "pause", "resume", "policy"):
        result = await in_thread(lambda: getattr(box, request.verb)(**request.arguments))
    else:
        raise Refusal(501, "unsuitable_host", f"this host's bubblet has no {request.verb!r}; upgrade it")
    if isinstance(result, bytes):
        return result
    return json.dumps(result.to_json() if hasattr(result, "to_json") else result or {}).encode()


def refusal_for(error: Exception, verb: str) -> Refusal:
    """What the caller is told of an exception."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, OSError) and verb in _CALLS:
        name = errno.errorcode.get(error.errno or 0, "EIO")  # by name, since systems differ in the numbers
        return Refusal(404 if name == "ENOENT" else 422, "file_error", str(error), errno=name)
    if not isinstance(error, BubbletError):
        log("fault", error=repr(error), traceback=True)
    return Refusal.of(error)


def in_thread(function: Callable[[], T]) -> "asyncio.Future[T]":
    """In a thread of its own: it may wait long for the sandbox's turn, and must hold up nothing else."""
    with_one = ThreadPoolExecutor(1, "bubblet-sandbox")
    try:
        return asyncio.wrap_future(with_one.submit(function))
    finally:
        with_one.shutdown(wait=False)
