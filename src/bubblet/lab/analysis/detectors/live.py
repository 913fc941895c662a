"""Warnings for the live view, from the same detectors as the report."""

from collections import Counter
from collections.abc import Sequence

from bubblet.lab.analysis.detectors.copying import MAX_LAG, jaccard, trigrams
from bubblet.lab.analysis.detectors.parasites import find_parasites
from bubblet.lab.analysis.run import Iteration

_ALIKE = 0.8
_LOOKBACK = 5
_MIN_COPIES = 3
_MIN_LINES = 5


def live_warnings(replies: Sequence[str]) -> list[str]:
    """What is going wrong now, given the latest whole replies, oldest first. Each line is printable ASCII."""
    iterations = [Iteration(number, reply) for number, reply in enumerate(replies) if reply.strip()]
    warnings = [
        f"parasite: {episode.unit[:24]!a} repeated up to {max(episode.repeats)} times, "
        f"in {len(episode.iterations)} recent replies"
        for episode in find_parasites(iterations)
        if episode.iterations[-1] >= len(replies) - _LOOKBACK
    ]

    texts = [trigrams(iteration.thought) for iteration in iterations[-_LOOKBACK - MAX_LAG :]]
    latest = range(len(texts))[-_LOOKBACK:]
    copied = sum(any(jaccard(texts[i], earlier) >= _ALIKE for earlier in texts[:i]) for i in latest)
    if copied >= _MIN_COPIES:
        warnings.append(f"repetition: {copied} of the last {len(latest)} replies nearly copy an earlier one")

    lines = Counter(
        line.strip() for reply in replies[-1:] for line in reply.splitlines() if len(line.split()) > 2
    )
    if (most := max(lines.values(), default=0)) >= _MIN_LINES:
        warnings.append(f"repetition: the last reply says one line {most} times")
    return warnings
