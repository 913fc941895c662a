"""Finding the programs and Python packages that a Sandbox is asked to offer."""

import glob
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from bubblet.languages.builtin import BUILT_IN, Language
from bubblet.languages.toolchains import installation

_FOLDERS = ("/usr/include", "/usr/libexec")


class Tools(NamedTuple):
    """The tools that this host has, with the paths and the address space that they need."""

    names: tuple[str, ...]
    paths: Mapping[str, str]
    reserved_bytes: int


def find_tools(names: Sequence[str], sites: Iterable[str]) -> Tools:
    found, paths, reserved_bytes = list[str](), dict[str, str](), 0
    for name in names:
        if "/" in name:
            continue  # a name, never a path: a scenario must not choose what of the host is shown
        if program := shutil.which(name, path="/usr/bin:/bin"):
            folders = [*_FOLDERS, f"/usr/share/{glob.escape(name)}*"]
            if language := _language_of(name):
                folders += language.folders
                reserved_bytes = max(reserved_bytes, language.reserved_bytes)
            paths |= installation(program, folders, f"the tool {name}")
        if program or any(
            os.path.exists(f"{site}/{name}{end}") for site in sites for end in ("/__init__.py", ".py")
        ):
            found.append(name)
    return Tools(tuple(found), paths, reserved_bytes)


def _language_of(program: str) -> Language | None:
    """The language whose compiler or runtime this is. One that `needs` a compiler starts it from a shell."""
    for language in BUILT_IN:
        if program in (*(language.needs or language.compile[:1]), language.run[0]):
            return language
    return None
