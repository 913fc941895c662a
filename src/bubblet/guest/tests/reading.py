"""What the text of the tests says: whether they can fail, and whether they need the solution's own process.

Only the tests are read, never a solution, so no solution can choose the weaker way of being judged.
"""

from __future__ import annotations

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_BUILTINS = frozenset(vars(builtins))
_CHECKING = re.compile(r"assert|fail|raises|warns|check|expect|verify|validate", re.IGNORECASE)
_EXITS = ("exit", "_exit", "quit")
_CATCHES_ASSERTIONS = {"AssertionError", "Exception", "BaseException"}

# Modules that only compute, so that it does not matter in which process the tests use them.
_PURE_MODULES = frozenset(
    """__future__ abc array base64 binascii bisect calendar cmath collections copy dataclasses
    datetime decimal enum fractions functools hashlib heapq itertools json math numbers
    numpy operator pytest random re reprlib solution sortedcontainers statistics string
    struct sys textwrap time typing unicodedata unittest""".split()  # noqa: SIM905
)
# Names by which tests reach the solution's streams, files, settings or insides without calling it.
_SHARING_NAMES = frozenset(
    """mock patch mocker monkeypatch capsys capfd capsysbinary capfdbinary caplog recwarn tmp_path tmpdir
    tmp_path_factory assertLogs assertNoLogs assertWarns assertWarnsRegex warns deprecated_call
    stdin stdout stderr argv modules setrecursionlimit set_int_max_str_digits getcontext getsizeof
    open exec eval globals locals vars dir id issubclass is_dataclass asdict astuple shares_memory
    SystemExit KeyboardInterrupt StopIteration IsolatedAsyncioTestCase""".split()  # noqa: SIM905
)
_CROSSING_ATTRIBUTES = ("__name__", "__doc__", "__init__")
_CROSSING_TYPES = {*_BUILTINS, "ndarray", "Counter", "OrderedDict", "defaultdict", "deque", "Decimal", "Fraction"}
_EXPECTING = ("raises", "assertRaises", "assertRaisesRegex", "subTest")
_MUTATORS = ("append", "extend", "insert", "pop", "remove", "clear", "add", "update", "sort", "reverse")
_NEVER_THEIRS = ("copy", "deepcopy", "append")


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
        self.bound.update(node.name for node in self.nodes[ast.ExceptHandler])
        self.lacking = self.read - self.bound - _BUILTINS

    def of(self, *kinds: type) -> list[Any]:
        return [node for kind in kinds for node in self.nodes[kind]]

    def _imports(self) -> Iterator[tuple[str, str]]:
        """Each name that an import binds, with its dotted origin."""
        for node in self.of(ast.Import, ast.ImportFrom):
            origin = f"{node.module or ''}." if type(node) is ast.ImportFrom else ""
            for alias in node.names:
                name = f"{origin}*" if alias.name == "*" else alias.name.partition(".")[0]
                yield alias.asname or name, origin + alias.name

    def uses(self, module: str) -> bool:
        return module in self.lacking or any(o.partition(".")[0] == module for o in self.imports.values())

    def classes_of(self, own: Collection[str]) -> set[str]:
        """The classes that the tests expect of the solution, whose modules are `own`. Told by spelling."""
        imported = {name for name, origin in self.imports.items() if origin.partition(".")[0] in own}
        inner = {node.attr for node in self.nodes[ast.Attribute] if _name(node.value) in imported}
        names = self.lacking | imported | inner
        return {name for name in names if name[0].isupper() and not name.isupper() and "_" not in name} - {"Solution"}

    def members(self) -> set[str]:
        """The attributes that the tests may want of the solution's objects."""
        others = {"self", *self.imports, *_PURE_MODULES}
        return {node.attr for node in self.nodes[ast.Attribute] if _name(node.value) not in others}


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


def _name(node: ast.AST | None) -> str:
    """The last name of `a` or `a.b`."""
    return getattr(node, "id", "") or getattr(node, "attr", "")


def _names(node: ast.AST) -> set[str]:
    return {each.id for each in walk([node]) if type(each) is ast.Name}


def is_test(node: ast.AST) -> bool:
    """Whether a runner would collect this definition."""
    if isinstance(node, ast.ClassDef):
        return bool(node.bases) or node.name.startswith("Test")
    return isinstance(node, _FUNCTIONS) and node.name.startswith("test")


