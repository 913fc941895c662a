"""The routes under `/v1/sandboxes`."""

import asyncio
import re
import uuid
from typing import Annotated, Any

from fastapi import Header, Query, Response

from bubblet.client.sandbox import VERBS
from bubblet.model.errors import InputError
from bubblet.model.sandbox.calls import Call, CodeCall, CommandCall, ReadCall, ScriptCall, WriteCall
from bubblet.service.api import sandbox_schema as schema
from bubblet.service.api.admission import Caller, CurrentCaller
from bubblet.service.api.bodies import MOST_CASES, parse
from bubblet.service.api.routes import Key, json_body, new_router
from bubblet.service.api.sandbox_access import ask, fork_sandbox, open_sandbox
from bubblet.service.api.schema import CaseAnswer, named
from bubblet.service.backends.refusals import Refusal

router = new_router("/v1/sandboxes")

Prefer = Annotated[
    str, Header(description="`wait=SECONDS`: answer 202 if the call goes on longer. Repeat it with its key.")
]
FilePath = Annotated[
    str, Query(description="As the sandbox sees it. A relative path starts at the workspace.")
]

_JSON, _BYTES = "application/json", "application/octet-stream"
_BINARY = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}
_GOES_ON: dict[int | str, dict[str, Any]] = {202: {"description": "The call goes on. Repeat the request."}}


@router.post("", status_code=201, response_model=schema.SandboxAnswer, openapi_extra=json_body("OpenRequest"))
async def create_sandbox(caller: CurrentCaller, idempotency_key: Key = None) -> Response:
    """Open a sandbox. It lasts until it is deleted, or has been idle for `idle_seconds`."""
    request = parse(schema.OpenRequest, await caller.request.body() or b"{}")
    limits, most = caller.service.ceilings.apply(named(request.limits)), caller.service.quota.idle_seconds
    if request.idle_seconds and request.idle_seconds > most:
        raise InputError(f"idle_seconds is {request.idle_seconds}, above this service's ceiling of {most}")
    id = await open_sandbox(caller, limits, request.idle_seconds or most, request.cpus, idempotency_key)
    return await _created(caller, id)


async def _created(caller: Caller, id: str) -> Response:
    return Response(await ask(caller, id, "describe"), 201, {"Location": f"/v1/sandboxes/{id}"}, _JSON)


@router.get("", response_model=schema.SandboxList)
async def list_sandboxes(caller: CurrentCaller) -> Response:
    """This token's open sandboxes."""
    asked = (ask(caller, id, "describe") for id in await caller.backend.sandboxes_of(caller.owner))
    found = [each for each in await asyncio.gather(*asked, return_exceptions=True) if isinstance(each, bytes)]
    return Response(b'{"sandboxes": [%s]}' % b", ".join(found), media_type=_JSON)


@router.get("/{id}", response_model=schema.SandboxAnswer)
async def get_sandbox(caller: CurrentCaller, id: str) -> Response:
    return Response(await ask(caller, id, "describe"), media_type=_JSON)


@router.delete("/{id}", status_code=204)
async def delete_sandbox(caller: CurrentCaller, id: str) -> None:
    """End its processes and drop its files. It is answered once they are gone."""
    await ask(caller, id, "close")


@router.post("/{id}/fork", status_code=201, response_model=schema.SandboxAnswer)
async def fork(caller: CurrentCaller, id: str, idempotency_key: Key = None) -> Response:
    """Open another sandbox, with a copy of this one's files."""
    return await _created(caller, await fork_sandbox(caller, id, idempotency_key))


@router.post(
    "/{id}/run_code",
    response_model=schema.CodeAnswer,
    responses=_GOES_ON,
    openapi_extra=json_body("CodeRequest"),
)
async def run_code(
    caller: CurrentCaller, id: str, idempotency_key: Key = None, prefer: Prefer = ""
) -> Response:
    """Run Python code in an interpreter that keeps its variables."""
    request = parse(schema.CodeRequest, await caller.request.body())
    return await _call(caller, id, CodeCall.parse(**vars(request)))


