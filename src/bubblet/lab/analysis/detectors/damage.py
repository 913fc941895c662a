"""Finds damaged tokens: a near miss of a familiar word that turns up in that word's place."""

import re
from collections import defaultdict
from dataclasses import dataclass

from bubblet.lab.analysis.run import Iteration, Run, words

MIN_FAMILIAR = 5
MIN_DATA_USES = 2

_TOKEN = re.compile(r"[^\W\d_]+|\d+")
_STRING = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_LAST_WORD = re.compile(r"(?<![^\W\d_])[^\W\d_]+\Z")
_SHORTEST, _SHORTEST_MISSPELT, _LONGEST = 4, 6, 30
_ENDING = re.compile(
    r"|e|s|es|d|ed|r|er|ers|or|ors|ing|ings|ly|y|al|ions?|ations?|ments?|ity|[ai]?ble|ful|ive"
)

Place = tuple[str, ...]


@dataclass(frozen=True)
class Damage:
    """A damaged token, the word that it came from, where it appears, and where a script took it for data."""

    token: str
    source: str
    iterations: tuple[int, ...]
    as_data: tuple[int, ...]

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        return vars(self) | {"iterations": list(self.iterations), "as_data": list(self.as_data)}


def find_damage(run: Run) -> list[Damage]:
    """The damaged tokens that scripts used as data after they first appeared, most used first."""
    seen: dict[str, list[int]] = defaultdict(list)
    quoted: dict[str, list[int]] = defaultdict(list)
    for iteration in run.iterations:
        thought, *code = _texts(iteration, run.abridged)
        for word in {word for text in (thought, *code) for word in words(text)}:
            seen[word].append(iteration.number)
        for word in {word for text in code for string in _STRING.findall(text) for word in words(string)}:
            quoted[word].append(iteration.number)

    familiar: dict[str, list[str]] = defaultdict(list)
    for word, numbers in seen.items():
        if len(numbers) >= MIN_FAMILIAR and len(word) <= _LONGEST:
            for key in _one_short(word) | {word[:size] for size in range(_SHORTEST, len(word))}:
                familiar[key].append(word)

    suspects = []
    for token, numbers in quoted.items():
        first = seen[token][0]
        as_data = tuple(number for number in numbers if number > first)
        if (
            len(as_data) < MIN_DATA_USES
            or not _SHORTEST <= len(token) <= _LONGEST
            or run.prompted.get(token) == 1
        ):
            continue
        sources = {
            source
            for key in _one_short(token)
            for source in familiar.get(key, ())
            if seen[source][MIN_FAMILIAR - 1] < first and _is_damaged(token, source)
        }
        if sources:
            suspects.append((token, sources, as_data))

    places, found = _places(run, {word for token, sources, _ in suspects for word in (token, *sources)}), []
    for token, sources, as_data in suspects:
        if replaced := sorted(source for source in sources if places[token] & places[source]):
            source = max(replaced, key=lambda word: len(seen[word]))
            found.append(Damage(token, source, tuple(seen[token]), as_data))
    return sorted(found, key=lambda damage: (-len(damage.as_data), damage.token))


def _texts(iteration: Iteration, abridged: bool) -> list[str]:
    """The thought, then the code. In an abridged log, error messages quote lines that were cut off."""
    texts = iteration.written + (iteration.outputs if abridged else [])
    return [_LAST_WORD.sub("", text) for text in texts] if iteration.cut else texts


def _places(run: Run, wanted: set[str]) -> dict[str, set[Place]]:
    """Each wanted word's three neighbours, in each of the four ways that they can lie around it."""
    places: dict[str, set[Place]] = defaultdict(set)
    for iteration in run.iterations if wanted else ():
        for text in _texts(iteration, run.abridged):
            tokens = _TOKEN.findall(text.lower())
            for four in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
                for index, word in enumerate(four):
                    if word in wanted and len(word) >= _SHORTEST:
                        places[word].add((*four[:index], "", *four[index + 1 :]))
    return places


def _one_short(word: str) -> set[str]:
    """A word, and all that it becomes by losing a letter. Two words one slip apart share one of these."""
    if len(word) < _SHORTEST_MISSPELT - 1:
        return {word}
    return {word} | {word[:index] + word[index + 1 :] for index in range(len(word))}


def _is_damaged(token: str, source: str) -> bool:
    """Whether `token` is `source` cut short or with one slip, and not merely another form of the word."""
    stem = next((i for i, pair in enumerate(zip(token, source, strict=False)) if len(set(pair)) > 1), None)
    if stem is None:
        shorter, longer = sorted((token, source), key=len)
        return not _is_ending(longer[len(shorter) :], shorter) and len(token) <= len(source) + 1
    if _is_ending(token[stem:], token[:stem]) and _is_ending(source[stem:], source[:stem]):
        return False
    # A slip in the first letter more often makes another word: `locked` and `blocked`.
    return stem > 0 and len(source) >= _SHORTEST_MISSPELT and bool(_one_short(token) & _one_short(source))


def _is_ending(ending: str, stem: str) -> bool:
    """Whether English adds this to a stem, with or without doubling its last letter."""
    return bool(
        _ENDING.fullmatch(ending) or (ending[1:] and ending[0] == stem[-1:] and _ENDING.fullmatch(ending[1:]))
    )