def why_unfit(tests: Reading, helpers: Iterable[ast.AST] = ()) -> str | None:
    """Why these tests would pass a wrong solution whatever it returns, if they would."""
    everything = [*helpers, *tests.statements]
    defined = {node.name: node for node in everything if isinstance(node, _DEFINITIONS)}
    if "check" in defined and "check" not in tests.read and defined["check"] in tests.statements:
        return "they define functions but call none; end them with a call such as check(f)"
    for node in tests.statements:
        if type(node) is ast.Expr and type(node.value) is ast.Compare:
            return f"line {node.lineno} compares but does not assert, so it cannot fail"
    live = [n for n in tests.statements if not isinstance(n, _DEFINITIONS) or is_test(n)]
    for node in live:
        if _checks(node, defined):
            return None
        live += [defined[name] for name in _names(node) if name in defined and defined[name] not in live]
    return "they assert nothing that could fail, so any solution would pass"


def _checks(node: ast.AST, defined: Collection[str]) -> bool:
    if isinstance(node, ast.Assert):
        always_true = isinstance(node.test, (ast.Tuple, ast.Lambda)) or not _names(node.test)
        return not always_true or (isinstance(node.test, ast.Constant) and not node.test.value)
    if isinstance(node, ast.Raise):
        return True
    if isinstance(node, ast.Call):
        name = _name(node.func)
        if name in _EXITS and any(getattr(argument, "value", True) for argument in node.args):
            return True
        if _CHECKING.search(name) and name not in defined:
            return True
    children = ast.iter_child_nodes(node)
    if isinstance(node, ast.Try) and any(
        not handler.type or _names(handler.type) & _CATCHES_ASSERTIONS for handler in node.handlers
    ):
        children = iter([*node.handlers, *node.orelse, *node.finalbody])
    return any(_checks(child, defined) for child in children)


def why_shared(tests: Reading, own: Collection[str] = ("solution",), setup: Iterable[str] = ()) -> str | None:
    """What the tests do that only works in the solution's process.

    `own` are the solution's modules. `setup` is what the task imports for both: the solution will return the
    objects of such a library, or act through it.
    """
    if libraries := {origin.partition(".")[0] for origin in setup} - _PURE_MODULES:
        return f"use {min(libraries)}"
    words = (tests.read - tests.bound) | tests.attributes | (tests.parameters & tests.read)
    for name, origin in tests.imports.items():
        if name in tests.read or name.endswith("*"):
            module, *inner = origin.split(".")
            if module not in own:
                if module and module not in _PURE_MODULES:
                    return f"use {module}"
                words.update(inner)
    words -= {"open", "id", "dir", "eval", "exec", "patch"} - tests.read  # mere attributes of some object
    if sharing := words & _SHARING_NAMES or tests.lacking & {"os", "io", "asyncio", "tempfile", "plt", "pd"}:
        return f"use {min(sharing)}"
    if inside := [name for name in tests.attributes if name[:2] == "__" and name not in _CROSSING_ATTRIBUTES]:
        return f"use {min(inside)}"
    if tests.of(ast.AsyncFunctionDef, ast.Await):
        return "await"
    for item in tests.nodes[ast.withitem]:
        if _name(getattr(item.context_expr, "func", None)) not in _EXPECTING:
            return "use with"
    if _compare_identity(tests):
        return "compare by identity"
    if _ask_for_library_types(tests):
        return "ask for a type that does not cross"
    if _inspect_arguments(tests, own):
        return "look at an argument after the call"
    if _change_results(tests):
        return "change a part of the solution's object"
    return "use a class as a type" if _use_as_types(tests, tests.classes_of(own)) else None


def _comparisons(tests: Reading) -> Iterator[tuple[bool, list[ast.expr]]]:
    """Whether each check is one of identity, and its operands."""
    for node in tests.nodes[ast.Compare]:
        yield any(type(op) is ast.Is for op in node.ops), [node.left, *node.comparators]
    for node in tests.nodes[ast.Call]:
        if (name := _name(node.func)).startswith("assert") or name in ("array_equal", "allclose"):
            yield name == "assertIs", node.args[:2]
    for node in tests.nodes[ast.Assert]:
        if type(node.test) is not ast.Compare:
            yield False, [node.test]


def _compare_identity(tests: Reading) -> bool:
    def is_fixed(side: ast.expr) -> bool:
        return type(side) is ast.Constant or _name(side) in _BUILTINS - tests.bound

    return any(identity and not any(map(is_fixed, sides)) for identity, sides in _comparisons(tests))


