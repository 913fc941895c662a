"""A submission as it travels and is stored: the body of `POST /v1/runs`."""

import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from bubblet.errors import InputError
from bubblet.grading import Comparison
from bubblet.grading.testing import Mode
from bubblet.model import Input


@dataclass(frozen=True)
class Tests:
    """Python tests for a solution, as `bubblet.grading.submit_tests` takes them."""

    source: str
    setup: str = ""
    entry_points: Sequence[str] | None = None
    mode: Mode = "separate"


@dataclass(frozen=True, kw_only=True)
class Submission:
    """One program with all its cases."""

    source: str | bytes
    language: str = "python"
    inputs: Sequence[str | bytes | Input] = ("",)
    limits: Mapping[str, Any] = field(default_factory=dict)
    cold: bool = False
    files: Mapping[str, str | bytes] = field(default_factory=dict)
    collect: Sequence[str] = ()
    expected: Sequence[str | bytes] | None = None
    comparison: Comparison | None = None
    tests: Tests | None = None

    def encode(self) -> bytes:
        """The JSON form. Equal submissions give equal bytes."""
        document = {
            "source": _pack(self.source),
            "language": self.language,
            "inputs": [_pack_input(item) for item in self.inputs],
            "limits": dict(self.limits),
            "cold": self.cold,
            "files": _pack_files(self.files),
            "collect": list(self.collect),
            "expected": None if self.expected is None else [_pack(answer) for answer in self.expected],
            "comparison": self.comparison and asdict(self.comparison),
            "tests": self.tests and asdict(self.tests),
        }
        return json.dumps(document, sort_keys=True, ensure_ascii=False).encode(errors="backslashreplace")

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """Read a document that has every field and is known to be well formed."""
        expected, comparison, tests = document["expected"], document["comparison"], document["tests"]
        return cls(
            source=_unpack(document["source"]),
            language=document["language"],
            inputs=[_unpack_input(item) for item in document["inputs"]],
            limits=document["limits"],
            cold=document["cold"],
            files=_unpack_files(document["files"]),
            collect=document["collect"],
            expected=expected and [_unpack(answer) for answer in expected],
            comparison=comparison and Comparison(**comparison),
            tests=tests and Tests(**tests),
        )


def _pack(content: str | bytes) -> str | dict[str, str]:
    try:
        exact = content.encode(errors="surrogateescape") if isinstance(content, str) else memoryview(content)
    except (UnicodeEncodeError, TypeError) as error:
        raise InputError(f"a source, input or file must be valid text or bytes: {error}") from error
    try:
        return str(exact, "utf-8")
    except UnicodeDecodeError:
        return {"base64": base64.b64encode(exact).decode()}


def _unpack(content: str | Mapping[str, str]) -> str | bytes:
    return content if isinstance(content, str) else base64.b64decode(content["base64"])


def _pack_files(files: Mapping[str, str | bytes]) -> dict[str, Any]:
    return {path: _pack(content) for path, content in files.items()}


def _unpack_files(files: Mapping[str, Any]) -> dict[str, str | bytes]:
    return {path: _unpack(content) for path, content in files.items()}


def _pack_input(item: str | bytes | Input) -> str | dict[str, Any]:
    if not isinstance(item, Input):
        return _pack(item)
    return {"stdin": _pack(item.stdin), "args": list(item.args), "files": _pack_files(item.files)}


def _unpack_input(item: str | Mapping[str, Any]) -> str | bytes | Input:
    if isinstance(item, str) or "base64" in item:
        return _unpack(item)
    return Input(_unpack(item["stdin"]), tuple(item["args"]), _unpack_files(item["files"]))
