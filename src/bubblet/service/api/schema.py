"""The documents of our own routes: checked here, and published as OpenAPI."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Discriminator, Field, Tag

from bubblet.model import Input, Outcome, Submission, Verdict
from bubblet.model.comparison import Comparison, ComparisonMode
from bubblet.model.errors import InputError
from bubblet.model.tests import Judged, Mode, Tests
from bubblet.service.api.bodies import MOST_CASES, MOST_FILES, decode_base64, parse
from bubblet.service.api.ceilings import Ceilings

_MOST_VALUES = 10 * MOST_CASES


def _shape(value: object) -> str:
    if isinstance(value, str):
        return "<text>"
    return "<binary>" if isinstance(value, dict) and "base64" in value else "<>"


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Binary(Strict):
    """Bytes that need not be text."""

    base64: Annotated[str, AfterValidator(decode_base64)]


# Each part of a request becomes the model's own value as soon as it has been checked.
_Text = Annotated[str, Tag("<text>")]
_Binary = Annotated[Binary, AfterValidator(lambda binary: binary.base64), Tag("<binary>")]
_NOT_CONTENT = 'should be a string, or {"base64": "..."}'
_CONTENT = Discriminator(_shape, custom_error_type="content", custom_error_message=_NOT_CONTENT)
Content = Annotated[_Text | _Binary, _CONTENT]
Files = Annotated[dict[str, Content], Field(max_length=MOST_FILES)]
Words = Annotated[list[str], Field(max_length=MOST_FILES, fail_fast=True)]


class CaseInput(Strict):
    """A case's input, where it needs more than standard input."""

    stdin: Content = ""
    args: Words = []
    files: Files = {}


_CaseInput = Annotated[CaseInput, AfterValidator(lambda given: Input(**vars(given))), Tag("<>")]
_Input = Annotated[_Text | _Binary | _CaseInput, Discriminator(_shape)]


class LimitsRequest(Strict):
    """None may be above its ceiling, which `/v1/status` gives."""

    cpu_seconds: float | None = None
    wall_seconds: float | None = None
    memory_bytes: int | None = None
    processes: int | None = None
    output_bytes: int | None = None
    disk_bytes: int | None = None
    total_seconds: float | None = None
    total_output_bytes: int | None = None


def named(limits: LimitsRequest | None) -> dict[str, Any]:
    return limits.model_dump(exclude_none=True) if limits else {}


class ComparisonRequest(Strict):
    """How output is compared with `expected`."""

    mode: ComparisonMode = "tokens"
    case_sensitive: bool = False
    space_change_sensitive: bool = False
    float_absolute_tolerance: float | None = None
    float_relative_tolerance: float | None = None


class TestsRequest(Strict):
    """Python tests, which by default run only in a sandbox apart from the solution's."""

    source: str
    setup: str = ""
    entry_points: Words | None = None
    mode: Mode = "separate"


class RunRequest(Strict):
    """One program, and a case for each input."""

    source: Content = Field(examples=["print(sum(map(int, input().split())))"])
    language: str = Field("python", examples=["python"])
    inputs: Annotated[list[_Input], Field(max_length=MOST_CASES, fail_fast=True)] = [""]
    expected: Annotated[list[Content], Field(max_length=MOST_CASES, fail_fast=True)] | None = None
    comparison: ComparisonRequest | None = None
    tests: TestsRequest | None = None
    limits: LimitsRequest | None = None
    cold: bool = False
    loopback: bool = False
    files: Files = {}
    sources: Words = []
    collect: Words = []


def read_submission(body: bytes, ceilings: Ceilings) -> Submission:
    """The submission in a request's body, with every limit settled."""
    request = parse(RunRequest, body, _MOST_VALUES)
    _require_consistency(request)
    settled: dict[str, Any] = {
        "language": request.language.strip().lower(),
        "limits": ceilings.apply(named(request.limits)),
        "comparison": request.comparison and Comparison(**vars(request.comparison)),
        "tests": request.tests and Tests(**vars(request.tests)),
    }
    return Submission.parse(**vars(request) | settled)


def _require_consistency(request: RunRequest) -> None:
    inputs, expected = request.inputs, request.expected
    if expected is not None and len(expected) != len(inputs):
        raise InputError(f"there are {len(inputs)} inputs but {len(expected)} expected answers")
    if request.comparison and expected is None:
        raise InputError("a comparison needs expected answers")
    others = (
        inputs != [""] or expected or request.cold or request.loopback or request.files or request.collect
    )
    if request.tests and (others or request.sources or request.language.strip().lower() != "python"):
        raise InputError(
            "tests are for Python, without inputs, expected, cold, loopback, files, sources and collect"
        )


class CaseAnswer(BaseModel):
    outcome: Outcome
    exit_code: int | None
    signal: int | None
    limits_hit: list[str]
    stdout: str
    stderr: str
    cpu_seconds: float
    wall_seconds: float
    memory_bytes: int
    stdout_base64: str | None = Field(None, description="The exact bytes, where they are not UTF-8.")
    stderr_base64: str | None = None
    files_base64: dict[str, str] | None = None
    verdict: Verdict | None = None
    detail: str | None = None
    tests: Judged | None = Field(None, description="How the tests were run, if there were any.")


class RunAnswer(BaseModel):
    """A run. When it is `done` it has the report's fields, and when `failed`, an error and its code."""

    id: str
    status: Literal["queued", "running", "done", "failed", "cancelled"]
    language: str
    created_at: str
    finished_at: str | None
    error: str | None = None
    code: str | None = None
    profile: str | None = None
    policy_digest: str | None = None
    compile: CaseAnswer | None = None
    cases: list[CaseAnswer] | None = None


class RunList(BaseModel):
    runs: list[RunAnswer]
    next: int | None = Field(description="Pass it as `after` for the next page; null on the last.")


class ErrorAnswer(BaseModel):
    error: str
    code: str
