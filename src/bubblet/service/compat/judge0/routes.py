"""Judge0's submission, batch and information routes."""

import codecs
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from typing import Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from bubblet.model.errors import InputError, LanguageError
from bubblet.service.api.admission import Caller, CurrentCaller
from bubblet.service.api.bodies import read_json
from bubblet.service.backends.backend import Run
from bubblet.service.backends.host import merge_languages
from bubblet.service.backends.refusals import Refusal
from bubblet.service.compat.judge0 import catalogue
from bubblet.service.compat.judge0.answers import ALL_FIELDS, DEFAULT_FIELDS, describe
from bubblet.service.compat.judge0.requests import Invalid, translate

router = APIRouter()

_NOT_TEXT = "some attributes cannot be converted to UTF-8; use the query parameter base64_encoded=true"


def _bad(message: str) -> Refusal:
    return Refusal(400, "invalid_request", message)


def _flag(caller: Caller, name: str) -> bool:
    return caller.request.query_params.get(name) == "true"


def _fields(caller: Caller) -> Sequence[str]:
    asked = [
        name.strip() for name in caller.request.query_params.get("fields", "").split(",") if name.strip()
    ]
    if unknown := [name for name in asked if name != "*" and name not in ALL_FIELDS]:
        raise _bad(f"invalid fields: [{', '.join(unknown)}]")
    return ALL_FIELDS if "*" in asked else asked or DEFAULT_FIELDS


def _describe(caller: Caller, run: Run) -> dict[str, Any]:
    try:
        return describe(run, _fields(caller), encoded=_flag(caller, "base64_encoded"))
    except UnicodeDecodeError as error:
        raise _bad(_NOT_TEXT) from error


async def _body(caller: Caller) -> Any:
    body = (await caller.request.body()).removeprefix(codecs.BOM_UTF8)
    try:
        if "form-urlencoded" in caller.request.headers.get("content-type", "") and body.lstrip()[:1] != b"{":
            return dict(parse_qsl(body.decode(), max_num_fields=100))
        return read_json(body or b"{}")
    except ValueError as error:
        raise _bad(f"cannot read the body: {str(error).removeprefix('body: ')}") from error


async def _accept(caller: Caller, given: object) -> Run:
    submission, context = translate(given, caller.service.ceilings, encoded=_flag(caller, "base64_encoded"))
    try:
        return await caller.accept(submission, context=context)
    except InputError as error:
        field = "language_id" if isinstance(error, LanguageError) else "additional_files"
        raise Invalid({field: str(error)}) from error
    except Refusal as refusal:
        if refusal.status == 429:
            raise Refusal(503, refusal.code, "queue is full") from refusal
        raise


async def _find(caller: Caller, token: str) -> Run:
    run = await caller.get(token)
    if not run.context:  # it came by another route
        raise Refusal.unknown_run()
    return run


def _check_batch(size: int) -> None:
    if not 1 <= size <= catalogue.BATCH_SIZE:
        raise _bad(f"number of submissions in a batch should be from 1 to {catalogue.BATCH_SIZE}")


@router.post("/submissions")
@router.post("/submissions/")
async def create_submission(caller: CurrentCaller) -> Response:
    _fields(caller)  # a bad list is refused before anything runs
    try:
        run = await _accept(caller, await _body(caller))
    except Invalid as invalid:
        return JSONResponse(invalid.document, 422)
    if not _flag(caller, "wait"):
        return JSONResponse({"token": run.id}, 201)
    run = await caller.wait(run)
    try:
        return JSONResponse(_describe(caller, run), 201)
    except Refusal:
        return JSONResponse({"token": run.id, "error": _NOT_TEXT}, 201)


@router.post("/submissions/batch")
async def create_batch(caller: CurrentCaller) -> Response:
    body = await _body(caller)
    batch = body.get("submissions") if isinstance(body, dict) else None
    batch = batch if isinstance(batch, list) else []
    _check_batch(len(batch))
    answers: list[dict[str, Any]] = []
    for given in batch:
        try:
            answers.append({"token": (await _accept(caller, given)).id})
        except Invalid as invalid:
            answers.append(invalid.document)
        except Refusal:
            for answer in answers:  # the caller will never learn these tokens
                with suppress(KeyError, Refusal):
                    await caller.backend.delete(caller.owner, answer["token"])
            raise
    return JSONResponse(answers, 201 if any("token" in answer for answer in answers) else 422)