@router.post(
    "/{id}/exec", response_model=CaseAnswer, responses=_GOES_ON, openapi_extra=json_body("CommandRequest")
)
async def execute(
    caller: CurrentCaller, id: str, idempotency_key: Key = None, prefer: Prefer = ""
) -> Response:
    """Run a command. What it leaves in the background lives until the sandbox closes."""
    request = parse(schema.CommandRequest, await caller.request.body(), 2 * MOST_CASES)
    return await _call(caller, id, CommandCall.parse(**vars(request)))


@router.post(
    "/{id}/run",
    response_model=schema.TraceAnswer,
    responses=_GOES_ON,
    openapi_extra=json_body("ScriptRequest"),
)
async def run(caller: CurrentCaller, id: str, idempotency_key: Key = None, prefer: Prefer = "") -> Response:
    """Run a Python script apart from the interpreter, and record what it tried."""
    request = parse(schema.ScriptRequest, await caller.request.body())
    return await _call(caller, id, ScriptCall.parse(**vars(request)))


@router.get("/{id}/files", response_class=Response, responses={200: _BINARY, **_GOES_ON})
async def read_file(caller: CurrentCaller, id: str, path: FilePath, max_bytes: int | None = None) -> Response:
    """A file's bytes."""
    return await _call(caller, id, ReadCall.parse(path, max_bytes), _BYTES)


@router.put("/{id}/files", responses=_GOES_ON, openapi_extra={"requestBody": _BINARY})
async def write_file(caller: CurrentCaller, id: str, path: FilePath) -> Response:
    """Write the body to a file, and make the folders that it needs."""
    return await _call(caller, id, WriteCall.parse(path, await caller.request.body()))


@router.get("/{id}/snapshot", response_class=Response, responses={200: _BINARY, **_GOES_ON})
async def snapshot(caller: CurrentCaller, id: str) -> Response:
    """The workspace, as a tar file."""
    return await _answer(caller, id, "snapshot", {}, _BYTES)


@router.put("/{id}/snapshot", responses=_GOES_ON, openapi_extra={"requestBody": _BINARY})
async def restore(caller: CurrentCaller, id: str) -> Response:
    """Replace the workspace's files with a tar file's."""
    return await _answer(caller, id, "restore", {"tar": await caller.request.body()})


@router.get("/{id}/policy")
async def get_policy(caller: CurrentCaller, id: str) -> Response:
    """What the sandbox's programs can reach."""
    return await _answer(caller, id, "policy", {})


@router.post("/{id}/kill")
@router.post("/{id}/pause")
@router.post("/{id}/resume")
async def steer(caller: CurrentCaller, id: str) -> Response:
    """End the running call, or freeze or thaw the sandbox's processes."""
    return await _answer(caller, id, caller.request.scope["path"].rpartition("/")[2], {})


@router.delete("/{id}/calls/{key}", status_code=204)
async def cancel_call(caller: CurrentCaller, id: str, key: str) -> None:
    """Stop the call that has this idempotency key, whether it is running, waiting or still on its way."""
    await ask(caller, id, "cancel", {"key": key[:255]})


async def _call(caller: Caller, id: str, call: Call, media_type: str = _JSON) -> Response:
    timeout, most = getattr(call, "timeout", None), caller.service.ceilings.most["wall_seconds"]
    if timeout and timeout > most:
        raise InputError(f"timeout is {timeout}, above this service's ceiling on wall time, of {most}")
    return await _answer(caller, id, VERBS[type(call)], vars(call), media_type)


async def _answer(caller: Caller, id: str, verb: str, arguments: Any, media_type: str = _JSON) -> Response:
    """A call with a key outlasts its request, since the caller can come back. Any other ends with it."""
    given = caller.request.headers.get("idempotency-key", "")[:255]
    wait = re.search(r"\bwait=(\d{1,5})\b", caller.request.headers.get("prefer", "")) if given else None
    key = given or uuid.uuid4().hex
    answer = await caller.attend(ask(caller, id, verb, arguments, key), float(wait[1]) if wait else None)
    if answer is not None:
        return Response(answer, media_type=media_type)
    if not given:
        await ask(caller, id, "cancel", {"key": key})
        raise Refusal(499, "cancelled", "the caller hung up")
    return Response(b'{"status": "running"}', 202, media_type=_JSON)
