"""Finding the line that names a crash. Most runtimes print a stack, a hint or their version after it."""

import re

from bubblet.model.text import without_quoted_source

_SEARCHED_BYTES = 128 << 10  # from the end. Java's longest stack, of 1024 frames, fits
_LONGEST_LINE_BYTES = 1000

# Each runtime's own last words. The groups of the last match are the result.
_REPORTS = {
    "Python": rb"^Traceback \(most recent call last\):\n(?> .*\n)++(\S.*)",
    "Java, Kotlin": rb'^Exception in thread "[^"\n]*" (.*)',
    "the cause of a Java exception": rb"^Caused by: (.*)",
    "Java's launcher": rb"^Error: ((?:Could not find or load|Main method) .*)",
    "Node": rb"^((?:\w+ )?\w*(?:Error|Exception)\b.*)\n(?:(?!\w*Error\b).*\n){0,20}?    at ",
    "Node, for a thrown value": rb"^(\S.*)\n\(Use `node --trace-uncaught",
    "Rust": rb"^thread '[^'\n]*' (?:\(\d+\) )?(panicked at .*:(?=\n)\n.*|panicked at .*|has overflowed .*)",
    "Go": rb"^((?:panic|fatal error): .*)",
    "C++": rb"^terminate called after throwing an instance of '(.*)'(?:\n +what\(\)(:.*))?",
    "a sanitizer": rb"^SUMMARY: (\w+Sanitizer: .*)",
    "C#": rb"^Unhandled [Ee]xception[:.]\s(.*)",
    "Haskell": rb"^(.+)\nCallStack \(from HasCallStack\)",
    "Lua": rb"^(.+)\nstack traceback:",
    "Pascal": rb"^(Runtime error \d+)|^An unhandled exception occurred at .*\n(.*)",
    "PHP": rb"^(?:PHP )?((?:Fatal|Parse) error: .*)",
    "a syntax error in Bash or Ruby": rb"^([^\s:]+:(?: line )?\d+: syntax errors?[ ,].*)",
    "a syntax error in Perl": rb"^(syntax error at \S+ line \d+, .*)",
    "Ruby": rb"^[^\s:]+:\d+:(in .* \([A-Z][\w:]*\))$",
}


def error_line(stderr: bytes) -> bytes:
    """What the runtime said went wrong, or else the last line."""
    lines = stderr[-_SEARCHED_BYTES:].rstrip().split(b"\n")
    text = b"\n".join(line[:_LONGEST_LINE_BYTES] for line in lines)
    matches = (match for pattern in _REPORTS.values() for match in re.finditer(pattern, text, re.MULTILINE))
    if last := max(matches, key=re.Match.start, default=None):
        return b"".join(filter(None, last.groups()))
    return without_quoted_source(text).rstrip().rpartition(b"\n")[2] or lines[-1]
