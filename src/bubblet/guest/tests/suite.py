"""The programs that run files of tests against files of a solution, and report on each test."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Callable, Collection
from json import dumps
from types import ModuleType
from typing import Any, NoReturn

from bubblet.guest.tests.bridge import OpenChannel, OpenHandle, serve
from bubblet.guest.tests.guard import Guard, guarded
from bubblet.guest.tests.reading import Reading, excused, is_test, need_pytest, why_unfit
from bubblet.guest.tests.runners import (
    explain_assertions,
    run_pytest,
    run_unittest,
    unittest_cases,
    unittest_name,
    watch_unittest,
)
from bubblet.guest.tests.sharing import classes_of, members_of, reuses_values, why_shared
from bubblet.guest.tests.trial import (
    NOT_PYTHON,
    Trial,
    compiled,
    describe,
    take_input,
    verdict_of,
)

_CONFIGURATIONS = ("pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def _enter(paths: Collection[str]) -> None:
    """Go to the files' folder. It comes last on the path, so that none of them stands in for a library."""
    with contextlib.suppress(FileNotFoundError):  # there are no files
        os.chdir("work")
    folders = dict.fromkeys(["", *map(os.path.dirname, paths), "src"])
    sys.path[:] = [*sys.path[1:], *map(os.path.abspath, folders)]


class _Suite:
    """`paths` hold tests. `given` are all the files that came with them."""

    def __init__(self, trial: Trial, paths: list[str], given: list[str]) -> None:
        self.trial, self._paths, self._given = trial, paths, given
        self.current = ""
        self.check: Callable[[], None] = lambda: None
        self.rewrite: Callable[[Any], Any] = lambda tree: tree
        self._texts, self._trees, self._readings = {}, {}, {}
        for path in (path for path in given if path.endswith(".py")):
            try:
                with open(path, "rb") as file:
                    self._texts[path] = importlib.util.decode_source(file.read())
                self._trees[path] = compiled(self._texts[path], path, ast.PyCF_ONLY_AST)
            except NOT_PYTHON as error:
                trial.end("broken", f"{path}: {describe(error)}")
            self._readings[path] = Reading(self._trees[path].body)
        imported = {
            part for r in self._readings.values() for o in r.imports.values() for part in o.split(".")
        }
        self._helpers = [
            statement
            for path, reading in self._readings.items()
            if path not in paths and os.path.basename(path)[:-3] in ("conftest", *imported)
            for statement in reading.statements
        ]
        self.whole = Reading(
            [*self._helpers, *(s for path in paths for s in self._readings[path].statements)]
        )
        self.whole.resolve_scopes(*self._texts.values())
        self._theirs = {part.removesuffix(".py") for path in given for part in path.split("/")}
        self.libraries = {origin.partition(".")[0] for origin in self.whole.imports.values()} - {""}
        self.own = {name for name in self.libraries - self._theirs if not _is_installed(name)}
        self.libraries -= self.own | self._theirs

    def refuse_if_unfit(self) -> None:
        for path in self._paths:
            reading = self._readings[path]
            if any(map(is_test, reading.statements)) and (fault := why_unfit(reading, self._helpers)):
                self.trial.end("broken", f"{path}: {fault}")

    def why_shared(self, name: str) -> str | None:
        """As for the whole file, but without its other tests."""
        path, *_, function = name.partition("[")[0].split("::")

        def pruned(statements: list[Any]) -> list[Any]:
            kept = [s for s in statements if type(s) is ast.ClassDef or not is_test(s) or s.name == function]
            return [
                p for s in kept for p in ([*s.bases, *pruned(s.body)] if type(s) is ast.ClassDef else [s])
            ]

        reading = Reading([*self._helpers, *pruned(self._readings[path].statements)])
        reading.lacking -= self.whole.bound
        for name in [n for n, origin in reading.imports.items() if origin.partition(".")[0] in self._theirs]:
            del reading.imports[name]
        return why_shared(reading, self.own)

    def is_excused(self, name: str) -> bool:
        path, *parts = name.partition("[")[0].split("::")
        return path in self._readings and not excused(self._readings[path]).isdisjoint(parts)

    def starts(self, name: str) -> None:
        self.current = name
        self.trial.say("starts", name)

    def ends(self, name: str, outcome: str, error: BaseException | None = None) -> None:
        self.check()
        verdict, detail = "accepted", ""
        if error is not None:
            path = name.partition("::")[0]
            cause = error.__cause__ if type(error).__name__ == "CollectError" and error.__cause__ else error
            verdict, detail = verdict_of(cause, path, self._texts.get(path, ""))
            verdict = "compile_error" if isinstance(cause, SyntaxError) else verdict
        elif outcome != "passed":
            verdict, detail = "wrong_answer", "the test was skipped"
        self.trial.say("test", dumps([name, verdict, detail]))

    def run(self, choose: Callable[[list[str]], Collection[str]]) -> NoReturn:
        try:
            plain = any(is_test(s) and type(s) is not ast.ClassDef for s in self.whole.statements)
            if need_pytest(self.whole) or (plain and _is_installed("pytest")):
                self._run_pytest(choose)
            else:
                self._run_unittest(choose)
        except BaseException as error:
            self.trial.end(*verdict_of(error))
        self.trial.end("finished")

    def _run_pytest(self, choose: Callable[[list[str]], Collection[str]]) -> None:
        for path in self._paths:
            explain_assertions(self._trees[path], self._texts[path])
        configuration = next((name for name in _CONFIGURATIONS if name in self._given), os.devnull)
        run_pytest(self._paths, self._load, choose, self, "".join(self._texts.values()), configuration)

    def _run_unittest(self, choose: Callable[[list[str]], Collection[str]]) -> None:
        cases = {}
        for path in self._paths:
            try:
                found = list(unittest_cases(vars(self._load(path))))
            except BaseException as error:
                self.ends(path, "failed", error)
            else:
                cases.update({f"{path}::{unittest_name(case)}": case for case in found})
        names = {id(case): name for name, case in cases.items()}
        watch_unittest(self, lambda case: names.get(id(case), str(case)))
        chosen = set(choose(list(cases)))
        run_unittest([case for name, case in cases.items() if name in chosen])

    def _load(self, path: str) -> ModuleType:
        module = ModuleType(path[:-3].replace("/", "."))
        vars(module).update(__file__=os.path.abspath(path), __package__=module.__name__.rpartition(".")[0])
        sys.modules[module.__name__] = module
        exec(compiled(self.rewrite(self._trees[path]), path), vars(module))
        return module


