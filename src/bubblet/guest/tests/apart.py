"""The programs that keep a solution apart from one text of tests: its side, and the tests' side."""

from __future__ import annotations

import builtins
import contextlib
import marshal
import os
import sys
from collections.abc import Iterator
from types import CodeType, ModuleType
from typing import Any, NoReturn

from bubblet.guest.tests.bridge import OpenChannel, OpenHandle, performer, serve, strict_channel
from bubblet.guest.tests.channel import OPERATIONS, Channel, Handle
from bubblet.guest.tests.script import Plan, add_helpers, prepare, run, run_as_import
from bubblet.guest.tests.trial import (
    NOT_PYTHON,
    SOLUTION,
    Trial,
    compiled,
    describe,
    flush,
    names_in,
    silence,
    take_input,
    verdict_of,
)
from bubblet.guest.tests.wire import SIMPLE, SMALL_BYTES, is_exact

_BUILTINS = vars(builtins).copy()


class _Solution:
    """What the tests may ask of the solution as a whole."""

    def __init__(self, source: str, namespace: dict[str, Any]) -> None:
        self._source, self._namespace = source, namespace
        self._exact = True
        names = ("load", "lend", "call", "is_unremarkable", "confirm")
        self.operations = {"lookup": namespace.__getitem__, **{name: getattr(self, name) for name in names}}

    def load(self) -> list[Any] | str:
        """Its names, its modules, and the names that its code mentions. Or why it does not compile."""
        try:
            self._code: CodeType = compiled(self._source, SOLUTION)
        except NOT_PYTHON as error:
            return describe(error)
        run_as_import(self._code, self._namespace)
        modules = {
            name: value.__name__ for name, value in self._namespace.items() if type(value) is ModuleType
        }
        return [
            [name for name in self._namespace if name not in modules],
            modules,
            list(names_in(self._code)),
        ]

    def lend(self, name: str, value: Any, origin: str | None = None) -> None:
        self._namespace[name] = __import__("pkgutil").resolve_name(origin) if origin else value

    def call(self, *arguments: Any) -> Any:
        reply = OPERATIONS["call"](*arguments)
        self._exact = self._exact and is_exact(reply[0])
        return reply

    def is_unremarkable(self, names: list[str]) -> bool:
        """Whether each result was just like its copy, and the solution has left these `names` alone."""
        return self._exact and _leaves_alone(self._namespace, names)

    def confirm(self, packed: bytes) -> bool:
        """The tests have passed, so they may be shown. Run them again as a plain harness would."""
        plan = Plan(*marshal.loads(packed))
        silence(1, 2)
        module = sys.modules["__main__"] = ModuleType("__main__")
        helpers: dict[str, Any] = {"__name__": "__main__"}
        exec(plan.setup, helpers)
        run_as_import(self._code, vars(module))
        add_helpers(plan, vars(module), helpers)
        return run(plan, module)[0] == "accepted"


def _leaves_alone(namespace: dict[str, Any], names: list[str]) -> bool:
    for name in names:  # the solution may have replaced `all`
        if name in namespace or builtins.__dict__.get(name) is not _BUILTINS.get(name):
            return False
    return True


def answer_table() -> NoReturn:
    """Load the solution, and answer each call that the caller asks for. Nothing here knows a right answer."""
    source, name, reserved = take_input()
    for answer in _answers(source, name, reserved, vars(sys.modules["__main__"])):
        flush()  # this process is killed when the questions end
        os.write(4, answer if len(answer) <= SMALL_BYTES else b"?")
    os._exit(0)


def _answers(
    source: str, name: str, reserved: list[str], namespace: dict[str, Any], questions: int = 3
) -> Iterator[bytes]:
    """They end with a failure, or with "?" where a run in one process might go another way than this one."""
    try:
        code = compiled(source, SOLUTION)
    except NOT_PYTHON as error:
        yield SIMPLE.encode(["raise", "compile_error", describe(error), False])
        return
    function: Any = None
    try:
        run_as_import(code, namespace)
        if name not in namespace:
            yield SIMPLE.encode(["missing"])
            return
        function = namespace[name]
        usual = callable(function) and (names_in(code) & {*reserved}) <= _BUILTINS.keys()
        while usual and (question := os.read(questions, SMALL_BYTES)):
            args, kwargs = marshal.loads(question)
            result = function(*args, **kwargs)
            if not (
                is_exact(result) and namespace.get(name) is function and _leaves_alone(namespace, reserved)
            ):
                break
            yield SIMPLE.encode(["return", result])
    except Exception as error:
        yield SIMPLE.encode(["raise", *verdict_of(error), function is not None])
    else:
        yield b"?"


def serve_solution() -> NoReturn:
    """Load the solution when the tests ask, and answer for it."""
    (source,) = take_input()
    serve(**_Solution(source, vars(sys.modules["__main__"])).operations)


