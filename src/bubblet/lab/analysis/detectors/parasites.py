"""Finds self-copying corruptions: a stutter that the model writes again in one iteration after another."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bubblet.lab.analysis.run import Iteration, episodes

MIN_REPEATS = 4
MAX_UNIT = 80
MAX_GAP = 12
MIN_WRITTEN = 5

# Healthy text repeats these in rules, tables, indents, numbers and paths, so they count only if they grow.
_LAYOUT = re.compile(r"[-=_*#~^.+|:,/\s\d\u2500-\u259f]+")
_LAYOUT_DOUBLINGS = 3
_LAYOUT_RISES = 9
# Healthy code closes a few brackets at once.
_CLOSERS = frozenset(")]}")
_MIN_CLOSERS = 8


@dataclass(frozen=True)
class Episode:
    """One outbreak: the unit that is repeated, and its longest stutter in each iteration that has it.

    `sightings` counts the iterations of the whole run that have this stutter, in an episode or not.
    """

    unit: str
    iterations: tuple[int, ...]
    repeats: tuple[int, ...]
    sightings: int

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        return {
            "unit": self.unit,
            "first": self.iterations[0],
            "last": self.iterations[-1],
            "iterations": list(self.iterations),
            "repeats": list(self.repeats),
            "sightings": self.sightings,
        }


def stutters(text: str) -> dict[str, int]:
    """Each unit that stands at least `MIN_REPEATS` times in a row, with its most repeats.

    A unit is named by its least rotation, so that `abababab` and `babababa` are one stutter.
    """
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    found: dict[str, int] = {}
    for size in range(1, min(MAX_UNIT, len(text) // MIN_REPEATS) + 1):
        # A stutter is a stretch in which every character equals the one `size` before it.
        same = (codes[size:] == codes[:-size]).tobytes() + b"\0"
        enough, end = b"\1" * (size * (MIN_REPEATS - 1)), 0
        while (start := same.find(enough, end)) >= 0:
            end = same.index(b"\0", start)
            twice = text[start : start + 2 * size]
            if twice.find(twice[:size], 1) == size:  # else a shorter unit has already explained it
                unit = min(twice[shift : shift + size] for shift in range(size))
                found[unit] = max(found.get(unit, 0), (end - start) // size + 1)
    return found


def find_parasites(iterations: Sequence[Iteration]) -> list[Episode]:
    """Every episode, in order. Output can extend one, since errors quote code, but cannot make one."""
    written: dict[str, dict[int, int]] = defaultdict(dict)
    seen: dict[str, dict[int, int]] = defaultdict(dict)
    for iteration in iterations:
        for texts, tables in ((iteration.written, (written, seen)), (iteration.outputs, (seen,))):
            for text in texts:
                for (unit, repeats), table in itertools.product(stutters(text).items(), tables):
                    if repeats >= _MIN_CLOSERS or unit not in _CLOSERS:
                        table[unit][iteration.number] = max(table[unit].get(iteration.number, 0), repeats)

    found = []
    for unit, own in written.items():
        layout = _LAYOUT.fullmatch(unit)
        sightings = own if layout else seen[unit]
        for group in episodes(sightings, MAX_GAP):
            for numbers in _climbs(group, sightings) if layout else [group]:
                if sum(number in own for number in numbers) >= MIN_WRITTEN:
                    sizes = tuple(sightings[number] for number in numbers)
                    found.append(Episode(unit, tuple(numbers), sizes, len(sightings)))
    return sorted(found, key=lambda episode: (episode.iterations[0], episode.unit))


def _climbs(numbers: list[int], repeats: Mapping[int, int]) -> Iterator[list[int]]:
    """The stretches over which a stutter never shrinks, and grows as rules of random widths seldom do."""
    falls = [i for i in range(1, len(numbers)) if repeats[numbers[i]] < repeats[numbers[i - 1]]]
    for start, end in itertools.pairwise([0, *falls, len(numbers)]):
        sizes = [repeats[number] for number in numbers[start:end]]
        rises = [(before, after) for before, after in itertools.pairwise(sizes) if after > before]
        doublings = sum(after >= 2 * before - 1 for before, after in rises)
        if doublings >= _LAYOUT_DOUBLINGS or len(rises) >= _LAYOUT_RISES:
            level_before = sizes.count(sizes[0]) - 1
            yield numbers[start + level_before : end]
