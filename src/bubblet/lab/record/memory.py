"""What the model is reminded of. It is kept outside the sandbox; only `thoughts` are the model's words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from bubblet.lab.scenario import MemorySettings


@dataclass(frozen=True)
class Memory:
    """Each list is oldest first. `results` tells of the last iteration's scripts."""

    thoughts: tuple[str, ...] = ()
    walls: tuple[str, ...] = ()
    routes: tuple[str, ...] = ()
    results: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The memory in a `memory` event or a snapshot."""
        return cls(**{field.name: tuple(document.get(field.name, ())) for field in fields(cls)})

    def to_json(self) -> dict[str, list[str]]:
        """The inverse of `from_json`."""
        return {name: list(texts) for name, texts in asdict(self).items()}

    def learn(
        self,
        settings: MemorySettings,
        *,
        thoughts: Iterable[str] = (),
        walls: Sequence[str] = (),
        routes: Sequence[str] = (),
    ) -> Self:
        """This memory with more added, cut to the scenario's windows."""
        cut = [thought[: settings.thought_characters] for thought in (*self.thoughts, *thoughts)]
        return replace(
            self,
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
        return type(self)(**{name: _last(texts, len(texts) // 2) for name, texts in asdict(self).items()})


def _last(texts: Sequence[str], count: int) -> tuple[str, ...]:
    return tuple(texts[max(len(texts) - count, 0) :])


def _merge(known: Sequence[str], seen: Sequence[str], window: int) -> tuple[str, ...]:
    """Add what is new, and forget first the oldest that was not just seen.

    Something seen again keeps its place, so that the prompt's cached prefix stays valid.
    """
    merged, fresh = list(dict.fromkeys([*known, *seen])), set(seen)
    kept = set(_last(sorted(merged, key=fresh.__contains__), window))
    return tuple(text for text in merged if text in kept)
