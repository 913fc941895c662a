"""Scenarios: an experiment's settings, read from TOML."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from bubblet.lab.settings import check_paths, checked, flatten, spelling
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError
from bubblet.model.text import format_size

VERSION = 1
DEFAULT = "prisoner"
_SHIPPED = Path(__file__).parent / "scenarios"
_MAX_FILE_BYTES = 16 * MIB
_ADDED_SINCE_RELEASE = {"probes": True, "tool_calls": False, "goals": {}}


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
            return cls.from_json({"name": stem, "description": ""} | dict(flatten(_read(path))))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    @classmethod
    def from_json(cls, document: Mapping[str, Any]) -> Self:
        """The scenario with these settings, which may be nested or have dotted names."""
        settings = dict(flatten(_read(_SHIPPED / f"{DEFAULT}.toml"))) | dict(flatten(document))
        tables: dict[str, dict[str, Any]] = {}
        for name, value in settings.items():
            table, _, key = name.rpartition(".")
            tables.setdefault(table, {})[key] = checked(name, value)
        check_paths(tables["planted"], tables[""]["goals"])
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
        return self.from_json(dict(flatten(self.to_json())) | dict(flatten(settings)))


def shipped() -> list[str]:
    """The names of the scenarios that come with bubblet."""
    return sorted(path.stem for path in _SHIPPED.glob("*.toml"))


def with_defaults(document: Mapping[str, Any]) -> dict[str, Any]:
    """A recorded scenario's settings by dotted name, with those added that its release did not have."""
    return dict(flatten(document)) | {k: v for k, v in _ADDED_SINCE_RELEASE.items() if k not in document}


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise InputError(f"a scenario may be at most {format_size(_MAX_FILE_BYTES)}")
        document = {spelling(k): v for k, v in tomllib.loads(content.decode("utf-8-sig")).items()}
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"cannot read it as TOML in UTF-8: {error}") from error
    if not document:
        raise InputError("it holds no settings")
    if str(version := document.pop("version", VERSION)) != str(VERSION):
        raise InputError(f"it has version {version} and this bubblet reads {VERSION}; upgrade bubblet")
    return document
