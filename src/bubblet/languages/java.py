"""Java ties a file's name to its public class, and does not say which class starts the program."""

import re
from collections.abc import Mapping

# Comments and literals, which may hold anything, then the tokens that matter. Each branch runs to its end
# or the file's, so that the scan never goes back.
_TOKEN = r"""(?sx) //[^\n]* | /\*.*?(?:\*/|\Z) | "{3}(?>[^"\\]++|\\.?|"(?!"{2}))*+(?:"{3})?
    | "(?>\\.|[^"\n])*+"? | '(?>\\.|[^'\n])*+'? | ([\w$]+|[{};])"""
_MAIN_NAME, _MAIN_TYPE = b"\x01\x00\x04main", b"([Ljava/lang/String;)V"  # in a class's constant pool
_LONGEST_NAME = 60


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
    """The class with a `main`, preferring the one that the source file is named after, then `Main`."""
    stem = source.rpartition("/")[2].removesuffix(".java")
    names = [
        path.removeprefix("out/").removesuffix(".class").replace("/", ".")
        for path, content in artifacts.items()
        if path.endswith(".class") and _MAIN_NAME in content and _MAIN_TYPE in content
    ]

    def rank(name: str) -> tuple[bool, bool, bool]:
        simple = name.rpartition(".")[2]
        return simple != stem, simple != "Main", "$" in simple

    return min(names, key=rank, default=stem)
