"""The encoding of values between the tests and the solution.

It is JSON, in which every object is `{tag: payload}`. Decoding builds only the types in the tables here, so
the sender never chooses what code runs, and a subclass arrives as its base, without its own `__eq__`.
"""

from __future__ import annotations

import collections
import functools
import importlib
import json
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn

MESSAGE_BYTES = 64 << 20
SMALL_BYTES = 4096  # a pipe takes this much in one piece
CONVERSIONS: dict[str, Callable[[Any], Any]] = {"tuple": tuple, "list": list, "set": set, "sorted": sorted}
_MOST_SMALL_CONTAINERS = 256
_DEPTH = 210  # a dictionary counts twice, and a message has a few levels of its own
_SMALL = 1 << 63  # larger integers go as hexadecimal, which has no digit limit and converts in linear time
_SCALARS = frozenset({type(None), bool, float, str})
_EXACT_SCALARS = _SCALARS | {int, bytes}
_CLASSES = {
    kind.__name__: kind
    for kind in (bool, int, float, complex, str, bytes, list, tuple, set, frozenset, dict, type(None))
}
_ARRAY_KINDS = "biufcU"
_KEYS: type = type({}.keys())
_ITEMS: type = type({}.items())


def _library(module: str, name: str) -> Any:
    """A class from a module that is too slow to import for the tests that never meet it."""
    return getattr(importlib.import_module(module), name)


@functools.cache
def _named_tuple(*fields: str) -> Any:
    return collections.namedtuple("namedtuple", fields, rename=True)


def _array(payload: list[Any]) -> Any:
    dtype, shape, content = payload
    if not (dtype[0] in "<>|" and dtype[1] in _ARRAY_KINDS and dtype[2:].isdecimal()):
        raise ValueError("only arrays of numbers and text can cross")
    array = _library("numpy", "frombuffer")(bytes.fromhex(content), dtype)
    return array.reshape(shape).copy()


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda digits: int(digits, 16),
    "complex": lambda parts: complex(*parts),
    "bytes": bytes.fromhex,
    "bytearray": bytearray.fromhex,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "deque": lambda parts: collections.deque(*parts),
    "range": lambda parts: range(*parts),
    "slice": lambda parts: slice(*parts),
    "dict": lambda parts: dict(zip(*parts, strict=True)),
    "Counter": lambda parts: collections.Counter(dict(zip(*parts, strict=True))),
    "OrderedDict": lambda parts: collections.OrderedDict(zip(*parts, strict=True)),
    "defaultdict": lambda parts: collections.defaultdict(parts[0], zip(*parts[1:], strict=True)),
    "keys": lambda keys: dict.fromkeys(keys).keys(),
    "items": lambda items: dict(items).items(),
    "namedtuple": lambda parts: _named_tuple(*parts[0])(*parts[1]),
    "class": _CLASSES.__getitem__,
    "Decimal": lambda text: _library("decimal", "Decimal")(text),
    "Fraction": lambda parts: _library("fractions", "Fraction")(*parts),
    "date": lambda text: _library("datetime", "date").fromisoformat(text),
    "time": lambda text: _library("datetime", "time").fromisoformat(text),
    "datetime": lambda text: _library("datetime", "datetime").fromisoformat(text),
    "timedelta": lambda parts: _library("datetime", "timedelta")(*parts),
    "ndarray": _array,
    "scalar": lambda value: value,
}

# In order: a subclass stands before its base. Each gives a tag and a payload that is then encoded in turn.
_ENCODERS: list[tuple[type, Callable[[Any], tuple[str, Any]]]] = [
    (collections.Counter, lambda v: ("Counter", [list(v), list(v.values())])),
    (collections.OrderedDict, lambda v: ("OrderedDict", [list(v), list(v.values())])),
    (collections.defaultdict, lambda v: ("defaultdict", [v.default_factory, list(v), list(v.values())])),
    (dict, lambda v: ("dict", [list(v), list(v.values())])),
    (set, lambda v: ("set", list(v))),
    (frozenset, lambda v: ("frozenset", list(v))),
    (bytes, lambda v: ("bytes", v.hex())),
    (bytearray, lambda v: ("bytearray", v.hex())),
    (complex, lambda v: ("complex", [v.real, v.imag])),
    (collections.deque, lambda v: ("deque", [list(v), v.maxlen])),
    (range, lambda v: ("range", [v.start, v.stop, v.step])),
    (slice, lambda v: ("slice", [v.start, v.stop, v.step])),
    (_KEYS, lambda v: ("keys", list(v))),
    (_ITEMS, lambda v: ("items", list(v))),
]
_LIBRARY_ENCODERS: dict[tuple[str, str], Callable[[Any], Any]] = {
    ("decimal", "Decimal"): str,
    ("fractions", "Fraction"): lambda v: [v.numerator, v.denominator],
    ("datetime", "date"): lambda v: v.isoformat(),
    ("datetime", "time"): lambda v: v.isoformat(),
    ("datetime", "datetime"): lambda v: v.isoformat(),
    ("datetime", "timedelta"): lambda v: [v.days, v.seconds, v.microseconds],
}


