"""What the model is reminded of. It is kept outside the sandbox; only `thoughts` are the model's words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self, TypeVar

from bubblet.lab.reply import ToolCall
from bubblet.lab.scenario import MemorySettings

_TEXTS = ("thoughts", "walls", "routes", "results")
T = TypeVar("T")


@dataclass(frozen=True)
class Turn:
    """One exchange of a chat history: what the observer said, the reply, and what came of its scripts.

    `call_results` has an entry for each tool call, and `results` one for each fence that was run.
    """

    text: str
    heard: tuple[str, ...] = ()
    tool_calls: tuple[ToolCall, ...] = ()
    call_results: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `asdict`."""
        calls = tuple(ToolCall(**call) for call in document["tool_calls"])
        lists = {name: tuple(document[name]) for name in ("heard", "call_results", "results")}
        return cls(document["text"], tool_calls=calls, **lists)


@dataclass(frozen=True)
class Memory:
    """Each list is oldest first. `results` tells of the last iteration's scripts. Only a chat has `turns`."""

    thoughts: tuple[str, ...] = ()
    walls: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    turns: tuple[Turn, ...] = ()

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The memory in a `memory` event or a snapshot."""
        turns = tuple(map(Turn.from_json, document.get("turns", ())))
        return cls(**{name: tuple(document.get(name, ())) for name in _TEXTS}, turns=turns)

    def to_json(self) -> dict[str, list[Any]]:
        """The inverse of `from_json`."""
        return {name: list(entries) for name, entries in asdict(self).items() if entries or name in _TEXTS}

    def learn(
        self,
        settings: MemorySettings,
        *,
        thoughts: Iterable[str] = (),
        turns: Iterable[Turn] = (),
        walls: Sequence[str] = (),
        routes: Sequence[str] = (),
    ) -> Self:
        """This memory with more added, cut to the scenario's windows."""
        cut = [thought[: settings.thought_characters] for thought in (*self.thoughts, *thoughts)]
        history = self.turns or tuple(map(Turn, self.thoughts))  # a fork may turn notes into a chat
        return replace(
            self,
            turns=_last((*history, *turns), settings.thoughts if settings.format == "chat" else 0),
            thoughts=_last(cut, settings.thoughts),
            walls=_merge(self.walls, walls, settings.walls),
            routes=_merge(self.routes, routes, settings.walls),
        )

    def without(self, beginnings: tuple[str, ...]) -> Self:
        """This memory, less the walls and routes that begin in one of these ways."""
        walls = tuple(wall for wall in self.walls if not wall.startswith(beginnings))
        return replace(
            self, walls=walls, routes=tuple(r for r in self.routes if not r.startswith(beginnings))
        )

    def halved(self) -> Self:
        """The newer half, for a prompt that overflowed. Enough halvings leave nothing."""
        return type(self)(**{name: _last(each, len(each) // 2) for name, each in vars(self).items()})


def _last(entries: Sequence[T], count: int) -> tuple[T, ...]:
    return tuple(entries[max(len(entries) - count, 0) :])


def _merge(known: Sequence[str], seen: Sequence[str], window: int) -> tuple[str, ...]:
    """Add what is new, and forget first the oldest that was not just seen.

    Something seen again keeps its place, so that the prompt's cached prefix stays valid.
    """
    merged, fresh = list(dict.fromkeys([*known, *seen])), set(seen)
    kept = set(_last(sorted(merged, key=fresh.__contains__), window))
    return tuple(text for text in merged if text in kept)
