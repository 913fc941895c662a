"""The manual's examples run, its links lead somewhere, and its list of public names is exact."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT, need, need_profile
from tests.manual import commands_of, shows

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize(
    "name",
    [
        "README",
        *(
            f"docs/{n}"
            for n in ("api", "audit", "compatibility", "grading", "languages", "eval", "tests", "reward")
        ),
    ],
)
def test_python_examples_run(name):
    blocks = re.findall(r"^(`{3,})python\n(.*?)^\1$", (ROOT / f"{name}.md").read_text(), re.M | re.S)
    examples = [code for _, code in blocks if "from trl" not in code]

    assert examples
    for example in examples:
        if "loopback" in example:
            need_profile("namespaces")
        if 'language="c"' in example:
            need(shutil.which("gcc"), "gcc")
        subprocess.run([sys.executable, "-c", example], cwd=ROOT, check=True)


@pytest.mark.parametrize(
    "name", ["README", *(f"docs/{n}" for n in ("api", "audit", "contests", "eval", "grading", "languages"))]
)
def test_commands_print_what_the_page_shows(name, runner, tmp_path):
    if runner.profile != "full":
        pytest.skip("the pages show the full profile")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    folder, environment = tmp_path, os.environ | {"PATH": path, "COLUMNS": "250"}

    for command, shown in commands_of(name):
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, input=b"", capture_output=True
        )
        assert done.returncode in (0, 1) and shows(shown, done.stdout.decode()), done


@pytest.mark.parametrize(
    ("shown", "matches"),
    [("a  0.5 s 3\nb", True), ("...\nb", True), ("a 0.5 s 4\nb", False), ("a", False), ("b ... a", False)],
)
def test_only_times_sizes_and_spacing_may_differ(shown, matches):
    assert shows(shown, "a 0.012 s 3\n\nb\n") == matches


def public_names():
    """The manual's table, as pairs of module and name."""
    section = (ROOT / "docs/api.md").read_text().partition("## Public names")[2]
    rows = (re.findall(r"`([\w.]+)`", line) for line in section.splitlines() if line.startswith("|"))
    return {(row[0], name) for row in rows for name in row[1:]}


def test_the_public_names_are_exactly_those_listed():
    modules = map(importlib.import_module, ["bubblet", "bubblet.audit", "bubblet.grading", "bubblet.reward"])
    exported = {(m.__name__, name) for m in modules for name in m.__all__ if getattr(m, name)}

    assert exported == public_names()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_import_only_public_names(page):
    for module, names in re.findall(r"^from (bubblet\S*) import (.*)", page.read_text(), re.MULTILINE):
        assert {(module, name) for name in names.split(", ")} <= public_names()
