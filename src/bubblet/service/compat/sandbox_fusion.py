"""SandboxFusion's `/run_code` and `/v1/ping`."""

import json
import posixpath
from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from bubblet.model import MIB
from bubblet.model.errors import InputError, LanguageError
from bubblet.model.submission import Submission
from bubblet.service.api.admission import CurrentCaller
from bubblet.service.api.bodies import MOST_FILES, decode_base64, read_json
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.backends.backend import Refusal, Run

router = APIRouter()

_LANGUAGES = {"nodejs": "javascript"}  # the other names that we share are the same
_LEAST_MEMORY_MIB = 4
# verl hangs up 10 s after both timeouts and scores that as a failure, whereas it retries a 504.
_GRACE_SECONDS = 9


class _Request(BaseModel):
    code: str
    language: str
    stdin: str | None = None
    compile_timeout: float = Field(10, ge=0, allow_inf_nan=False)
    run_timeout: float = Field(10, gt=0, allow_inf_nan=False)
    memory_limit_MB: int = -1
    files: dict[str, str | None] = Field({}, max_length=MOST_FILES)
    fetch_files: list[str] = Field([], max_length=MOST_FILES)


@router.get("/v1/ping")
async def ping() -> str:
    return "pong"


@router.post("/run_code")
async def run_code(caller: CurrentCaller) -> JSONResponse:
    try:
        request = _Request.model_validate(read_json(await caller.request.body()))
        run = await caller.accept(_submission(request, caller.service.ceilings))
        run = await caller.wait(run, request.compile_timeout + request.run_timeout + _GRACE_SECONDS)
        if not run.ending:
            await caller.backend.cancel(caller.owner, run.id)  # this protocol has no way to ask for it later
            raise Refusal(504, "queue_full", "the run did not end in time, so it was cancelled; try again")
    except ValidationError as error:
        problems = error.errors(include_input=False, include_context=False, include_url=False)
        return _invalid([{**problem, "loc": ["body", *problem["loc"]]} for problem in problems[:10]])
    except InputError as error:
        place = ["body", "language"] if isinstance(error, LanguageError) else ["body"]
        return _invalid([{"loc": place, "msg": str(error), "type": "value_error"}])
    except Refusal as refusal:
        if refusal.status in (429, 503):
            raise Refusal(504, refusal.code, str(refusal)) from refusal  # the one status that verl retries
        raise
    return JSONResponse(_answer(run, request))


def _invalid(problems: list[dict[str, Any]]) -> JSONResponse:
    return JSONResponse({"detail": problems}, 422)


def _submission(request: _Request, ceilings: Ceilings) -> Submission:
    """Limits are clamped, not refused: a trainer would score every refusal as a failed test."""
    limits = {"wall_seconds": max(request.run_timeout, 0.001), "cpu_seconds": ceilings.most["cpu_seconds"]}
    memory_mib = max(request.memory_limit_MB, _LEAST_MEMORY_MIB)
    if request.memory_limit_MB > 0:
        limits["memory_bytes"] = memory_mib * MIB
    files = {path: content for path, content in request.files.items() if content is not None}
    return Submission.parse(
        source=request.code,
        language=_LANGUAGES.get(request.language, request.language),
        inputs=[request.stdin or ""],
        limits=ceilings.clamp(limits),
        files={posixpath.normpath(path): decode_base64(content) for path, content in files.items()},
        collect=[path for path in map(posixpath.normpath, request.fetch_files) if _is_inside(path)],
    )


def _is_inside(path: str) -> bool:
    return path.partition("/")[0] not in ("", ".", "..")


def _answer(run: Run, request: _Request) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "status": "SandboxError",
        "message": "",
        "compile_result": None,
        "run_result": None,
        "executor_pod_name": None,
        "files": {},
    }
    if not (run.ending and run.ending.report):
        return answer | {"message": (run.ending and run.ending.error) or f"the run was {run.status}"}
    report = json.loads(run.ending.report)
    (case,) = report["cases"]
    found = case.get("files_base64", {})
    return answer | {
        "status": "Success" if case["outcome"] == "ok" else "Failed",
        "compile_result": report["compile"] and _stage(report["compile"]),
        "run_result": None if case["outcome"] == "compile_error" and report["compile"] else _stage(case),
        "files": {
            path: found[at] for path in request.fetch_files if (at := posixpath.normpath(path)) in found
        },
    }


def _stage(case: dict[str, Any]) -> dict[str, Any]:
    timed_out = case["outcome"] == "time_limit"
    code = -case["signal"] if case["signal"] else case["exit_code"]
    if case["outcome"] != "ok":
        code = code or 1  # a program can run into a limit and still exit with 0
    return {
        "status": "TimeLimitExceeded" if timed_out else "Finished",
        "execution_time": case["wall_seconds"],
        "cpu_time": case["cpu_seconds"],
        "return_code": None if timed_out else code,
        "stdout": case["stdout"],
        "stderr": case["stderr"],
    }
