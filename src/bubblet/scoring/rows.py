"""Reading rows from JSON, JSON Lines and their gzipped forms, each with its place for error messages."""

import gzip
import io
import json
import marshal
import os
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, Self, TextIO

from bubblet.judging.files import accessing
from bubblet.model.errors import InputError

RowSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

_ROW_CHARACTERS = 1 << 30  # APPS has rows of some tens of megabytes
_CHUNK_CHARACTERS = 1 << 16
_SPACE = re.compile(r"\s*")
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}
_MISSING: Any = object()


def _integer(digits: str) -> int:
    """Answers in APPS pass the 4,300 digits that `int` takes from text."""
    if len(digits) <= 4000:
        return int(digits)
    if len(digits) > 1_000_000:
        raise ValueError("a number has more than a million digits")
    half = len(digits) // 2
    low = _integer(digits[-half:])
    return _integer(digits[:-half]) * int(10**half) + (-low if digits.startswith("-") else low)


_DECODER = json.JSONDecoder(parse_int=_integer)


def parse_json(text: str) -> Any:
    """Like `json.loads`, for integers of any real size. Every failure is a ValueError."""
    try:
        return _DECODER.decode(text)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


@dataclass(frozen=True)
class Row:
    """One object of a data set."""

    place: str
    fields: Mapping[str, Any]

    def refuse(self, name: str, problem: str) -> NoReturn:
        """Raise the error for one field."""
        raise InputError(f"{self.place}: the field {name!r} {problem}")

    def has(self, name: str) -> bool:
        """Whether the field is there. Tables that mix kinds of row fill their gaps with null."""
        return self.fields.get(name) is not None

    def get(self, name: str, kind: type, default: Any = _MISSING) -> Any:
        """A field of the given kind. A list or an object may be JSON text, as APPS stores them."""
        value = self.fields.get(name)
        if value is None or (kind is not str and isinstance(value, str) and not value):
            return self.refuse(name, "is missing") if default is _MISSING else default
        if kind is not str and isinstance(value, str):
            try:
                value = parse_json(value)
            except ValueError as error:
                self.refuse(name, f"must be {_KINDS[kind]}, or one written as JSON ({error})")
        if not isinstance(value, kind):
            self.refuse(name, f"must be {_KINDS[kind]}, not {type(value).__name__}")
        return value

    def texts(self, name: str, default: Any = _MISSING) -> list[str]:
        """A field that is a list of strings."""
        values: list[str] = self.get(name, list, default)
        if not all(isinstance(value, str) for value in values):
            self.refuse(name, "must be a list of strings")
        return values


def read_rows(source: RowSource, what: str) -> Iterator[Row]:
    """Each object in a file, or in an iterable, where `what` names it in errors. One is held at a time."""
    values: Iterable[tuple[str, Any]]
    if isinstance(source, str | os.PathLike):
        values = _read_file(os.fspath(source))
    else:
        values = ((f"{what} {number}", value) for number, value in enumerate(source, start=1))
    for place, value in values:
        if not isinstance(value, Mapping):
            raise InputError(f"{place}: a row must be a JSON object, not {type(value).__name__}")
        yield Row(place, value)


def _read_file(path: str) -> Iterator[tuple[str, Any]]:
    with accessing(path), open(path, "rb") as raw:
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
                yield from _Scanner(path, text).values()
        except UnicodeDecodeError as error:
            raise InputError(
                f"{path} is not UTF-8 text; give JSON or JSON Lines, plain or gzipped"
            ) from error
        except (EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged or incomplete gzip file: {error}") from error


class _Scanner:
    """Finds JSON values that follow one another, or that are the items of one array."""

    def __init__(self, path: str, stream: TextIO) -> None:
        self._path = path
        self._stream = stream
        self._text = ""
        self._position = 0
        self._line = 1

    def values(self) -> Iterator[tuple[str, Any]]:
        if self._take("["):
            while not self._take("]"):
                yield self._value()
                if not self._take(",") and self._peek() != "]":
                    raise InputError(f"{self._path}, line {self._line}: not valid JSON: expected ',' or ']'")
        while self._peek():
            yield self._value()

    def _value(self) -> tuple[str, Any]:
        self._peek()
        place = f"{self._path}, line {self._line}"
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                # No token spans lines, so more text can help only if the fault is in the last line read.
                if self._text.find("\n", error.pos) < 0 and self._read_more():
                    continue
                line = self._line + self._text.count("\n", self._position, error.pos)
                where = f" on line {line}" * (line != self._line)
                raise InputError(
                    f"{place}: not valid JSON: {error.msg.removesuffix(' at')}{where}"
                ) from error
            except (ValueError, RecursionError) as error:
                raise InputError(f"{place}: the row is nested too deeply, or has a huge number") from error
            self._advance(end)
            return place, value

    def _take(self, mark: str) -> bool:
        if found := self._peek() == mark:
            self._advance(self._position + 1)
        return found

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._position)
            self._advance(space.end() if space else self._position)
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _advance(self, position: int) -> None:
        self._line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """Double what is held, so that a long row is parsed only a few times over."""
        held = self._text[self._position :]
        if len(held) > _ROW_CHARACTERS:
            raise InputError(f"{self._path}, line {self._line}: a row is larger than 1 GiB")
        if more := self._stream.read(max(_CHUNK_CHARACTERS, len(held))):
            self._text, self._position = held + more, 0
        return bool(more)


class Spool:
    """Rows kept in a nameless temporary file, so that a data set of any size is read only once."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._end = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, row: Row) -> int:
        """Keep a row, and return the key that `get` takes."""
        try:
            content = marshal.dumps((row.place, dict(row.fields)))
        except ValueError as error:
            raise InputError(f"{row.place}: a row may hold only JSON values") from error
        key = self._end
        with accessing("a temporary file", "write"):
            self._file.seek(key)
            self._end += self._file.write(len(content).to_bytes(8, "big") + content)
        return key

    def get(self, key: int) -> Row:
        """A row that was added."""
        self._file.seek(key)
        return Row(*marshal.loads(self._file.read(int.from_bytes(self._file.read(8), "big"))))

    def __iter__(self) -> Iterator[Row]:
        key = 0
        while key < self._end:
            row = self.get(key)
            key = self._file.tell()
            yield row
