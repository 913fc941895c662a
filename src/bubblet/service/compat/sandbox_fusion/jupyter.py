"""SandboxFusion's `/run_jupyter`: a notebook's cells, in a sandbox that lasts for one request."""

import asyncio
import json
import time
from contextlib import suppress
from typing import Any, Literal

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import Field

from bubblet.model import Case, Limits, Outcome
from bubblet.model.files import checked_files
from bubblet.model.sandbox.calls import CodeCall, ReadCall, WriteCall
from bubblet.service.api.admission import Caller, CurrentCaller
from bubblet.service.api.sandbox_access import ask, open_sandbox
from bubblet.service.backends.refusals import Refusal
from bubblet.service.compat.sandbox_fusion.protocol import Request, respond, stage

router = APIRouter()

_IDLE_SECONDS = 30  # which matters only if this front end dies
_MOST_CELLS = 1000
_NO_ROOM = ("too_many_sandboxes", "no_capacity")


class _NotebookRequest(Request):
    cells: list[str] = Field(max_length=_MOST_CELLS)
    cell_timeout: float = Field(0, ge=0)
    total_timeout: float = Field(45, gt=0)
    kernel: Literal["python3"] = "python3"


@router.post("/run_jupyter")
async def run_jupyter(caller: CurrentCaller) -> JSONResponse:
    return await respond(caller, _NotebookRequest, _run)


async def _run(caller: Caller, request: _NotebookRequest) -> dict[str, Any]:
    cells = [CodeCall.parse(cell) for cell in request.cells]
    files = [WriteCall.parse(path, content) for path, content in checked_files(request.planted()).items()]
    limits = request.limits(request.total_timeout, caller.service.ceilings)
    try:
        id = await _open_when_there_is_room(caller, limits)
        try:
            return await caller.attend(_Notebook(caller, id, request, limits).run(files, cells)) or {}
        finally:
            with suppress(Refusal):
                await ask(caller, id, "close")
    except Refusal as refusal:
        if refusal.status in (429, 503):
            raise
        return {"status": "SandboxError", "message": str(refusal), "driver": None, "cells": []}


async def _open_when_there_is_room(caller: Caller, limits: Limits) -> str:
    """A trainer sends more at once than its quota, and expects them to queue."""
    deadline = time.monotonic() + max(limits.effective_wall_seconds, _IDLE_SECONDS)
    while True:
        try:
            return await open_sandbox(caller, limits, _IDLE_SECONDS)
        except Refusal as refusal:
            if refusal.code not in _NO_ROOM or time.monotonic() > deadline:
                raise
            if await caller.request.is_disconnected():
                raise
        await asyncio.sleep(0.1)


class _Notebook:
    def __init__(self, caller: Caller, id: str, request: _NotebookRequest, limits: Limits) -> None:
        self._caller, self._id, self._request = caller, id, request
        self._total_seconds = limits.effective_wall_seconds
        self._wall_seconds = self._cpu_seconds = 0.0

    async def run(self, files: list[WriteCall], cells: list[CodeCall]) -> dict[str, Any]:
        """An exception in a cell does not stop the later ones. A limit does, and fails the whole."""
        for file in files:
            await ask(self._caller, self._id, "write_file", vars(file))
        shown = []
        for number, cell in enumerate(cells, 1):
            result = await self._run_cell(cell)
            if not result["state_kept"] or result["outcome"] not in (Outcome.OK, Outcome.RUNTIME_ERROR):
                why = f"cell {number} ended with {result['outcome']}\n{result['stderr'][-2000:]}"
                return {"status": "Failed", "driver": self._driver(result["outcome"], why), "cells": []}
            shown.append(_cell(result))
        files_found = self._request.fetched(await self._fetch())
        return {"status": "Success", "driver": self._driver(Outcome.OK), "cells": shown, "files": files_found}

    async def _run_cell(self, cell: CodeCall) -> dict[str, Any]:
        left = max(self._total_seconds - self._wall_seconds, 0.001)
        call = CodeCall(cell.code, min(left, self._request.cell_timeout or left))
        result: dict[str, Any] = json.loads(await ask(self._caller, self._id, "run_code", vars(call)))
        self._wall_seconds += result["wall_seconds"]
        self._cpu_seconds += result["cpu_seconds"]
        return result

    async def _fetch(self) -> dict[str, bytes]:
        found, room = {}, self._caller.service.ceilings.most["disk_bytes"]
        for path in dict.fromkeys(self._request.wanted()):
            try:
                found[path] = await ask(self._caller, self._id, "read_file", vars(ReadCall.parse(path, room)))
                room -= len(found[path])  # links could name one file a thousand times
            except Refusal as refusal:
                if refusal.code != "file_error":
                    raise
        return found

    def _driver(self, outcome: str, why: str = "") -> dict[str, Any]:
        """SandboxFusion runs the cells from a program of its own, and reports how that ended."""
        case = Case(Outcome(outcome), exit_code=int(bool(why)), stderr=why.encode())
        return stage(case) | {"execution_time": self._wall_seconds, "cpu_time": self._cpu_seconds}


def _cell(result: dict[str, Any]) -> dict[str, Any]:
    """In the form of Jupyter's own messages."""
    display, value, error = result["displays"], result["value"], result["error"]
    if value is not None and not any(each.get("text/plain") == value for each in display):
        display.append({"text/plain": value})
    return {
        "stdout": result["stdout"],
        "stderr": result["stderr"],
        "display": display,
        "error": [
            {"ename": each["name"], "evalue": each["message"], "traceback": each["traceback"].splitlines()}
            for each in filter(None, [error])
        ],
    }
