"""Reading rows from JSON, JSON Lines and Parquet, each with its place for error messages."""

import codecs
import gzip
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from typing import Any, BinaryIO, NoReturn

from bubblet.judging.files import accessing
from bubblet.model.errors import InputError

RowSource = str | os.PathLike[str] | Iterable[Mapping[str, Any]]

ROW_BYTES = 1 << 30  # LiveCodeBench has rows of some hundreds of megabytes
_PEEKED_BYTES, _PARQUET_ROWS = 4096, 8
_SPANS_LINES = re.compile(rb"\s*(?:(\[)|\{[ \t\r]*\n)")
_SCALARS = (str, int, float, bool, type(None))
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}
_TEST_WORDS = {"test", "tests", "testcases", "unittest", "unittests", "pytest", "assert", "asserts", "cases"}
_TEST_WORDS |= {"assertion", "assertions", "checker", "validator", "interactor", "inputs", "outputs", "plus"}
_TEST_WORDS |= {"functional", "verification"}
_OTHER_WORDS = {"id", "ids", "name", "names", "num", "count", "rate", "example", "url", "path", "split"}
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

    def inner(self, name: str) -> "Row":
        """A field that is an object, as a row of its own."""
        return Row(f"{self.place}, in {name!r}", self.get(name, dict, {}))

    def inners(self, name: str) -> list["Row"]:
        """A field that is a list of objects. A table may hold it as one object with a list in each field."""
        value = self.fields.get(name)
        if isinstance(value, dict):
            columns = [self.inner(name).get(column, list, []) for column in value]
            if len(set(map(len, columns))) > 1:
                self.refuse(name, "holds lists of different lengths")
            items = [dict(zip(value, values, strict=True)) for values in zip(*columns, strict=True)]
        else:
            items = self.get(name, list, [])
        if not all(isinstance(item, dict) for item in items):
            self.refuse(name, "must be a list of objects")
        return [Row(f"{self.place}, item {n} of {name!r}", item) for n, item in enumerate(items, start=1)]

    def refuse_other_tests(self, known: Iterable[str]) -> None:
        """Refuse a field that seems to hold tests, other than those `known`. A score would leave them out."""
        for name in self.fields.keys() - set(known):
            words = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()))
            value = self.fields[name]
            has_content = isinstance(value, list | dict) or (isinstance(value, str) and not value.isalnum())
            if words & _TEST_WORDS and not words & _OTHER_WORDS and has_content and value:
                self.refuse(
                    name, "seems to hold tests that bubblet does not know how to run; if not, drop it"
                )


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
        yield Row(place, plain(value) if _has_array_of_objects(value) else value)


def _has_array_of_objects(row: Mapping[str, Any]) -> bool:
    """As a data frame holds lists of text. Other rows must not change: stored results have their digest."""
    inner = (item for value in row.values() if isinstance(value, dict) for item in value.values())
    return any(getattr(value, "dtype", None) == "object" for value in (*row.values(), *inner))


def _read_file(path: str) -> Iterator[tuple[str, Any]]:
    with accessing(path), open(path, "rb") as raw:
        if raw.peek(4).startswith(b"PAR1"):
            yield from _read_parquet(path, raw)
            return
        stream: Any = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            if stream.peek(3).startswith(codecs.BOM_UTF8):
                stream.read(3)
            spans_lines = _SPANS_LINES.match(stream.peek(_PEEKED_BYTES))
            yield from (
                _read_json(path, stream, bool(spans_lines[1])) if spans_lines else _read_lines(path, stream)
            )
        except UnicodeDecodeError as error:
            raise InputError(f"{path} is not UTF-8 text; give JSON, JSON Lines or Parquet") from error
        except (EOFError, zlib.error) as error:
            raise InputError(f"{path} is a damaged or incomplete gzip file: {error}") from error


def _read_lines(path: str, stream: BinaryIO) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(iter(lambda: stream.readline(ROW_BYTES + 1), b""), start=1):
        place = f"{path}, line {number}"
        if len(line) > ROW_BYTES:
            raise InputError(f"{place}: a row is larger than 1 GiB")
        if text := line.decode().removeprefix("\ufeff").strip():  # `cat` leaves each file's mark in place
            try:
                value = parse_json(text)
            except ValueError as error:
                raise InputError(f"{place}: not valid JSON: {getattr(error, 'msg', error)}") from error
            yield place, value


def _read_json(path: str, stream: BinaryIO, is_array: bool) -> Iterator[tuple[str, Any]]:
    """The items of one array, or objects that follow one another."""
    from ijson import JSONError
    from ijson.backends import python as ijson  # the C parser rounds long integers and mends broken text

    start, count = stream.tell() if stream.seekable() else 0, 0
    items = ijson.items(stream, "item" * is_array, multiple_values=not is_array, use_float=True)
    try:
        for count, value in enumerate(items, start=1):
            yield f"{path}, row {count}", value
    except (JSONError, ValueError) as error:
        if not (is_array and os.path.isfile(path)):
            raise InputError(f"{path}, row {count + 1}: not valid JSON: {error}") from error
        # Python writes NaN and integers of any length, and only its own reader takes them or names a line.
        stream.seek(start)
        try:
            values = parse_json(stream.read().decode())
        except ValueError as fault:
            place = f"line {fault.lineno}" if isinstance(fault, json.JSONDecodeError) else f"row {count + 1}"
            raise InputError(f"{path}, {place}: not valid JSON: {getattr(fault, 'msg', fault)}") from fault
        yield from ((f"{path}, row {n}", value) for n, value in enumerate(values[count:], start=count + 1))


def _read_parquet(path: str, stream: BinaryIO) -> Iterator[tuple[str, Any]]:
    try:
        import pyarrow
        from pyarrow import parquet
    except ImportError as error:
        raise InputError(f'{path} is Parquet, which needs an extra: pip install ".[parquet]"') from error
    try:
        batches = parquet.ParquetFile(stream).iter_batches(_PARQUET_ROWS, use_threads=False)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
            yield f"{path}, row {number}", plain(row)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is a damaged or incomplete Parquet file: {error}") from error


def plain(value: Any) -> Any:
    """A value from a table or a configuration, in JSON's own types. A date becomes its text."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return {plain(name): plain(item) for name, item in value.items()}
    if hasattr(value, "tolist"):  # numpy's arrays, numbers and strings
        return plain(value.tolist())
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, str | date | timedelta | Decimal) else value