def _ask_for_library_types(tests: Reading) -> bool:
    calls = [node for node in tests.nodes[ast.Call] if _name(node.func).lower().endswith("isinstance")]
    kinds = [kind for call in calls for each in call.args[1:2] for kind in getattr(each, "elts", [each])]
    return any(_name(kind) not in _CROSSING_TYPES for kind in kinds)


def _caller_of_solution(tests: Reading, own: Collection[str]) -> Callable[[Any], bool]:
    """A function that tells whether a node may be a call that reaches the solution."""
    harmless = {name for name, origin in tests.imports.items() if origin.partition(".")[0] not in own}
    harmless |= (_BUILTINS - tests.bound) | (tests.lacking & _PURE_MODULES) - {"solution"}

    def calls_out(node: Any) -> bool:
        if type(node) is not ast.Call:
            return False
        root = node.func
        while type(root) is ast.Attribute:
            root = root.value
        name = _name(node.func)
        return not (_name(root) in harmless or name.startswith("assert") or name in _NEVER_THEIRS)

    for node in tests.of(*_FUNCTIONS):
        if not any(map(calls_out, walk(node.body))):
            harmless.add(node.name)
    return calls_out


def _inspect_arguments(tests: Reading, own: Collection[str]) -> bool:
    """Whether a variable is passed on, and also held against a value that the solution had no hand in.

    `assert f(xs) == sorted(xs)` is not that. There a solution must not gain by emptying `xs`.
    """
    variables = {node.id for node in tests.nodes[ast.Name] if type(node.ctx) is ast.Store} | tests.parameters
    passings = [
        (call, _name(value))
        for call in tests.nodes[ast.Call]
        for argument in (*call.args, *call.keywords)
        for value in [argument.value if type(argument) in (ast.Starred, ast.keyword) else argument]
        if type(value) is ast.Attribute or _name(value) in variables
    ]
    if not passings:
        return False
    calls_out = _caller_of_solution(tests, own)
    passed = {name for call, name in passings if calls_out(call)}
    results = {
        _name(each)
        for node in tests.nodes[ast.Assign]
        if any(map(calls_out, walk([node.value])))
        for each in walk(node.targets)
    }

    def is_known(side: ast.expr) -> bool:
        return not any(calls_out(each) or _name(each) in results - {"", "self"} for each in walk([side]))

    for _, sides in _comparisons(tests):
        for side in sides:
            nodes = walk([side])
            seen = passed.intersection(map(_name, nodes))
            unaided = not any(calls_out(each) and (each.args or each.keywords) for each in nodes)
            if seen and unaided and all(is_known(other) for other in sides if other is not side):
                return True
    return False


def _change_results(tests: Reading) -> bool:
    """`box.items.append(1)` and `box.items[0] = 1` would change only a copy."""
    changed = [node.value for node in tests.nodes[ast.Subscript] if type(node.ctx) is not ast.Load]
    changed += [node.value for node in tests.nodes[ast.Attribute] if node.attr in _MUTATORS]
    return any(
        _name(node) in tests.lacking
        or (type(node) is ast.Attribute and _name(node.value) not in ("self", "sys"))
        for node in changed
    )


def _use_as_types(tests: Reading, classes: set[str]) -> bool:
    """Whether one of the solution's classes is used other than to make an object or to catch an error."""
    if not classes:
        return False
    plain = [node.func for node in tests.nodes[ast.Call]]
    plain += [node.args[0] for node in tests.nodes[ast.Call] if _name(node.func) in _EXPECTING and node.args]
    plain += walk(node.type for node in tests.nodes[ast.ExceptHandler] if node.type)
    uses = (node for node in tests.of(ast.Name, ast.Attribute) if _name(node) in classes)
    return "type" in tests.read or not set(uses) <= set(plain)


def excused(tests: Reading) -> set[str]:
    """The tests and classes that are skipped whatever the solution does."""

    def skips(node: Any) -> bool:
        called = getattr(node, "func", node)
        conditions = node.args[:1] if _name(called).lower() in ("skipif", "skipunless") else []
        about_host = all(_names(each) <= {"sys", "os", "platform", "shutil"} for each in conditions)
        return _name(called).startswith("skip") and about_host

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
        elif isinstance(node, _FUNCTIONS) and node.name not in tests.read:
            has_fixtures = len(node.args.args) > len(node.args.defaults)
            if node.name in hooks or (is_test(node) and has_fixtures):
                return True
    return tests.uses("pytest")
