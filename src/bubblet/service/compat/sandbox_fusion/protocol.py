"""What SandboxFusion's routes have in common: files, limits, refusals and the form of a stage's result."""

import base64
import posixpath
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from bubblet.model import MIB, Case, Limits, Outcome
from bubblet.model.errors import InputError, LanguageError
from bubblet.service.api.admission import Caller
from bubblet.service.api.bodies import MOST_FILES, decode_base64, read_json
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.backends.refusals import Refusal

_LEAST_MEMORY_MIB = 4


class Request(BaseModel, allow_inf_nan=False):
    """Unknown fields are dropped."""

    memory_limit_MB: int = -1
    files: dict[str, str | None] = Field({}, max_length=MOST_FILES)
    fetch_files: list[str] = Field([], max_length=MOST_FILES)

    def limits(self, wall_seconds: float, ceilings: Ceilings) -> Limits:
        """Limits are clamped, not refused: a trainer would score every refusal as a failed test."""
        limits = {"wall_seconds": max(wall_seconds, 0.001), "cpu_seconds": ceilings.most["cpu_seconds"]}
        if self.memory_limit_MB > 0:
            limits["memory_bytes"] = max(self.memory_limit_MB, _LEAST_MEMORY_MIB) * MIB
        return ceilings.clamp(limits)

    def planted(self) -> dict[str, bytes]:
        given = ((path, content) for path, content in self.files.items() if content is not None)
        return {posixpath.normpath(path): decode_base64(content) for path, content in given}

    def wanted(self) -> Iterable[str]:
        """The paths to fetch, less those outside the working folder."""
        paths = map(posixpath.normpath, self.fetch_files)
        return [path for path in paths if path.partition("/")[0] not in ("", ".", "..")]

    def fetched(self, found: Mapping[str, bytes]) -> dict[str, str]:
        """Those that were found, under the names by which they were asked for."""
        asked = ((path, posixpath.normpath(path)) for path in self.fetch_files)
        return {path: base64.b64encode(found[at]).decode() for path, at in asked if at in found}


R = TypeVar("R", bound=Request)


async def respond(
    caller: Caller, model: type[R], serve: Callable[[Caller, R], Awaitable[dict[str, Any]]]
) -> JSONResponse:
    """Read the request and serve it, with each refusal in SandboxFusion's terms."""
    try:
        answer = await serve(caller, model.model_validate(read_json(await caller.request.body())))
    except ValidationError as error:
        problems = error.errors(include_input=False, include_context=False, include_url=False)
        detail = [{**problem, "loc": ["body", *problem["loc"]]} for problem in problems[:10]]
        return JSONResponse({"detail": detail}, 422)
    except InputError as error:
        place = ["body", "language"] if isinstance(error, LanguageError) else ["body"]
        return JSONResponse({"detail": [{"loc": place, "msg": str(error), "type": "value_error"}]}, 422)
    except Refusal as refusal:
        if refusal.status in (429, 503):
            raise Refusal(504, refusal.code, str(refusal)) from refusal  # the one status that verl retries
        raise
    return JSONResponse({"message": "", "executor_pod_name": None, "files": {}} | answer)


def stage(case: Case) -> dict[str, Any]:
    """How a compiler or a program ended."""
    timed_out = case.outcome == Outcome.TIME_LIMIT
    code = -case.signal if case.signal else case.exit_code
    if case.outcome != Outcome.OK:
        code = code or 1  # a program can run into a limit and still exit with 0
    return {
        "status": "TimeLimitExceeded" if timed_out else "Finished",
        "execution_time": case.wall_seconds,
        "cpu_time": case.cpu_seconds,
        "return_code": None if timed_out else code,
        "stdout": case.stdout.decode(errors="replace"),
        "stderr": case.stderr.decode(errors="replace"),
    }
