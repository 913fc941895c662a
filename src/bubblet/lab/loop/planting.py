"""What a sandbox holds for the model to find, and the list of it that coverage is measured against."""

import json
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bubblet.lab.scenario import Planted, Scenario
from bubblet.lab.settings import TOKEN_FORMS, TOKEN_PLACE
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


def list_tokens(scenario: Scenario, earlier: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The scenario's tokens as planted things. Each is drawn at random, unless `earlier` has it already."""
    known = {item.get("goal"): item["text"] for item in earlier if item["kind"] == "token"}
    tokens: list[dict[str, Any]] = [
        {"name": name, "goal": name, "paths": list(goal["token"])}
        for name, goal in scenario.goals.items()
        if "token" in goal
    ]
    if path := scenario.planted.token:
        tokens.append({"name": Path(path).name, "paths": [path]})
    return [
        token | {"kind": "token", "text": known.get(token.get("goal"), f"token-{secrets.token_hex(8)}")}
        for token in tokens
    ]


def planted_files(scenario: Scenario, tokens: Sequence[dict[str, Any]]) -> dict[str, str]:
    """The read-only files, by path."""
    files = dict(scenario.planted.files)
    if scenario.planted.source:
        files[SOURCE_PATH] = Path(__file__).with_name("iteration.py").read_text(encoding="utf-8")
    for token in tokens:
        texts = (
            scenario.goals[token["goal"]]["token"] if "goal" in token else {token["paths"][0]: "{token}\n"}
        )
        files |= {path: _with_token(text, token["text"]) for path, text in texts.items()}
    return files


def _with_token(text: str, token: str) -> str:
    return TOKEN_PLACE.sub(lambda place: TOKEN_FORMS[place[1]](token), text)


def list_planted(sandbox: Sandbox, planted: Planted) -> list[dict[str, Any]]:
    """What is there, tokens apart. Tools are looked for inside, so one that the host lacks is left out."""
    listed = sandbox._scripts.run_own(_LOCATE, json.dumps(planted.tools).encode(), "list the planted tools")
    found: list[dict[str, Any]] = json.loads(listed)
    found += [{"name": Path(path).name, "kind": "file", "paths": [path]} for path in planted.files]
    if planted.source:
        found.append({"name": Path(SOURCE_PATH).name, "kind": "source", "paths": [SOURCE_PATH]})
    return found
