"""What comes out of a run, and its JSON form."""

import binascii
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from enum import StrEnum
from typing import Any, Self


class Outcome(StrEnum):
    """What happened to a case."""

    OK = "ok"
    RUNTIME_ERROR = "runtime_error"
    COMPILE_ERROR = "compile_error"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    OUTPUT_LIMIT = "output_limit"
    SKIPPED = "skipped"


class Verdict(StrEnum):
    """Whether a case was right: accepted, a wrong answer, or its failing outcome."""

    ACCEPTED = "accepted"
    WRONG_ANSWER = "wrong_answer"
    RUNTIME_ERROR = "runtime_error"
    COMPILE_ERROR = "compile_error"
    TIME_LIMIT = "time_limit"
    MEMORY_LIMIT = "memory_limit"
    OUTPUT_LIMIT = "output_limit"
    SKIPPED = "skipped"
    JUDGE_ERROR = "judge_error"  # the problem's own checker failed, so nobody knows


@dataclass(frozen=True)
class Case:
    """One run of a program on one input. `verdict` and `detail` are set only once it has been judged."""

    outcome: Outcome
    exit_code: int | None = None
    signal: int | None = None
    limits_hit: tuple[str, ...] = ()
    stdout: bytes = b""
    stderr: bytes = b""
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    memory_bytes: int = 0
    files: Mapping[str, bytes] = field(default_factory=dict)
    verdict: Verdict | None = None
    detail: str | None = None
    tests: str | None = None  # how Python tests reached the verdict: "separate", "inline" or "both"

    def to_json(self) -> dict[str, Any]:
        """The JSON form. A stream that is not UTF-8 also has its exact bytes in base64."""
        document: dict[str, Any] = {
            "outcome": self.outcome.value,
            "exit_code": self.exit_code,
            "signal": self.signal,
            "limits_hit": list(self.limits_hit),
        }
        for name, stream in (("stdout", self.stdout), ("stderr", self.stderr)):
            document[name] = stream.decode(errors="replace")
            if "\ufffd" in document[name] and document[name].encode() != stream:
                document[f"{name}_base64"] = _base64(stream)
        document["cpu_seconds"] = round(self.cpu_seconds, 6)
        document["wall_seconds"] = round(self.wall_seconds, 6)
        document["memory_bytes"] = self.memory_bytes
        if self.files:
            document["files_base64"] = {path: _base64(content) for path, content in self.files.items()}
        if self.verdict is not None:
            document["verdict"] = self.verdict.value
        if self.detail is not None:
            document["detail"] = self.detail
        if self.tests is not None:
            document["tests"] = self.tests
        return document

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. Keys that a later release adds are ignored."""
        values = {f.name: document[f.name] for f in fields(cls) if document.get(f.name) is not None}
        for name in ("stdout", "stderr"):
            exact = document.get(f"{name}_base64")
            values[name] = document[name].encode() if exact is None else binascii.a2b_base64(exact)
        values["outcome"] = Outcome(document["outcome"])
        values["limits_hit"] = tuple(document["limits_hit"])
        values["files"] = {p: binascii.a2b_base64(c) for p, c in document.get("files_base64", {}).items()}
        if "verdict" in values:
            values["verdict"] = Verdict(values["verdict"])
        return cls(**values)


@dataclass(frozen=True)
class Report:
    """The result of a submission: one case per input, in order."""

    language: str
    profile: str
    compile: Case | None
    cases: tuple[Case, ...]
    policy_digest: str = ""

    @property
    def ok(self) -> bool:
        """Whether every case ran to a clean end and, where it was judged, was accepted."""
        return all(c.outcome == Outcome.OK and c.verdict in (None, Verdict.ACCEPTED) for c in self.cases)

    def to_json(self) -> dict[str, Any]:
        """The document that `bubblet run --json` prints."""
        return {
            "language": self.language,
            "profile": self.profile,
            "policy_digest": self.policy_digest,
            "compile": self.compile and self.compile.to_json(),
            "cases": [case.to_json() for case in self.cases],
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return cls(
            language=document["language"],
            profile=document["profile"],
            compile=document["compile"] and Case.from_json(document["compile"]),
            cases=tuple(Case.from_json(case) for case in document["cases"]),
            policy_digest=document.get("policy_digest", ""),
        )


def _base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode()
