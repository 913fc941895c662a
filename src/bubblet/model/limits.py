"""What a case may spend."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from bubblet.model.errors import InputError

MIB = 1 << 20

# Each range is far wider than real use. Its ends keep the kernel's own arithmetic in bounds.
_RANGES = {
    "cpu_seconds": (0.001, 86_400),
    "wall_seconds": (0.001, 7 * 86_400),
    "memory_bytes": (4 * MIB, 1 << 42),
    "processes": (1, 4096),
    "output_bytes": (1, 1 << 32),
    "disk_bytes": (1, 1 << 42),
    "total_seconds": (0.001, 365 * 86_400),
    "total_output_bytes": (1, 1 << 42),
}


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one case may spend. The two totals are for a whole submission: past them, cases are skipped."""

    cpu_seconds: float = 5
    wall_seconds: float | None = None
    memory_bytes: int = 512 * MIB
    processes: int = 64
    output_bytes: int = 8 * MIB
    disk_bytes: int = 64 * MIB
    total_seconds: float = 600
    total_output_bytes: int = 256 * MIB

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is None and name == "wall_seconds":
                continue
            whole = not name.endswith("_seconds")
            numeric = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
            if not (numeric and low <= value <= high):
                kind = "a whole number" if whole else "a number"
                raise InputError(f"the limit {name} must be {kind} from {low} to {high}, not {value!r}")

    @property
    def effective_wall_seconds(self) -> float:
        """`wall_seconds`, or three times the CPU limit plus one where it is not set."""
        return 3 * self.cpu_seconds + 1 if self.wall_seconds is None else self.wall_seconds

    def to_json(self) -> dict[str, Any]:
        """Every limit by name, with the wall time worked out."""
        return {name: getattr(self, name) for name in _RANGES} | {"wall_seconds": self.effective_wall_seconds}

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The defaults, with the limits named in `document` changed."""
        if unknown := sorted(document.keys() - _RANGES.keys()):
            raise InputError(f"unknown limit {unknown[0]!r}; the limits are {', '.join(_RANGES)}")
        return cls(**document)
