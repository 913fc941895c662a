"""How output is to be compared with an answer. `bubblet.judging` does the comparing."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from bubblet.model.errors import InputError

ComparisonMode = Literal["tokens", "lines", "exact"]
MODES = get_args(ComparisonMode)
TOLERANCES = ("float_absolute_tolerance", "float_relative_tolerance")
_NUMBER = re.compile(rb"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Comparison:
    """How output is compared with the answer.

    `tokens` follows the default validator of the Kattis problem format, and the other fields are its flags.
    `lines` forgives only white space at the end of a line or of the output. `exact` forgives nothing.
    """

    mode: ComparisonMode = "tokens"
    case_sensitive: bool = False
    space_change_sensitive: bool = False
    float_absolute_tolerance: float | None = None
    float_relative_tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise InputError(f"unknown comparison {self.mode!r}; choose from {', '.join(MODES)}")
        for name in TOLERANCES:
            if (value := getattr(self, name)) is None:
                continue
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise InputError(f"{name} must be a number, zero or more, not {value!r}")
            if self.mode != "tokens":
                raise InputError(f"a tolerance needs the comparison 'tokens', not {self.mode!r}")

    @classmethod
    def from_flags(cls, flags: Sequence[str]) -> Self:
        """Read Kattis validator flags, such as `["case_sensitive", "float_tolerance", "1e-6"]`."""
        values: dict[str, Any] = {}
        words = iter(flags)
        for flag in words:
            if flag in ("case_sensitive", "space_change_sensitive"):
                values[flag] = True
            elif flag == "float_tolerance" or flag in TOLERANCES:
                word = next(words, "")
                if (number := parse_number(word.encode(errors="replace"))) is None:
                    raise InputError(f"the validator flag {flag} must be followed by a number, not {word!r}")
                values |= dict.fromkeys(TOLERANCES if flag == "float_tolerance" else [flag], number)
            else:
                raise InputError(f"unknown validator flag {flag!r}")
        return cls(**values)


def parse_number(token: bytes) -> float | None:
    """A finite decimal number. `nan`, `inf` and `1_0` are words, whatever `float` makes of them."""
    return number if _NUMBER.fullmatch(token) and math.isfinite(number := float(token)) else None
