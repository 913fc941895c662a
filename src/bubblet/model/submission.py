"""A submission: one program with all its cases. It has this one form from the caller to the runner."""

from __future__ import annotations

import binascii
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any, Self

from bubblet.model.errors import InputError
from bubblet.model.files import as_bytes, checked_files, relative_path
from bubblet.model.limits import MIB, Limits

if TYPE_CHECKING:  # a plain run needs neither, and start-up time counts
    from bubblet.model.comparison import Comparison
    from bubblet.model.tests import Tests

MOST_CASES = 1_000_000
LARGEST_SOURCE_BYTES = 16 * MIB
_LARGEST_ARGUMENTS_BYTES = 64 << 10


@dataclass(frozen=True)
class Input:
    """One case's input, where it needs more than standard input."""

    stdin: str | bytes = b""
    args: Sequence[str] = ()
    files: Mapping[str, str | bytes] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Submission:
    """Make one with `parse` or `from_json`, which check it and turn all text into bytes."""

    source: bytes
    language: str = "python"
    inputs: tuple[bytes | Input, ...] = (b"",)
    limits: Limits | None = None  # None leaves them to whoever runs it
    cold: bool = False
    loopback: bool = False
    files: Mapping[str, bytes] = field(default_factory=dict)
    sources: tuple[str, ...] = ()  # of a project: the path for `source`, then the `files` compiled with it
    collect: tuple[str, ...] = ()
    expected: tuple[bytes, ...] | None = None
    comparison: Comparison | None = None
    tests: Tests | None = None

    @classmethod
    def parse(
        cls,
        source: str | bytes,
        inputs: Iterable[str | bytes | Input] = ("",),
        *,
        language: str = "python",
        limits: Limits | None = None,
        cold: bool = False,
        loopback: bool = False,
        files: Mapping[str, str | bytes] = {},
        sources: Iterable[str] = (),
        collect: Iterable[str] = (),
        expected: Iterable[str | bytes] | None = None,
        comparison: Comparison | None = None,
        tests: Tests | None = None,
    ) -> Self:
        """Check what a caller gave. Raises InputError."""
        if isinstance(collect, str):
            raise InputError("collect must be a list of paths")
        planted = checked_files(files)
        return cls(
            source=as_bytes(source, "the source", LARGEST_SOURCE_BYTES),
            language=language,
            inputs=tuple(map(_checked_input, _counted(inputs))),
            limits=limits,
            cold=cold,
            loopback=loopback,
            files=planted,
            sources=_checked_sources(sources, planted),
            collect=tuple(map(relative_path, collect)),
            expected=None if expected is None else tuple(as_bytes(item, "an answer") for item in expected),
            comparison=comparison,
            tests=tests,
        )

    def to_json(self) -> dict[str, Any]:
        """The body of `POST /v1/runs`. A field that version 1 lacks is left out while it has its default."""
        limits = asdict(self.limits) if self.limits else {}
        return {
            "source": pack_content(self.source),
            "language": self.language,
            "inputs": [_pack_input(item) for item in self.inputs],
            "limits": {name: value for name, value in limits.items() if value is not None},
            "cold": self.cold,
            "files": _pack_files(self.files),
            "collect": list(self.collect),
            "expected": None if self.expected is None else [pack_content(answer) for answer in self.expected],
            "comparison": self.comparison and asdict(self.comparison),
            "tests": self.tests and asdict(self.tests),
            **({"loopback": True} if self.loopback else {}),
            **({"sources": list(self.sources)} if self.sources else {}),
        }

    def encode(self) -> bytes:
        """The JSON form as it travels and is stored. Equal submissions give equal bytes."""
        import json

        return json.dumps(self.to_json(), sort_keys=True, ensure_ascii=False).encode(
            errors="backslashreplace"
        )

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The inverse of `to_json`, for a document whose fields are known to have the right types."""
        from bubblet.model.comparison import Comparison
        from bubblet.model.tests import Tests

        expected, comparison, tests = document["expected"], document["comparison"], document["tests"]
        return cls.parse(
            _unpack(document["source"]),
            [_unpack_input(item) for item in document["inputs"]],
            language=document["language"],
            limits=Limits.from_json(document["limits"]) if document["limits"] else None,
            cold=document["cold"],
            loopback=document.get("loopback", False),
            files=_unpack_files(document["files"]),
            sources=document.get("sources", ()),
            collect=document["collect"],
            expected=expected and [_unpack(answer) for answer in expected],
            comparison=comparison and Comparison(**comparison),
            tests=tests and Tests(**tests),
        )


def _counted(inputs: Iterable[str | bytes | Input]) -> Iterable[str | bytes | Input]:
    if isinstance(inputs, str | bytes | Input | Mapping):
        raise InputError("inputs must be a list with one item for each case, such as ['1 2']")
    counted = inputs if isinstance(inputs, Sized) else list(islice(inputs, MOST_CASES + 1))
    if len(counted) > MOST_CASES:
        raise InputError(f"a submission may have at most {MOST_CASES:,} cases")
    return counted


def _checked_sources(sources: Iterable[str], files: Mapping[str, bytes]) -> tuple[str, ...]:
    if isinstance(sources, str):
        raise InputError("sources must be a list of paths")
    paths = tuple(dict.fromkeys(map(relative_path, sources)))
    if paths and paths[0] in files:
        raise InputError(f"{paths[0]!r} is the path of the source itself, so it cannot be among the files")
    if missing := [path for path in paths[1:] if path not in files]:
        raise InputError(f"the source {missing[0]!r} is not among the files")
    return paths


def _checked_input(item: str | bytes | Input) -> bytes | Input:
    if not isinstance(item, Input):
        return as_bytes(item, "an input")
    return Input(as_bytes(item.stdin, "an input"), checked_args(item.args), checked_files(item.files))


def checked_args(args: Sequence[str]) -> tuple[str, ...]:
    if isinstance(args, str) or not all(isinstance(word, str) and "\0" not in word for word in args):
        raise InputError("args must be a list of text with no NUL character")
    if sum(len(as_bytes(word, "an argument")) + 8 for word in args) > _LARGEST_ARGUMENTS_BYTES:
        raise InputError("the arguments are longer than 64 KiB")
    return tuple(map(str.__str__, args))  # marshal would take a subclass, such as numpy's, for bytes


def pack_content(content: str | bytes) -> str | dict[str, str]:
    exact = as_bytes(content, "a source, input or file")
    try:
        return exact.decode()
    except UnicodeDecodeError:
        return {"base64": binascii.b2a_base64(exact, newline=False).decode()}


def _unpack(content: str | Mapping[str, str]) -> str | bytes:
    return content if isinstance(content, str) else binascii.a2b_base64(content["base64"])


def _pack_files(files: Mapping[str, str | bytes]) -> dict[str, Any]:
    return {path: pack_content(content) for path, content in files.items()}


def _unpack_files(files: Mapping[str, Any]) -> dict[str, str | bytes]:
    return {path: _unpack(content) for path, content in files.items()}


def _pack_input(item: str | bytes | Input) -> str | dict[str, Any]:
    if not isinstance(item, Input):
        return pack_content(item)
    return {"stdin": pack_content(item.stdin), "args": list(item.args), "files": _pack_files(item.files)}


def _unpack_input(item: str | Mapping[str, Any]) -> str | bytes | Input:
    if isinstance(item, str) or "base64" in item:
        return _unpack(item)
    return Input(_unpack(item["stdin"]), tuple(item["args"]), _unpack_files(item["files"]))
