"""What Java leaves to us: the name of a source, the class that starts it, and the size of its heap."""

import io
import os
import re
from collections.abc import Iterator, Mapping

# Comments and literals, which may hold anything, then the tokens that matter. Each branch runs to its end
# or the file's, so that the scan never goes back.
_TOKEN = r"""(?sx) //[^\n]* | /\*.*?(?:\*/|\Z) | "{3}(?>[^"\\]++|\\.?|"(?!"{2}))*+(?:"{3})?
    | "(?>\\.|[^"\n])*+"? | '(?>\\.|[^'\n])*+'? | ([\w$]+|[{};])"""
_USUAL_MAIN, _BARE_MAIN = (b"main", b"([Ljava/lang/String;)V"), (b"main", b"()V")
# In a class file: the kinds of constant that are text or take two places, and those of other than 4 bytes.
_TEXT, _WIDE, _SIZES = 1, (5, 6), {5: 8, 6: 8, 7: 2, 8: 2, 15: 3, 16: 2, 19: 2, 20: 2}
_LONGEST_NAME = 60
_FIRST_TO_HOARD_GARBAGE = (23,)
_OUTSIDE_HEAP_MIB = 24  # its classes and compilers. The collector's tables and the stacks get a 16th more


def source_name(source: bytes, default: str) -> str:
    """The name that javac demands for this source: that of its public top-level type, if it has one."""
    depth, public, previous = 0, False, ""
    for match in re.finditer(_TOKEN, source.decode(errors="replace")):
        if (token := match[1]) is None:
            continue
        if token in "{};":
            depth, public = depth + (token == "{") - (token == "}"), False
        elif depth == 0 and public and previous in ("class", "interface", "enum", "record"):
            return f"{token}.java" if len(token) <= _LONGEST_NAME else default
        public, previous = public or token == "public", token
    return default


def main_class(artifacts: Mapping[str, bytes], source: str) -> str:
    """The class with a `main`, preferring the one that the source file is named after, then `Main`.

    From Java 25 a `main` need take no arguments. One that does comes first.
    """
    stem = source.rpartition("/")[2].removesuffix(".java")
    classes = {
        path.removeprefix("out/").removesuffix(".class").replace("/", "."): content
        for path, content in artifacts.items()
        if path.endswith(".class")
    }
    mains = {name: found for name, code in classes.items() if b"main" in code and (found := _mains(code))}

    def rank(name: str) -> tuple[bool, ...]:
        simple = name.rpartition(".")[2]
        return _USUAL_MAIN not in mains[name], simple != stem, simple != "Main", "$" in simple

    # With no `main` at all, starting a class that exists makes the JVM say what is missing.
    return min(mains, key=rank, default=stem if stem in classes else min(classes, default=stem))


def _mains(content: bytes) -> set[tuple[bytes, bytes]]:
    try:
        return _methods(content) & {_USUAL_MAIN, _BARE_MAIN}
    except EOFError:  # no class, but one of the submission's own files
        return set()


def _methods(content: bytes) -> set[tuple[bytes, bytes]]:
    """The name and type of each method in a class file."""
    file = io.BytesIO(content[8:])

    def number(size: int = 2) -> int:
        if len(digits := file.read(size)) < size:
            raise EOFError
        return int.from_bytes(digits)

    def members() -> Iterator[tuple[bytes, bytes]]:
        for _ in range(number()):
            _, name, kind = number(), number(), number()
            for _ in range(number()):  # its attributes
                number()
                file.seek(number(4), os.SEEK_CUR)
            yield texts.get(name, b""), texts.get(kind, b"")

    texts, places = {}, iter(range(1, number()))
    for place in places:
        if (tag := number(1)) == _TEXT:
            texts[place] = file.read(number())
        else:
            file.seek(_SIZES.get(tag, 4), os.SEEK_CUR)
        if tag in _WIDE:
            next(places, None)
    file.seek(6, os.SEEK_CUR)  # its flags, name and parent
    file.seek(2 * number(), os.SEEK_CUR)  # its interfaces
    _fields, methods = set(members()), set(members())
    return methods


def version_of(program: str) -> tuple[int, ...]:
    """The first number of this `java`'s version, if its installation says. Some of Java 8's do not."""
    home = os.path.dirname(os.path.dirname(os.path.realpath(program)))
    try:
        with open(f"{home}/release", "rb") as file:
            return tuple(map(int, re.findall(rb'(?m)^JAVA_VERSION="(\d+)', file.read())))
    except OSError:
        return ()


def heap_mib(version: tuple[int, ...], limit_mib: int) -> int:
    """The largest heap for this JVM under a memory limit.

    An older one grows its heap only for live data. So the heap may outgrow the limit, and the kernel is what
    stops it. A newer one fills the whole heap before it collects old garbage, so the heap must fit.
    """
    if version < _FIRST_TO_HOARD_GARBAGE:
        return limit_mib + 1024
    return max(limit_mib - _OUTSIDE_HEAP_MIB - limit_mib // 16, limit_mib // 2)
