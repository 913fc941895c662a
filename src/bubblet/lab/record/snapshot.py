"""Snapshots: a run's settings, memory, position and workspace in one file.

The workspace stays the tar that was made inside the sandbox. Nothing here unpacks it, so no link is followed.
"""

import io
import json
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bubblet.lab.record.events import VERSION, EventReader, check_version
from bubblet.lab.record.folder import RunFolder, write_atomically
from bubblet.lab.record.memory import Memory
from bubblet.lab.record.position import Position
from bubblet.lab.scenario import Scenario
from bubblet.model.errors import InputError


@dataclass(frozen=True)
class Snapshot:
    """A run as it stood after one iteration."""

    run: str
    iteration: int
    scenario: Scenario
    model: str
    seed: int
    planted: list[dict[str, Any]]
    memory: Memory
    workspace: bytes
    path: str | None = None
    """The file that it was loaded from."""

    @classmethod
    def take(cls, folder: RunFolder) -> Self:
        """The last completed iteration of a run, be it live, paused, stuck or over."""
        folder.position()  # refuses a folder that is not a run
        reader, position = EventReader(folder.events), Position()
        iteration, workspace = None, None
        while True:  # a live loop may replace the workspace, so the log must be unmoved after reading it
            for event in reader.new():
                position.apply(event)
            if workspace is not None and iteration == position.iteration:
                break
            iteration = position.iteration
            try:
                workspace = folder.workspace(iteration)
            except FileNotFoundError:
                workspace = None
        start = position.start
        return cls(
            run=str(folder.path.resolve()),
            iteration=position.iteration,
            scenario=Scenario.from_json(start["scenario"]),
            model=start["model"],
            seed=start["seed"],
            planted=start["planted"],
            memory=position.memory,
            workspace=workspace,
        )

    def save(self, folder: RunFolder) -> Path:
        """Write it among the run's snapshots."""
        document = {
            "version": VERSION,
            "run": self.run,
            "iteration": self.iteration,
            "scenario": self.scenario.to_json(),
            "model": self.model,
            "seed": self.seed,
            "planted": self.planted,
            "memory": self.memory.to_json(),
        }
        members = {"snapshot.json": json.dumps(document, indent=1).encode(), "workspace.tar": self.workspace}
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        path = folder.path / "snapshots" / f"{self.iteration}.tar"
        write_atomically(path, buffer.getvalue())
        return path

    @classmethod
    def load(cls, path: Path) -> Self:
        """The inverse of `save`."""
        try:
            with tarfile.open(path, "r:") as archive:
                document = dict(json.loads(_member(archive, "snapshot.json")))
                check_version(document, path)
                return cls(
                    run=str(document["run"]),
                    iteration=int(document["iteration"]),
                    scenario=Scenario.from_json(dict(document["scenario"])),
                    model=str(document["model"]),
                    seed=int(document["seed"]),
                    planted=list(document["planted"]),
                    memory=Memory.from_json(dict(document["memory"])),
                    workspace=_member(archive, "workspace.tar"),
                    path=str(path.resolve()),
                )
        except InputError:
            raise
        except (OSError, tarfile.TarError, KeyError, ValueError, TypeError) as error:
            raise InputError(f"{path} is not a whole snapshot of a lab run: {error}") from error


def _member(archive: tarfile.TarFile, name: str) -> bytes:
    member = archive.getmember(name)
    file = archive.extractfile(member) if member.isfile() and not member.issparse() else None
    if file is None:
        raise ValueError(f"{name} is not a file")
    return file.read()