def run_separate() -> NoReturn:
    """Run the tests against a solution in the other sandbox.

    With `cpu_seconds` the mode is auto: the run stops at what cannot cross, and a pass is then confirmed.
    """
    token, packed, cpu_seconds = take_input()
    trial, module = Trial(token), sys.modules["__main__"]
    plan = prepare(trial, packed, vars(module))

    def hang_up(reason: str) -> NoReturn:
        trial.end("gone", f"the solution {reason}")

    def share(reason: str) -> NoReturn:
        trial.end("shared", reason)

    channel = OpenChannel(hang_up, share, cpu_seconds) if cpu_seconds else strict_channel(hang_up)
    try:
        taken = _connect(trial, plan, channel, vars(module))
    except Exception as error:
        trial.end(*verdict_of(error))
    # A constant of the solution's could steer the tests. Its functions cannot, so long as they are not used.
    idle_at = channel.asked if all(isinstance(vars(module)[name], Handle) for name in taken) else None
    result, detail = run(plan, module)
    if result == "accepted" and not taken:
        trial.end("runtime_error", "the tests used nothing that the solution defines")
    if result == "accepted" and channel.asked == idle_at and not plan.asserts_at_once:
        trial.end("broken", "they ended without trying the solution, so any solution would pass")
    if result != "accepted" or not cpu_seconds:
        trial.end(result, detail)
    # From here the solution is taken at its word. A lie could gain it nothing that it has not earned above.
    with contextlib.suppress(Exception):
        names = list((plan.free | plan.bound) - taken)
        if plan.stateless and idle_at is not None and channel.ask("is_unremarkable", names) is True:
            trial.end("accepted")  # a plain run would be the same, step for step
    trial.say("separated")
    with contextlib.suppress(Exception):
        if channel.ask("confirm", packed) is True:
            trial.end("accepted")
    trial.end("unconfirmed")


def _connect(trial: Trial, plan: Plan, channel: Channel, namespace: dict[str, Any]) -> set[str]:
    """Load the solution and give the tests its names. Returns the set of those that they have taken."""
    loaded = channel.ask("load")
    if type(loaded) is not list:
        trial.end("compile_error", str(loaded))
    names, modules, mentioned = loaded
    offered = {name for name in names if type(name) is str and not name.startswith("__")}
    taken: set[str] = set()

    def take(name: str) -> Any:
        if name not in offered:
            raise AttributeError(f"the solution does not define {name!r}")
        taken.add(name)
        value = channel.ask("lookup", name)
        if name in plan.classes and isinstance(channel, OpenChannel) and type(value) is OpenHandle:
            channel.classes.add(id(value))
        return value

    namespace.update(plan.import_modules())
    for alias in plan.lacking.intersection(modules) - plan.modules:  # such as `np`
        if modules[alias] in plan.pure_modules.split():
            namespace[alias] = __import__(modules[alias])
    wanted = plan.wanted(offered)
    namespace.update({name: take(name) for name in wanted})
    sys.modules["solution"] = ModuleType("solution")
    vars(sys.modules["solution"]).update(__getattr__=take, __all__=sorted(plan.lacking & offered))
    if isinstance(channel, OpenChannel):
        channel.members, channel.tracks = plan.members, plan.reuses
        if plan.seeds and "random" in mentioned:
            channel.follow_seeds(
                "np" in namespace or any("numpy" in origin for origin in plan.imports.values())
            )
        _share_names(plan, channel, namespace, wanted, set(mentioned).difference(modules), offered)
    return taken


def _share_names(
    plan: Plan,
    channel: OpenChannel,
    namespace: dict[str, Any],
    taken: list[str],
    mentioned: set[str],
    offered: set[str],
) -> None:
    """Keep in step the globals that one program would share, apart from any that could hold an answer."""
    classes, imported = plan.own_classes - offered, plan.imports.keys() - offered
    lent = mentioned & (classes | imported | plan.unread)
    variables = {name: namespace[name] for name in taken if type(namespace[name]) is not OpenHandle}
    starred = [name[:-2] for name in plan.imports if name.endswith(".*") and name != "solution.*"]

    def lend() -> None:
        for name in lent & namespace.keys():
            if name in imported:
                origin = plan.imports[name]
                channel.ask("lend", name, None, name if origin.startswith(f"{name}.") else origin)
            elif name in classes or not callable(namespace[name]):
                channel.ask("lend", name, namespace[name])

    def refresh() -> None:
        for name, last in list(variables.items()):
            is_imported = any(hasattr(sys.modules.get(module), name) for module in starred)
            if name in namespace and namespace[name] is last and not is_imported:
                namespace[name] = variables[name] = channel.ask("lookup", name)
            else:  # the tests have bound it, as `from math import *` does, so it is theirs from now on
                del variables[name]

    channel.before += [lend] * bool(lent)
    channel.after += [refresh] * bool(variables)


def _rehearse() -> None:
    """Run the common paths in the fork server, where the interpreter then specialises them for every case."""
    reader, writer = os.pipe()  # it answers its own requests
    text = "def check(f):\n    assert f([(1, 2.0), (3, 'text')], reverse=True) != -2\ncheck(f)"
    empty: dict[str, Any] = dict.fromkeys(Plan._fields, frozenset())
    code = {"code": compiled(text, ""), "setup": compiled("", ""), "entry_points": ["f"], "imports": {}}
    packed, main = marshal.dumps(tuple(Plan(**empty | code))), sys.modules["__main__"]
    for _ in range(8):
        trial, module = Trial(""), ModuleType("rehearsal")
        solution = _Solution("def f(*args, **kwargs): return sorted(*args, **kwargs)", {})
        channel = OpenChannel(sys.exit, sys.exit, 1, reader, writer)
        channel._perform = performer(solution.operations)
        plan = prepare(trial, packed, vars(module))
        _connect(trial, plan, channel, vars(module))
        run(plan, module)
        channel.ask("is_unremarkable", ["check"])
        os.close(trial._output)
        os.write(writer, marshal.dumps([[[(1, 2.0), (3, "text")]], {"reverse": True}]))
        next(_answers(solution._source, "f", ["check"], {}, reader))
    sys.modules["__main__"] = main
    del sys.modules["solution"]
    os.close(reader)
    os.close(writer)


if "__file__" not in globals():  # so this is a fork server
    _rehearse()
