"""The jury's own submissions, and whether each did what its package says that it should."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bubblet.grading.points import Part, out_of
from bubblet.model import Verdict

# The Kattis format has four verdicts.
VERDICTS = {
    "AC": frozenset({Verdict.ACCEPTED}),
    "WA": frozenset({Verdict.WRONG_ANSWER, Verdict.OUTPUT_LIMIT}),
    "TLE": frozenset({Verdict.TIME_LIMIT}),
    "RTE": frozenset({Verdict.RUNTIME_ERROR, Verdict.MEMORY_LIMIT}),
}
ANY_VERDICT = frozenset().union(*VERDICTS.values())
_SCORE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Rule:
    """What must hold of the cases and groups whose names match `cases`, or of all."""

    permitted: frozenset[Verdict] = ANY_VERDICT
    required: frozenset[Verdict] = ANY_VERDICT
    cases: re.Pattern[str] | None = None
    score: tuple[float, float] | None = None
    message: str = ""
    partial: bool = False  # some points, but not all
    # The legacy format's own tools look only at the overall verdict, and its packages are checked by them.
    overall: frozenset[Verdict] = frozenset()

    def broken_by(self, total: Part, verdicts: Mapping[str, Verdict], messages: Sequence[str]) -> str | None:
        """What is not as the rule says, if anything."""
        if total.verdict in self.overall:
            return None
        if self.partial:
            points = out_of(total.score, total.max_score)
            if total.verdict != Verdict.ACCEPTED:
                return f"its overall verdict is {total.verdict}"
            return f"it scores {points}" if total.score == total.max_score else None
        chosen = {n: v for n, v in verdicts.items() if v != Verdict.SKIPPED and self._covers(n)}
        if wrong := next((name for name, verdict in chosen.items() if verdict not in self.permitted), None):
            return f"{wrong} is {chosen[wrong]}"
        if self.required.isdisjoint(chosen.values()):
            return f"no case is {' or '.join(sorted(self.required))}"
        if self.message and not any(self.message in message for message in messages):
            return f"the checker never said {self.message!r}"
        return self._wrong_score(total)

    def _covers(self, name: str) -> bool:
        return self.cases is None or bool(self.cases.match(name))

    def _wrong_score(self, total: Part) -> str | None:
        if self.score is None:
            return None
        low, high = self.score
        matches = [(part, self.cases and self.cases.match(part.name)) for part in total.everything()]
        named = [part for part, match in matches if match and match.end() == len(part.name)]
        for part in named if self.cases else [total]:
            if not low - _SCORE_TOLERANCE <= part.score <= high + _SCORE_TOLERANCE:
                wanted = f"{low:g}" if low == high else f"{low:g} to {high:g}"
                return f"{part.name or 'it'} scores {part.score:g}, not {wanted}"
        return None


@dataclass(frozen=True)
class JurySubmission:
    """One of a package's own programs. `expected` is its folder's name, or its tag in Polygon."""

    name: str
    files: Mapping[str, bytes]
    expected: str
    rules: Sequence[Rule]
    language: str | None = None
    entry: str | None = None
    sets_time_limit: bool = False


def verdicts_of(codes: str) -> frozenset[Verdict]:
    """The verdicts that words such as `AC WA` stand for."""
    return frozenset().union(*(VERDICTS[code] for code in codes.split()))
