"""The three programs that run one text of tests: the solution's side, the tests' side, and both in one."""

from __future__ import annotations

import ast
import builtins
import contextlib
import marshal
import os
import sys
from types import CodeType, ModuleType
from typing import Any, NoReturn

from bubblet.guest.tests.bridge import OpenChannel, OpenHandle, performer, serve, strict_channel
from bubblet.guest.tests.channel import Channel, Handle
from bubblet.guest.tests.guard import Guard, guarded
from bubblet.guest.tests.reading import Reading, why_unfit
from bubblet.guest.tests.runners import explain_assertions
from bubblet.guest.tests.script import Script, plan, run
from bubblet.guest.tests.sharing import PURE_MODULES, classes_of, members_of, reuses_values, why_shared
from bubblet.guest.tests.trial import (
    NOT_PYTHON,
    SETUP,
    SOLUTION,
    TESTS,
    Broken,
    Trial,
    compiled,
    describe,
    names_in,
    silence,
    take_input,
    verdict_of,
)


class _Tests:
    """The tests, read and compiled. The solution has not run yet, so a failure here is the caller's.

    The setup runs in `helpers`. With `may_share`, tests that need the solution's process say so and end.
    """

    def __init__(
        self,
        trial: Trial,
        text: str,
        setup: str,
        entry_points: list[str] | None,
        helpers: dict[str, Any],
        may_share: bool = False,
    ) -> None:
        try:
            setup_tree = compiled(setup, SETUP, ast.PyCF_ONLY_AST)
            self.tree = compiled(text, TESTS, ast.PyCF_ONLY_AST)
            self.reading = Reading(self.tree.body)
            if fault := why_unfit(self.reading, setup_tree.body):
                raise Broken(fault)
            if may_share and (reason := why_shared(self.reading, setup=_imports(setup_tree))):
                trial.end("shared", reason)
            self.setup = compiled(setup_tree, SETUP)
            exec(self.setup, helpers)
            for name in {origin.partition(".")[0] for origin in _imports(self.tree)} - {"solution"}:
                if name not in sys.modules and not __import__("importlib.util").util.find_spec(name):
                    raise Broken(f"ModuleNotFoundError: No module named {name!r}")
            self.script = plan(text, compiled(self.tree, TESTS), self.reading)
            if self.script.runner == "pytest":
                explain_assertions(self.tree, text)
                self.script = self.script._replace(code=compiled(self.tree, TESTS))
        except Broken as error:
            trial.end("broken", str(error))
        except Exception as error:
            trial.end("broken", describe(error))
        self.reading.lacking -= helpers.keys() - set(entry_points or ())
        self.entry_points = entry_points
        # Tests may count on the solution's `import math`. They get the real one, never a stand-in.
        modules = (self.reading.lacking & sys.stdlib_module_names).difference(entry_points or ())
        self.modules = {name for name in modules if f"{name}." in text}

    def import_modules(self) -> dict[str, Any]:
        found = {}
        for name in self.modules:
            with contextlib.suppress(ImportError):
                found[name] = __import__(name)
        return found

    def wanted(self, offered: set[str]) -> list[str]:
        """The names to take from the solution. One that shadows a builtin only if they lack no other."""
        if self.entry_points is not None:
            return self.entry_points
        lacking = self.reading.lacking - self.modules
        if not lacking and not self.reading.uses("solution"):
            lacking = self.reading.read - self.reading.bound - self.modules
        return sorted(lacking & offered)


def _imports(tree: ast.Module) -> list[str]:
    """The origins of what a module imports whatever happens."""
    statements = [node for node in tree.body if type(node) in (ast.Import, ast.ImportFrom)]
    return list(Reading(statements).imports.values()) if statements else []


def serve_solution() -> NoReturn:
    """Load the solution when the tests ask, and answer for it."""
    (source,) = take_input()
    namespace = vars(sys.modules["__main__"])
    loaded: list[CodeType] = []

    def load() -> list[Any] | str:
        try:
            loaded.append(compiled(source, SOLUTION))
        except NOT_PYTHON as error:
            return describe(error)
        _run_as_import(loaded[0], namespace)
        modules = {name: value.__name__ for name, value in namespace.items() if isinstance(value, ModuleType)}
        return [[name for name in namespace if name not in modules], modules, list(names_in(loaded[0]))]

    def lend(name: str, value: Any, origin: str | None = None) -> None:
        namespace[name] = __import__("pkgutil").resolve_name(origin) if origin else value

    def confirm(packed: bytes) -> bool:
        """The tests have passed, so they may be shown. Run them again as a plain harness would."""
        fields, setup, entry_points = marshal.loads(packed)
        silence(1, 2)
        module = sys.modules["__main__"] = ModuleType("__main__")
        helpers: dict[str, Any] = {"__name__": "__main__"}
        exec(setup, helpers)
        _run_as_import(loaded[0], vars(module))
        _add_helpers(vars(module), helpers, entry_points)
        return run(Script(*fields), module)[0] == "accepted"

    serve(load=load, lookup=namespace.__getitem__, lend=lend, confirm=confirm)


