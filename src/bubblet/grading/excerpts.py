"""The lines of a stream that are worth showing: its start, both its ends, or the place where it differs."""

import re
from typing import NamedTuple

_LINE_BYTES = 240
_START_LINES = 30
_ENDS_LINES = (8, 22)
_CONTEXT_LINES = (3, 4)


class Line(NamedTuple):
    """One line with its ending. The number 0 stands for lines that are left out."""

    number: int
    text: bytes = b""
    differs_at: int | None = None
    cut_before: bool = False
    cut_after: bool = False


_GAP = Line(0)


def start_of(stream: bytes) -> list[Line]:
    """The first lines."""
    return _lines(stream, 0, _START_LINES)


def ends_of(stream: bytes) -> list[Line]:
    """The first lines and the last, since an error may be at either end."""
    first, last = _ENDS_LINES
    if stream.count(b"\n") <= first + last:
        return _lines(stream, 0, first + last + 1, ends=True)
    start = _line_start(stream, len(stream) - 1, last - 1)
    return _lines(stream, 0, first, ends=True) + _lines(stream, start, last, ends=True)[1:]


def around(stream: bytes, offset: int) -> list[Line]:
    """The line that holds `offset`, marked from there on, and its neighbours."""
    offset = _whole(stream, min(offset, len(stream)))
    before, after = _CONTEXT_LINES
    own, start = _line_start(stream, offset, 0), _line_start(stream, offset, before)
    end = stream.find(b"\n", offset) + 1 or len(stream)
    left = _whole(stream, max(own, offset - _LINE_BYTES // 3))
    right = _whole(stream, min(end, left + _LINE_BYTES))
    marked = Line(stream.count(b"\n", 0, own) + 1, stream[left:right], offset - left, left > own, right < end)
    above = _lines(stream[:own], start, before)
    return [*above, marked, *_lines(stream, end, after)[1:]]


def _lines(stream: bytes, start: int, count: int, *, ends: bool = False) -> list[Line]:
    """`count` lines from the offset `start`, between gaps if there are more. A long one is cut short."""
    lines = [_GAP] if start else []
    first = stream.count(b"\n", 0, start) + 1
    for number, match in enumerate(re.compile(rb".*\n|.+").finditer(stream, start), first):
        if number == first + count:
            return [*lines, _GAP]
        begin, end = match.span()
        cut = _whole(stream, min(end, begin + _LINE_BYTES))
        lines.append(Line(number, stream[begin:cut], cut_after=cut < end))
        if ends and cut < end:
            rest = _whole(stream, max(cut, end - _LINE_BYTES))
            lines.append(Line(number, stream[rest:end], cut_before=True))
    return lines


def _line_start(stream: bytes, offset: int, lines_back: int) -> int:
    start = stream.rfind(b"\n", 0, offset) + 1
    for _ in range(lines_back):
        start = stream.rfind(b"\n", 0, max(start - 1, 0)) + 1
    return start


def _whole(stream: bytes, offset: int) -> int:
    """`offset`, or the start of the UTF-8 character that it would split."""
    for back in range(min(offset, 3) + 1):
        byte = stream[offset - back : offset - back + 1]
        if not b"\x80" <= byte < b"\xc0":
            return offset - back if byte >= b"\xc0" else offset
    return offset
