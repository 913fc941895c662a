"""Whether tests need the solution's own process.

Only the tests are read, never a solution, so no solution can choose the weaker way of being judged.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from bubblet.guest.tests.reading import BUILTINS, FUNCTIONS, Reading, last_name, walk

# Modules that only compute, so that it does not matter in which process the tests use them.
PURE_MODULES = frozenset(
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
    open setattr exec eval globals locals vars dir id issubclass is_dataclass asdict astuple shares_memory
    SystemExit KeyboardInterrupt StopIteration IsolatedAsyncioTestCase""".split()  # noqa: SIM905
)
_CROSSING_ATTRIBUTES = ("__name__", "__init__")
_CROSSING_TYPES = {
    *BUILTINS,
    "ndarray",
    "Counter",
    "OrderedDict",
    "defaultdict",
    "deque",
    "Decimal",
    "Fraction",
}
_EXPECTING = ("raises", "assertRaises", "assertRaisesRegex", "subTest")
_MUTATORS = ("append", "extend", "insert", "pop", "remove", "clear", "add", "update", "sort", "reverse")
_NEVER_THEIRS = ("copy", "deepcopy", "append")
_NUMPY_FILES = ("load", "loadtxt", "genfromtxt", "fromfile", "save", "savetxt", "savez")


def why_shared(tests: Reading, own: Collection[str] = ("solution",), setup: Iterable[str] = ()) -> str | None:
    """What the tests do that only works in the solution's process.

    `own` are the solution's modules. `setup` is what the task imports for both: the solution will return the
    objects of such a library, or act through it.
    """
    if libraries := {origin.partition(".")[0] for origin in setup} - PURE_MODULES:
        return f"use {min(libraries)}"
    words = (tests.read - tests.bound) | tests.attributes | (tests.parameters & tests.read)
    for name, origin in tests.imports.items():
        if name in tests.read or name.endswith("*"):
            module, *inner = origin.split(".")
            if module not in own:
                if module and module not in PURE_MODULES:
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
        if last_name(getattr(item.context_expr, "func", None)) not in _EXPECTING:
            return "use with"
    if _compare_identity(tests):
        return "compare by identity"
    if _ask_for_library_types(tests):
        return "ask for a type that does not cross"
    if _touch_libraries(tests, own):
        return "change a library, or use a file"
    if (flow := _Flow(tests, own)).inspects_arguments():
        return "look at an argument after the call"
    if flow.changes_shared():
        return "change something that the solution holds too"
    return "use a class as a type" if _use_as_types(tests, classes_of(tests, own)) else None


def _comparisons(tests: Reading) -> Iterator[tuple[bool, list[ast.expr]]]:
    """Whether each check is one of identity, and its operands."""
    for node in tests.nodes[ast.Compare]:
        yield any(type(op) is ast.Is for op in node.ops), [node.left, *node.comparators]
    for node in tests.nodes[ast.Call]:
        if (name := last_name(node.func)).startswith("assert") or name in ("array_equal", "allclose"):
            yield name == "assertIs", node.args[:2]
    for node in tests.nodes[ast.Assert]:
        if type(node.test) is not ast.Compare:
            yield False, [node.test]


def _compare_identity(tests: Reading) -> bool:
    def is_fixed(side: ast.expr) -> bool:
        return type(side) is ast.Constant or last_name(side) in BUILTINS - tests.bound

    return any(identity and not any(map(is_fixed, sides)) for identity, sides in _comparisons(tests))


def _ask_for_library_types(tests: Reading) -> bool:
    calls = [node for node in tests.nodes[ast.Call] if last_name(node.func).lower().endswith("isinstance")]
    kinds = [kind for call in calls for each in call.args[1:2] for kind in getattr(each, "elts", [each])]
    return any(last_name(kind) not in _CROSSING_TYPES for kind in kinds)


def _caller_of_solution(tests: Reading, own: Collection[str]) -> Callable[[Any], bool]:
    """A function that tells whether a node may be a call that reaches the solution."""
    harmless = {name for name, origin in tests.imports.items() if origin.partition(".")[0] not in own}
    harmless |= (BUILTINS - tests.bound) | (tests.lacking & PURE_MODULES) - {"solution"}

    def calls_out(node: Any) -> bool:
        if type(node) is not ast.Call:
            return False
        root = node.func
        while type(root) is ast.Attribute:
            root = root.value
        name = last_name(node.func)
        return not (last_name(root) in harmless or name.startswith("assert") or name in _NEVER_THEIRS)

    for node in tests.of(*FUNCTIONS):
        if not any(map(calls_out, walk(node.body))):
            harmless.add(node.name)
    return calls_out


