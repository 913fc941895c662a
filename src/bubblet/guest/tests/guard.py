"""Making it harder to cheat where the tests must share the solution's process.

These are tripwires for the known ways, and no wall: code that shares a process can get round any of them.
"""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections.abc import Callable, Collection, Iterable
from types import CodeType, ModuleType
from typing import Any, NoReturn

from bubblet.guest.tests.bridge import equals_anything
from bubblet.guest.tests.trial import names_in

_VET = "@vet"  # names that no source can spell
_SCALARS = frozenset({type(None), bool, int, float, str, bytes})
_MOST_VETTED = 1000
_PRYING_NAMES = frozenset({"__globals__", "f_globals", "f_locals", "co_consts", "_ShouldStop"})
_PRYING_EVENTS = frozenset(
    """sys._getframe sys._current_frames sys.settrace sys.setprofile gc.get_objects gc.get_referrers
    gc.get_referents ctypes.string_at ctypes.cdata ctypes.PyObj_FromPtr""".split()  # noqa: SIM905
)
_FRAME_ATTRIBUTES = ("tb_frame", "gi_frame", "cr_frame", "ag_frame")
_FRAMEWORK = ("unittest", "_pytest", "pytest", "_bubblet_", "numpy.testing", "pandas._testing")
_CARRIERS = ("inspect", "ctypes", "pathlib", "linecache", "tokenize", "codecs")  # they act for their caller
_getframe = sys._getframe


class Guard:
    """`ours` are the files of the solution, `secret` those of the tests, and `accuse` ends the run."""

    def __init__(self, ours: Iterable[str], secret: Iterable[str], accuse: Callable[[str], NoReturn]) -> None:
        self._solution = {*ours, *map(os.path.abspath, ours)}
        self._secret = set(map(os.path.abspath, secret))
        self._accuse = accuse
        self._watched: list[tuple[Any, str, Any]] = []
        self._mocks_allowed = self._auditing = False

    def watch(self, names: Collection[str]) -> None:
        """Before the solution runs: note the runners, and whatever the tests reach by these `names`."""
        self._mocks_allowed = "ANY" in names
        for title, module in list(sys.modules.items()):
            whole = title.startswith(_FRAMEWORK)
            if isinstance(module, ModuleType) and (whole or module is builtins or title in names):
                for name, value in list(vars(module).items()):
                    if callable(value) and (whole or name in names):
                        self._watched.append((module, name, value))
                        if whole and isinstance(value, type) and value.__module__ == title:
                            self._watched += [
                                (value, *item) for item in vars(value).items() if callable(item[1])
                            ]
        vars(builtins)[_VET] = self._vet
        sys.addaudithook(self._audit)

    def screen(self, code: CodeType) -> None:
        if prying := names_in(code) & _PRYING_NAMES:
            self._accuse(f"the solution looks into the tests, with {min(prying)}")

    def check(self, *, strict: bool = False) -> None:
        """Whether anything watched was replaced: with `strict` at all, otherwise by the solution's code."""
        for owner, name, original in self._watched:
            now = vars(owner).get(name)
            if now is not original and (strict or self._is_solutions(now)):
                self._accuse(f"the solution replaced {owner.__name__}.{name}, which the tests rely on")

    def _is_solutions(self, function: Any) -> bool:
        code = getattr(getattr(function, "__func__", function), "__code__", None)
        return type(code) is CodeType and code.co_filename in self._solution

    def _vet(self, result: Any) -> Any:
        pending = [result]
        for value in pending:
            kind = type(value)
            if kind in _SCALARS:
                continue
            if kind.__module__ != "builtins" or kind.__flags__ & 0x200:  # a class written in Python
                methods = ("__eq__", "__ne__", "__sub__", "__contains__", "__lt__", "__le__")
                suspect = any(self._is_solutions(getattr(kind, name, None)) for name in methods)
                suspect = suspect or (kind.__name__ == "_ANY" and not self._mocks_allowed)
                if suspect and equals_anything(value):
                    self._accuse("the solution returned an object that matches anything")
            room = _MOST_VETTED - len(pending)
            for base, parts in ((dict, dict.values), (list, list.__iter__), (tuple, tuple.__iter__)):
                if issubclass(kind, base):
                    pending += [part for part, _ in zip(parts(value), range(room), strict=False)]
        return result

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path = arguments[0]
            if type(path) is not str:
                return
            own_memory = path.startswith("/proc/") and path.endswith(("/mem", "/maps"))
            if not own_memory and not (self._secret and os.path.abspath(path) in self._secret):
                return
        elif event == "object.__getattr__":
            if arguments[1] not in _FRAME_ATTRIBUTES:
                return
        elif event not in _PRYING_EVENTS:
            return
        if self._auditing:  # asking for the frame is an event too
            return
        self._auditing = True
        try:
            frame: Any = _getframe().f_back
        finally:
            self._auditing = False
        while frame and frame.f_globals.get("__name__") in _CARRIERS:
            frame = frame.f_back
        if frame and frame.f_code.co_filename in self._solution:
            self._accuse(f"the solution looks into the tests, with {event}")


def guarded(tree: ast.AST, aliases: Collection[str] = ()) -> ast.AST:
    """The tests, with each call's result vetted. They read each of `aliases` as `@` and that name."""

    class Rewriter(ast.NodeTransformer):
        def visit_Call(self, node: ast.Call) -> ast.AST:
            vet = ast.copy_location(ast.Name(_VET, ast.Load()), node)
            self.generic_visit(node)
            return ast.copy_location(ast.Call(vet, [node], []), node)

        def visit_Name(self, node: ast.Name) -> ast.AST:
            if node.id in aliases:
                node.id = f"@{node.id}"
            return node

        def visit_Constant(self, node: ast.Constant) -> ast.AST:
            return node

    rewritten: ast.AST = Rewriter().visit(tree)
    return rewritten
