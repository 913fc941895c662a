"""What the engine is asked to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from bubblet.model import Limits


@dataclass(frozen=True, eq=False)
class Runtime:
    """What the programs of one language need from the host."""

    paths: Mapping[str, str]  # to be shown read-only, each with its reason
    environment: Mapping[str, str]
    reserved_bytes: int  # address space that it takes and does not use


class Template(NamedTuple):
    """What a fork server is for. Jobs with equal templates can share one."""

    runtime: Runtime
    python: str | None = None  # makes it warm: its jobs are scripts, run in a fork of this interpreter
    preload: tuple[str, ...] = ()
    modules: tuple[tuple[str, str], ...] = ()  # our own source, by name
    loopback: bool = False  # whether its jobs may ask for one


class Job(NamedTuple):
    """A confined process tree, less its streams. Paths are in its own folder.

    In `argv`, `{folder}` stands for that folder and `{tmp}` for its temporary one.
    """

    template: Template
    argv: tuple[str, ...]
    files: Mapping[str, bytes]
    limits: Limits
    args: tuple[str, ...] = ()  # follow `argv` untouched
    folders: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()  # besides its runtime's. A warm job can have none
    loopback: bool = False
    shares_bytecode: bool = False


class Enclosure(NamedTuple):
    """What a long-lived sandbox has besides: more paths, planted files, a workspace, and a record."""

    paths: Mapping[str, str] = {}
    planted: Mapping[str, bytes] = {}
    workspace_bytes: int = 0


class Place(NamedTuple):
    """Where a job finds its scratch, and the workspace if there is one."""

    scratch: str
    workspace: str | None

    @property
    def own_folder(self) -> str:
        return f"{self.scratch}/work"

    @property
    def working_folder(self) -> str:
        return self.workspace or self.own_folder
