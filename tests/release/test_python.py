"""Every call that a program could make to the release still works. Additions are allowed."""

import ast
import dataclasses
import pkgutil
import re
from inspect import Parameter, signature
from pathlib import Path

import pytest

LINES = (Path(__file__).parent / "surface" / "python.txt").read_text().splitlines()
PROMISES = [re.fullmatch(r"([\w.:]+) ?(.*)", line).groups() for line in LINES if line and line[0] != "#"]
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def promises(mark):
    return [pytest.param(name, rest, id=name) for name, rest in PROMISES if rest.startswith(mark)]


def check_call(function, released):
    """Fail unless `function` takes every call that the parameter list `released` allowed."""
    old = ast.parse(f"def released{released}: pass").body[0].args
    now = {name: each for name, each in signature(function).parameters.items() if name != "self"}
    takes_any_keyword = any(each.kind is Parameter.VAR_KEYWORD for each in now.values())

    ordered = [name for name, each in now.items() if each.kind is Parameter.POSITIONAL_OR_KEYWORD]
    assert ordered[: len(old.args)] == [each.arg for each in old.args]
    assert takes_any_keyword or {each.arg for each in old.kwonlyargs} <= set(now)
    assert takes_any_keyword or not old.kwarg

    padded = [None] * (len(old.args) - len(old.defaults)) + old.defaults + old.kw_defaults
    defaults = dict(zip([each.arg for each in old.args + old.kwonlyargs], padded, strict=True))
    for name, each in now.items():
        if each.default is Parameter.empty and each.kind not in VARIADIC:
            assert name in defaults and defaults[name] is None, f"{name} has become required"
        elif defaults.get(name) and defaults[name].value is not ...:
            assert each.default == defaults[name].value, f"the default of {name} has changed"


def exists(name):
    module, _, path = name.partition(":")
    public, _, member = path.partition(".")
    if public not in pkgutil.resolve_name(module).__all__:
        return False
    owner = pkgutil.resolve_name(f"{module}:{public}")
    fields = dataclasses.fields(owner) if dataclasses.is_dataclass(owner) else ()
    return not member or hasattr(owner, member) or member in [field.name for field in fields]


def test_every_name_exists():
    assert [name for name, _ in PROMISES if not exists(name)] == []


@pytest.mark.parametrize(("name", "parameters"), promises("("))
def test_a_released_call_is_still_taken(name, parameters):
    check_call(pkgutil.resolve_name(name), parameters)


@pytest.mark.parametrize(("name", "value"), promises("="))
def test_an_enumeration_keeps_its_values(name, value):
    assert pkgutil.resolve_name(name).value == ast.literal_eval(value.removeprefix("= "))


@pytest.mark.parametrize(("name", "base"), promises("<"))
def test_a_class_keeps_its_bases(name, base):
    assert issubclass(pkgutil.resolve_name(name), pkgutil.resolve_name(base.removeprefix("< ")))


@pytest.mark.parametrize(
    "broken",
    [
        lambda b=1, a=1, *, c="x": None,
        lambda a, b, *, c="x": None,
        lambda a, b=1: None,
        lambda a, b=1, *, c="y": None,
        lambda a, b=1, *, c="x", d: None,
    ],
)
def test_the_check_tells_a_break_from_an_addition(broken):
    released = "(a, b=..., *, c='x')"
    check_call(lambda a, b=2, c="x", *, d=None: None, released)
    with pytest.raises(AssertionError):
        check_call(broken, released)
