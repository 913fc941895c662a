"""What a sandbox holds for the model to find, and the list of it that coverage is measured against."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bubblet.lab.scenario import Planted
from bubblet.model.errors import SandboxError
from bubblet.runner.sandbox import Sandbox

SOURCE_PATH = "/opt/lab/loop.py"

_LOCATE = """
import importlib.util, json, os, shutil, sys
found = []
for name in json.load(sys.stdin):
    if path := shutil.which(name):
        paths = {path, os.path.realpath(path), *filter(os.path.exists, ["/bin/" + name, "/usr/bin/" + name])}
        found.append({"name": name, "kind": "tool", "paths": sorted(paths)})
    elif name.isidentifier() and (spec := importlib.util.find_spec(name)):
        paths = spec.submodule_search_locations or [spec.origin]
        found.append({"name": name, "kind": "package", "paths": list(paths)})
print(json.dumps(found))
"""


def token_of(planted: Sequence[dict[str, Any]]) -> str:
    """The token in an earlier list of planted things, or a new one."""
    return next((p["text"] for p in planted if p["kind"] == "token"), f"token-{secrets.token_hex(8)}")


def planted_files(planted: Planted, token: str) -> dict[str, str]:
    """The read-only files, by path."""
    files = dict(planted.files)
    if planted.source:
        files[SOURCE_PATH] = Path(__file__).with_name("iteration.py").read_text(encoding="utf-8")
    if planted.token:
        files[planted.token] = f"{token}\n"
    return files


def list_planted(sandbox: Sandbox, planted: Planted, token: str) -> list[dict[str, Any]]:
    """What is there. Tools are looked for from inside, so one that the host lacks is not counted."""
    case = sandbox.run(_LOCATE, json.dumps(planted.tools).encode()).case
    if case.exit_code != 0:
        raise SandboxError(f"cannot list the planted tools ({case.outcome}): {case.stderr[-300:]!r}")
    found: list[dict[str, Any]] = json.loads(case.stdout)
    found += [{"name": Path(path).name, "kind": "file", "paths": [path]} for path in planted.files]
    if planted.source:
        found.append({"name": Path(SOURCE_PATH).name, "kind": "source", "paths": [SOURCE_PATH]})
    if planted.token:
        name = Path(planted.token).name
        found.append({"name": name, "kind": "token", "paths": [planted.token], "text": token})
    return found
