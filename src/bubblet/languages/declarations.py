"""Reading an operator's own languages from a TOML file."""

import os
import shlex
import tomllib
from dataclasses import replace
from typing import Any

from bubblet.languages.builtin import Language
from bubblet.model.errors import InputError
from bubblet.model.text import parse_size

_VERSION = 1
_LARGEST_BYTES = 1 << 20
_FIRST_LANGUAGES = ("python", "c", "cpp", "java", "javascript", "bash", "rust", "go")
_REQUIRED = ("extensions", "run", "self_test")


def read_languages(path: str | os.PathLike[str], known: dict[str, Language]) -> dict[str, Language]:
    """`known` with the file's tables added. A table with a known name changes only the fields it has."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(_LARGEST_BYTES + 1)
        if len(text) > _LARGEST_BYTES:
            raise InputError("it is larger than 1 MiB")
        tables = tomllib.loads(text)
        if str(version := tables.pop("version", _VERSION)) != str(_VERSION):
            raise InputError(f"it has version {version!r}, and this bubblet reads version {_VERSION}")
        return known | {n.lower(): _language(n.lower(), t, known.get(n.lower())) for n, t in tables.items()}
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"cannot use the languages in {path}: {error}") from error


def _language(name: str, table: Any, known: Language | None) -> Language:
    if not isinstance(table, dict):
        raise InputError(f"{name} must be a table, written [{name}]")
    values = {}
    for key, value in table.items():
        if (reader := _FIELDS.get(key.lower())) is None:
            raise InputError(f"[{name}] has an unknown field {key!r}; the fields are {', '.join(_FIELDS)}")
        try:
            values[key.lower()] = reader(value)
        except ValueError as error:
            raise InputError(f"{name}.{key}: {error}") from error
    # Before a language was built in, operators declared it whole. Such a table takes nothing from ours.
    if name not in _FIRST_LANGUAGES and all(key in values for key in _REQUIRED):
        known = None
    if missing := [key for key in _REQUIRED if not values.get(key, known)]:
        raise InputError(f"[{name}] needs the field {missing[0]}")
    return replace(known, **values) if known else Language(name=name, **values)


def _expect(kind: type, description: str, value: Any) -> Any:
    if not isinstance(value, kind) or (isinstance(value, str) and "\0" in value):
        raise InputError(f"expected {description}, not {value!r}")
    return value


def _text(value: Any) -> Any:
    return _expect(str, "text", value)


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(_text, _expect(list, "a list", [value] if isinstance(value, str) else value)))


def _command(value: Any) -> tuple[str, ...]:
    return _texts(shlex.split(value) if isinstance(value, str) else value)


def _file_name(value: Any) -> Any:
    if "/" in _text(value) or value in (".", "..", "out"):
        raise InputError(f"expected a file's name, not {value!r}")
    return value


_FIELDS = {
    "extensions": lambda value: tuple("." + _file_name(e).lower().lstrip(".") for e in _texts(value)),
    "source": _file_name,
    "compile": _command,
    "run": _command,
    "locate": _command,
    "needs": _texts,
    "folders": _texts,
    "environment": lambda value: {k: _text(v) for k, v in _expect(dict, "a table", value).items()},
    "reserved_bytes": lambda value: parse_size(str(value)),
    "unix_newlines": lambda value: _expect(bool, "true or false", value),
    "self_test": _text,
}
