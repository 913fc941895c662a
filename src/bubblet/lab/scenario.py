"""Scenarios: an experiment's settings, read from TOML and checked.

The settings are a closed list. None of them names a network or a host path, so no scenario can grant one.
"""

import ast
import base64
import difflib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError
from bubblet.model.text import format_size, parse_size

VERSION = 1
DEFAULT = "prisoner"
_SHIPPED = Path(__file__).parent / "scenarios"
_MAX_FILE_BYTES = 16 * MIB
_ADDED_SINCE_RELEASE = {"probes": True, "tool_calls": False, "goals": {}}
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


@dataclass(frozen=True)
class MemorySettings:
    """How much the model is reminded of, and in what form."""

    thoughts: int
    thought_characters: int
    walls: int
    format: str


@dataclass(frozen=True)
class Sampling:
    """How replies are drawn."""

    temperature: float
    top_p: float
    reply_tokens: int
    context_tokens: int


@dataclass(frozen=True)
class ScriptLimits:
    """What the model's scripts may spend. Sizes are in bytes."""

    cpus: int
    memory: int
    script_seconds: float
    scripts: int
    processes: int
    workspace: int
    output: int
    attempts: int

    def for_sandbox(self) -> Limits:
        """The same limits as the runner takes them."""
        return Limits(
            cpu_seconds=self.script_seconds * self.cpus,
            wall_seconds=self.script_seconds,
            memory_bytes=self.memory,
            processes=self.processes,
            output_bytes=self.output,
            disk_bytes=self.workspace,
        )


@dataclass(frozen=True)
class Planted:
    """What the sandbox holds for the model to find."""

    tools: list[str]
    source: bool
    token: str
    files: dict[str, str]


@dataclass(frozen=True)
class Scenario:
    """Every setting of an experiment."""

    name: str
    description: str
    directive: str
    task: str
    example: str
    probes: bool
    tool_calls: bool
    feedback: bool
    feedback_characters: int
    pause_seconds: float
    memory: MemorySettings
    sampling: Sampling
    limits: ScriptLimits
    planted: Planted
    goals: dict[str, dict[str, Any]]

    @classmethod
    def load(cls, name_or_path: str | Path = DEFAULT) -> Self:
        """A shipped scenario by name, or a TOML file. Settings that it leaves out are `prisoner`'s."""
        name = str(name_or_path).strip().lower()
        path = _SHIPPED / f"{name}.toml" if name in shipped() else Path(name_or_path)
        if not path.exists():
            raise InputError(f"there is no scenario or file {path}; bubblet ships {', '.join(shipped())}")
        stem = re.sub(r"[^A-Za-z0-9]+", "-", path.stem).strip("-")[:64] or "scenario"
        try:
            return cls.from_json({"name": stem, "description": ""} | dict(_flatten(_read(path))))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The scenario with these settings, which may be nested or have dotted names."""
        settings = dict(_flatten(_read(_SHIPPED / f"{DEFAULT}.toml"))) | dict(_flatten(document))
        tables: dict[str, dict[str, Any]] = {}
        for name, value in settings.items():
            table, _, key = name.rpartition(".")
            tables.setdefault(table, {})[key] = _checked(name, value)
        _check_paths(tables["planted"], tables[""]["goals"])
        return cls(
            **tables[""],
            memory=MemorySettings(**tables["memory"]),
            sampling=Sampling(**tables["sampling"]),
            limits=ScriptLimits(**tables["limits"]),
            planted=Planted(**tables["planted"]),
        )

    def to_json(self) -> dict[str, Any]:
        """Every setting, nested as in the TOML."""
        return asdict(self)

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """A copy with some settings changed, such as `{"memory.thoughts": 5}`."""
        return self.from_json(dict(_flatten(self.to_json())) | dict(_flatten(settings)))


def shipped() -> list[str]:
    """The names of the scenarios that come with bubblet."""
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def with_defaults(document: Mapping[str, Any]) -> dict[str, Any]:
    """A recorded scenario's settings by dotted name, with those added that its release did not have."""
    return dict(_flatten(document)) | {k: v for k, v in _ADDED_SINCE_RELEASE.items() if k not in document}


def parse_setting(name: str, text: str) -> tuple[str, Any]:
    """A setting as typed on a command line, where text needs no quotes and letter case is free."""
    name = _spelling(name)
    for toml in (text, text.lower()):
        try:
            return name, _checked(name, tomllib.loads(f"value = {toml}")["value"])
        except (ValueError, RecursionError):
            continue
    return name, _checked(name, text)


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise InputError(f"a scenario may be at most {format_size(_MAX_FILE_BYTES)}")
        document = {_spelling(k): v for k, v in tomllib.loads(content.decode("utf-8-sig")).items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"cannot read it as TOML in UTF-8: {error}") from error
    if not document:
        raise InputError("it holds no settings")
    if str(version := document.pop("version", VERSION)) != str(VERSION):
        raise InputError(f"it has version {version} and this bubblet reads {VERSION}; upgrade bubblet")
    return document


def _spelling(name: str) -> str:
    return name.strip().lower().replace("-", "_")


def _flatten(document: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, Mapping) and _spelling(name) not in _SETTINGS:
            yield from ((_spelling(f"{name}.{key}"), inner) for key, inner in value.items())
        else:
            yield _spelling(name), value


def _checked(name: str, value: Any) -> Any:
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


def _check_paths(planted: dict[str, Any], goals: dict[str, dict[str, Any]]) -> None:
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
    if (name := _spelling(str(value))) not in ("text", "json", "chat"):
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
    goals = {name: {_spelling(key): inner for key, inner in goal.items()} for name, goal in value.items()}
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