def run_separate() -> NoReturn:
    """Run the tests against a solution in the other sandbox.

    With `cpu_seconds` the mode is auto: tests that need one process say so, and a pass is then confirmed.
    """
    token, text, setup, entry_points, cpu_seconds = take_input()
    trial = Trial(token)
    module = sys.modules["__main__"]
    tests = _Tests(trial, text, setup, entry_points, vars(module), bool(cpu_seconds))

    def hang_up(reason: str) -> NoReturn:
        trial.end("gone", f"the solution {reason}")

    def share(reason: str) -> NoReturn:
        trial.end("shared", reason)

    channel = OpenChannel(hang_up, share, cpu_seconds) if cpu_seconds else strict_channel(hang_up)
    try:
        taken = _connect(trial, tests, channel, vars(module))
    except Exception as error:
        trial.end(*verdict_of(error))
    # A constant of the solution's could steer the tests. Its functions cannot, so long as they are not used.
    idle_at = channel.asked if all(isinstance(vars(module)[name], Handle) for name in taken) else None
    result, detail = run(tests.script, module)
    if result == "accepted" and not taken:
        trial.end("runtime_error", "the tests used nothing that the solution defines")
    if result == "accepted" and channel.asked == idle_at and ast.Assert not in map(type, tests.tree.body):
        trial.end("broken", "they ended without trying the solution, so any solution would pass")
    if result == "accepted" and cpu_seconds:
        trial.say("separated")
        with contextlib.suppress(Exception):
            if (
                channel.ask("confirm", marshal.dumps((tuple(tests.script), tests.setup, entry_points)))
                is True
            ):
                trial.end("accepted")
        trial.end("unconfirmed")
    trial.end(result, detail)


def _connect(trial: Trial, tests: _Tests, channel: Channel, namespace: dict[str, Any]) -> set[str]:
    """Load the solution and give the tests its names. Returns the set of those that they have taken."""
    loaded = channel.ask("load")
    if type(loaded) is not list:
        trial.end("compile_error", str(loaded))
    offered = {name for name in loaded[0] if type(name) is str and not name.startswith("__")}
    classes = classes_of(tests.reading)
    taken: set[str] = set()

    def take(name: str) -> Any:
        if name not in offered:
            raise AttributeError(f"the solution does not define {name!r}")
        taken.add(name)
        value = channel.ask("lookup", name)
        if name in classes and isinstance(channel, OpenChannel) and type(value) is OpenHandle:
            channel.classes.add(id(value))
        return value

    namespace.update(tests.import_modules())
    for alias in tests.reading.lacking.intersection(loaded[1]) - tests.modules:  # such as `np`
        if loaded[1][alias] in PURE_MODULES - {"solution"}:
            namespace[alias] = __import__(loaded[1][alias])
    wanted = tests.wanted(offered)
    namespace.update({name: take(name) for name in wanted})
    sys.modules["solution"] = ModuleType("solution")
    vars(sys.modules["solution"]).update(__getattr__=take, __all__=sorted(tests.reading.lacking & offered))
    if isinstance(channel, OpenChannel):
        mentioned = {name for name in loaded[2] if type(name) is str}
        channel.members = members_of(tests.reading) if classes else set()
        channel.tracks = reuses_values(tests.reading)
        if "seed" in tests.reading.attributes | tests.reading.read and "random" in mentioned:
            channel.follow_seeds(tests.reading.uses("numpy") or "np" in namespace)
        _share_names(tests.reading, channel, namespace, wanted, mentioned - loaded[1].keys(), offered)
    return taken


def _share_names(
    tests: Reading,
    channel: OpenChannel,
    namespace: dict[str, Any],
    taken: list[str],
    mentioned: set[str],
    offered: set[str],
) -> None:
    """Keep in step the globals that one program would share, apart from any that could hold an answer."""
    classes = {node.name for node in tests.statements if type(node) is ast.ClassDef} - offered
    imported = tests.imports.keys() - offered
    lent = mentioned & (classes | imported | (tests.bound - tests.read - tests.parameters))
    variables = [name for name in taken if type(namespace[name]) is not OpenHandle]

    def lend() -> None:
        for name in lent & namespace.keys():
            if name in imported:
                origin = tests.imports[name]
                channel.ask("lend", name, None, name if origin.startswith(f"{name}.") else origin)
            elif name in classes or not callable(namespace[name]):
                channel.ask("lend", name, namespace[name])

    def refresh() -> None:
        namespace.update({name: channel.ask("lookup", name) for name in variables})

    channel.before += [lend] * bool(lent)
    channel.after += [refresh] * bool(variables)


