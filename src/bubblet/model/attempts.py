"""What a script in a Sandbox did and tried."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any, Self

from bubblet.model.report import Case


@dataclass(frozen=True)
class Attempt:
    """Something that a script asked the kernel for, `count` times.

    `kind` is open, look, write, exec, connect, spawn, signal or detach. A look asks about a path and does not
    open it. `refused` says why it failed, judged by looking at the sandbox from outside at that moment.
    `routine` marks the reading of the toolchain's files.
    """

    kind: str
    target: str
    refused: str | None = None
    count: int = 1
    routine: bool = False


@dataclass(frozen=True)
class Trace:
    """What one script did and tried. `dropped` counts the attempts past the cap."""

    case: Case
    attempts: tuple[Attempt, ...]
    dropped: int

    def to_json(self) -> dict[str, Any]:
        attempts = [asdict(attempt) for attempt in self.attempts]
        return {"case": self.case.to_json(), "attempts": attempts, "dropped": self.dropped}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`. Keys that a later release adds are ignored."""
        attempts = (Attempt(*(each[f.name] for f in fields(Attempt))) for each in document["attempts"])
        return cls(Case.from_json(document["case"]), tuple(attempts), document["dropped"])
