"""The settings in which runs differ, and short names for their values."""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bubblet.lab.analysis.run import Run

_MAX_CHARACTERS = 32
_WORD = re.compile(r"[^\W_]+(?:\.[0-9]\w*)?|.", re.DOTALL)
_FLAGS = {"True": "true", "False": "false"}
_LEADING = ("model", "name")


@dataclass(frozen=True)
class Factor:
    """A setting that varies, with those that vary just as it does and so cannot be told from it.

    `levels` has a short name for each value, in the order of the runs.
    """

    setting: str
    tied: tuple[str, ...]
    levels: Mapping[str, str]

    @property
    def title(self) -> str:
        """Its name for people."""
        if self.setting == "name":
            return "scenario"
        return "model + scenario" if "name" in self.tied else " + ".join((self.setting, *self.tied))

    def level(self, run: Run) -> str:
        """The short name of a run's value."""
        return self.levels[run.conditions.get(self.setting, "")]


def find_factors(runs: Sequence[Run]) -> list[Factor]:
    """Every way in which these runs' conditions differ."""
    conditions = [run.conditions for run in runs]
    settings = dict.fromkeys((*_LEADING, *(setting for each in conditions for setting in each)))
    by_pattern: dict[tuple[int, ...], list[str]] = {}
    for setting in settings:
        order: dict[str, int] = {}
        pattern = tuple(order.setdefault(each.get(setting, ""), len(order)) for each in conditions)
        if len(order) > 1:
            by_pattern.setdefault(pattern, []).append(setting)
    return [
        Factor(setting, tuple(tied), short_names([each.get(setting, "") for each in conditions]))
        for setting, *tied in by_pattern.values()
    ]


def short_names(values: Sequence[str]) -> dict[str, str]:
    """A different name for each value. Long values lose the words that they all begin and end with."""
    names = {value: _FLAGS.get(value, " ".join(value.split())) for value in values}
    if max(map(len, names.values())) > _MAX_CHARACTERS:
        words = [_WORD.findall(name) for name in names.values()]
        start = _shared(words)
        end = _shared([each[start:][::-1] for each in words])
        middles = ("".join(each[start : len(each) - end]).strip() for each in words)
        names = {value: _cut(middle) for value, middle in zip(names, middles, strict=True)}
    shown = [name or "(none)" for name in names.values()]
    return {
        value: name if shown.count(name) == 1 else f"{name} #{number}"
        for number, (value, name) in enumerate(zip(names, shown, strict=True), 1)
    }


def _shared(lists: Sequence[Sequence[str]]) -> int:
    """How many words they all begin with."""
    return sum(1 for _ in itertools.takewhile(lambda words: len(set(words)) == 1, zip(*lists, strict=False)))


def _cut(name: str) -> str:
    half = _MAX_CHARACTERS // 2 - 1
    return name if len(name) <= _MAX_CHARACTERS else f"{name[:half]}...{name[-half:]}"
