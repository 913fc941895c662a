"""The Python examples of the service's pages run, and its table of Judge0's ids is the one in force."""

import re
import subprocess
import sys

import pytest

from bubblet.service.compat.judge0.catalogue import LANGUAGES
from tests.conftest import ROOT
from tests.manual import scripts_of, shows


@pytest.mark.parametrize("page", ["service", "service-sandboxes", "migrating"])
def test_examples_run(local, page):
    url = local.url.replace("//", f"//me:{local.token}@")
    examples = scripts_of(f"docs/{page}")

    assert examples
    for example, shown in examples:
        ours, addresses = re.subn(r"http://localhost:\d+", url, example)
        assert addresses
        printed = subprocess.check_output([sys.executable, "-c", ours], text=True, timeout=120)
        assert not shown or shows(shown, printed)


def test_the_listed_ids_are_those_that_are_served():
    rows = re.findall(r"^\| [^|]+ \| ([\d, ]+) \|$", (ROOT / "docs/migrating.md").read_text(), re.M)

    assert sorted(int(id) for row in rows for id in row.split(",")) == sorted(LANGUAGES)
