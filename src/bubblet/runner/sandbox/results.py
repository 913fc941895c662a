"""Reading the results that an interpreter sent. They are untrusted, and may be cut off anywhere."""

from collections.abc import Iterator
from typing import NamedTuple

from bubblet.guest.sandbox import wire
from bubblet.model.sandbox.results import BINARY_TYPES, TEXT_TYPES, CodeError

MOST_DISPLAYS = 1000
_MOST_PARTS = MOST_DISPLAYS * (1 + len(BINARY_TYPES) + len(TEXT_TYPES)) + 1 + len(wire.ERROR)


class Results(NamedTuple):
    value: str | None
    error: CodeError | None
    displays: tuple[dict[str, str | bytes], ...]
    fitted: bool


def parse_results(stream: bytes, most_value_bytes: int) -> Results:
    """Text that was cut short is kept as far as it goes. A display that was is left out."""
    texts: dict[str, str] = {}
    displays: list[dict[str, str | bytes]] = []
    fitted = True
    for name, content, whole in _parts(stream):
        if name == wire.VALUE and len(content) > most_value_bytes:
            content, fitted = content[:most_value_bytes], False
        if name in (wire.VALUE, *wire.ERROR):
            texts[name] = content.decode(errors="replace")
        elif name == wire.DISPLAY:
            displays.append({})
        elif displays and whole and name in (*BINARY_TYPES, *TEXT_TYPES):
            displays[-1][name] = content if name in BINARY_TYPES else content.decode(errors="replace")
    error = CodeError(*(texts.get(name, "") for name in wire.ERROR)) if wire.ERROR[0] in texts else None
    kept = tuple(filter(None, displays[:MOST_DISPLAYS]))
    return Results(texts.get(wire.VALUE), error, kept, fitted and len(displays) <= MOST_DISPLAYS)


def _parts(stream: bytes) -> Iterator[tuple[str, bytes, bool]]:
    end = 0
    for _ in range(_MOST_PARTS):
        if (start := end + wire.PART.size) > len(stream):
            return
        name_size, size = wire.PART.unpack_from(stream, end)
        middle, end = start + name_size, start + name_size + size
        yield stream[start:middle].decode("latin-1"), stream[middle:end], end <= len(stream)
