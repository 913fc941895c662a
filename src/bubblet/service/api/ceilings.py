"""The operator's ceilings: the most that a request may ask for."""

from collections.abc import Mapping
from typing import Any

from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError

# Above the defaults, so that the usual requests of Judge0's and SandboxFusion's callers fit.
_BUILT_IN = {
    "cpu_seconds": 30,
    "memory_bytes": 2048 * MIB,
    "processes": 256,
    "output_bytes": 64 * MIB,
    "disk_bytes": 256 * MIB,
}


class Ceilings:
    """`given` holds the limits that the operator named. No case can have more memory than the budget."""

    def __init__(self, given: Mapping[str, Any], memory_budget_bytes: int | None = None) -> None:
        self.most = Limits(**{**_BUILT_IN, **given}).to_json()
        if memory_budget_bytes:
            self.most["memory_bytes"] = min(self.most["memory_bytes"], memory_budget_bytes)

    def apply(self, asked: Mapping[str, Any]) -> Limits:
        """Every limit: as asked, or else its default held to the ceiling. Asking for more is an error."""
        Limits.from_json(asked)
        for name, value in asked.items():
            if value > self.most[name]:
                raise InputError(f"{name} is {value}, above this service's ceiling of {self.most[name]}")
        return self.clamp(asked)

    def clamp(self, asked: Mapping[str, Any]) -> Limits:
        """Every limit, each held to its ceiling."""
        wanted = self._held({"cpu_seconds": Limits.cpu_seconds, **asked})  # first, since wall time follows it
        return self._held(wanted.to_json())

    def _held(self, limits: Mapping[str, Any]) -> Limits:
        return Limits(**{name: min(value, self.most[name]) for name, value in limits.items()})
