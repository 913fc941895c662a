"""Taking the code out of a chat reply. A reply is only matched as text here, never parsed as a program."""

import html
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from bubblet.model.errors import InputError

Reply = str | Mapping[str, Any] | Sequence[Mapping[str, Any]]

# What people and models call each language, after the name that it has here.
_SPELLINGS = """python py py3 python3 pypy pypy3; c; cpp c++ cc cxx cpp17 cpp20 c++17 c++20; java; go golang;
    javascript js node nodejs; typescript ts; rust rs; csharp c# cs; kotlin kt; haskell hs; ocaml ml; pascal;
    ruby rb; php; perl pl; lua; bash sh shell"""
_LANGUAGES = {word: words[0] for line in _SPELLINGS.split(";") for words in [line.split()] for word in words}
_COMMANDS = ("bash",)  # next to a program, such a block says how to run it

# A tag beside a quotation mark is part of the code, such as code that parses these tags.
_THINKING = re.compile(r"(?<![\"'])(?<![^`]`)<(/?)think(?:ing)?>(?![\"']|`(?!``))", re.IGNORECASE)
# Models often open a fence at the end of a sentence, and close it at the end of a line of code.
_OPENING = re.compile(r"([ \t]*+)(?:[^`]*+(`{3,}+)|(~{3,}+))[ \t]*+([^`\s]*+)[^`]*+")
_TAG = re.compile(r"<(/?)(code|answer|solution)\b([^<>]{0,200})>|\[(/?)(python)\]", re.IGNORECASE)
_DEFINITION = re.compile(
    r"^(?:(?:async[ \t]+)?def|class)[ \t]+(\w+)|^(\w+)[ \t]*=[ \t]*lambda\b", re.MULTILINE
)
_BINDING = re.compile(
    r"(?>@.*\n)*+(?:(?:async[ \t]+)?def[ \t]+|class[ \t]+|(?=\w+[ \t]*(?::[^=\n]*)?=[^=]))(\w+)"
)
_STATEMENT_START = re.compile(r"\n(?=[A-Za-z_@])")
_TESTING = re.compile(r"(?i:_?test|run_?test|check$|main$|demo|example)|\w*Tests?(?:Case)?$")
_READS_INPUT = re.compile(r"\binput\(|stdin\b(?![ \t]*=)|open\(0|fileinput|os\.read\(0")
_HAS_MAIN = re.compile(r"\bmain\b")
_WORD = re.compile(r"[A-Za-z_]\w*")
_MOST_BLOCKS = 100


class _Block(NamedTuple):
    language: str
    code: str


def language_named(spelling: str) -> str:
    """Our name for a language. One that we do not know may be the operator's own, and is left as it is."""
    name = spelling.strip().lower()
    return _LANGUAGES.get(name, name)


def text_of(reply: Reply) -> str:
    """A reply itself, or what the model said last in a conversation."""
    if isinstance(reply, str):
        return reply
    messages = [reply] if isinstance(reply, Mapping) else list(reply) if hasattr(reply, "__iter__") else []
    if not messages or not all(isinstance(message, Mapping) for message in messages):
        raise InputError("a reply is text, or a list of messages that each have a 'content'")
    spoken = [message for message in messages if message.get("role", "assistant") == "assistant"]
    content = (spoken or messages)[-1].get("content")
    if content is None or isinstance(content, str):
        return content or ""
    parts = [content] if isinstance(content, Mapping) or not hasattr(content, "__iter__") else content
    return "".join(map(_text_of_part, parts))


def _text_of_part(part: object) -> str:
    if isinstance(part, Mapping) and part.get("type") not in (None, "text", "output_text"):
        return ""  # reasoning, an image or a tool's call
    if not isinstance(text := part.get("text") if isinstance(part, Mapping) else part, str):
        raise InputError("a message's 'content' is text, or a list of parts that each have a 'text'")
    return text


def python_code(reply: str, wanted: Collection[str] | None = None) -> str:
    """The Python program in a reply. It should define one of `wanted` or, with None, read standard input."""
    answer = _answer(reply)
    blocks = _in_language(_blocks(answer), "python")
    if not blocks:
        return answer
    indexes = range(len(blocks))
    if wanted is None:
        best = [i for i in indexes if _READS_INPUT.search(blocks[i]) and "StringIO" not in blocks[i]]
        best = best or [i for i in indexes if not _only_tests(blocks[i])]
    else:
        names = set(wanted)
        best = [i for i in indexes if _defined(blocks[i]) & names and not _only_tests(blocks[i], names)]
        best = best or [i for i in indexes if any(not _TESTING.match(name) for name in _defined(blocks[i]))]
        best = best or [i for i in indexes if blocks[i].startswith((" ", "\t"))]
    return _with_what_it_needs(blocks, (best or indexes)[-1], wanted or ())


def any_code(reply: str, language: str | None = None, containing: str = "") -> tuple[str, str]:
    """The program in a reply, and its language. Unless that is given, Python comes first, then any other."""
    answer = _answer(reply)
    blocks = _blocks(answer)
    if language is None:
        named = [block.language for block in blocks if block.language in _LANGUAGES]
        unnamed = ["python" for block in blocks if not block.language]
        programs = [name for name in named if name not in _COMMANDS] or unnamed or named
        language = "python" if "python" in programs or not programs else programs[-1]
    base = language.partition(":")[0]
    if base == "python":
        return python_code(reply), language
    usable = _in_language(blocks, base)
    fitting = re.compile(containing, re.MULTILINE) if containing else _HAS_MAIN
    return ([code for code in usable if fitting.search(code)] or usable or [answer])[-1], language


