"""What a front end knows of the workers, all of it from their heartbeats."""

from dataclasses import dataclass
from time import monotonic
from typing import Any

from bubblet.service.backends.nats.broker import Header

SILENT_SECONDS = 5  # without a heartbeat, after which a worker is no longer listed
AWAY_SECONDS = 30  # after which its languages are given up too


@dataclass(frozen=True)
class _Member:
    load: dict[str, Any]
    instance: str
    tickets: frozenset[str]
    left: bool
    heard_at: float

    def has(self, language: str) -> bool:
        return self.load["languages"].get(language, "unknown") is None


class Heartbeats:
    def __init__(self) -> None:
        self._members: dict[str, _Member] = {}
        self._hearing_since = self._heard_at = monotonic()

    def hear(self, heartbeat: Header) -> None:
        now = monotonic()
        if now - self._heard_at > SILENT_SECONDS:
            self._hearing_since = now  # a silence of everyone may have been our own deafness
        self._heard_at = now
        load, tickets = heartbeat["load"], frozenset(heartbeat["tickets"])
        self._members[load["name"]] = _Member(load, heartbeat["instance"], tickets, heartbeat["left"], now)
        if now - self._hearing_since > AWAY_SECONDS:
            self._members = {n: m for n, m in self._members.items() if now - m.heard_at < AWAY_SECONDS}

    def _present(self) -> list[_Member]:
        recent = monotonic() - SILENT_SECONDS
        return [member for member in self._members.values() if member.heard_at > recent and not member.left]

    def hosts(self) -> list[dict[str, Any]]:
        return sorted((member.load for member in self._present()), key=lambda load: str(load["name"]))

    def instance_of(self, name: str) -> str:
        return self._members[name].instance

    def is_running(self, ticket: str) -> bool:
        return any(ticket in member.tickets for member in self._present())

    def offers(self, language: str) -> bool:
        """Whether a worker with this language is there, or went quiet so lately that it may come back."""
        return any(member.has(language) and not member.left for member in self._members.values())

    def has_lost(self, language: str) -> bool:
        """Whether the pool has been working for a while without any worker that has this language."""
        settled = self._heard_at - self._hearing_since > AWAY_SECONDS
        return settled and not any(member.has(language) for member in self._members.values())