class _Flow:
    """Which of the tests' variables go to the solution, and which hold what came back."""

    def __init__(self, tests: Reading, own: Collection[str]) -> None:
        self._tests = tests
        self.passed: dict[str, list[int]] = {}  # each with the lines of its calls
        self.results: dict[str, list[int]] = {}
        self.calls: list[Any] = []
        stored = {node.id for node in tests.nodes[ast.Name] if type(node.ctx) is ast.Store}
        if not stored and len(tests.parameters) < 2:  # the usual tests: calls on constants
            return
        self._calls_out = _caller_of_solution(tests, own)
        self.calls = list(filter(self._calls_out, tests.nodes[ast.Call]))
        for call in self.calls:
            for argument in (*call.args, *call.keywords):
                value = argument.value if type(argument) in (ast.Starred, ast.keyword) else argument
                parts = value.elts if type(value) in (ast.List, ast.Tuple) else [value]
                for name in (last_name(part) for part in parts if type(part) in (ast.Name, ast.Attribute)):
                    if name in stored or name in tests.parameters or name in tests.attributes:
                        self.passed.setdefault(name, []).append(call.lineno)
        for node in reversed(tests.nodes[ast.Assign]):
            targets = set(map(last_name, walk(node.targets))) - {"", "self"}
            if any(map(self._calls_out, walk([node.value]))):
                for name in targets:
                    self.results.setdefault(name, []).append(node.lineno)
            elif type(node.value) in (ast.Name, ast.List, ast.Tuple, ast.Dict):  # parts of what is passed
                lines = [line for name in targets for line in self.passed.get(name, ())]
                parts = getattr(node.value, "elts", None) or getattr(node.value, "values", [node.value])
                self.passed |= {part.id: lines for part in parts if lines and type(part) is ast.Name}

    def inspects_arguments(self) -> bool:
        """Whether a variable is passed on, and also held against a value that the solution had no hand in.

        `assert f(xs) == sorted(xs)` is not that. There a solution must not gain by emptying `xs`.
        """
        for _, sides in _comparisons(self._tests) if self.passed else ():
            for side in sides:
                nodes = walk([side])
                if not self.passed.keys().isdisjoint(map(last_name, nodes)) and not any(
                    map(self._is_aid, nodes)
                ):
                    others = walk(other for other in sides if other is not side)
                    if not any(self._calls_out(each) or last_name(each) in self.results for each in others):
                        return True
        return False

    def _is_aid(self, node: Any) -> bool:
        return self._calls_out(node) and bool(node.args or node.keywords)

    def changes_shared(self) -> bool:
        """Whether the tests change something that the solution may hold too. It would be only a copy."""
        tests = self._tests
        changed = [node.value for node in tests.nodes[ast.Subscript] if type(node.ctx) is not ast.Load]
        changed += [node.value for node in tests.nodes[ast.Attribute] if node.attr in _MUTATORS]
        for node in changed:
            while type(node) is ast.Subscript:
                node = node.value
            name = last_name(node)
            if name in tests.lacking or (
                type(node) is ast.Attribute and last_name(node.value) not in ("self", "sys")
            ):
                return True
            # An object of the solution's own class has its own `pop`, which crosses.
            made = [call for call in self.calls if last_name(call.func)[:1].isupper()]
            sources = [line for line in self.results.get(name, ()) if all(c.lineno != line for c in made)]
            if any(line < node.lineno for line in (*self.passed.get(name, ()), *sources)):
                return True
        return False

    def reuses(self) -> bool:
        """Whether a value may meet the solution again, or be looked at after another call."""
        loops = self._tests.of(ast.For, ast.While, ast.comprehension)
        assigned = set(
            map(last_name, walk(t for node in self._tests.nodes[ast.Assign] for t in node.targets))
        )
        again = any(len(lines) > 1 or (loops and name in assigned) for name, lines in self.passed.items())
        return again or bool(self.results and len(self.calls) > 1)


def reuses_values(tests: Reading, own: Collection[str] = ("solution",)) -> bool:
    return _Flow(tests, own).reuses()


def is_stateless(tests: Reading) -> bool:
    """Whether each statement only makes one call on constants, and looks at the result by itself.

    Then it cannot matter that arguments and results are copies.
    """
    stored = {node.id for node in tests.nodes[ast.Name] if type(node.ctx) is ast.Store}
    keeps = stored & tests.read or tests.imports or len(tests.parameters) > 1 or "print" in tests.read
    if keeps or len(tests.nodes[ast.FunctionDef]) > 1 or tests.of(ast.Lambda, ast.Try, ast.ClassDef, ast.If):
        return False
    builtins = BUILTINS - tests.bound
    calls = (
        [each for each in walk([node]) if type(each) is ast.Call and last_name(each.func) not in builtins]
        for node in tests.of(ast.Assert, ast.Expr, ast.Assign)
    )
    return all(len(found) < 2 for found in calls)


def classes_of(tests: Reading, own: Collection[str] = ("solution",)) -> set[str]:
    """The classes that the tests expect of the solution. They are told by their spelling."""
    imported = {name for name, origin in tests.imports.items() if origin.partition(".")[0] in own}
    inner = {node.attr for node in tests.nodes[ast.Attribute] if last_name(node.value) in imported}
    names = tests.lacking | imported | inner
    return {name for name in names if name[0].isupper() and not name.isupper() and "_" not in name} - {
        "Solution"
    }


def members_of(tests: Reading) -> set[str]:
    """The attributes that the tests may want of the solution's objects."""
    others = {"self", *tests.imports, *PURE_MODULES}
    return {node.attr for node in tests.nodes[ast.Attribute] if last_name(node.value) not in others}


def _touch_libraries(tests: Reading, own: Collection[str]) -> bool:
    """Whether the tests replace something in a library, or have numpy read or write a file."""
    libraries = {name for name, origin in tests.imports.items() if origin.partition(".")[0] not in own}
    return any(
        type(node.ctx) is not ast.Load or (node.attr in _NUMPY_FILES and last_name(node.value) != "json")
        for node in tests.nodes[ast.Attribute]
        if last_name(node.value) in libraries
        or last_name(node.value) in ("np", *PURE_MODULES & tests.lacking)
    )


def _use_as_types(tests: Reading, classes: set[str]) -> bool:
    """Whether one of the solution's classes is used other than to make an object or to catch an error."""
    if not classes:
        return False
    plain = [node.func for node in tests.nodes[ast.Call]]
    plain += [
        node.args[0] for node in tests.nodes[ast.Call] if last_name(node.func) in _EXPECTING and node.args
    ]
    plain += walk(node.type for node in tests.nodes[ast.ExceptHandler] if node.type)
    uses = (node for node in tests.of(ast.Name, ast.Attribute) if last_name(node) in classes)
    return "type" in tests.read or not set(uses) <= set(plain)
