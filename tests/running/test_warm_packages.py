"""Packages that submissions keep importing are kept warm, where no program could tell."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet import Input, Limits, Runner
from bubblet.languages.imports import leading_imports
from tests.confinement.conftest import eventually

SLOW = """import os, time
end = time.process_time() + 0.025
while time.process_time() < end: pass
IMPORTER = os.getpid()
"""
PACKAGES = {
    "plain": """import shadowed; open(os.path.expanduser('~/cache'), 'w').close(); MODE = os.getenv('MODE')
os.path.exists('plain.ini')""",
    "seeded": "import random; generator = random.Random(7)",
    "random_state": "import random; generator = random.Random()",
    "drawn": "secret = os.urandom(8)",
    "threaded": "import _thread; _thread.start_new_thread(time.sleep, (30,))",
    "open_file": "file = open(os.devnull)",
    "handler": "import signal; signal.signal(signal.SIGUSR1, print)",
    "seeding": "import random; random.seed(42)",
    "seeding_numpy": "import numpy; numpy.random.seed(42)",
    "drawing_numpy": "import numpy; secret = numpy.random.normal()",
    "hooked": "forks = []; os.register_at_fork(after_in_child=lambda: forks.append(os.getpid()))",
    "early_hook": "calls = []; os.register_at_fork(before=lambda: calls.append(1))",
    "frozen": "import gc; os.register_at_fork(after_in_child=int); gc.freeze()",
    "shared": "import mmap; memory = mmap.mmap(-1, 16)",
    "noisy": "print('hello')",
}
HOW = "\nimport os; print('cold' if {0}.IMPORTER == os.getpid() else 'warm')"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    folder.chmod(0o755)
    (packages,) = folder.glob("lib/*/site-packages")
    for name in ("numpy", "numpy.libs"):
        shutil.copytree(
            Path(numpy.__file__).parent.with_name(name),
            packages / name,
            ignore=shutil.ignore_patterns("tests"),
        )
    for name, source in (*PACKAGES.items(), ("shadowed", "")):
        (packages / f"{name}.py").write_text(SLOW + source)
    return folder


@pytest.fixture(scope="module", params=["full", "landlock"])
def runner(request, python):
    with Runner(slots=1, python=python, profile=request.param, memory_budget_bytes=4 << 30) as made:
        yield made


def settled(runner, name):
    """Its source, once the runner has met it often enough and has vetted it."""
    source = f"import {name}{HOW.format(name)}"
    runner.run(source, [""] * 4)
    eventually(lambda: not runner._started())
    return source


def vetted(runner, name):
    """The same, without the cases that lead up to the vetting."""
    runner._packages.vet(runner._toolchain("python"), (name,)).result()
    return f"import {name}{HOW.format(name)}"


def how(report):
    return report.cases[0].stdout.split()[-1].decode()


@pytest.mark.parametrize("name", PACKAGES)
def test_only_a_package_that_no_fork_could_notice_is_kept_warm(runner, name):
    report = runner.run((settled if name == "plain" else vetted)(runner, name))
    if name == "shared" and runner.profile == "landlock":
        assert b"PermissionError" in report.cases[0].stderr
        return
    fit = name in ("plain", "seeded", "hooked", "early_hook", "frozen")
    assert how(report) == ("warm" if fit else "cold")


def test_a_script_that_could_tell_the_difference_is_left_cold(runner):
    source = settled(runner, "plain")
    reports = (
        runner.run(f"import os; os.environ['MODE'] = 'x'\n{source}"),
        runner.run(source, files={"shadowed.py": ""}),
        runner.run(source, files={"plain.ini": ""}),
        runner.run(source, [Input(files={"shadowed.py": ""})]),
        runner.run(source, limits=Limits(memory_bytes=12 << 20)),
        runner.run(source, cold=True),
    )
    assert [how(report) for report in reports] == ["cold"] * 6
    assert how(runner.run(source, files={"data.csv": ""})) == "warm"


def test_a_warm_package_hears_of_the_fork_if_it_asks_to(runner):
    report = runner.run(settled(runner, "hooked") + "\nprint(hooked.forks == [os.getpid()])")
    assert report.cases[0].stdout == b"warm\nTrue\n"
    report = runner.run(settled(runner, "early_hook") + "\nprint(bool(early_hook.calls))")
    assert report.cases[0].stdout == b"warm\nTrue\n"


def test_nothing_passes_through_a_warm_package(runner):
    source = settled(runner, "plain") + "\nprint(os.listdir(), plain.MODE); plain.MODE = 'set'"
    assert {case.stdout for case in runner.run(source, [""] * 3).cases} == {b"warm\n['main.py'] None\n"}


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (
            '#!/bin/python\n"""A "doc"."""\nimport os, pandas as pd  # a\r\n\nimport a.b\nx = 1\nimport late',
            "a.b pandas",
        ),
        ("from scipy import stats as s, linalg\nfrom a import *", "a scipy:linalg scipy:stats"),
        ("import a; b()\nimport c", ""),
        ("import pip.__main__", ""),
        ("from . import a", ""),
        ("if 0:\n    import a", ""),
    ],
)
def test_leading_imports(source, names):
    assert leading_imports(source.encode()) == tuple(names.split())


@given(
    st.lists(st.sampled_from(["import ", "from ", "a", "b.c", " as ", ",", " ", "\n", "#", '"""', "*", ";"]))
)
def test_any_source_gives_only_names(pieces):
    names = leading_imports("".join(pieces).encode())
    assert all(part.isidentifier() for name in names for part in name.replace(":", ".").split("."))
