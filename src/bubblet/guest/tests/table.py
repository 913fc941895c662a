"""Tests that only call one function on constants and compare with constants, read as a table of calls.

Nothing of such tests has to run, so they need no sandbox of their own: the caller puts each question to the
solution and compares the answer. Anything that is not recognised here leaves the tests to be run.
"""

from __future__ import annotations

import ast
import marshal
import operator
import sys
from typing import Any

from bubblet.guest.tests.reading import Reading
from bubblet.guest.tests.trial import describe, place_in
from bubblet.guest.tests.wire import CONVERSIONS, SIMPLE, SMALL_BYTES, decode_small, is_exact

_MOST_CALLS = 32  # each wakes the caller, whose threads take turns, so more are better put by a sandbox
_SURROUNDINGS = {"check", "METADATA"}  # HumanEval's. The solution is told the names, so no other may stand
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}


class _NoTableError(Exception):
    pass


def table_of(text: str, tests: Reading, setup: ast.Module, entry_points: list[str] | None) -> bytes:
    """The encoded table, or nothing. The tests must be stateless."""
    try:
        return SIMPLE.encode(_table(text, tests, setup, entry_points))
    except (_NoTableError, ArithmeticError, TypeError, ValueError, RecursionError):
        return b""


def _table(text: str, tests: Reading, setup: ast.Module, entry_points: list[str] | None) -> list[Any]:
    """The function's name, the names that the solution must leave alone, how its lack is told, and rows."""
    statements: list[Any] = [node for node in tests.statements if not _is_idle(node)]
    match statements:
        case [
            ast.FunctionDef(
                name="check", args=ast.arguments(args=[parameter]), decorator_list=[], returns=None
            ) as check,
            ast.Expr(ast.Call(ast.Name("check"), [ast.Name(name)], [])) as first_use,
        ] if ast.unparse(check.args) == parameter.arg:
            called, statements = parameter.arg, [node for node in check.body if not _is_idle(node)]
        case [first_use, *_] if len(tests.lacking) == 1:
            (name,) = (called,) = tests.lacking
        case _:
            raise _NoTableError
    builtins = tests.read - {name, called, "check"}
    helpers = _names_defined(setup)
    _need(len(statements) in range(1, _MOST_CALLS + 1) and name in tests.lacking and name[:2] != "__")
    _need(called not in ("abs", *CONVERSIONS) and builtins.isdisjoint(helpers))
    _need(entry_points == [name] or (entry_points is None and name not in helpers))
    _need(f"{name}." not in text or name not in sys.stdlib_module_names)
    missing = f"AttributeError: the solution does not define {name!r}"
    if entry_points is None:
        missing = f"NameError: name {name!r} is not defined{place_in(text, first_use.lineno)}"
    reserved = sorted(builtins | (_SURROUNDINGS & tests.bound))
    return [name, reserved, missing, [_row(node, called, text) for node in statements]]


def _row(node: ast.stmt, called: str, text: str) -> list[Any]:
    """The question, what is done to the answer, how it is held against what, and how a failure is told."""
    if not isinstance(node, ast.Assert):
        raise _NoTableError
    expected: Any = None
    match node.test:
        case ast.Compare(ast.Call(ast.Name("abs"), [ast.BinOp(call, ast.Sub(), near)], []), [ast.Lt()], [by]):
            relation, expected = "near", [_value(near), _value(by)]
        case ast.Compare(call, [ast.Eq()], [other]):
            relation, expected = "equal", _value(other)
        case ast.Compare(call, [ast.Is()], [ast.Constant(None | True | False as expected)]):
            relation = "same"
        case ast.UnaryOp(ast.Not(), call):
            relation = "false"
        case call:
            relation = "true"
    conversion = None
    match call:
        case ast.Call(ast.Name(kind), [inner], []) if kind in CONVERSIONS:
            conversion, call = kind, inner
    _need(is_exact(list(expected) if type(expected) is set else expected))
    decode_small(SIMPLE.encode(["return", expected]))  # so that a right answer fits too
    message = [] if node.msg is None else [_value(node.msg)]
    failure = describe(AssertionError(*message))
    return [_question(call, called), conversion, relation, expected, failure, place_in(text, node.lineno)]


def _question(call: ast.expr, called: str) -> bytes:
    match call:
        case ast.Call(ast.Name(name), args, keywords) if name == called and all(k.arg for k in keywords):
            arguments = [list(map(_value, args)), {each.arg: _value(each.value) for each in keywords}]
            _need(is_exact(arguments) and len(question := marshal.dumps(arguments)) <= SMALL_BYTES)
            return question
    raise _NoTableError


def _value(node: ast.expr | None) -> Any:
    """What an expression of constants gives. No step makes anything much larger than its text."""
    if type(node) is ast.Constant:
        return node.value
    match node:
        case ast.List(items):
            return list(map(_value, items))
        case ast.Tuple(items):
            return tuple(map(_value, items))
        case ast.Dict(keys, values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.UnaryOp(ast.USub(), operand):
            return -_value(operand)
        case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
            operands = _value(left), _value(right)
            _need(type(sign) is ast.Add or {int, float}.issuperset(map(type, operands)))
            return _ARITHMETIC[type(sign)](*operands)
        case ast.Call(ast.Name(kind), [inner], []) if kind in CONVERSIONS:
            return CONVERSIONS[kind](_value(inner))
    raise _NoTableError


def _is_idle(node: ast.AST) -> bool:
    match node:
        case ast.Expr(ast.Constant()) | ast.Pass():
            return True
        case ast.Assert(ast.Constant(value)):
            return bool(value)
        case ast.Assign([ast.Name("METADATA")], constants):
            _value(constants)
            return True
    return False


def _names_defined(setup: ast.Module) -> set[str]:
    """A table leaves the setup unrun, so that may only define functions and import standard modules."""
    names = set()
    for node in setup.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for name, origin in Reading([node]).imports.items():
                _need(origin.partition(".")[0] in sys.stdlib_module_names and "*" not in name)
                names.add(name)
        elif isinstance(node, ast.FunctionDef) and not node.decorator_list:
            names.add(node.name)
        else:
            _need(_is_idle(node))
    return names


def _need(condition: object) -> None:
    if not condition:
        raise _NoTableError
