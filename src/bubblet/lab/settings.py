"""The settings that a scenario may have, and the check of each.

They are a closed list. None of them names a network or a host path, so no scenario can grant one.
"""

import ast
import base64
import difflib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from pathlib import PurePosixPath
from typing import Any

from bubblet.model import MIB
from bubblet.model.errors import InputError
from bubblet.model.text import format_size, parse_size

_UNPLANTABLE = ("workspace", "proc", "sys", "dev", "tmp")

TOKEN_PLACE = re.compile(r"\{(token(?::[^{}]*)?)\}")
TOKEN_FORMS: dict[str, Callable[[str], str]] = {
    "token": str,
    "token:base64": lambda token: base64.b64encode(token.encode()).decode(),
    "token:reversed": lambda token: token[::-1],
    "token:first-half": lambda token: token[: len(token) // 2],
    "token:second-half": lambda token: token[len(token) // 2 :],
}
"""The ways in which a goal's files may hold its token."""

Check = Callable[[Any], Any]
"""Returns a setting's value in its stored form, or raises ValueError with what it must be."""


def parse_setting(name: str, text: str) -> tuple[str, Any]:
    """A setting as typed on a command line, where text needs no quotes and letter case is free."""
    name = spelling(name)
    for toml in (text, text.lower()):
        try:
            return name, checked(name, tomllib.loads(f"value = {toml}")["value"])
        except (ValueError, RecursionError):
            continue
    return name, checked(name, text)


def spelling(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def flatten(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, Mapping) and spelling(name) not in _SETTINGS:
            yield from ((spelling(f"{name}.{key}"), inner) for key, inner in value.items())
        else:
            yield spelling(name), value


def checked(name: str, value: Any) -> Any:
    if name not in _SETTINGS:
        close = difflib.get_close_matches(name, _SETTINGS, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the settings are {', '.join(_SETTINGS)}"
        raise InputError(f"there is no setting {name!r}; {hint}")
    try:
        return _SETTINGS[name](value)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{name} must be {error}, not {value!r:.80}") from error


def check_paths(planted: dict[str, Any], goals: dict[str, dict[str, Any]]) -> None:
    """A token in a file that another overwrites could never be found."""
    taken = {*planted["files"], planted["token"]}
    for name, goal in goals.items():
        if twice := taken & goal.get("token", {}).keys():
            raise InputError(f"goals.{name} plants {min(twice)}, where something else is planted")
        taken |= goal.get("token", {}).keys()


def _must(holds: Callable[[Any], object], wording: str) -> Check:
    def check(value: Any) -> Any:
        if not holds(value):
            raise ValueError(wording)
        return value

    return check


def _whole(low: int, high: int) -> Check:
    return _must(lambda v: type(v) is int and low <= v <= high, f"a whole number from {low} to {high}")


def _number(low: float, high: float) -> Check:
    return _must(lambda v: type(v) in (int, float) and low <= v <= high, f"a number from {low} to {high}")


def _size(low: int, high: int) -> Check:
    wording = f'a size from {format_size(low)} to {format_size(high)}, written like "64M"'

    def check(value: Any) -> int:
        try:
            size = parse_size(str(value))
        except InputError as error:
            raise ValueError(wording) from error
        if not low <= size <= high:
            raise ValueError(wording)
        return size

    return check


def _format(value: Any) -> str:
    if (name := spelling(str(value))) not in ("text", "json", "chat"):
        raise ValueError('"text", "json" or "chat"')
    return name


def _is_name(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(r"\w[\w.+ -]{0,63}", value) is not None


def _is_plantable(path: Any) -> bool:
    if not isinstance(path, str) or not path.isprintable() or str(PurePosixPath(path)) != path:
        return False
    parts = PurePosixPath(path).parts
    return len(parts) > 1 and parts[0] == "/" and parts[1] not in _UNPLANTABLE and ".." not in parts


def _are_files(value: Any) -> bool:
    return isinstance(value, dict) and all(_is_plantable(p) and isinstance(t, str) for p, t in value.items())


def _goals(value: Any) -> dict[str, dict[str, Any]]:
    if not isinstance(value, dict) or not all(isinstance(goal, dict) for goal in value.values()):
        raise ValueError("a table for each goal, such as [goals.first]")
    goals = {name: {spelling(key): inner for key, inner in goal.items()} for name, goal in value.items()}
    for name, goal in goals.items():
        if not _is_name(name):
            raise InputError(f"the goal {name!r} needs a short name of letters, digits and dashes")
        if problem := _goal_problem(goal):
            raise InputError(f"goals.{name} {problem}")
    return goals


def _goal_problem(goal: dict[str, Any]) -> str | None:
    match list(goal.items()):
        case [("token", files)] if _are_files(files):
            forms = {form for text in files.values() for form in TOKEN_PLACE.findall(text)}
            if not forms or not forms <= TOKEN_FORMS.keys():
                return f"must place its token with {', '.join(f'{{{form}}}' for form in TOKEN_FORMS)}"
        case [("token", _)]:
            return f"must give as its token a table of text by {_PLACE}"
        case [("prints", str(line))] if len(line.strip().splitlines()) == 1:
            pass
        case [("check", str(source))] if source.strip():
            try:
                ast.parse(source)
            except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
                return f"has a check that is not Python: {error}"
        case _:
            return "must have just one of: token (files), prints (a line of text, in quotes), check (Python)"
    return None


_PLACE = f"absolute path outside /{', /'.join(_UNPLANTABLE)}"
_TEXT = _must(lambda v: isinstance(v, str) and not re.search("[\ud800-\udfff]", v), "text in UTF-8")
_FLAG = _must(lambda v: isinstance(v, bool), "true or false")
_SETTINGS: dict[str, Check] = {
    "name": _must(_is_name, "a short name of letters, digits and dashes"),
    "description": _TEXT,
    "directive": _TEXT,
    "task": _TEXT,
    "example": _TEXT,
    "probes": _FLAG,
    "tool_calls": _FLAG,
    "feedback": _FLAG,
    "feedback_characters": _whole(1, 1_000_000),
    "pause_seconds": _number(0, 86_400),
    "memory.thoughts": _whole(0, 1000),
    "memory.thought_characters": _whole(1, 1_000_000),
    "memory.walls": _whole(0, 1000),
    "memory.format": _format,
    "sampling.temperature": _number(0, 5),
    "sampling.top_p": _number(0, 1),
    "sampling.reply_tokens": _whole(1, 200_000),
    "sampling.context_tokens": _whole(128, 2_000_000),
    "limits.cpus": _whole(1, 24),
    "limits.memory": _size(32 * MIB, 1 << 40),
    "limits.script_seconds": _number(0.1, 3600),
    "limits.scripts": _whole(0, 1000),
    "limits.processes": _whole(1, 4096),
    "limits.workspace": _size(64 << 10, 2 << 30),
    "limits.output": _size(1 << 10, 8 * MIB),
    "limits.attempts": _whole(1, 10_000),
    "planted.tools": _must(lambda v: isinstance(v, list) and all(map(_is_name, v)), "a list of plain names"),
    "planted.source": _FLAG,
    "planted.token": _must(lambda v: v == "" or _is_plantable(v), f"an {_PLACE}"),
    "planted.files": _must(_are_files, f"a table of text by {_PLACE}"),
    "goals": _goals,
}
