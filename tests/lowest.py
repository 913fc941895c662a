"""`python -m tests.lowest` prints pip constraints that hold each dependency at its lower bound."""

import re
import tomllib
from pathlib import Path

_FOR_DEVELOPERS = ("test", "lint", "bench")


def lower_bounds():
    """Each package that users install, with its lowest allowed version or None."""
    project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
    extras = [
        needs for name, needs in project["optional-dependencies"].items() if name not in _FOR_DEVELOPERS
    ]
    pattern = re.compile(r"([\w.-]+)(?:\[.*\])?(?:>=([\w.]+))?")
    found = (pattern.match(need).groups() for needs in (project["dependencies"], *extras) for need in needs)
    return {name: version for name, version in found if name != project["name"]}


if __name__ == "__main__":
    for name, version in lower_bounds().items():
        print(f"{name}=={version}")
