"""What an audit found, and its JSON form."""

import json
from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """The result of an item or a probe. Only a probe is ever left out."""

    HELD = "held"
    BREACHED = "breached"
    INCONCLUSIVE = "inconclusive"
    LEFT_OUT = "left_out"


@dataclass(frozen=True)
class Observation:
    """One probe through one wall: `warm`, `cold`, `command`, or `control`, which is no wall."""

    wall: str
    reached: bool | None
    """None if the trial showed nothing either way."""
    evidence: str


@dataclass(frozen=True)
class ProbeResult:
    """One probe, with its control."""

    name: str
    attempt: str
    status: Status
    evidence: str
    control: Observation | None = None
    runs: tuple[Observation, ...] = ()


@dataclass(frozen=True)
class Price:
    """The worst case of a spending item, every slot at its limits, beside what the host has."""

    worst: float
    host: float
    unit: str
    fits: bool
    summary: str


@dataclass(frozen=True)
class ItemResult:
    """One of the ten items."""

    id: str
    attempt: str
    kind: str
    status: Status
    mechanism: str | None
    remedy: str | None
    price: Price | None
    probes: tuple[ProbeResult, ...]


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The result of an audit: of a runner, with its `profile`, or of the command in `against`."""

    items: tuple[ItemResult, ...]
    seconds: float
    profile: str | None = None
    why: str | None = None
    unlock: str | None = None
    policy_digest: str | None = None
    against: str | None = None

    @property
    def held(self) -> bool:
        """Whether every item held. One that is inconclusive did not."""
        return all(item.status == Status.HELD for item in self.items)

    def to_json(self) -> dict[str, Any]:
        """The document that `bubblet audit --json` prints."""
        return {"held": self.held, **json.loads(json.dumps(asdict(self)))}  # lists and plain text
