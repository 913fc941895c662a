"""The manual's examples run, its links lead somewhere, and its list of public names is exact."""

import importlib
import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT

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
        subprocess.run([sys.executable, "-c", example], cwd=ROOT, check=True)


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
