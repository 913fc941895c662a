"""Tests that a solution is judged by. `bubblet.judging` runs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Mode = Literal["auto", "separate", "inline"]
TEST_MODES = get_args(Mode)
# How a verdict was reached: out of the solution's reach, in its process, or in the two ways in turn.
Judged = Literal["separate", "inline", "both"]


@dataclass(frozen=True)
class Tests:
    """Python tests for a solution, as `bubblet.grading.submit_tests` takes them."""

    source: str
    setup: str = ""
    entry_points: Sequence[str] | None = None
    mode: Mode = "auto"
