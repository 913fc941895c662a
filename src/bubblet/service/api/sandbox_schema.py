"""The documents of the routes under `/v1/sandboxes`."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from bubblet.model import Outcome
from bubblet.model.attempts import Attempt
from bubblet.model.sandbox.results import CodeError
from bubblet.service.api.schema import CaseAnswer, Content, LimitsRequest, Strict

_TIMEOUT = Field(None, description="Seconds. It replaces the sandbox's limits on time for this call.")


class OpenRequest(Strict):
    limits: LimitsRequest | None = None
    idle_seconds: float | None = Field(None, ge=1, description="By default the most that the service allows.")
    cpus: float | None = Field(None, gt=0, le=4096, description="How many cores its processes may use.")


class CodeRequest(Strict):
    code: Content = Field(examples=["x = 41; x + 1"])
    timeout: float | None = _TIMEOUT


class CommandRequest(Strict):
    command: str | Annotated[list[str], Field(fail_fast=True)] = Field(
        description="A line for `sh`, or a program and its arguments."
    )
    stdin: Content = ""
    cwd: str = "."
    env: dict[str, str] = Field({}, description="Added to the sandbox's own variables.")
    timeout: float | None = _TIMEOUT


class ScriptRequest(Strict):
    source: Content
    stdin: Content = ""


REQUESTS = (OpenRequest, CodeRequest, CommandRequest, ScriptRequest)


class SandboxAnswer(BaseModel):
    id: str
    host: str
    profile: str
    workspace: str
    created_at: str
    idle_seconds: float
    limits: dict[str, Any]


class SandboxList(BaseModel):
    sandboxes: list[SandboxAnswer]


class CodeAnswer(BaseModel):
    outcome: Outcome
    limits_hit: list[str]
    stdout: str
    stderr: str
    stdout_base64: str | None = Field(None, description="The exact bytes, where they are not UTF-8.")
    stderr_base64: str | None = None
    value: str | None = Field(description="The `repr` of the last expression.")
    error: CodeError | None
    displays: list[dict[str, str]] = Field(description="Each by media type. PNG and JPEG are in base64.")
    state_kept: bool
    cpu_seconds: float
    wall_seconds: float


class TraceAnswer(BaseModel):
    case: CaseAnswer
    attempts: list[Attempt]
    dropped: int
