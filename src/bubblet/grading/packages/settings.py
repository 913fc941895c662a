"""A package's YAML files. A key that would be lost is never passed over in silence."""

import difflib
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from bubblet.judging.files import accessing, read_bytes
from bubblet.model.comparison import parse_number
from bubblet.model.errors import InputError

_LARGEST_BYTES = 1 << 20
_LIKENESS = 0.8


class Settings:
    """One mapping of a settings file, with every scalar as text."""

    def __init__(self, path: Path, values: Any, prefix: str = "") -> None:
        if not isinstance(values or {}, dict):
            raise InputError(f"{path}: {prefix.rstrip('.') or 'it'} must hold lines of the form 'key: value'")
        self.path = path
        self.exact: dict[str, Any] = values or {}
        self._values = {key.lower(): value for key, value in self.exact.items()}
        self._prefix = prefix

    @classmethod
    def read(cls, path: Path, constants: Mapping[str, str] = {}) -> "Settings":
        """A file that is missing sets nothing."""
        if not path.exists():
            return cls(path, {})
        import yaml

        if len(content := read_bytes(path)) > _LARGEST_BYTES:
            raise InputError(f"{path} is larger than 1 MiB")
        try:
            return cls(path, yaml.load(with_constants(content, constants), yaml.BaseLoader))
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not valid YAML: {error}") from error

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str) -> Any:
        return self._values.get(key)

    def section(self, key: str) -> "Settings":
        return Settings(self.path, self.get(key), f"{self._prefix}{key}.")

    def words(self, key: str) -> list[str]:
        value = self._values.get(key, "")
        if isinstance(value, str):
            return value.split()
        if not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
            raise self.error(key, "must be text or a list of words")
        return value

    def choice(self, key: str, choices: Collection[str]) -> Any:
        """One of `choices`, or None if the key is not set."""
        if (word := " ".join(self.words(key)).lower()) and word not in choices:
            raise self.error(key, f"must be {' or '.join(choices)}, not {word!r}")
        return word or None

    def number(self, key: str, what: str = "a number", *, above: float | None = None) -> float | None:
        if (value := self.get(key)) is None:
            return None
        number = parse_number(value.strip().encode(errors="replace")) if isinstance(value, str) else None
        if number is None or (above is not None and number <= above):
            raise self.error(
                key, f"must be {what}, not {value!r}" if isinstance(value, str) else f"must be {what}"
            )
        return number

    def error(self, key: str, complaint: str) -> InputError:
        return InputError(f"{self.path}: {self._prefix}{key} {complaint}")

    def check_keys(self, used: Collection[str], unused: Collection[str] = ()) -> list[str]:
        """Refuse a key that is nearly one of `used`. Other tools add keys, so the rest only get a warning."""
        warnings = []
        for key in (key for key in self._values if key not in used and key not in unused):
            meant = difflib.get_close_matches(key, [*used, *unused], 1, _LIKENESS)
            guess = f"; did you mean {meant[0]}?" if meant else ""
            if meant and meant[0] in used:
                raise self.error(key, f"is not a known key{guess}")
            warnings.append(str(self.error(key, f"is not a known key, and was ignored{guess}")))
        return warnings


def settings_file(folder: Path, stem: str) -> Path:
    """`STEM.yaml`, however it was saved."""
    with accessing(folder):
        found = [p for p in folder.iterdir() if re.fullmatch(rf"(?i){stem}\.ya?ml(\.txt)?", p.name)]
    if len(found) > 1:
        raise InputError(f"{min(found)} and {max(found).name} are both there; keep one")
    return found[0] if found else folder / f"{stem}.yaml"


def read_constants(config: Settings) -> dict[str, str]:
    """The text for each `{{name}}`. A constant may have several forms, of which `value` is the plain one."""
    constants: dict[str, str] = {}
    for name, value in config.section("constants").exact.items():
        forms = value if isinstance(value, dict) else {"value": value}
        if "value" not in forms or not all(isinstance(text, str) for text in forms.values()):
            raise config.error(f"constants.{name}", "must be a number or text")
        constants |= {name: forms["value"]} | {f"{name}.{form}": text for form, text in forms.items()}
    return constants


def with_constants(content: bytes, constants: Mapping[str, str]) -> bytes:
    """`content` with each `{{name}}` that is defined filled in."""

    def fill(match: re.Match[bytes]) -> bytes:
        return constants.get(match[1].decode(), match[0].decode()).encode(errors="replace")

    return re.sub(rb"\{\{([\w.]+)\}\}", fill, content) if constants else content
