"""Text that crosses to or from people: sizes as they type them, and untrusted text made inert."""

import re
from collections.abc import Sequence

from bubblet.model.errors import InputError

_UNITS = "KMGT"


def printable(text: str | bytes, *, keep: str = "\n\t") -> str:
    """Spell out every character that a terminal would act on or hide, apart from those in `keep`."""
    if isinstance(text, bytes):
        text = text.decode(errors="backslashreplace")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def without_formula(text: str) -> str:
    """Text that a spreadsheet will show, and not run."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def without_quoted_source(messages: bytes) -> bytes:
    """A compiler's or runtime's own words: each underline is left out, with the line above it."""
    bare, after_a_gutter = rb"[ \t]*+[~^][ ~^]*+$", rb" *+\|[ |-]*+[~^].*+"  # which may have a label
    return re.sub(rb"(?m)^.*+\n(?:%s|%s)\n?" % (bare, after_a_gutter), b"", messages)


def first_few(names: Sequence[str], most: int = 6) -> str:
    """The first names, and how many more there are."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def parse_size(text: str) -> int:
    """Bytes in `4096`, `64k`, `256M`, `1.5 GB` or `2GiB`. Every unit is a power of 1024."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) *(?:([KMGT])I?)?B?", text.strip().upper())
    if not match:
        raise InputError(f"{text!r} is not a size; write it like 65536, 64K, 256M or 1.5G")
    number, unit = match.groups()
    whole, _, fraction = number.partition(".")
    scale = 1 << 10 * (_UNITS.index(unit) + 1) if unit else 1
    return int(whole + fraction) * scale // int(10 ** len(fraction))


def format_size(size_bytes: float) -> str:
    """A size for people to read, such as `9.2 MiB`."""
    unit = "B"
    for larger in _UNITS:
        if size_bytes < 1024:
            break
        size_bytes, unit = size_bytes / 1024, f"{larger}iB"
    return f"{size_bytes:.1f}".removesuffix(".0") + f" {unit}"
