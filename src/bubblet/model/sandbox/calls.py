"""The calls that a Sandbox takes. Each `parse` checks a caller's arguments, and raises InputError."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bubblet.model.errors import InputError
from bubblet.model.files import LARGEST_CONTENT_BYTES, as_bytes
from bubblet.model.submission import LARGEST_SOURCE_BYTES

LONGEST_TIMEOUT_SECONDS = 7 * 86_400
_LONGEST_PATH_BYTES = 4095
_LARGEST_COMMAND_BYTES = 2 << 20  # its words and variables together, as Linux usually allows

Path = str | os.PathLike[str]


@dataclass(frozen=True)
class ScriptCall:
    """`run`, which gives a Trace."""

    source: bytes
    stdin: bytes

    @classmethod
    def parse(cls, source: str | bytes, stdin: str | bytes = b"") -> Self:
        return cls(as_bytes(source, "the source", LARGEST_SOURCE_BYTES), as_bytes(stdin, "the input"))


@dataclass(frozen=True)
class CodeCall:
    """`run_code`, which gives a CodeResult."""

    code: bytes
    timeout: float | None

    @classmethod
    def parse(cls, code: str | bytes, timeout: float | None = None) -> Self:
        return cls(as_bytes(code, "the code", LARGEST_SOURCE_BYTES), _timeout(timeout))


@dataclass(frozen=True)
class CommandCall:
    """`exec`, which gives a Case."""

    argv: tuple[str, ...]
    stdin: bytes
    cwd: str
    env: Mapping[str, str]
    timeout: float | None

    @classmethod
    def parse(
        cls,
        command: str | Sequence[Path],
        stdin: str | bytes = b"",
        cwd: Path = ".",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Self:
        words = ("/bin/sh", "-c", command) if isinstance(command, str) else command
        if not (isinstance(words, Sequence) and words and words[0]):
            raise InputError("a command must be a line for the shell, or a list that starts with a program")
        if not isinstance(env, Mapping | None):
            raise InputError(f"env must map names to values, not be a {type(env).__name__}")
        argv = tuple(_word(word, "a word of the command") for word in words)
        env = {_word(k, "a variable's name"): _word(v, f"the variable {k}") for k, v in (env or {}).items()}
        if wrong := [name for name in env if not name or "=" in name]:
            raise InputError(f"{wrong[0]!r} cannot be a variable's name")
        as_bytes(" ".join((*argv, *env, *env.values())), "the command", _LARGEST_COMMAND_BYTES)
        return cls(argv, as_bytes(stdin, "the input"), _path(cwd), env, _timeout(timeout))


@dataclass(frozen=True)
class ReadCall:
    """`read_file`, which gives bytes or raises OSError."""

    path: str
    max_bytes: int | None

    @classmethod
    def parse(cls, path: Path, max_bytes: int | None = None) -> Self:
        if not (max_bytes is None or (type(max_bytes) is int and 0 <= max_bytes <= LARGEST_CONTENT_BYTES)):
            raise InputError(
                f"max_bytes must be a whole number from 0 to {LARGEST_CONTENT_BYTES}, not {max_bytes!r}"
            )
        return cls(_path(path), max_bytes)


@dataclass(frozen=True)
class WriteCall:
    """`write_file`, which gives None or raises OSError."""

    path: str
    content: bytes

    @classmethod
    def parse(cls, path: Path, content: str | bytes) -> Self:
        return cls(_path(path), as_bytes(content, "the content"))


Call = ScriptCall | CodeCall | CommandCall | ReadCall | WriteCall


def _timeout(seconds: float | None) -> float | None:
    numeric = isinstance(seconds, int | float) and not isinstance(seconds, bool)
    if seconds is None or (numeric and 0 < seconds <= LONGEST_TIMEOUT_SECONDS):
        return seconds
    raise InputError(f"timeout must be seconds above 0 and up to {LONGEST_TIMEOUT_SECONDS}, not {seconds!r}")


def _path(path: Path) -> str:
    return _word(path, "a path", _LONGEST_PATH_BYTES)


def _word(word: Path, what: str, most_bytes: int = _LARGEST_COMMAND_BYTES) -> str:
    text = os.fspath(word) if isinstance(word, os.PathLike) else word
    if not isinstance(text, str):
        raise InputError(f"{what} must be text, not {type(text).__name__}")
    if b"\0" in as_bytes(text, what, most_bytes):
        raise InputError(f"{what} cannot hold a NUL character")
    return text
