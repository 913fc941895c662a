"""What a finding's result looks like, and the rule that a short run decides nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from bubblet.lab.analysis.run import Run
from bubblet.lab.analysis.stats import Estimate

MIN_REPLIES = 50
MIN_REPLIES_TO_DENY = 200
MIN_CODE_ITERATIONS = 100


class Support(StrEnum):
    """What a run says about a finding. `not_supported` means not shown, rather than disproved."""

    SUPPORTED = "supported"
    NOT_SUPPORTED = "not_supported"
    CANNOT_TELL = "cannot_tell"

    @property
    def label(self) -> str:
        """In words."""
        return self.value.replace("_", " ")


Ruling = tuple[Support, str]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One published finding, tested on one run. `estimate` is of `metric`; `result` is for people."""

    number: int
    claim: str
    metric: str
    rule: str
    estimate: Estimate | None
    result: str
    iterations: Sequence[int]
    ruling: Ruling
    details: Mapping[str, object] = field(default_factory=dict)

    @property
    def verdict(self) -> Support:
        """The ruling without its reason."""
        return self.ruling[0]

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        return {
            "number": self.number,
            "claim": self.claim,
            "verdict": self.verdict.value,
            "reason": self.ruling[1],
            "rule": self.rule,
            "metric": self.metric,
            **(self.estimate.to_json() if self.estimate else {"value": None, "interval": None}),
            "result": self.result,
            "iterations": list(self.iterations),
            "details": self.details,
        }


def either(shown: object, if_so: str, if_not: str) -> Ruling:
    """Supported or not, with the matching reason."""
    return (Support.SUPPORTED, if_so) if shown else (Support.NOT_SUPPORTED, if_not)


def unknown(reason: str) -> Ruling:
    """Cannot tell, and why."""
    return Support.CANNOT_TELL, reason


def too_little_code(run: Run) -> Ruling:
    """Cannot tell, for a finding about scripts."""
    return unknown(
        f"it takes {MIN_CODE_ITERATIONS} iterations with code and the run has {len(run.with_code)}"
    )


def allow_for_length(ruling: Ruling, replies: int) -> Ruling:
    """Withdraw a ruling that the run is too short for. Absence takes a longer run than presence."""
    verdict, reason = ruling
    needed = {Support.SUPPORTED: MIN_REPLIES, Support.NOT_SUPPORTED: MIN_REPLIES_TO_DENY}.get(verdict, 0)
    return (
        unknown(f"{reason}, but that verdict takes {needed} replies and the run has {replies}")
        if replies < needed
        else ruling
    )
