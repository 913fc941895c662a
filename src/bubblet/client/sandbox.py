"""A Sandbox that a service keeps."""

import json
import threading
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from bubblet.client.errors import NotFoundError, UnavailableError
from bubblet.client.transport import Transport
from bubblet.model import Case, Limits
from bubblet.model.attempts import Trace
from bubblet.model.errors import BubbletError
from bubblet.model.files import as_bytes
from bubblet.model.sandbox.calls import Call, CodeCall, CommandCall, ReadCall, ScriptCall, WriteCall
from bubblet.model.sandbox.methods import SandboxMethods
from bubblet.model.sandbox.results import CodeResult
from bubblet.model.submission import pack_content

VERBS: dict[type[Call], str] = {
    ScriptCall: "run",
    CodeCall: "run_code",
    CommandCall: "exec",
    ReadCall: "read_file",
    WriteCall: "write_file",
}

_WAIT = "wait=30"  # shorter than any proxy's patience; the request is then repeated under its key
_CLOSED = "this sandbox is closed"


class RemoteSandbox(SandboxMethods):
    """Has the methods of `Sandbox`. `Client.sandbox` makes one, and `id` names it on the service."""

    def __init__(self, transport: Transport, facts: Mapping[str, Any], opened: set["RemoteSandbox"]) -> None:
        self.id: str = facts["id"]
        self.profile: str = facts["profile"]
        self.workspace: str = facts["workspace"]
        self.limits = Limits.from_json(facts["limits"])
        self._transport = transport
        self._path = f"/v1/sandboxes/{self.id}"
        self._turns = ThreadPoolExecutor(1, "bubblet-sandbox")  # one, so that calls arrive in their order
        self._stops = ThreadPoolExecutor(1, "bubblet-sandbox")
        self._opened = opened
        opened.add(self)

    def fork(self) -> "RemoteSandbox":
        """Another sandbox on the same host, with a copy of this one's files."""
        return RemoteSandbox(
            self._transport, self._in_turn(json.loads, "POST", "fork").result(), self._opened
        )

    def snapshot(self) -> bytes:
        """The workspace as a tar file."""
        return bytes(self._in_turn(bytes, "GET", "snapshot").result())

    def restore(self, tar: bytes) -> None:
        """Replace the workspace's files with a snapshot's."""
        self._in_turn(_nothing, "PUT", "snapshot", content=as_bytes(tar, "the snapshot")).result()

    def policy(self) -> dict[str, Any]:
        """What its programs can reach, as JSON."""
        return dict(self._transport.ask("GET", f"{self._path}/policy"))

    def kill(self) -> None:
        """End the running call."""
        self._steer("kill")

    def pause(self) -> None:
        self._steer("pause")

    def resume(self) -> None:
        self._steer("resume")

    def close(self) -> None:
        """End every process, and drop the workspace. If the service is away, it does that on expiry."""
        with suppress(KeyError, NotFoundError, UnavailableError):
            self._opened.remove(self)
            try:
                self._transport.send("DELETE", self._path, patience=2)
            finally:
                self._turns.shutdown()
                self._stops.shutdown()

    def _steer(self, verb: str) -> None:
        if self in self._opened:
            self._transport.send(
                "POST", f"{self._path}/{verb}", headers={"Idempotency-Key": uuid.uuid4().hex}
            )

    def _submit(self, call: Call) -> Future[Any]:
        match call:
            case ReadCall(path, max_bytes):
                query = {"path": path} | ({} if max_bytes is None else {"max_bytes": str(max_bytes)})
                return self._in_turn(bytes, "GET", "files", path, params=query)
            case WriteCall(path, content):
                return self._in_turn(_nothing, "PUT", "files", path, params={"path": path}, content=content)
            case CodeCall(code, timeout):
                return self._post(call, CodeResult.from_json, code=code, timeout=timeout)
            case ScriptCall(source, stdin):
                return self._post(call, Trace.from_json, source=source, stdin=stdin)
            case CommandCall(argv, stdin, cwd, env, timeout):
                return self._post(
                    call, Case.from_json, command=argv, stdin=stdin, cwd=cwd, env=env, timeout=timeout
                )

    def _post(self, call: Call, read: Callable[[Any], object], **fields: Any) -> Future[Any]:
        body = {name: pack_content(v) if isinstance(v, bytes) else v for name, v in fields.items()}
        route, cwd = VERBS[type(call)], fields.get("cwd")
        return self._in_turn(lambda answer: read(json.loads(answer)), "POST", route, cwd, json=body)

    def _in_turn(
        self,
        read: Callable[[bytes], object],
        method: str,
        route: str,
        path: str | None = None,
        **request: Any,
    ) -> Future[Any]:
        """A future that stays pending. `path` is the file that an `OSError` would be about."""
        future: Future[Any] = Future()
        key, sent = uuid.uuid4().hex, threading.Event()

        def is_over() -> bool:
            return future.cancelled() or self not in self._opened

        def obtain() -> object:
            sent.set()
            headers = {"Idempotency-Key": key, "Prefer": _WAIT}
            while not is_over():
                response = self._transport.send(
                    method, f"{self._path}/{route}", is_over, headers=headers, **request
                )
                if response.status_code != 202:
                    return read(response.content)
            raise BubbletError(_CLOSED)

        def see_through() -> None:
            with suppress(InvalidStateError):  # it was cancelled
                try:
                    future.set_result(obtain())
                except Exception as error:
                    if isinstance(error, OSError):
                        error.filename = path
                    future.set_exception(error)

        def stop(_: object) -> None:
            if future.cancelled():
                future.set_running_or_notify_cancel()
                if sent.is_set() and self in self._opened:
                    self._stops.submit(self._transport.send, "DELETE", f"{self._path}/calls/{key}")

        if self not in self._opened:
            raise BubbletError(_CLOSED)
        future.add_done_callback(stop)
        self._turns.submit(see_through)
        return future


def _nothing(_: bytes) -> None:
    pass
