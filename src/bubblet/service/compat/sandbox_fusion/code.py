"""SandboxFusion's `/run_code` and `/v1/ping`."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse
from pydantic import Field

from bubblet.model import Input, Outcome, Submission
from bubblet.service.api.admission import Caller, CurrentCaller
from bubblet.service.api.bodies import MOST_FILES
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.backends.backend import Run
from bubblet.service.backends.refusals import Refusal
from bubblet.service.compat.sandbox_fusion.protocol import Request, respond, stage

router = APIRouter()

# The other names that we share are the same. Each dialect is what SandboxFusion's command gives.
_LANGUAGES = {
    "nodejs": "javascript",
    "js": "javascript",
    "ts": "typescript",
    "pytest": "python",
    "cpp": "cpp:c++17",
    "java": "java:assertions",
    "rust": "rust:2015",
}
# verl hangs up 10 s after both timeouts and scores that as a failure, whereas it retries a 504.
_GRACE_SECONDS = 9

_TESTS_FILE = "submitted_test.py"
_THEIR_MAIN = "main.py.given"
_NO_PYTEST = "the service's Python has no pytest; its operator can name one that has with --python"
_RUN_PYTEST = f"""import os, sys
try:
    import pytest
except ImportError:
    sys.exit({_NO_PYTEST!r})
os.remove("main.py")  # this script, whose name the tests may want for a module of their own
if os.path.exists({_THEIR_MAIN!r}):
    os.rename({_THEIR_MAIN!r}, "main.py")
sys.exit(pytest.main([{_TESTS_FILE!r}, *sys.argv[1:]]))
"""


class _CodeRequest(Request):
    code: str
    language: str
    stdin: str | None = None
    compile_timeout: float = Field(10, ge=0)
    run_timeout: float = Field(10, gt=0)
    args: list[str] = Field([], max_length=MOST_FILES)  # for pytest alone


@router.get("/v1/ping")
async def ping() -> str:
    return "pong"


@router.post("/run_code")
async def run_code(caller: CurrentCaller) -> JSONResponse:
    return await respond(caller, _CodeRequest, _run)


async def _run(caller: Caller, request: _CodeRequest) -> dict[str, Any]:
    run = await caller.accept(_submission(request, caller.service.ceilings))
    run = await caller.wait(run, request.compile_timeout + request.run_timeout + _GRACE_SECONDS)
    if not run.ending:
        await caller.backend.cancel(caller.owner, run.id)  # this protocol has no way to ask for it later
        raise Refusal(504, "queue_full", "the run did not end in time, so it was cancelled; try again")
    return {"compile_result": None, "run_result": None} | _answer(run, request)


def _submission(request: _CodeRequest, ceilings: Ceilings) -> Submission:
    source, files, args = request.code, request.planted(), []
    if request.language == "pytest":
        files = {_THEIR_MAIN if path == "main.py" else path: content for path, content in files.items()}
        source, files, args = _RUN_PYTEST, files | {_TESTS_FILE: source.encode()}, request.args
    elif request.language == "php" and "<?php" not in source:
        source = f"<?php\n{source}"
    return Submission.parse(
        source,
        [Input(request.stdin or "", args)],
        language=_LANGUAGES.get(request.language, request.language),
        limits=request.limits(request.run_timeout, ceilings),
        files=files,
        collect=request.wanted(),
    )


def _answer(run: Run, request: _CodeRequest) -> dict[str, Any]:
    if not (run.ending and run.ending.report):
        message = (run.ending and run.ending.error) or f"the run was {run.status}"
        return {"status": "SandboxError", "message": message}
    report = run.ending.read_report()
    (case,) = report.cases
    if request.language == "pytest" and case.stderr == f"{_NO_PYTEST}\n".encode():
        return {"status": "SandboxError", "message": _NO_PYTEST}
    return {
        "status": "Success" if case.outcome == Outcome.OK else "Failed",
        "compile_result": report.compile and stage(report.compile),
        "run_result": None if case.outcome == Outcome.COMPILE_ERROR and report.compile else stage(case),
        "files": request.fetched(case.files),
    }