def run_inline() -> NoReturn:
    """Run the solution and then the tests as one program, with a guard if no other run is made."""
    token, text, setup, entry_points, source, with_guard = take_input()
    trial = Trial(token)
    del token
    helpers: dict[str, Any] = {"__name__": "__main__"}
    tests = _Tests(trial, text, setup, entry_points, helpers)
    try:
        solution = compiled(source, SOLUTION)
    except NOT_PYTHON as error:
        trial.end("compile_error", describe(error))
    module = sys.modules["__main__"]
    guard = Guard([SOLUTION], [], lambda reason: trial.end("wrong_answer", reason))
    if with_guard:
        for origin in {*tests.reading.imports.values(), *tests.modules} - {"solution"}:
            if not origin.startswith("solution."):
                with contextlib.suppress(Exception):  # the tests will meet the same error
                    __import__(origin.partition(".")[0])
        origins = {part for origin in tests.reading.imports.values() for part in origin.split(".")}
        guard.screen(solution)
        guard.watch(names_in(tests.script.code) | origins)
    try:
        _run_as_import(solution, vars(module))
    except BaseException as error:
        trial.end(*verdict_of(error))
    script = tests.script
    if with_guard:
        guard.check(strict=True)
        script = script._replace(code=_guarded_code(tests, vars(module), helpers))
    _add_helpers(vars(module), helpers, entry_points)
    trial.end(*run(script, module, guard.check))


def _guarded_code(tests: _Tests, namespace: dict[str, Any], helpers: dict[str, Any]) -> CodeType:
    """The tests, made to use their own builtins, modules and helpers whatever the solution has defined."""
    for name, theirs in namespace.items():
        if _is_copy(theirs, helpers.get(name)):
            helpers[name] = theirs  # such as ListNode: the solution must get objects of the class it knows
    own = {**vars(builtins), **helpers, **tests.import_modules()}
    names = (tests.reading.read - tests.reading.bound).difference(tests.wanted(set(namespace)))
    aliases = {name for name in names & own.keys() if name in namespace or name in tests.modules}
    aliases -= {"__name__", "__doc__", "__file__"}
    namespace.update({f"@{name}": own[name] for name in aliases})
    if "map" in names and "map" not in helpers:  # a StopIteration from the solution would quietly end it
        aliases.add("map")
        namespace["@map"] = lambda function, *lists: (function(*row) for row in zip(*lists, strict=False))
    namespace.pop("load_tests", None)  # with it, the solution would choose what unittest runs
    code: CodeType = compiled(guarded(tests.tree, aliases), TESTS)
    return code


def _is_copy(theirs: Any, ours: Any) -> bool:
    if type(theirs) is not type or type(ours) is not type or theirs.__bases__ != ours.__bases__:
        return False
    codes = [getattr(vars(kind).get("__init__"), "__code__", None) for kind in (theirs, ours)]
    same = all(codes) and len({(code.co_code, code.co_names) for code in codes if code}) == 1
    return same and vars(theirs).keys() - vars(ours).keys() <= {"__lt__", "__repr__"}


def _add_helpers(namespace: dict[str, Any], helpers: dict[str, Any], entry_points: list[str] | None) -> None:
    for name in helpers.keys() - namespace.keys() - set(entry_points or ()):
        namespace[name] = helpers[name]


def _run_as_import(code: CodeType, namespace: dict[str, Any]) -> None:
    """Run the solution under the name `solution`, so that a demonstration behind a main guard stays idle."""
    sys.modules["solution"] = sys.modules["__main__"]
    namespace["__name__"] = "solution"
    exec(code, namespace)
    namespace["__name__"] = "__main__"


def _rehearse() -> None:
    """Run the common paths in the fork server, where the interpreter then specialises them for every case."""
    reader, writer = os.pipe()  # it answers its own requests
    channel = Channel(performer({"lookup": {"f": sorted}.__getitem__}), sys.exit, reader, writer)
    for _ in range(8):
        channel.ask("lookup", "f")([(1, 2.0), (3, "text")], reverse=True)
        trial = Trial("")
        tests = _Tests(
            trial, "def check(f):\n    assert f([1], -2) == -2, ''\ncheck(lambda a, b: b)", "", [], {}
        )
        why_shared(tests.reading)
        names_in(tests.script.code)
        run(tests.script, ModuleType("rehearsal"))
        os.close(trial._output)
    os.close(reader)
    os.close(writer)


if "__file__" not in globals():  # so this is a fork server
    _rehearse()
