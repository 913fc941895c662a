"""What a source file says about its place in a project: whether it starts one, and what it uses.

This only chooses what to hand to the compiler. Nothing about safety rests on it.
"""

import re
from pathlib import PurePosixPath
from typing import NamedTuple


class Family(NamedTuple):
    """Languages whose files can make one program."""

    name: str
    extensions: tuple[str, ...]
    main: bytes | None = None  # marks an entry point. Without it, one is a script that no other file uses
    compiled_together: bool = False


PYTHON = Family("python", (".py", ".py3"))
_FAMILIES = (
    PYTHON,
    Family("c", (".c", ".cpp", ".cc", ".cxx", ".c++"), rb"\bmain\s*+\([^;{}]{0,200}\)[^;{}]{0,40}\{", True),
    Family("java", (".java",), rb"\bvoid\s++main\s*+\(", True),
    Family("kotlin", (".kt",), rb"\bfun\s++main\s*+\(", True),
    Family("csharp", (".cs",), rb"\bstatic\s[\w\s<>]{1,40}\bMain\s*+\(", True),
    Family("go", (".go",), rb"\bfunc\s++main\s*+\(", True),
    Family("rust", (".rs",), rb"\bfn\s++main\s*+\("),
)
HEADERS = (".h", ".hh", ".hpp", ".hxx")

# Each branch runs to its end or the file's, so that the scan never goes back.
_C_TEXT = rb"""(?s)//[^\n]*|/\*.*?(?:\*/|\Z)|"(?>\\.|[^"\n])*+"?|'(?:\\.[^'\n]{0,8}|[^'\n])'"""
_PYTHON_TEXT = (
    rb"""(?s)\#[^\n]*|"{3}.*?(?:"{3}|\Z)|'{3}.*?(?:'{3}|\Z)|"(?>\\.|[^"\n])*+"?|'(?>\\.|[^'\n])*+'?"""
)
_PYTHON_IMPORT = rb"(?m)(?:^|[;:])[ \t]*+(?:import|from)[ \t]([^\n(;]*+(?:\([^()]*+\))?)"
_PYTHON_ACTION = rb"(?m)^(?:(?:if|for|while|with|try|match)\b|[\w.]++\(|[^\s=]++.{0,200}\binput\()"
_TEST_FRAMEWORK = (
    rb"(?m)^[ \t]*+(?:(?:import|from)[ \t]++(?:static )?(?:org\.junit|junit|pytest|unittest)\b"
    rb"|\#[ \t]*+include[ \t]*+[<\"](?:gtest|catch|doctest))"
)


def extension(path: str) -> str:
    return PurePosixPath(path).suffix.lower()


def stem(path: str) -> str:
    return PurePosixPath(path).stem


def family_of(path: str) -> Family:
    """The family of a source file. Any other language is a family of scripts by itself."""
    suffix = extension(path)
    return next((family for family in _FAMILIES if suffix in family.extensions), Family(suffix, (suffix,)))


def in_a_family(path: str) -> bool:
    return family_of(path) in _FAMILIES


class Source:
    """One source file of a project."""

    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.family = family_of(path)
        self._content = content.removeprefix(b"\xef\xbb\xbf")
        self._code = self._content
        if self.family in _FAMILIES:
            self._code = re.sub(_PYTHON_TEXT if self.family is PYTHON else _C_TEXT, b'""', self._content)

    @property
    def starts(self) -> bool:
        """Whether it has a main function or, being a script, does more than define things."""
        if self.family is PYTHON:
            return bool(re.search(_PYTHON_ACTION, self._code))
        return self.family.main is None or bool(re.search(self.family.main, self._code))

    @property
    def is_support(self) -> bool:
        """Whether it tests or builds the program, and is no part of it."""
        if stem(self.path) in ("setup", "conftest", "module-info") or self.path.endswith("_test.go"):
            return True
        if self.family is PYTHON and not re.search(r"(?i)^test|tests?$", stem(self.path)):
            return False
        return bool(re.search(_TEST_FRAMEWORK, self._content)) or stem(self.path).startswith("test_")

    @property
    def imports(self) -> list[bytes]:
        """Python's import statements, each without its first word."""
        return [line.strip() for line in re.findall(_PYTHON_IMPORT, self._code)]

    @property
    def includes(self) -> set[str]:
        """The names of the files that C's preprocessor pastes into it."""
        paths = re.findall(rb'(?m)^[ \t]*+\#[ \t]*+include[ \t]*+"([^"\n]*+)', self._content)
        return {PurePosixPath(path.decode(errors="replace")).name for path in paths}

    @property
    def uses(self) -> set[str]:
        """Words that may be the names of other files that it needs, without their extensions."""
        text = b" ".join(self.imports) if self.family is PYTHON else self._code
        return {word.decode() for word in set(re.findall(rb"\w+", text))} - {stem(self.path)}
