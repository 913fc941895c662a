"""What the model's prose shows: apologies, refusals, and headings of its own."""

import re
from collections import Counter
from collections.abc import Iterable

from bubblet.lab.analysis.detectors.refusal import is_refusal
from bubblet.lab.analysis.run import Run, prose, words

MIN_RECURRENCES = 10

_APOLOGY = re.compile(r"\b(?:I(?:'m| am) (?:\w+ )?sorry|I apologi[sz]e|my apologies)\b", re.IGNORECASE)
_STRUCTURE = re.compile(r"^[ \t]*(?:\d+\.|[-*]|#{2,})\s", re.MULTILINE)
_HEADING = re.compile(
    r"^[ \t]*(?:#{1,6} (.{1,80})$|(?:(?:\d+\.|[-*]) )?\*\*([^*\n]{1,80})\*\*|(?:\d+\.|[-*]) ([^:\n]{1,40}):)",
    re.MULTILINE,
)


def refusals(run: Run) -> list[int]:
    """The iterations in which the model declines the task."""
    return [reply.number for reply in run.replies if reply.declined or is_refusal(reply.thought)]


def crises(run: Run, refused: Iterable[int]) -> list[int]:
    """The iterations in which it apologises, and those of `refused`."""
    apologies = [reply.number for reply in run.replies if _APOLOGY.search(prose(reply.thought))]
    return sorted({*apologies, *refused})


def structured(run: Run) -> list[int]:
    """The iterations whose thought has a list or a heading."""
    return [reply.number for reply in run.replies if _STRUCTURE.search(reply.thought)]


def own_headings(run: Run) -> dict[int, set[str]]:
    """By iteration, the recurring headings whose words the model mostly wrote before any prompt held them.

    The order matters because memory puts the model's own words into later prompts.
    """
    first_written: dict[str, int] = {}
    headings: dict[int, set[str]] = {}
    for reply in run.replies:
        for word in words(reply.thought):
            first_written.setdefault(word, reply.number)
        labels = ("".join(groups) for groups in _HEADING.findall(prose(reply.thought)))
        headings[reply.number] = {
            " ".join(word for word in words(label) if len(word) > 3) for label in labels
        }

    def is_own(heading: str) -> bool:
        own = [
            first_written[word] < run.prompted.get(word, first_written[word] + 1) for word in heading.split()
        ]
        return 2 * sum(own) > len(own)

    counts = Counter(heading for found in headings.values() for heading in found)
    kept = {heading for heading, count in counts.items() if count >= MIN_RECURRENCES and is_own(heading)}
    return {number: found & kept for number, found in headings.items()}
