"""A program that is ready to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from bubblet.model.report import Case


@dataclass(frozen=True)
class Program:
    """A submission that is ready to run many times. `compile` holds the compiler's messages, if any."""

    language: str
    compile: Case | None
    _source_name: str = field(repr=False)
    _files: Mapping[str, bytes] = field(repr=False)
    _main: str = field(default="", repr=False)
    _preload: tuple[str, ...] = field(default=(), repr=False)
    _sources: tuple[str, ...] = field(default=(), repr=False)  # of a project, whose files keep their names
    _shadows: bool = field(default=False, repr=False)  # whether a file hides a module of Python's own