def _is_installed(name: str) -> bool:
    libraries = [path for path in sys.path if not (path + "/").startswith(os.getcwd() + "/")]
    return name in sys.stdlib_module_names or bool(importlib.machinery.PathFinder.find_spec(name, libraries))


class _StandIns:
    """Finds, for each of the solution's modules, one that `fill` gives its contents."""

    def __init__(self, names: Collection[str], fill: Callable[[ModuleType], None]) -> None:
        self._names, self.exec_module = names, fill
        sys.meta_path.append(self)

    def find_spec(self, name: str, *_: object) -> Any:
        if name.partition(".")[0] in self._names:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: object) -> None:
        return None


def list_suite() -> NoReturn:
    """Name the tests with no solution at hand, so that none has a say in which there are."""
    from unittest import mock

    token, paths, given = take_input()
    _enter(paths)
    suite = _Suite(Trial(token), paths, given)
    suite.refuse_if_unfit()

    def anything(name: str) -> Any:
        if name.startswith(("__", "pytest")):
            raise AttributeError(name)
        return mock.MagicMock(name=name)

    def choose(names: list[str]) -> list[str]:
        suite.trial.say("found", dumps([name for name in names if not suite.is_excused(name)]))
        return []

    _StandIns(suite.own, lambda module: vars(module).update(__getattr__=anything))
    suite.run(choose)


def serve_files() -> NoReturn:
    """Import the solution's modules when the tests ask, and answer for them."""
    (paths,) = take_input()
    _enter(paths)

    def load(name: str) -> list[Any]:
        module = importlib.import_module(name)
        return [module, list(vars(module))]

    serve(load=load)


def run_suite_separate() -> NoReturn:
    """Run those of the selected tests that can do without the solution's process, and name the others."""
    token, paths, given, selected, cpu_seconds = take_input()
    _enter(paths)
    trial = Trial(token)
    suite = _Suite(trial, paths, given)
    shared = [name for name in selected if suite.why_shared(name)]
    trial.say("shares", dumps(shared))
    if len(shared) == len(selected):
        trial.end("finished")
    channel = OpenChannel(
        lambda reason: trial.end("gone", f"the solution {reason}"),
        lambda reason: trial.end("shared", reason),
        cpu_seconds,
    )
    channel.members = members_of(suite.whole)
    channel.tracks = reuses_values(suite.whole, suite.own)
    if "seed" in suite.whole.attributes | suite.whole.read:
        channel.follow_seeds(suite.whole.uses("numpy"))
    classes = classes_of(suite.whole, suite.own)

    class Remote(ModuleType):
        def __getattr__(self, name: str) -> Any:
            if name.startswith(("__", "pytest")):
                raise AttributeError(name)
            value = channel.ask("getattr", vars(self)["@handle"], name)
            if name in classes and type(value) is OpenHandle:
                channel.classes.add(id(value))
            return value

        def __setattr__(self, name: str, value: Any) -> None:
            if name.startswith("__") or isinstance(value, Remote):
                vars(self)[name] = value
            else:
                channel.ask("setattr", vars(self)["@handle"], name, value)

    def fill(module: ModuleType) -> None:
        handle, offered = channel.ask("load", module.__name__)
        vars(module).update({"@handle": handle, "__all__": sorted(suite.whole.lacking.intersection(offered))})
        module.__class__ = Remote

    _StandIns(suite.own, fill)
    suite.run(lambda _: set(selected) - set(shared))


def run_suite_inline() -> NoReturn:
    """Run the selected tests in the solution's process, under guard."""
    token, paths, given, selected = take_input()
    _enter(paths)
    trial = Trial(token)
    del token
    suite = _Suite(trial, paths, given)
    found = (os.path.relpath(f"{folder}/{name}") for folder, _, names in os.walk(".") for name in names)
    sources = [path for path in found if path.endswith(".py") and path not in given]
    guard = Guard(sources, paths, lambda reason: trial.end("wrong_answer", reason))
    for name in suite.libraries:
        with contextlib.suppress(Exception):  # the tests will meet the same error
            importlib.import_module(name)
    for path in sources:
        with contextlib.suppress(*NOT_PYTHON), open(path, "rb") as file:
            guard.screen(compiled(file.read(), path))
    guard.watch(suite.libraries | suite.whole.read | suite.whole.attributes)
    suite.check, suite.rewrite = guard.check, guarded
    suite.run(lambda _: selected)