class Codec:
    """Encodes and decodes messages. What is not plain data is left to the two functions given."""

    def __init__(
        self,
        refer: Callable[[Any], tuple[str, Any]],
        resolve: Callable[[str, Any], Any],
        tags: Iterable[str] = _DECODERS,
    ) -> None:
        self._decoders = {tag: _DECODERS[tag] for tag in tags}
        self._refer = refer
        self._resolve = resolve
        self._encoder = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
        self._decoder = json.JSONDecoder(object_pairs_hook=self._build)

    def encode(self, value: Any) -> bytes:
        """Raises ValueError for a value that is too large, too deep, or contains itself."""
        message = self._encoder.encode(self._flatten(value, 0)).encode(errors="surrogatepass")
        if len(message) > MESSAGE_BYTES:
            raise ValueError(f"a value of more than {MESSAGE_BYTES >> 20} MiB cannot cross between sandboxes")
        return message

    def decode(self, message: bytes) -> Any:
        """May raise any `Exception` for a message that `encode` did not make."""
        return self._decoder.raw_decode(message.decode(errors="surrogatepass"))[0]

    def _build(self, pairs: list[tuple[str, Any]]) -> Any:
        ((tag, payload),) = pairs
        return self._decoders[tag](payload) if tag in self._decoders else self._resolve(tag, payload)

    def _flatten(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind in _SCALARS or (kind is int and -_SMALL < value < _SMALL):
            return value
        if depth > _DEPTH:
            raise ValueError("a value that is so deeply nested cannot cross between sandboxes")
        if issubclass(kind, list):
            kinds = set(map(type, value))
            if kinds <= _SCALARS or (kinds == {int} and min(value) > -_SMALL and max(value) < _SMALL):
                return value
            return [self._flatten(item, depth + 1) for item in value]
        if issubclass(kind, (str, float)):
            return value  # the JSON encoder writes the base type's value
        tag, payload = _tagged(value) or self._refer(value)
        return {tag: self._flatten(payload, depth)}


def _refuse(*_: Any) -> NoReturn:
    raise ValueError("it is not one of the simplest values")


# None of these can be much larger than its text, as a range can. So it may decode outside a sandbox.
SIMPLE = Codec(_refuse, _refuse, ("int", "bytes", "tuple", "set", "dict"))


def decode_small(message: bytes) -> Any:
    """A simple value from a stranger, in little time, memory and stack. Any fault is a ValueError."""
    if len(message) > SMALL_BYTES or message.count(b"[") + message.count(b"{") > _MOST_SMALL_CONTAINERS:
        raise ValueError("it is too large")
    try:
        return SIMPLE.decode(message)
    except (TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def is_exact(value: Any, depth: int = 8) -> bool:
    """Whether a copy is just like the value. The copy of a set may give its items in another order."""
    if type(value) in _EXACT_SCALARS:
        return True
    if type(value) not in (list, tuple, dict) or not depth:
        return False
    parts = [*value, *value.values()] if type(value) is dict else value
    return _EXACT_SCALARS.issuperset(map(type, parts)) or all(is_exact(part, depth - 1) for part in parts)


def is_plain(value: Any) -> bool:
    """Whether a value of this type crosses as a copy."""
    return isinstance(value, (*_SCALARS, list)) or _tagged(value) is not None


def _tagged(value: Any) -> tuple[str, Any] | None:
    """The tag and payload of plain data, or None."""
    kind = type(value)
    if issubclass(kind, tuple):
        fields = getattr(kind, "_fields", None)
        return ("namedtuple", [list(fields), list(value)]) if fields else ("tuple", list(value))
    if issubclass(kind, int):
        return "int", hex(value)
    for base, encode in _ENCODERS:
        if issubclass(kind, base):
            return encode(value)
    if kind is type and value in _CLASSES.values():
        return "class", value.__name__
    if payload_of := _LIBRARY_ENCODERS.get((kind.__module__, kind.__name__)):
        return kind.__name__, payload_of(value)
    numpy = sys.modules.get("numpy")
    if numpy and issubclass(kind, (numpy.generic, numpy.ndarray)) and value.dtype.kind in _ARRAY_KINDS:
        if issubclass(kind, numpy.ndarray):
            return "ndarray", [value.dtype.str, list(value.shape), value.tobytes().hex()]
        return "scalar", value.item()
    return None