def _answer(reply: str) -> str:
    """What follows the model's thinking. Thinking that never ends hides the rest."""
    tags = list(_THINKING.finditer(reply))
    start = max((tag.end() for tag in tags if tag[1]), default=0)
    return reply[start : min((tag.start() for tag in tags if tag.start() >= start), default=len(reply))]


def _in_language(blocks: list[_Block], language: str) -> list[str]:
    named = [block.code for block in blocks if block.language == language]
    return (named or [block.code for block in blocks if not block.language])[-_MOST_BLOCKS:]


def _blocks(text: str) -> list[_Block]:
    text = text.replace("\r\n", "\n")
    return _fenced(text) or _tagged(text)


def _fenced(text: str) -> list[_Block]:
    """A block that is never closed runs to the end."""
    blocks: list[tuple[re.Match[str], list[str]]] = []
    inside = False
    for line in text.split("\n"):
        if inside:
            opening, lines = blocks[-1]
            fence = opening[2] or opening[3]
            inside = not (line.rstrip().endswith(fence) if opening[2] else line.strip().startswith(fence))
            code = line if inside else line.rstrip().rstrip(fence[0])
            if inside or code.strip():
                lines.append(code.removeprefix(opening[1]))
        elif found := _OPENING.fullmatch(line):
            blocks.append((found, []))
            inside = True
    return [_Block(language_named(opening[4]), "\n".join(lines) + "\n") for opening, lines in blocks]


def _tagged(text: str) -> list[_Block]:
    """What stands in the innermost `<code>` and like tags. In bare code, such a tag is only a string."""
    tags = list(_TAG.finditer(text))
    if tags and re.search(r"^(?:def|class|import|from) \w", text[: tags[0].start()], re.MULTILINE):
        return []
    blocks = []
    for tag, following in zip(tags, [*tags[1:], None], strict=False):
        if not (tag[1] or tag[4]) and (not following or following[1] or following[4]):
            code = text[tag.end() : following.start() if following else None].strip("\n")
            named = (name for name in re.findall(r"[\w+#]+", tag[3] or "") if name.lower() in _LANGUAGES)
            is_html = "<" not in code and ">" not in code and re.search(r"&(?:lt|gt|quot|amp|#\w+);", code)
            code = code[1:] if re.match(r" \S", code) else code
            blocks.append(
                _Block(language_named(next(named, "")), f"{html.unescape(code) if is_html else code}\n")
            )
    return [block for block in blocks if block.code.count("\n") > 1] or blocks  # not a name in a sentence


def _defined(code: str) -> set[str]:
    return {one or other for one, other in _DEFINITION.findall(code)}


def _only_tests(code: str, wanted: Collection[str] = ()) -> bool:
    """Whether a block checks some other block: it defines only tests, or else only asserts."""
    if defined := _defined(code):
        is_asked_for = not defined.isdisjoint(wanted) and not re.search(r"\bassert", code)
        return all(map(_TESTING.match, defined)) and "assert" in code and not is_asked_for
    return bool(re.search(r"^assert\b", code, re.MULTILINE))


def _with_what_it_needs(blocks: list[str], chosen: int, wanted: Collection[str]) -> str:
    """The chosen block, after the imports and definitions that it uses from the others."""
    if len(blocks) == 1 or blocks[chosen].startswith((" ", "\t")):
        return blocks[chosen]
    statements = [(index, part) for index, code in enumerate(blocks) for part in _statements(code)]
    providers: dict[str, int] = {}
    # Of several that bind a name, the chosen block's counts, then the last before it, then the first after.
    for place in sorted(range(len(statements)), key=lambda n: (statements[n][0] > chosen and -n, n)):
        index, part = statements[place]
        if index <= chosen or _DEFINITION.search(part):
            providers |= dict.fromkeys(_bound(part), place)
    needed = {providers[name] for name in wanted if name in providers and not _TESTING.match(name)}
    needed = {place for place in needed if _DEFINITION.search(statements[place][1])}
    needed |= {
        place
        for place, (index, part) in enumerate(statements)
        if index == chosen or (index < chosen and re.match(r"from .* import \*|sys\.setrecursionlimit", part))
    }
    pending = list(needed)
    for place in pending:
        found = {providers[word] for word in _WORD.findall(statements[place][1]) if word in providers}
        pending += found - needed
        needed |= found
    borrowed = [statements[place][1] for place in sorted(needed) if statements[place][0] != chosen]
    return "".join([*borrowed, blocks[chosen]])


def _statements(code: str) -> list[str]:
    """The top-level statements, told by their indentation. A decorator stays with what follows it."""
    parts: list[list[str]] = []
    in_string = False
    for part in _STATEMENT_START.split(code):
        continues = re.match(r"(?:else|elif|except|finally)\b", part)
        if parts and (in_string or continues or parts[-1][-1].startswith("@")):
            parts[-1].append(part)
        else:
            parts.append([part])
        in_string ^= bool((part.count('"""') + part.count("'''")) % 2)
    return ["\n".join(part).rstrip("\n") + "\n" for part in parts]


def _bound(statement: str) -> list[str]:
    if found := re.match(r"(?:from[ \t]+\S+[ \t]+)?import\b([^#;]*)", statement):
        items = (item.split() for item in found[1].replace("(", "").replace(")", "").split(","))
        return [words[-1].partition(".")[0] for words in items if words]
    return [found[1]] if (found := _BINDING.match(statement)) else []
