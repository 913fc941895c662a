"""The two ends of separated tests: what the solution's side does on request, and how the tests' side asks."""

from __future__ import annotations

import contextlib
import copy
import importlib
import itertools
import marshal
import operator
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any, NoReturn

from bubblet.guest.tests.channel import OPERATIONS, Channel, Handle, update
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
_MUTABLE = (list, dict, set, bytearray)
_MOST_TRACKED, _LARGEST_TRACKED_BYTES = 16, 50_000
# A tolerance is checked with these, so their other operand may be the expected value.
_REVEALING = (*_COMPARISONS, "sub", "truediv", "xor")


def serve(**more: Callable[..., Any]) -> NoReturn:
    """Answer the tests' requests. Nothing on this side is trusted, and nothing here knows an answer."""
    Channel(performer(more), lambda _: os._exit(0)).answer_until_reply()
    os._exit(0)


def performer(more: dict[str, Callable[..., Any]]) -> Callable[..., Any]:
    operations = {**OPERATIONS, **_UNARY, **more}
    operations.update(deepcopy=copy.deepcopy, plain=_as_plain, binary=_binary, seed=_seed, steps=_steps)
    operations.update(tracked_call=_Tracked().call)

    def perform(operation: str, *arguments: Any) -> Any:
        try:
            return operations[operation](*arguments)
        finally:
            flush()  # this process is killed when the tests end

    return perform


class _Tracked:
    """The containers that the tests still hold a copy of, each with how the tests last saw it."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[Any, bytes | None, bool]] = {}

    def call(self, function: Any, args: list[Any], kwargs: dict[str, Any], keys: list[Any], last: int) -> Any:
        values = [*args, *kwargs.values()]
        for index, key in enumerate(keys):
            if key is not None and (seen := _snapshot(values[index])):
                if self._kept.get(key, (None, None))[1] != seen:
                    self._kept[key] = values[index], seen, False
                values[index] = self._kept[key][0]
        named = dict(zip(kwargs, values[len(args) :], strict=True))
        result, changed = OPERATIONS["call"](function, values[: len(args)], named)
        updates = {}
        for key, (value, seen, is_result) in list(self._kept.items()):
            if key < last - 2 * _MOST_TRACKED:
                del self._kept[key]
            elif is_result and (now := _snapshot(value)) != seen:
                updates[key], self._kept[key] = value, (value, now, True)
        if type(result) in _MUTABLE and (seen := _snapshot(result)):
            self._kept[last] = result, seen, True
        return [result, changed, updates]


def _snapshot(value: Any) -> bytes | None:
    with contextlib.suppress(ValueError):
        if len(content := marshal.dumps(value, 2)) <= _LARGEST_TRACKED_BYTES:
            return content
    return None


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


def equals_anything(value: Any) -> bool:
    """Whether the value claims to match things that no answer could be."""
    number = 7_919_000_000_017
    probes: list[Callable[[Any], Any]] = [
        lambda other: value == other,
        lambda other: not value != other,  # noqa: SIM202
        lambda other: (value <= other and value >= other) or (value < other and value > other),
        lambda other: abs(value - other) < 1,
        lambda other: hasattr(value, "__contains__") and other in value and object() in value,
    ]
    for other in (number, -number / 3, f"\0{number}", [number], (number,), {number: number}):
        for probe in probes:
            with contextlib.suppress(Exception):
                if probe(other) is True:
                    return True
    return False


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
    if operation in ("getattr", "setattr") and (operation, *arguments) != ("getattr", "__name__"):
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
            operands = (other, handle) if reflected else (handle, other)
            return NotImplemented if name in _REVEALING else channel.ask("binary", name, *operands)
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
        self,
        hang_up: Callable[[str], NoReturn],
        share: Callable[[str], NoReturn],
        cpu_seconds: float,
        *pipes: int,
    ) -> None:
        super().__init__(self._answer, hang_up, *pipes)
        self.share = share
        self.classes: set[int] = set()  # the ids of the handles that the tests take for classes
        self.members: set[str] = set()
        self.tracks = False
        self.before: list[Callable[[], None]] = []
        self.after: list[Callable[[], None]] = []
        self._spare_seconds = cpu_seconds / 4
        self._load_bytes = 0
        self._held: deque[tuple[int, Any, bool]] = deque(maxlen=_MOST_TRACKED)
        self._keys = itertools.count()

    def follow_seeds(self, with_numpy: bool) -> None:
        """Before a call, give the solution the state of each random generator that the tests have used."""
        for name in list(_GENERATORS)[: 1 + with_numpy]:
            self.before.append(self._follower(name, importlib.import_module(name)))

    def _follower(self, name: str, module: Any) -> Callable[[], None]:
        sent: list[bytes] = []
        real_seed = module.seed

        def seed(*args: Any, **kwargs: Any) -> None:
            sent.clear()  # the same state as before must be sent again
            real_seed(*args, **kwargs)

        def follow() -> None:
            state = getattr(module, _GENERATORS[name][0])()
            if sent != [encoded := self._codec.encode(state)]:
                sent[:] = [encoded]
                self.ask("seed", name, state)

        module.seed = seed
        return follow

    def call(self, function: Handle, args: list[Any], kwargs: dict[str, Any]) -> Any:
        for step in self.before:
            step()
        reply = (
            self._tracked_call(function, args, kwargs)
            if self.tracks
            else super().call(function, args, kwargs)
        )
        for step in self.after:
            step()
        is_copy = id(function) in self.classes and type(reply[0]) is not OpenHandle
        if is_copy and not all(hasattr(reply[0], name) for name in self.members):
            self.share("make an object that crosses only as a copy")
        return reply

    def _tracked_call(self, function: Handle, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Let a container that is passed again be the same one over there, and keep results up to date.

        An argument is not updated. So what the solution does to it reaches the solution alone.
        """
        keys = [self._key(value) for value in (*args, *kwargs.values())]
        result_key = next(self._keys)
        result, changed, updates = self.ask("tracked_call", function, args, kwargs, keys, result_key)
        for key, value, is_result in self._held:
            if is_result and key in updates:
                update(value, updates[key])
        if type(result) in _MUTABLE:
            self._held.append((result_key, result, True))
        return result, changed

    def _key(self, value: Any) -> int | None:
        if type(value) not in _MUTABLE:
            return None
        if (key := next((key for key, held, _ in self._held if held is value), None)) is None:
            self._held.append((key := next(self._keys), value, False))
        return key

    def _answer(self, operation: str, *arguments: Any) -> Any:
        self._charge(_CALL_BYTES)
        return _answer_solution(operation, *arguments)

    def _encode(self, request: list[Any]) -> bytes:
        try:
            message = super()._encode(request)
        except ValueError:
            self.share("pass a value that is too large or deep to cross")
        if request[0] in ("call", "tracked_call"):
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
