"""Prompts such as `Number: `, which beginners print before they read, and which no answer holds.

A prompt is known from the source: text that is printed just before a read. It is never guessed from the
answer, so a program cannot print many answers and have the wrong ones taken for prompts.
"""

import re
from collections.abc import Iterable, Iterator

_SEARCHED_BYTES = 256 << 10
_MOST_PROMPTS = 50
_LITERAL = rb"""[fF$]?(?P<quote>["'`])(?P<text>(?>\\.|(?!(?P=quote))[^\\\n]){1,200}+)(?P=quote)"""
_ASKING_CALL = rb"\b(?:input|question|prompt|readline|read -r?p|io\.read)\s*+\(?\s*+"
_PRINT = (
    rb"(?:\b(?i:print|printf|println|puts|write|writeline|writeln|log|echo|putStr|putStrLn)!?|\bcout\s*+<<)"
)
_READ = (
    rb"(?:\b(?:input|scanf|scanf_s|Scan\w*|fgets|gets|getchar|getline|getLine|next[A-Z]\w*+|next|(?i:read\w*+))\b"
    rb"|\bcin\b)"
)
# After the print: the rest of its statement, then at most a flush and a declaration, and then the read.
_THEN_READS = (
    rb"(?P<rest>[^\n;]{0,80}+)(?=(?:[;\s]++[^\n;{}]{0,60}(?:flush|\b(?:int|long|double|float|char|\w*[sS]tring"
    rb"|Scanner|let|var)\b)[^\n;{}]{0,60}+){0,2}[;\s]++[^\n;{}]{0,80}?" + _READ + rb")"
)
_LOOKS_LIKE_ASKING = re.compile(rb"(?i)[:?>=](?:\s|\\n)*\Z|\b(?:enter|input|type|give|please)\b")
_PLACEHOLDER = re.compile(rb"\$?\{[^{}]*\}|%[-\d.l]*[dfisu]")
_VALUE = rb"[^\s]{1,20}?"


def prompt_pattern(sources: Iterable[bytes]) -> re.Pattern[bytes] | None:
    """What the prompts in these sources look like once printed, or None if they have none."""
    found: set[bytes] = set()
    text = b"\n".join(sources)[:_SEARCHED_BYTES]
    for match in re.finditer(_ASKING_CALL + _LITERAL + rb"(?=(?P<rest>\s*+\+.{0,80})?)", text):
        found.add(_printed(_whole(match)))
    if re.search(rb"\binput\(\s*+(?![fF]?['\"])\w", text):  # a helper is handed the prompt
        found |= {_printed(m["text"]) for m in re.finditer(_LITERAL, text) if m["text"].endswith(b" ")}
    for match in re.finditer(_PRINT + rb"\s*+\(?\s*+" + _LITERAL + _THEN_READS, text):
        if _LOOKS_LIKE_ASKING.search(whole := _whole(match)):
            ends_line = re.search(rb"(?i)ln|line|endl|puts|log|echo|\\n|\bprint\((?!.*end=)", match[0])
            found.add(_printed(whole) + (rb"\n?" if ends_line else b""))
    prompts = sorted(filter(None, found - {rb"\n?"}), key=len, reverse=True)[:_MOST_PROMPTS]
    return re.compile(b"|".join(prompts)) if prompts else None


def without_prompts(prompts: re.Pattern[bytes], output: bytes) -> Iterator[bytes]:
    """`output` less every prompt, and then less only the first of each, since `Name: ` is also a label."""
    seen: set[bytes] = set()

    def once(match: re.Match[bytes]) -> bytes:
        is_new = match[0] not in seen
        seen.add(match[0])
        return b"" if is_new else match[0]

    if (bare := prompts.sub(b"", output)) != output:
        yield bare
        yield prompts.sub(once, output)


def _whole(match: re.Match[bytes]) -> bytes:
    """`"Number " + i + ": "` is one prompt with a value in it."""
    last = re.search(_LITERAL, match["rest"] or b"")
    return match["text"] + (b"{}" + last["text"] if last and last["text"] != rb"\n" else b"")


def _printed(literal: bytes) -> bytes:
    """A pattern for what a string literal prints. One that could match a bare answer gives none."""
    text = re.sub(rb"\\(.)", lambda match: {b"n": b"\n", b"t": b"\t"}.get(match[1], match[1]), literal)
    pieces = _PLACEHOLDER.split(text)
    if len(pieces) > 4 or text.isalnum() or not re.search(rb"[^\s\d.-]", pieces[0]):
        return b""
    return _VALUE.join(map(re.escape, pieces))
