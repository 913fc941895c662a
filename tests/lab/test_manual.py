"""The lab's first example prints what its page shows."""

import shlex

import pytest

from tests.conftest import ROOT
from tests.manual import commands_of, shows


@pytest.mark.needs("namespaces")
def test_the_first_run(bubblet, tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)

    for command, shown in commands_of("docs/lab"):
        printed = bubblet(*shlex.split(command)[1:]).stdout
        assert shows(shown, printed), printed
