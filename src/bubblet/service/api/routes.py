"""Our own routes."""

import json
import math
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from bubblet.model.errors import InputError
from bubblet.service.api.admission import Caller, CurrentCaller, run_id
from bubblet.service.api.schema import ErrorAnswer, RunAnswer, RunList, read_submission
from bubblet.service.backends.backend import Run
from bubblet.service.backends.host import merge_languages
from bubblet.service.backends.refusals import Refusal, status_of
from bubblet.service.logs import timestamp

Timeout = Annotated[
    float | None, Query(ge=0, le=86_400, description="Stop waiting after this many seconds; the run goes on.")
]
Key = Annotated[str | None, Header(min_length=1, max_length=255)]
HostName = Annotated[str | None, Query(description="Which of a pool's workers. Default: the first.")]


async def _known_query(request: Request) -> None:
    known = {parameter.alias for parameter in request.scope["route"].dependant.query_params}
    if unknown := request.query_params.keys() - known - {"X-Auth-Token"}:
        raise InputError(f"unknown query parameter {min(unknown)[:60]!r}")


_REFUSED = {
    "model": ErrorAnswer,
    "description": "Refused. 429 and 503 may be retried, and carry Retry-After.",
}


def new_router(prefix: str = "") -> APIRouter:
    responses: dict[int | str, dict[str, Any]] = {"4XX": _REFUSED, "5XX": _REFUSED}
    return APIRouter(prefix=prefix, dependencies=[Depends(_known_query)], responses=responses)


def json_body(model: str) -> dict[str, Any]:
    """For OpenAPI: a body that the route parses itself."""
    content = {"application/json": {"schema": {"$ref": f"#/components/schemas/{model}"}}}
    return {"requestBody": {"required": True, "content": content}}


router = new_router()


def _summary(run: Run) -> dict[str, Any]:
    document = {
        "id": run.id,
        "status": run.status,
        "language": run.language,
        "created_at": timestamp(run.created_at),
        "finished_at": run.ending and timestamp(run.ending.finished_at),
    }
    if run.ending and run.ending.code:
        document |= {"error": run.ending.error, "code": run.ending.code}
    return document


def _answer(run: Run, status: int = 200) -> Response:
    document = _summary(run)
    if run.ending and run.ending.report:
        del document["language"]  # the report has it
        # The report is JSON already and may be large, so the two objects are joined as text.
        body = b", ".join([json.dumps(document).encode()[:-1], memoryview(run.ending.report)[1:]])
    else:
        body = json.dumps(document).encode()
    return Response(body, status, {"Location": f"/v1/runs/{run.id}"}, "application/json")


@router.post(
    "/v1/runs",
    response_model=RunAnswer,
    responses={202: {"model": RunAnswer, "description": "Stored. It will run even if the service restarts."}},
    openapi_extra=json_body("RunRequest"),
)
async def create_run(
    caller: CurrentCaller,
    wait: bool = True,
    timeout: Timeout = None,
    idempotency_key: Key = None,
) -> Response:
    """Run a program on its inputs. The same request with the same key gives the same run."""
    submission = read_submission(await caller.request.body(), caller.service.ceilings)
    run = await caller.accept(submission, key=idempotency_key)
    if not wait:
        return _answer(run, 202)
    run = await caller.wait(run, timeout)
    if run.ending and run.ending.code:
        return _answer(run, status_of(run.ending.code))
    return _answer(run, 200 if run.ending else 202)


@router.get("/v1/runs", response_model=RunList, response_model_exclude_unset=True)
async def list_runs(
    caller: CurrentCaller,
    after: Annotated[int, Query(ge=0, lt=2**53)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> dict[str, Any]:
    """This token's runs, oldest first, without their reports."""
    page = await caller.backend.page(caller.owner, after, limit + 1)
    following = page[limit - 1][0] if len(page) > limit else None
    return {"runs": [_summary(run) for _, run in page[:limit]], "next": following}


@router.get("/v1/runs/{id}", response_model=RunAnswer)
async def get_run(caller: CurrentCaller, id: str, wait: bool = False, timeout: Timeout = None) -> Response:
    """A run as it stands or, with `wait`, once it has ended."""
    run = await caller.get(id)
    return _answer(await caller.wait(run, timeout) if wait else run)


@router.post("/v1/runs/{id}/cancel", response_model=RunAnswer)
async def cancel_run(caller: CurrentCaller, id: str) -> Response:
    """Take a run out of the queue, or kill it. One that has ended stays as it is."""
    return _answer(await caller.backend.cancel(caller.owner, run_id(id)))


@router.delete("/v1/runs/{id}", status_code=204)
async def delete_run(caller: CurrentCaller, id: str) -> None:
    """Cancel a run if need be, and forget it."""
    await caller.backend.delete(caller.owner, run_id(id))


@router.get("/v1/languages")
async def list_languages(caller: CurrentCaller) -> dict[str, Any]:
    """Each language, and why not where it cannot be run."""
    merged = merge_languages(await caller.backend.hosts())
    return {"languages": [{"name": n, "available": not why, "reason": why} for n, why in merged.items()]}


@router.get("/v1/status")
async def get_status(caller: CurrentCaller) -> dict[str, Any]:
    """The queue, the limits, and each host's load."""
    hosts, ceilings = await caller.backend.hosts(), caller.service.ceilings
    return {
        "queued": await caller.backend.queued(),
        "running": sum(host["running"] for host in hosts),
        "slots": sum(host["slots"] for host in hosts),
        "default_limits": ceilings.clamp({}).to_json(),
        "ceilings": ceilings.most,
        "hosts": [host | {"audited_at": timestamp(host["audited_at"])} for host in hosts],
    }


async def _describe(caller: Caller, name: str | None) -> dict[str, Any]:
    for host in await caller.backend.hosts():
        if name in (None, host["name"]):
            return await caller.backend.describe(host["name"])
    raise Refusal(404, "not_found", "there is no such host; /v1/status lists them")


@router.get("/v1/policy")
async def get_policy(caller: CurrentCaller, host: HostName = None) -> dict[str, Any]:
    """What a submission can reach, as `bubblet policy --json` prints it."""
    return dict((await _describe(caller, host))["policy"])


@router.get("/v1/audit")
async def get_audit(caller: CurrentCaller, host: HostName = None) -> dict[str, Any]:
    """The latest audit, as `bubblet audit --json` prints it, and its time."""
    audit = (await _describe(caller, host))["audit"]
    return {**audit, "audited_at": timestamp(audit["audited_at"])}


@router.get("/healthz", openapi_extra={"security": []})
async def check_health(request: Request) -> dict[str, str]:
    """200 while runs are accepted and there is a host to run them."""
    request.app.state.service.refuse_if_draining()
    if not await request.app.state.service.backend.hosts():
        raise Refusal(503, "unavailable", "the pool has no worker")
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(caller: CurrentCaller) -> Response:
    """Metrics for Prometheus."""
    try:
        text = caller.service.metrics.render(await caller.backend.queued(), await caller.backend.hosts())
    except Refusal:  # the broker is away, which is just when the requests' metrics are wanted
        text = caller.service.metrics.render(math.nan, [])
    return Response(text, media_type=CONTENT_TYPE_LATEST)
