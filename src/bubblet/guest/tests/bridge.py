"""The two ends of separated tests: what the solution's side does on request, and how the tests' side asks."""

from __future__ import annotations

import contextlib
import copy
import importlib
import operator
import os
import sys
import time
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NoReturn

from bubblet.guest.tests.channel import OPERATIONS, Channel, Handle
from bubblet.guest.tests.guard import equals_anything
from bubblet.guest.tests.trial import flush
from bubblet.guest.tests.wire import is_plain

_PLAIN = (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_ARITHMETIC = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_UNARY = {
    **{function.__name__: function for function in (abs, hash, round, format, reversed, complex)},
    **{name: getattr(operator, name) for name in ("neg", "pos", "invert", "index", "delitem")},
    "copy": copy.copy,
}
_GENERATORS = {"random": ("getstate", "setstate"), "numpy.random": ("get_state", "set_state")}
_CALL_BYTES, _HEAVY_BYTES = 500, 5_000_000  # a call costs about as much as sending 500 bytes
_SINGLE_STEPS = 1000


def serve(**more: Callable[..., Any]) -> NoReturn:
    """Answer the tests' requests. Nothing on this side is trusted, and nothing here knows an answer."""
    Channel(performer(more), lambda _: os._exit(0)).answer_until_reply()
    os._exit(0)


def performer(more: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    operations = {**OPERATIONS, **_UNARY, **more}
    operations.update(deepcopy=copy.deepcopy, plain=_as_plain, binary=_binary, seed=_seed, steps=_steps)

    def perform(operation: str, *arguments: Any) -> Any:
        try:
            return operations[operation](*arguments)
        finally:
            flush()  # this process is killed when the tests end

    return perform


def _as_plain(value: Any, kind: type | None) -> list[Any]:
    """Plain data that `value` says it equals, if there is any. What it will be held against is unseen."""
    if all("__eq__" not in vars(base) for base in type(value).__mro__[:-1]):
        return []
    parts = tuple(getattr(value, "__dict__", {}).values())
    for make in (kind, float, list, lambda _: parts[0], lambda _: parts):
        with contextlib.suppress(Exception):
            if (value == (guess := make(value))) is True:  # type: ignore[misc]
                return [guess]
    return [value.__array__()] if hasattr(value, "__array__") else []


def _binary(name: str, left: Any, right: Any) -> Any:
    if name in _COMPARISONS and (equals_anything(left) or equals_anything(right)):
        raise AssertionError("the solution returned an object that matches anything")
    return getattr(operator, f"__{name}__")(left, right)


def _seed(module: str, state: Any) -> None:
    getattr(importlib.import_module(module), _GENERATORS[module][1])(state)


def _steps(iterator: Iterator[Any], count: int) -> list[Any]:
    return [item for _, item in zip(range(count), iterator, strict=False)]


def _answer_solution(operation: str, target: Any, *arguments: Any) -> Any:
    """Let the solution use an object that the tests passed to it, but not walk from it to anything else."""
    if operation in ("getattr", "setattr"):
        name = arguments[0]
        owners = [kind for kind in type(target).__mro__ if kind is not object]
        ours = all(kind.__module__ == "__main__" for kind in owners)
        replaces_method = operation == "setattr" and callable(getattr(type(target), name, None))
        if not ours or type(name) is not str or name.startswith("_") or replaces_method:
            raise AttributeError(f"the tests do not share the attribute {name!r}")
    return OPERATIONS[operation](target, *arguments)


def strict_channel(hang_up: Callable[[str], NoReturn]) -> Channel:
    """The tests' end, where they alone decide."""
    return Channel(_answer_solution, hang_up)


class OpenHandle(Handle):
    """A handle with operators. They never show the solution a value that it is expected to give."""

    __slots__ = ()
    _bubblet_channel: OpenChannel

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        channel = self._bubblet_channel
        channel.before_call()
        result = super().__call__(*args, **kwargs)
        channel.after_call()
        is_copy = id(self) in channel.classes and type(result) is not OpenHandle
        if is_copy and not all(hasattr(result, name) for name in channel.members):
            channel.share("make an object that crosses only as a copy")
        return result

    def __iter__(self) -> Iterator[Any]:
        iterator = self._bubblet_channel.ask("iter", self)
        return iter(iterator) if type(iterator) is not OpenHandle else iterator._bubblet_items()

    def _bubblet_items(self) -> Iterator[Any]:
        """One at a time at first, as lazily as the tests could notice, and then in batches, for speed."""
        count = 0
        while batch := self._bubblet_channel.ask("steps", self, 1 if count < _SINGLE_STEPS else count // 4):
            count += len(batch)
            yield from batch

    def __contains__(self, item: object) -> bool:
        if type(item) is OpenHandle:
            return bool(self._bubblet_channel.ask("binary", "contains", self, item))
        if self._bubblet_channel.classes:
            self._bubblet_channel.share("use an operator on the solution's object")
        return item in iter(self)


def _operator(name: str, reflected: bool) -> Callable[[OpenHandle, Any], Any]:
    def apply(handle: OpenHandle, other: Any) -> Any:
        channel = handle._bubblet_channel
        if type(other) is OpenHandle:
            return channel.ask("binary", name, handle, other)
        if channel.classes and name not in ("eq", "ne"):
            channel.share("use an operator on the solution's object")
        if not (is_plain(other) or type(other).__name__.startswith("Approx")):
            channel.share(f"compare with an object of their own ({type(other).__name__})")
        found = channel.ask("plain", handle, type(other) if type(other) in _PLAIN else None)
        if type(found) is not list or not found or type(found[0]) is OpenHandle:
            return NotImplemented
        return getattr(operator, f"__{name}__")(*((other, found[0]) if reflected else (found[0], other)))

    return apply


def _unary(name: str) -> Callable[..., Any]:
    return lambda handle, *arguments: handle._bubblet_channel.ask(name, handle, *arguments)


for _name in (*_COMPARISONS, *_ARITHMETIC):
    setattr(OpenHandle, f"__{_name}__", _operator(_name, False))
for _name in _ARITHMETIC:
    setattr(OpenHandle, f"__r{_name}__", _operator(_name, True))
for _name in _UNARY:
    setattr(OpenHandle, f"__{_name}__", _unary(_name))


class OpenChannel(Channel):
    """The tests' end where a run in one process must agree, so that this one can afford to be generous.

    `share(reason)` is called when the tests do something that cannot cross. It does not return.
    """

    handle = OpenHandle

    def __init__(
        self, hang_up: Callable[[str], NoReturn], share: Callable[[str], NoReturn], cpu_seconds: float
    ) -> None:
        super().__init__(self._answer, hang_up)
        self.share = share
        self.classes: set[int] = set()  # the ids of the handles that the tests take for classes
        self.members: set[str] = set()
        self.seeded = False
        self.before: list[Callable[[], None]] = []
        self.after: list[Callable[[], None]] = []
        self._spare_seconds = cpu_seconds / 4
        self._load_bytes = 0

    def before_call(self) -> None:
        for module, (get_state, _) in _GENERATORS.items() if self.seeded else ():
            if module in sys.modules:
                self.ask("seed", module, getattr(sys.modules[module], get_state)())
        for step in self.before:
            step()

    def after_call(self) -> None:
        for step in self.after:
            step()

    def _answer(self, operation: str, *arguments: Any) -> Any:
        self._charge(_CALL_BYTES)
        return _answer_solution(operation, *arguments)

    def _encode(self, request: list[Any]) -> bytes:
        try:
            message = super()._encode(request)
        except ValueError:
            self.share("pass a value that is too large or deep to cross")
        if request[0] == "call":
            self._charge(_CALL_BYTES + len(message))
        return message

    def _charge(self, size_bytes: int) -> None:
        self._load_bytes += size_bytes
        if self._load_bytes > _HEAVY_BYTES and time.process_time() > self._spare_seconds:
            self.share("make more calls than can cross in the time limit")

    def _refer(self, value: Any) -> tuple[str, Any]:
        kind = type(value)
        crosses = kind in (OpenHandle, FunctionType, BuiltinFunctionType, MethodType, object)
        is_error = issubclass(kind, type) and issubclass(value, Exception)
        is_iterator = kind.__module__ in ("builtins", "itertools") and hasattr(kind, "__next__")
        if not (crosses or is_error or is_iterator):
            self.share(f"pass an object of their own ({kind.__name__})")
        return super()._refer(value)
