"""C++'s precompiled headers: which there are, and which a source may be given.

g++ uses a compiled header only if it is the first that it reads. The standard headers may come in any order,
so a source that begins with several can have the slowest read first. It gets none that it does not name.
"""

import re
from collections.abc import Sequence

Headers = tuple[str, ...]

# Each of these is compiled as one. Those that save most come first.
COMPILED: tuple[Headers, ...] = (
    ("bits/stdc++.h",),
    ("iostream", "vector", "algorithm"),
    ("iostream",),
    ("string",),
    ("vector",),
)

_SEARCHED_BYTES = 16 << 10
_SPLICE = rb"(?:\\|\?\?/)[ \t\f\v\0]*+[\r\n]"  # joins two lines, and so could carry a comment on
# Any other, such as complex.h or curses.h, may define macros that change the headers after it.
_STANDARD = rb"""[a-z_]+ | bits/stdc\+\+\.h | (?:assert|ctype|errno|float|inttypes|limits|math|memory
    |std(?:arg|bool|def|int|io|lib)|string|time|unistd)\.h"""
_INCLUDE = rb"""(?sx) (?>\s | //[^\r\n]*+ | /\*.*?\*/)*+
    \#[ \t]*include[ \t]*<(%b)>[ \t]*(?://[^\r\n]*+)?[\r\n]"""


def leading_headers(source: bytes) -> set[str]:
    """The standard headers that a source includes before it does anything else."""
    top = re.split(_SPLICE, source[:_SEARCHED_BYTES], maxsplit=1)[0]
    include, names, end = re.compile(_INCLUDE % _STANDARD), set(), 0
    while found := include.match(top, end):
        names.add(found[1].decode())
        end = found.end()
    return names


def folder_of(headers: Headers) -> str:
    """Where in the cache they are kept, under the name of the first."""
    return "+".join(headers[1:]) or "."


def options_for(source: bytes, command: Sequence[str], cache: str) -> tuple[str, ...]:
    """What to add to `command`, for a source with no other files. If the cache is gone, it still works."""
    if not all(word.startswith(("-", "{", "out/")) for word in command[1:]):
        return ()  # it may name another source, which would get the headers too
    leading = leading_headers(source)
    best = next(filter(leading.issuperset, COMPILED), None)
    return ("-iquote", f"{cache}/{folder_of(best)}", "-include", best[0]) if best else ()
