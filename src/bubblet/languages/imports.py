"""Which packages a Python source begins by importing, and whether a fork server may import them ahead."""

import os
import re
import sys
from typing import NamedTuple

from bubblet.engine.supervise.process import End
from bubblet.model import Limits
from bubblet.model.program import Program

_HEAD_BYTES = 4096
_MOST_NAMES = 16
WORTH_SECONDS = 0.02
_NAME = r"[a-zA-Z]\w*(?:\.[a-zA-Z]\w*)*"  # not __main__, nor a private module
_ITEMS = rf"{_NAME}(?: +as +\w+)?(?: *, *{_NAME}(?: +as +\w+)?)*"
# One whole line that does nothing, or only imports.
_LINE = re.compile(rf"(?a)(?:(?:from +({_NAME}) +)?import +({_ITEMS}|\*))?[ \t]*(?:#.*)?\r?\n")
_DOCSTRING = re.compile(r'(?s)(?:#[^\n]*\n|\s)*+"""(?:[^"\\]|"(?!""))*+"""')


def leading_imports(source: bytes) -> tuple[str, ...]:
    """What it imports from outside the standard library before it does anything else, as `vetting` takes it.

    A later import is left out, since the lines before it may set up something that it reads.
    """
    head, names = source[:_HEAD_BYTES].decode("latin-1") + "\n" * (len(source) <= _HEAD_BYTES), set[str]()
    position = docstring.end() if (docstring := _DOCSTRING.match(head)) else 0
    while line := _LINE.match(head, position):
        items = [item.split()[0] for item in line[2].split(",")] if line[2] else []
        names.update((f"{line[1]}:{item}".removesuffix(":*") for item in items) if line[1] else items)
        position = line.end()
    chosen = sorted(name for name in names if re.split("[.:]", name)[0] not in sys.stdlib_module_names)
    return tuple(chosen) if len(chosen) <= _MOST_NAMES else ()


class Warmth(NamedTuple):
    """Modules that have been imported in a sandbox with no effect that a fork could notice."""

    modules: tuple[str, ...]
    packages: frozenset[str]  # every top-level name that they bring in
    files: frozenset[str]  # what they look for in the working folder, such as settings
    cpu_seconds: float
    memory_bytes: int

    def suits(self, program: Program, limits: Limits) -> bool:
        """Not if a file of its own would have been imported or read, or the import could meet a limit."""
        own = {path.partition("/")[0] for path in program._files}
        seconds = min(limits.cpu_seconds, limits.effective_wall_seconds)
        ample = seconds >= 2 * self.cpu_seconds and limits.memory_bytes >= 2 * self.memory_bytes
        return ample and not (own & self.files or {name.partition(".")[0] for name in own} & self.packages)


def vetting_source() -> bytes:
    with open(f"{os.path.dirname(os.path.dirname(__file__))}/guest/vetting.py", "rb") as file:
        return file.read()


def warmth_of(end: End) -> Warmth | None:
    """What the vetting script found, if the modules are worth keeping warm. They must print nothing."""
    import json

    if end.code or end.limits_hit or end.stderr or end.stdout.count(b"\n") != 1 or end.stdout[:1] != b"{":
        return None
    facts = json.loads(end.stdout)
    if not facts["unnoticeable"] or facts["cpu_seconds"] < WORTH_SECONDS:
        return None
    packages, files = frozenset(facts["packages"]), frozenset(facts["files"])
    return Warmth(tuple(facts["modules"]), packages, files, facts["cpu_seconds"], facts["memory_bytes"])
