"""What `run_code` returns, and its JSON form."""

import binascii
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from bubblet.model.report import Case, Outcome

BINARY_TYPES = ("image/png", "image/jpeg")
TEXT_TYPES = ("text/plain", "text/html", "text/markdown", "text/latex", "image/svg+xml")
_AS_IN_A_CASE = ("outcome", "limits_hit", "stdout", "stderr", "cpu_seconds", "wall_seconds")


@dataclass(frozen=True)
class CodeError:
    """An exception that the code did not catch. It is a value, and is never raised."""

    name: str
    message: str
    traceback: str


@dataclass(frozen=True)
class CodeResult:
    """What one piece of code did. `value` is the `repr` of its last expression, unless that was None.

    Each of `displays` is one thing to show, by media type: bytes for PNG and JPEG, and otherwise text.
    `state_kept` is False if variables were lost, in this call or since the last result.
    """

    outcome: Outcome
    stdout: bytes = b""
    stderr: bytes = b""
    value: str | None = None
    error: CodeError | None = None
    displays: tuple[Mapping[str, str | bytes], ...] = ()
    state_kept: bool = True
    limits_hit: tuple[str, ...] = ()
    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0

    def to_json(self) -> dict[str, Any]:
        """The JSON form. Streams are as in a `Case`, and PNG and JPEG images are in base64."""
        case = Case(**{name: getattr(self, name) for name in _AS_IN_A_CASE}).to_json()
        return {key: value for key, value in case.items() if key.startswith(_AS_IN_A_CASE)} | {
            "value": self.value,
            "error": self.error and asdict(self.error),
            "displays": [{kind: _text(data) for kind, data in each.items()} for each in self.displays],
            "state_kept": self.state_kept,
        }

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. Keys that a later release adds are ignored."""
        case, error = Case.from_json(document), document["error"]
        return cls(
            **{name: getattr(case, name) for name in _AS_IN_A_CASE},
            value=document["value"],
            error=error and CodeError(*(error[each.name] for each in fields(CodeError))),
            displays=tuple(
                {k: binascii.a2b_base64(data) if k in BINARY_TYPES else data for k, data in each.items()}
                for each in document["displays"]
            ),
            state_kept=document["state_kept"],
        )


def _text(data: str | bytes) -> str:
    return data if isinstance(data, str) else binascii.b2a_base64(data, newline=False).decode()
