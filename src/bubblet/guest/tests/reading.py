"""What the text of the tests says: which names they use, whether they can fail, and what should run them."""

from __future__ import annotations

import ast
import builtins
import re
import symtable
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
BUILTINS = frozenset(vars(builtins))
_CHECKING = re.compile(r"assert|fail|raises|warns|check|expect|verify|validate", re.IGNORECASE)
_EXITS = ("exit", "_exit", "quit")
_CATCHES_ASSERTIONS = {"AssertionError", "Exception", "BaseException"}


class Reading:
    """The nodes of some statements by kind, and the names that they read and bind."""

    def __init__(self, statements: Iterable[ast.AST]) -> None:
        self.statements = list(statements)
        self.nodes: dict[type, list[Any]] = defaultdict(list)
        for node in walk(self.statements):
            self.nodes[type(node)].append(node)
        names = self.nodes[ast.Name]
        self.read = {node.id for node in names if type(node.ctx) is ast.Load}
        self.attributes = {node.attr for node in self.nodes[ast.Attribute]}
        self.parameters = {node.arg for node in self.nodes[ast.arg]}
        self.imports = dict(self._imports())
        self.bound = {node.id for node in names if type(node.ctx) is ast.Store}
        self.bound.update(self.parameters, self.imports, (node.name for node in self.of(*_DEFINITIONS)))
        self.bound.update(node.name for node in self.of(ast.ExceptHandler, ast.MatchAs, ast.MatchStar))
        self.bound.update(node.rest for node in self.nodes[ast.MatchMapping])
        self.lacking = self.read - self.bound - BUILTINS

    def of(self, *kinds: type) -> list[Any]:
        return [node for kind in kinds for node in self.nodes[kind]]

    def resolve_scopes(self, *texts: str) -> None:
        """Let a name be lacking though some inner scope of the texts binds it, as `def check(add)` does."""
        if not (doubtful := (self.read & self.bound) - BUILTINS):
            return
        try:
            scopes = [symtable.symtable(text.removeprefix("\ufeff"), "", "exec") for text in texts]
        except SyntaxError:  # compiling will report it
            return
        read_globally, defined = set(), set()
        for scope in scopes:
            scopes += scope.get_children()
            for name in doubtful.intersection(scope.get_identifiers()):
                symbol = scope.lookup(name)
                if scope.get_type() != "module" and not symbol.is_global():
                    continue
                if symbol.is_assigned() or symbol.is_imported():
                    defined.add(name)
                elif symbol.is_referenced():
                    read_globally.add(name)
        self.lacking |= read_globally - defined

    def _imports(self) -> Iterator[tuple[str, str]]:
        """Each name that an import binds, with its dotted origin."""
        for node in self.of(ast.Import, ast.ImportFrom):
            origin = f"{node.module or ''}." if type(node) is ast.ImportFrom else ""
            for alias in node.names:
                name = f"{origin}*" if alias.name == "*" else alias.name.partition(".")[0]
                yield alias.asname or name, origin + alias.name

    def uses(self, module: str) -> bool:
        return module in self.lacking or any(o.partition(".")[0] == module for o in self.imports.values())


def walk(roots: Iterable[ast.AST]) -> list[Any]:
    """Like `ast.walk`, but without constants and operators, which are most of a large file of tests."""
    found = list(roots)
    for node in found:
        for field in node._fields:
            if field not in ("ctx", "op", "ops"):
                child = getattr(node, field, None)
                for item in child if type(child) is list else (child,):
                    if isinstance(item, ast.AST) and type(item) is not ast.Constant:
                        found.append(item)
    return found


def last_name(node: ast.AST | None) -> str:
    """The last name of `a` or `a.b`."""
    return getattr(node, "id", "") or getattr(node, "attr", "")


def names_under(node: ast.AST) -> set[str]:
    return {each.id for each in walk([node]) if type(each) is ast.Name}


def is_test(node: ast.AST) -> bool:
    """Whether a runner would collect this definition."""
    if isinstance(node, ast.ClassDef):
        return bool(node.bases) or node.name.startswith("Test")
    return isinstance(node, FUNCTIONS) and node.name.startswith("test")


def why_unfit(tests: Reading, helpers: Iterable[ast.AST] = ()) -> str | None:
    """Why these tests would pass a wrong solution whatever it returns, if they would."""
    everything = [*helpers, *tests.statements]
    defined = {node.name: node for node in everything if isinstance(node, _DEFINITIONS)}
    if "check" in defined and "check" not in tests.read and defined["check"] in tests.statements:
        return "they define functions but call none; end them with a call such as check(f)"
    for node in tests.statements:
        if type(node) is ast.Expr and type(node.value) is ast.Compare:
            return f"line {node.lineno} compares but does not assert, so it cannot fail"
    live = [n for n in tests.statements if not isinstance(n, _DEFINITIONS) or _holds_test(n, defined)]
    for node in live:
        if _checks(node, defined):
            return None
        live += [defined[name] for name in names_under(node) if name in defined and defined[name] not in live]
    return "they assert nothing that could fail, so any solution would pass"


def _holds_test(node: Any, defined: Collection[str]) -> bool:
    if type(node) is not ast.ClassDef or not is_test(node):
        return is_test(node)
    inherits = any(last_name(base) in defined for base in node.bases)
    return inherits or any(is_test(each) or getattr(each, "name", "") == "runTest" for each in node.body)


def _checks(node: ast.AST, defined: Collection[str]) -> bool:
    if isinstance(node, ast.Assert):
        always_true = isinstance(node.test, (ast.Tuple, ast.Lambda)) or not names_under(node.test)
        return not always_true or (isinstance(node.test, ast.Constant) and not node.test.value)
    if isinstance(node, ast.Raise):
        return True
    if isinstance(node, ast.Call):
        name = last_name(node.func)
        if name in _EXITS and any(getattr(argument, "value", True) for argument in node.args):
            return True
        if _CHECKING.search(name) and name not in defined:
            return True
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.Try) and any(
        not handler.type or names_under(handler.type) & _CATCHES_ASSERTIONS for handler in node.handlers
    ):
        children = iter([*node.handlers, *node.orelse, *node.finalbody])
    return any(_checks(child, defined) for child in children)


def excused(tests: Reading) -> set[str]:
    """The tests and classes that are skipped whatever the solution does."""

    def skips(node: Any) -> bool:
        called = getattr(node, "func", node)
        conditions = node.args[:1] if last_name(called).lower() in ("skipif", "skipunless") else []
        about_host = all(names_under(each) <= {"sys", "os", "platform", "shutil"} for each in conditions)
        return last_name(called).startswith("skip") and about_host

    def opening(node: Any) -> list[ast.expr]:
        first = node.body[bool(ast.get_docstring(node)) :][:1]
        return [each.value for each in first if type(each) is ast.Expr]

    definitions = tests.of(*_DEFINITIONS)
    return {node.name for node in definitions if any(map(skips, [*node.decorator_list, *opening(node)]))}


def need_pytest(tests: Reading) -> bool:
    """Whether the tests are more than unittest's classes and plain functions, which unittest can run too."""
    hooks = ("setup_function", "setup_module", "teardown_function", "teardown_module")
    for node in tests.statements:
        if isinstance(node, ast.ClassDef) and is_test(node) and not node.bases:
            if node.name not in tests.read and any(map(is_test, node.body)):
                return True
        elif isinstance(node, FUNCTIONS) and node.name not in tests.read:
            has_fixtures = len(node.args.args) > len(node.args.defaults)
            if node.name in hooks or (is_test(node) and has_fixtures):
                return True
    return tests.uses("pytest")