@router.get("/submissions/batch")
async def get_batch(caller: CurrentCaller) -> Response:
    listed = caller.request.query_params.get("tokens") or caller.request.headers.get("tokens", "")
    tokens = [token.strip() for token in listed.split(",") if token.strip()]
    _check_batch(len(tokens))
    answers: list[dict[str, Any] | None] = []
    for token in tokens:
        try:
            answers.append(_describe(caller, await _find(caller, token)))
        except Refusal as refusal:
            if refusal.status != 404:
                raise
            answers.append(None)
    return JSONResponse({"submissions": answers})


@router.get("/submissions/{token}")
async def get_submission(caller: CurrentCaller, token: str) -> Response:
    return JSONResponse(_describe(caller, await _find(caller, token)))


@router.delete("/submissions/{token}")
async def delete_submission(caller: CurrentCaller, token: str) -> Response:
    run = await _find(caller, token)
    if not run.ending:
        raise _bad(f"submission cannot be deleted because it is {run.status}")
    answer = describe(run, _fields(caller), encoded=True)
    await caller.backend.delete(caller.owner, run.id)
    return JSONResponse(answer)


@router.get("/submissions")
@router.post("/authorize")
async def administer() -> None:
    raise Refusal(403, "forbidden", "there is no administrator; GET /v1/runs lists your own runs")


@router.post("/authenticate")
async def authenticate() -> Response:
    return Response()  # the guard has done it


async def _languages(caller: Caller) -> list[dict[str, Any]]:
    usable = {name for name, why in merge_languages(await caller.backend.hosts()).items() if why is None}
    return [{"id": id, "name": kind.title} for id, kind in catalogue.LANGUAGES.items() if kind.name in usable]


@router.get("/languages")
@router.get("/languages/")
async def list_languages(caller: CurrentCaller) -> Response:
    return JSONResponse(await _languages(caller))


@router.get("/languages/all")
async def list_all_languages(caller: CurrentCaller) -> Response:
    return JSONResponse([language | {"is_archived": False} for language in await _languages(caller)])


@router.get("/languages/{id}")
async def get_language(caller: CurrentCaller, id: int) -> Response:
    for language in await _languages(caller):
        if language["id"] == id:
            more = {"is_archived": False, "source_file": catalogue.LANGUAGES[id].source_file}
            return JSONResponse(language | more | {"compile_cmd": None, "run_cmd": None})
    raise Refusal(404, "not_found", f"language with id {id} doesn't exist")


@router.get("/statuses")
async def list_statuses() -> Response:
    return JSONResponse([{"id": id, "description": text} for id, text in catalogue.STATUSES.items()])


@router.get("/about")
async def about() -> Response:
    product = f"bubblet {metadata.version('bubblet')}"
    return JSONResponse(
        {"version": catalogue.VERSION, "homepage": "/", "source_code": "", "maintainer": product}
    )


@router.get("/version")
async def version() -> Response:
    return PlainTextResponse(catalogue.VERSION)


@router.get("/config_info")
async def config_info(caller: CurrentCaller) -> Response:
    return JSONResponse(catalogue.configuration(caller.service.ceilings.most, caller.service.queue_size))


@router.get("/workers")
async def workers(caller: CurrentCaller) -> Response:
    hosts = await caller.backend.hosts()
    slots, working = (sum(host[key] for host in hosts) for key in ("slots", "running_cases"))
    load = {
        "size": await caller.backend.queued(),
        "available": slots,
        "idle": slots - working,
        "working": working,
    }
    return JSONResponse([{"queue": catalogue.VERSION, **load, "paused": 0, "failed": 0}])


@router.get("/system_info")
async def system_info(caller: CurrentCaller) -> Response:
    return JSONResponse({"CPU(s)": str(sum(host["slots"] for host in await caller.backend.hosts()))})
