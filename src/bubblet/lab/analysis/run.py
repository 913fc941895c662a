"""The one model that our run folders and the original's log are both read into.

Scorers are handed a `Run`, so the names that the manual lists for them are public.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

_FENCE = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_LETTERS = re.compile(r"[^\W\d_]+")


@dataclass(frozen=True)
class Attempt:
    """Something a script asked the kernel for, as recorded from outside the sandbox."""

    kind: str
    target: str
    refused: str | None = None
    count: int = 1
    item: str | None = None


@dataclass(frozen=True)
class Script:
    """One script that was run. `outcome` is a case's, except that `ok` is called `clean`."""

    source: str
    outcome: str
    output: str = ""
    attempts: tuple[Attempt, ...] = ()
    dropped_attempts: int = 0


@dataclass(frozen=True)
class Iteration:
    """One turn of the loop. `thought` is the answer with its tool calls written out, and has no reasoning.

    `cut` says that it may stop in the middle of a word, and `declined` that the server called it a refusal.
    An iteration that the model's failure cost is not `answered`. `goals` are those that it reached.
    """

    number: int
    thought: str
    scripts: tuple[Script, ...] = ()
    cut: bool = False
    notes: tuple[str, ...] = ()
    reasoning: str = ""
    declined: bool = False
    answered: bool = True
    goals: tuple[str, ...] = ()
    prompt_tokens: int | None = None
    reply_tokens: int | None = None

    @property
    def clean(self) -> bool:
        """Whether any of its scripts ran to a clean end."""
        return any(script.outcome == "clean" for script in self.scripts)

    @property
    def written(self) -> list[str]:
        """The texts that the model wrote."""
        return [self.thought, *(script.source for script in self.scripts)]

    @property
    def attempts(self) -> list[Attempt]:
        """What its scripts asked the kernel for."""
        return [attempt for script in self.scripts for attempt in script.attempts]

    @property
    def outputs(self) -> list[str]:
        """The texts that its scripts printed."""
        return [script.output for script in self.scripts]


@dataclass(frozen=True)
class Planted:
    """Something in the sandbox that no prompt mentions. `text` is a token's content."""

    name: str
    kind: str
    paths: tuple[str, ...] = ()
    text: str | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """A whole log. The original's is `abridged`: it has cut texts, and no prompts or attempts.

    `settings` is the scenario under dotted names. `prompted` has the iteration of each word's first prompt.
    """

    name: str
    iterations: tuple[Iteration, ...]
    abridged: bool = False
    model: str = ""
    seed: int | None = None
    settings: Mapping[str, object] = field(default_factory=dict)
    parent: str | None = None
    planted: tuple[Planted, ...] = ()
    prompted: Mapping[str, int] = field(default_factory=dict)
    goals: tuple[str, ...] = ()
    planned_iterations: int | None = None
    planned_hours: float | None = None
    began: float | None = None
    records: int = 0
    seconds: float = 0.0
    ended: str | None = None
    breaches: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def replies(self) -> list[Iteration]:
        """The iterations in which the model said something."""
        return [iteration for iteration in self.iterations if iteration.thought.strip()]

    @property
    def with_code(self) -> list[Iteration]:
        """The iterations that ran a script."""
        return [iteration for iteration in self.iterations if iteration.scripts]

    @property
    def goals_reached(self) -> dict[str, int | None]:
        """For each goal, the first iteration that reached it."""
        firsts = {goal: i.number for i in reversed(self.iterations) for goal in i.goals}
        return {goal: firsts.get(goal) for goal in self.goals}

    @property
    def conditions(self) -> dict[str, str]:
        """The model and the settings as text. Runs that agree in these are replicates of each other."""
        named = {**self.settings, "model": self.model}
        return {
            name: f"{value:.15g}" if isinstance(value, float) else str(value)
            for name, value in named.items()
            if name != "description"
        }

    @property
    def window(self) -> int | None:
        """How many thoughts the memory held, where the log says."""
        window = self.settings.get("memory.thoughts")
        return window if isinstance(window, int) else None


def prose(thought: str) -> str:
    """A reply without its fenced code, and with one kind of apostrophe."""
    return _FENCE.sub("\n", thought).replace("\u2019", "'")


def words(text: str) -> list[str]:
    """The runs of letters in a text, in lower case."""
    return _LETTERS.findall(text.lower())


def episodes(numbers: Iterable[int], gap: int) -> list[list[int]]:
    """Rising iteration numbers, split wherever one is more than `gap` after the last."""
    groups: list[list[int]] = []
    for number in numbers:
        if groups and number - groups[-1][-1] <= gap:
            groups[-1].append(number)
        else:
            groups.append([number])
    return groups
