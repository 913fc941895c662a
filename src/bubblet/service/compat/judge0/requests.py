"""A Judge0 submission, translated into ours."""

import base64
import json
import shlex
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from bubblet.model import MIB, Input, Limits
from bubblet.model.errors import InputError
from bubblet.model.submission import LARGEST_SOURCE_BYTES, Submission
from bubblet.service.api.bodies import decode_base64, unzip
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.compat.judge0.catalogue import EXTRACT_KIB, LANGUAGES, ranges

TEXTS = ("source_code", "stdin", "expected_output")

_REFUSED = {
    "enable_network": "is refused: bubblet never gives a submission a network",
    "callback_url": "is refused: bubblet makes no callbacks; poll, or use wait=true",
    "compiler_options": "is refused: the operator sets each compiler's options",
}
_MOST_REPEATED_BYTES = 64 * MIB
_LEAST_MEMORY_BYTES = 4 * MIB
_ISOLATE_RESOLUTION = 0.001  # it counts whole milliseconds


class Invalid(InputError):
    """Judge0's validation object: the reasons, by field."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.document = {name: [reason] for name, reason in reasons.items()}


class Request(BaseModel, allow_inf_nan=False, coerce_numbers_to_str=True):
    """Numbers may come as strings or floats, null means the default, and unknown fields are dropped."""

    source_code: str = Field(min_length=1)
    language_id: int
    stdin: str | None = None
    expected_output: str | None = None
    cpu_time_limit: float | None = None
    cpu_extra_time: float | None = None
    wall_time_limit: float | None = None
    memory_limit: int | None = None
    stack_limit: int | None = None
    max_processes_and_or_threads: int | None = None
    max_file_size: int | None = None
    number_of_runs: int | None = None
    enable_per_process_and_thread_time_limit: bool = False
    enable_per_process_and_thread_memory_limit: bool = False
    redirect_stderr_to_stdout: bool = False
    enable_network: bool = False
    compiler_options: str | None = None
    command_line_arguments: str | None = Field(None, max_length=512)
    additional_files: str | None = None
    callback_url: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: v for name, v in given.items() if v is not None and (v != "" or name in TEXTS)}


def translate(given: object, ceilings: Ceilings, *, encoded: bool) -> tuple[Submission, bytes]:
    """Our submission, and the run's context: the request's fields, defaults filled in and texts in base64."""
    fields = _validate(given, ceilings)
    texts: dict[str, bytes] = {}
    name = ""
    try:
        for name in TEXTS:
            if fields[name] is not None:
                texts[name] = _lenient_base64(fields[name]) if encoded else fields[name].encode()
                fields[name] = base64.b64encode(texts[name]).decode()
        arguments = shlex.split(fields[name := "command_line_arguments"] or "")
        archive = decode_base64(fields[name := "additional_files"] or "")
        files = unzip(archive, most_bytes=EXTRACT_KIB << 10) if archive else {}
    except ValueError as error:
        raise Invalid({name: str(error)}) from error
    if (fields["number_of_runs"] - 1) * len(texts.get("stdin", b"")) > _MOST_REPEATED_BYTES:
        raise Invalid({"number_of_runs": "is too many for so large an input"})
    try:
        submission = Submission.parse(
            texts["source_code"],
            [Input(texts.get("stdin", b""), arguments)] * fields["number_of_runs"],
            language=LANGUAGES[fields["language_id"]].full_name,
            limits=_limits(fields, ceilings),
            files=files,
        )
    except InputError as error:
        too_long = len(texts["source_code"]) > LARGEST_SOURCE_BYTES
        raise Invalid({"source_code" if too_long else "additional_files": str(error)}) from error
    return submission, json.dumps(fields).encode()


def _limits(fields: Mapping[str, Any], ceilings: Ceilings) -> Limits:
    """Judge0 hands each number to isolate, for which 0 means no limit. Here that is the ceiling."""
    limits = {}
    for name, field in ranges(ceilings.most).items():
        if field.limit:
            asked = fields[name] * field.scale
            limits[field.limit] = asked if asked >= _ISOLATE_RESOLUTION else ceilings.most[field.limit]
    return ceilings.clamp(limits | {"memory_bytes": max(limits["memory_bytes"], _LEAST_MEMORY_BYTES)})


def _validate(given: object, ceilings: Ceilings) -> dict[str, Any]:
    try:
        fields = Request.model_validate(given).model_dump()
    except ValidationError as error:
        blank = ("missing", "string_too_short")
        reasons = {
            str(problem["loc"][0]) if problem["loc"] else "submission": (
                "can't be blank" if problem["type"] in blank else problem["msg"]
            )
            for problem in error.errors()
        }
        raise Invalid(reasons) from error
    reasons = {name: reason for name, reason in _REFUSED.items() if fields[name]}
    if fields["language_id"] not in LANGUAGES:
        reasons["language_id"] = f"language with id {fields['language_id']} doesn't exist"
    for name, field in ranges(ceilings.most).items():
        if fields[name] is None:
            fields[name] = field.default
        elif fields[name] < field.least:
            reasons[name] = f"must be greater than or equal to {field.least}"
        elif fields[name] > field.most:
            reasons[name] = f"must be less than or equal to {field.most}"
    if reasons:
        raise Invalid(reasons)
    return fields


def _lenient_base64(text: str) -> bytes:
    """As Judge0 does, do without padding and pass over stray characters."""
    return base64.b64decode(text + "==")
