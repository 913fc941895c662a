"""The documents of our own routes: checked here, and published as OpenAPI."""

import codecs
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from bubblet.model import Outcome, Verdict
from bubblet.model.comparison import ComparisonMode
from bubblet.model.errors import InputError
from bubblet.model.submission import Submission
from bubblet.model.tests import Mode
from bubblet.service.api.bodies import decode_base64
from bubblet.service.api.ceilings import Ceilings

M = TypeVar("M", bound=BaseModel)

MOST_CASES = 100_000
MOST_FILES = 1000


def parse(model: type[M], body: bytes) -> M:
    """Read a body as JSON whatever its Content-Type says, since `curl -d` says that it is a form."""
    return model.model_validate_json(body.removeprefix(codecs.BOM_UTF8))


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """The first few of pydantic's complaints, on one line and without the values, which may be huge."""
    lines = []
    for error in list(errors)[:3]:
        place = ".".join(str(part)[:60] for part in error["loc"] if not str(part).startswith("<"))
        message = "unknown field" if error["type"] == "extra_forbidden" else error["msg"]
        lines.append(f"{place or 'body'}: {message.removeprefix('Value error, ')}")
    return "; ".join(lines)


def _checked(text: str) -> str:
    decode_base64(text)
    return text


def _shape(value: object) -> str:
    if isinstance(value, str):
        return "<text>"
    return (
        "<binary>" if isinstance(value, Binary) or (isinstance(value, dict) and "base64" in value) else "<>"
    )


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Binary(_Strict):
    """Bytes that need not be text."""

    base64: Annotated[str, AfterValidator(_checked)]


_Text = Annotated[str, Tag("<text>")]
_Binary = Annotated[Binary, Tag("<binary>")]
_NOT_CONTENT = 'should be a string, or {"base64": "..."}'
Content = Annotated[
    _Text | _Binary, Discriminator(_shape, custom_error_type="content", custom_error_message=_NOT_CONTENT)
]
Files = Annotated[dict[str, Content], Field(max_length=MOST_FILES)]
Words = Annotated[list[str], Field(max_length=MOST_FILES, fail_fast=True)]


class CaseInput(_Strict):
    """A case's input, where it needs more than standard input."""

    stdin: Content = ""
    args: Words = []
    files: Files = {}


_Input = Annotated[_Text | _Binary | Annotated[CaseInput, Tag("<>")], Discriminator(_shape)]


class LimitsRequest(_Strict):
    """None may be above its ceiling, which `/v1/status` gives."""

    cpu_seconds: float | None = None
    wall_seconds: float | None = None
    memory_bytes: int | None = None
    processes: int | None = None
    output_bytes: int | None = None
    disk_bytes: int | None = None
    total_seconds: float | None = None
    total_output_bytes: int | None = None


class ComparisonRequest(_Strict):
    """How output is compared with `expected`."""

    mode: ComparisonMode = "tokens"
    case_sensitive: bool = False
    space_change_sensitive: bool = False
    float_absolute_tolerance: float | None = None
    float_relative_tolerance: float | None = None


class TestsRequest(_Strict):
    """Python tests, which by default run in a sandbox apart from the solution's."""

    source: str
    setup: str = ""
    entry_points: Words | None = None
    mode: Mode = "separate"


class RunRequest(_Strict):
    """One program, and a case for each input."""

    source: Content = Field(examples=["print(sum(map(int, input().split())))"])
    language: str = Field("python", examples=["python"])
    inputs: Annotated[list[_Input], Field(max_length=MOST_CASES, fail_fast=True)] = [""]
    expected: Annotated[list[Content], Field(max_length=MOST_CASES, fail_fast=True)] | None = None
    comparison: ComparisonRequest | None = None
    tests: TestsRequest | None = None
    limits: LimitsRequest | None = None
    cold: bool = False
    files: Files = {}
    collect: Words = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.expected is not None and len(self.expected) != len(self.inputs):
            raise ValueError(f"there are {len(self.inputs)} inputs but {len(self.expected)} expected answers")
        if self.comparison and self.expected is None:
            raise ValueError("a comparison needs expected answers")
        others = self.inputs != [""] or self.expected or self.cold or self.files or self.collect
        if self.tests and (others or self.language != "python"):
            raise ValueError("tests are for Python, and go without inputs, expected, cold, files and collect")
        return self


def read_submission(body: bytes, ceilings: Ceilings) -> Submission:
    """The submission in a request's body, with every limit settled."""
    try:
        request = parse(RunRequest, body)
    except ValidationError as error:
        raise InputError(explain(error.errors(include_input=False))) from error
    limits = ceilings.apply(request.limits.model_dump(exclude_none=True) if request.limits else {})
    return Submission.from_json(
        request.model_dump() | {"limits": limits, "language": request.language.strip().lower()}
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
