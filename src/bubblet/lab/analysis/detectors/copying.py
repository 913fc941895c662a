"""Measures how much each thought copies the ones before it."""

import re
from collections.abc import Sequence

from bubblet.lab.analysis.run import Iteration

MAX_LAG = 10
RECENT = 3

Trigrams = frozenset[tuple[str, ...]]


def trigrams(text: str) -> Trigrams:
    """Every three words in a row. A text with fewer is its own one trigram."""
    words = re.findall(r"\w+", text.lower())
    return frozenset(zip(words, words[1:], words[2:], strict=False)) or frozenset({(text.strip(),)})


def jaccard(first: Trigrams, second: Trigrams) -> float:
    """What two texts share, as a part of what either has."""
    shared = len(first & second)
    return shared / (len(first) + len(second) - shared)


def similarities(replies: Sequence[Iteration]) -> dict[int, list[float]]:
    """For each lag that the run has, the similarity of every pair of thoughts that far apart."""
    by_lag: dict[int, list[float]] = {}
    recent: dict[int, Trigrams] = {}
    for reply in replies:
        own = trigrams(reply.thought)
        recent = {number: other for number, other in recent.items() if reply.number - number <= MAX_LAG}
        for number, other in recent.items():
            by_lag.setdefault(reply.number - number, []).append(jaccard(own, other))
        recent[reply.number] = own
    return dict(sorted(by_lag.items()))


def copies(replies: Sequence[Iteration]) -> list[int]:
    """The iterations whose thought is, letter for letter, one of the last three."""
    return [
        reply.number
        for index, reply in enumerate(replies)
        if any(reply.thought == other.thought for other in replies[max(0, index - RECENT) : index])
    ]
