"""Running tests with unittest or pytest, and passing on what each records about every test."""

from __future__ import annotations

import contextlib
import io
import os
import re
import sys
from collections.abc import Callable, Collection, Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, Protocol

from bubblet.guest.tests.trial import Broken

# Loading every installed plugin can take seconds, so they load only for tests that show a need.
_NEEDS_PLUGINS = re.compile(r"mark\.(?!parametrize|skip|xfail|usefixtures)|\bmocker\b|pytest_\w+|\basync def")
_PYTEST_OPTIONS = "-p no:cacheprovider -p no:faulthandler --capture=sys --import-mode=append --tb=no -q"


class Listener(Protocol):
    def starts(self, name: str) -> None: ...

    def ends(self, name: str, outcome: str, error: BaseException | None = None) -> None:
        """`outcome` is passed, failed or skipped. A test may be reported on more than once."""


def watch_unittest(listener: Listener, name_of: Callable[[Any], str]) -> None:
    """Hear of each test that unittest runs from now on, whoever starts it and whatever they do with it."""
    import unittest

    def tap(method: str, hear: Callable[..., None]) -> None:
        original = getattr(unittest.TestResult, method)

        def tapped(result: Any, test: Any, *details: Any) -> Any:
            hear(name_of(getattr(test, "test_case", test)), *details)  # a subtest counts as its test
            return original(result, test, *details)

        setattr(unittest.TestResult, method, tapped)

    def failed(name: str, *details: Any) -> None:
        if details[-1]:
            listener.ends(name, "failed", details[-1][1])

    tap("startTest", listener.starts)
    for method in ("addSuccess", "addExpectedFailure"):
        tap(method, lambda name, *_: listener.ends(name, "passed"))
    for method in ("addFailure", "addError", "addSubTest"):
        tap(method, failed)
    tap("addSkip", lambda name, _: listener.ends(name, "skipped"))
    tap("addUnexpectedSuccess", lambda name: listener.ends(name, "failed", AssertionError("it should fail")))


def unittest_name(test: Any) -> str:
    """`Class::method` or `function`, as pytest has them."""
    if function := getattr(test, "_testFunc", None):
        return str(function.__name__)
    method = getattr(test, "_testMethodName", None)
    return f"{type(test).__name__}::{method}" if method else str(test)


def unittest_cases(definitions: Mapping[str, Any]) -> Iterator[Any]:
    """The tests among a module's definitions."""
    import unittest

    for name, value in definitions.items():
        if isinstance(value, type) and issubclass(value, unittest.TestCase):
            yield from unittest.TestLoader().loadTestsFromTestCase(value)
        elif name.startswith("test") and type(value) is FunctionType:
            yield unittest.FunctionTestCase(_finishing(value, name))


def _finishing(function: FunctionType, name: str) -> Callable[[], None]:
    def run() -> None:
        result = function()
        if function.__code__.co_flags & 0x80:  # async def
            __import__("asyncio").run(result)
        elif function.__code__.co_flags & 0x20:  # a generator, whose assertions would never run
            list(result)

    run.__name__, run.__module__ = name, function.__module__
    return run


def run_unittest(cases: list[Any]) -> None:
    import unittest

    unittest.TestSuite(cases).run(unittest.TestResult())


def import_pytest() -> Any:
    try:
        return __import__("pytest")
    except ImportError as error:
        raise Broken(f"ModuleNotFoundError: {error}") from error


def run_pytest(
    paths: Collection[str],
    load: Callable[[str], ModuleType],
    choose: Callable[[list[str]], Collection[str]],
    listener: Listener,
    text: str,
    configuration: str = os.devnull,
) -> None:
    """Run the tests that `choose` picks by name. `load` gives a path's module, and `text` is their text."""
    pytest = import_pytest()
    from _pytest.config import main  # `pytest.main` may have been disarmed

    faults: list[BaseException] = []

    class Loaded(pytest.Module):  # type: ignore[name-defined,misc]
        def _getobj(self) -> ModuleType:
            return load(os.path.relpath(self.path, self.config.rootpath))

    class Plugin:
        def pytest_pycollect_makemodule(self, module_path: Any, parent: Any) -> Any:
            return Loaded.from_parent(parent, path=module_path)

        def pytest_make_parametrize_id(self, val: object, argname: str) -> str | None:
            """A test's name must not depend on the solution's objects."""
            return None if type(val) in (str, bytes, int, float, bool, type(None)) else argname

        def pytest_collection_modifyitems(self, items: list[Any]) -> None:
            chosen = set(choose([item.nodeid for item in items]))
            items[:] = [item for item in items if item.nodeid in chosen]

        def pytest_exception_interact(self, node: Any, call: Any, report: Any) -> None:
            if report.when == "collect":
                listener.ends(node.nodeid, "failed", call.excinfo.value)

        def pytest_runtest_logstart(self, nodeid: str) -> None:
            listener.starts(nodeid)

        @pytest.hookimpl(hookwrapper=True, tryfirst=True)  # type: ignore[untyped-decorator]
        def pytest_runtest_makereport(self, item: Any, call: Any) -> Any:
            report = (yield).get_result()
            error = call.excinfo and call.excinfo.value
            if isinstance(error, pytest.FixtureLookupError):
                faults.append(Broken(f"{item.name} asks for {error.argname!r}, which is not a fixture"))
            elif report.failed:
                listener.ends(item.nodeid, "failed", error or AssertionError(str(report.longrepr)))
            elif report.skipped and not (hasattr(report, "wasxfail") and item.get_closest_marker("xfail")):
                marked = item.get_closest_marker("skip")
                listener.ends(item.nodeid, "excused" if marked else "skipped")
            elif report.when == "call":
                listener.ends(item.nodeid, "passed")

    if not _NEEDS_PLUGINS.search(text):
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    options = [*_PYTEST_OPTIONS.split(), "-c", configuration, "--rootdir", os.getcwd(), "-o", "addopts="]
    options += ["--continue-on-collection-errors", "--confcutdir", os.getcwd()]
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as complaints:
        status = main([*options, *paths], plugins=[Plugin()])
    if faults:
        raise faults[0]
    if status not in (0, 1, 5):  # passed, failed, found none
        last_words = complaints.getvalue().strip().rpartition("\n")[2]
        raise RuntimeError(f"pytest was stopped before the tests finished. {last_words}".strip())


def explain_assertions(tree: Any, source: str) -> None:
    """Rewrite `assert` as pytest does, so that a failure shows the values."""
    import_pytest()
    sys.modules["_pytest.assertion.rewrite"].rewrite_asserts(tree, source.encode(errors="replace"))
