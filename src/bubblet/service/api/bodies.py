"""Reading what requests carry: JSON, base64 and zip archives. Each is counted before it is built."""

import base64
import codecs
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from bubblet.model.errors import InputError
from bubblet.model.text import format_size

M = TypeVar("M", bound=BaseModel)

MOST_FILES = 1000
MOST_CASES = 100_000

_MOST_VALUES = 20_000  # for every body but a run's
_DEEPEST = 16
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"{}[],'))
_PIECE_BYTES = 1 << 16
_ZIP_ENTRY = b"PK\x01\x02"
_JSON_WORDS = {"list_type": "array", "dict_type": "object", "model_type": "object"}


def read_json(body: bytes, most_values: int = _MOST_VALUES) -> Any:
    """Read a body as JSON whatever its Content-Type says, since `curl -d` says that it is a form."""
    if sum(map(body.count, b"{[,")) > MOST_FILES:
        _check_counts(_structure_of(body), most_values)
    try:
        return from_json(body.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise InputError(f"body: Invalid JSON: {error}") from error


def _structure_of(body: bytes) -> bytes:
    """The brackets and commas that stand outside strings."""
    marks = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    outside, inside_string = [], 0
    for start in range(0, len(marks), _PIECE_BYTES):  # in pieces, since `split` makes an object of each part
        parts = marks[start : start + _PIECE_BYTES].split(b'"')
        outside.append(b"".join(parts[inside_string::2]))
        inside_string = (inside_string + len(parts) - 1) % 2
    return b"".join(outside)


def _check_counts(structure: bytes, most_values: int) -> None:
    """A parsed value takes tens of times the room of its text, and pydantic's complaint about it more."""
    containers = structure.count(b"{") + structure.count(b"[")
    if structure.count(b",") + containers > most_values or len(structure) > 2 * most_values:
        raise InputError(f"body: it may hold up to {most_values:,} values")
    if containers > most_values // 2:
        raise InputError(f"body: it may hold up to {most_values // 2:,} arrays and objects")
    room = [most_values]  # how many more commas each open container may have
    for step in re.finditer(rb"([][{}])(,*)", structure):
        if step[1] in b"{[":
            room.append((MOST_FILES if step[1] == b"{" else MOST_CASES) - 1)
        elif len(room) > 1:
            room.pop()
        room[-1] -= step.end(2) - step.start(2)
        if room[-1] < 0 or len(room) > _DEEPEST:
            raise InputError(
                f"body: an object may have up to {MOST_FILES:,} fields and an array {MOST_CASES:,} items, "
                f"nested up to {_DEEPEST - 1} deep"
            )


def parse(model: type[M], body: bytes, most_values: int = _MOST_VALUES) -> M:
    """The body as `model`. Raises `InputError`, which names the field."""
    try:
        return model.model_validate(read_json(body, most_values))
    except ValidationError as error:
        raise InputError(explain(error.errors(include_input=False, include_url=False))) from None


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """The first few of pydantic's complaints, on one line and without the values, which may be huge."""
    lines = []
    for error in list(errors)[:3]:
        place = ".".join(str(part)[:60] for part in error["loc"] if not str(part).startswith("<"))
        message = "unknown field" if error["type"] == "extra_forbidden" else error["msg"]
        if error["type"] in _JSON_WORDS:
            message = f"Input should be a valid {_JSON_WORDS[error['type']]}"
        lines.append(f"{place or 'body'}: {message.removeprefix('Value error, ')}")
    return "; ".join(lines)


def decode_base64(text: str) -> bytes:
    """Line breaks are allowed, as the `base64` command writes them. Other stray characters are an error."""
    try:
        return base64.b64decode(text.encode().translate(None, b" \t\r\n\v\f"), validate=True)
    except ValueError as error:
        raise InputError(f"not base64: {error}") from error


def unzip(archive: bytes, *, most_bytes: int) -> dict[str, bytes]:
    """An archive's files, in memory. A link becomes a plain file that holds its target's name."""
    too_much = InputError(f"it may hold up to {MOST_FILES} files and {format_size(most_bytes)}")
    if archive.count(_ZIP_ENTRY) > _MOST_VALUES:  # with room for folders, and for the entries of a stored jar
        raise too_much
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            entries = [entry for entry in opened.infolist() if not entry.is_dir()]
            if len(entries) > MOST_FILES or sum(entry.file_size for entry in entries) > most_bytes:
                raise too_much
            # zipfile holds only these two methods to the size that is asked for.
            if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
                raise InputError("its files must be stored or deflated")
            return {entry.filename: opened.open(entry).read(entry.file_size + 1) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, IndexError) as error:
        raise InputError(f"cannot read the zip archive: {error}") from error
