"""Reading the commands in a page of the manual, and comparing their output with what it shows."""

import re

from tests.conftest import ROOT


def commands_of(page):
    """Each command in the page's `console` blocks, with the output that follows it."""
    blocks = re.findall(r"^```console\n(.*?)^```$", (ROOT / f"{page}.md").read_text(), re.M | re.S)
    commands = [step.split("\n", 1) for block in blocks for step in re.split(r"(?m)^\$ ", block)[1:]]
    assert commands
    return commands


def scripts_of(page):
    """Each of the page's `python` blocks, with the `text` block that shows its output, or else nothing."""
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?"
    return re.findall(pattern, (ROOT / f"{page}.md").read_text(), re.M | re.S)


def shows(shown, printed):
    """Whether that is the output, apart from times, sizes and spacing. `...` stands for anything."""
    parts = (re.escape(_steady(part)) for part in shown.split("..."))
    return bool(re.fullmatch(".*".join(parts), _steady(printed)))


def _steady(text):
    return " ".join(re.sub(r"\d+\.\d+ s\b|[\d.]+ [KMGT]iB", "N", text).split())
