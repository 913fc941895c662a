"""What a front end knows of the workers, all of it from their heartbeats."""

import random
from dataclasses import dataclass
from time import monotonic
from typing import Any

from bubblet.service.backends.nats.broker import Header
from bubblet.service.backends.refusals import Refusal

SILENT_SECONDS = 5  # without a heartbeat, after which a worker is no longer listed
LOST_SECONDS = 10  # after which its sandboxes are lost, if the broker has no connection from it either
AWAY_SECONDS = 30  # after which its languages and sandboxes are given up in any case

_NO_SANDBOXES: Header = {"place": "", "opens": False, "ids": {}}  # for a worker of an earlier release


@dataclass(frozen=True)
class _Member:
    load: dict[str, Any]
    instance: str
    tickets: frozenset[str]
    left: bool
    heard_at: float
    place: str
    opens: bool  # sandboxes
    sandboxes: dict[str, list[str]]  # by owner

    def has(self, language: str) -> bool:
        return self.load["languages"].get(language, "unknown") is None or language in self.load.get(
            "dialects", ()
        )


class Heartbeats:
    def __init__(self) -> None:
        self._members: dict[str, _Member] = {}
        self._hearing_since = self._heard_at = self._deaf_at = monotonic()

    def note_deafness(self) -> None:
        """We could not listen just now, so nobody's silence counts against them."""
        self._deaf_at = monotonic()

    def hear(self, heartbeat: Header) -> None:
        now = monotonic()
        if now - self._heard_at > SILENT_SECONDS:
            self._hearing_since = now  # a silence of everyone may have been our own deafness
        self._heard_at = now
        load, tickets = heartbeat["load"], frozenset(heartbeat["tickets"])
        held = heartbeat.get("sandboxes", _NO_SANDBOXES)
        self._members[load["name"]] = _Member(
            load,
            heartbeat["instance"],
            tickets,
            heartbeat["left"],
            now,
            held["place"],
            held["opens"],
            held["ids"],
        )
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

    def places(self) -> list[str]:
        def crowding(member: _Member) -> tuple[float, float]:
            return sum(map(len, member.sandboxes.values())) / member.load["slots"], random.random()

        return [member.place for member in sorted(self._present(), key=crowding) if member.opens]

    def sandboxes_of(self, owner: str) -> list[str]:
        there = (member for member in self._members.values() if not self._is_lost(member, LOST_SECONDS))
        return [id for member in there for id in member.sandboxes.get(owner, ())]

    def require_place(self, place: str, *, known: bool = False, connected: bool = True) -> None:
        """Raise unless its worker is there or may be back soon. `known` says that it was there before."""
        member = next((member for member in self._members.values() if member.place == place), None)
        if member is None and not known:
            raise Refusal.unknown_sandbox()
        if member is None or self._is_lost(member, AWAY_SECONDS if connected else LOST_SECONDS):
            worker = f"its worker, {member.load['name']}," if member else "its worker"
            what = "has stopped or cannot be reached. Its files and variables went with it; open another"
            raise Refusal(410, "sandbox_lost", f"the sandbox is lost: {worker} {what}")

    def _is_lost(self, member: _Member, seconds: float) -> bool:
        return member.left or monotonic() - max(member.heard_at, self._deaf_at) > seconds

    def offers(self, language: str) -> bool:
        """Whether a worker with this language is there, or went quiet so lately that it may come back."""
        return any(member.has(language) and not member.left for member in self._members.values())

    def has_lost(self, language: str) -> bool:
        """Whether the pool has been working for a while without any worker that has this language."""
        settled = self._heard_at - self._hearing_since > AWAY_SECONDS
        return settled and not any(member.has(language) for member in self._members.values())
