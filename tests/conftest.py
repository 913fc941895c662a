"""Fixtures for the whole suite."""

import functools
import gc
import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

ROOT = Path(__file__).parent.parent
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def pytest_addoption(parser):
    parser.addoption(
        "--python", default=sys.executable, help="the interpreter of the shared runner's programs"
    )


def pytest_configure():
    """Make the tests independent of how pytest was started."""
    gc.disable()  # until the tests are imported
    _forget_inherited_signals()
    # The tests start bubblet hundreds of times. An installed copy has its bytecode, and so should this one.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    os.environ.setdefault(
        "OPENBLAS_NUM_THREADS", "1"
    )  # its idle threads spin, and the workers need the cores


def pytest_collection_finish():
    importlib.import_module("tests.toolchains")
    gc.freeze()  # or every full collection would search all the libraries that the tests have imported
    gc.set_threshold(10_000)  # and those that they import later
    gc.enable()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_node_collection_finished():
    gc.enable()  # in the process that collects nothing itself


def _forget_inherited_signals():
    """A shell's `&` and `nohup` ignore some signals, and every process that a test starts would inherit that.

    A handler is not inherited. So one that does nothing keeps pytest itself as deaf as it was asked to be.
    """
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Python's own doing
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def need(available, what):
    """Skip a test for want of something, except in CI, which must have everything."""
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_profile(name):
    need(not (lack := _lack_of(name)), f"the {name} profile: {lack}")


@functools.cache
def _lack_of(profile):
    from bubblet import HostError, Runner

    try:
        Runner(slots=1, profile=profile).close()
    except HostError as error:
        return str(error).rpartition(f"{profile}: ")[2]
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A test needs each profile that its `needs` mark names, or that one of its parameters does."""
    from bubblet.engine.policy.profiles import PROFILES

    named = [name for mark in item.iter_markers("needs") for name in mark.args]
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    for name in (*named, *(each for each in parameters if isinstance(each, str) and each in PROFILES)):
        need_profile(name)


def java_version():
    need(shutil.which("java"), "java")
    said = subprocess.run(["java", "-version"], capture_output=True, text=True, check=True).stderr
    return int(re.search(r'version "(?:1\.)?(\d+)', said)[1])


def need_language(runner, name):
    """As `need`, but the toolchains that are too large for CI are left to `make test-languages`."""
    if name in ("haskell", "kotlin", "ocaml", "pascal") and not os.environ.get(
        "BUBBLET_TEST_LARGE_LANGUAGES"
    ):
        pytest.skip("its toolchain is large; run make test-languages")
    need(runner.languages()[name] is None, name)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="module")
def browser():
    """Chromium's headless shell, which takes half the time, or else Chromium."""
    from playwright.sync_api import sync_playwright

    need(program := shutil.which("chromium-headless-shell") or shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture(scope="session")
def python(request):
    """The interpreter that runs the Python programs given to `runner`."""
    return os.path.abspath(request.config.getoption("python"))


@pytest.fixture(scope="session")
def runner(python):
    from bubblet.runner import Runner

    with Runner(slots=2, python=None if python == sys.executable else python) as shared:
        yield shared


@pytest.fixture(scope="session")
def cli():
    """Run `bubblet ARGUMENTS` as a process, and return it finished, with text streams."""

    def run(*arguments, input="", **options):
        command = [sys.executable, "-m", "bubblet", *map(str, arguments)]
        return subprocess.run(command, input=input, capture_output=True, text=True, **options)

    return run
