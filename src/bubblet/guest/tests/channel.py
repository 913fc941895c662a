"""Calls between two sandboxes. Either end may ask; each decides for itself what it will answer."""

from __future__ import annotations

import _thread
import builtins
import os
from collections.abc import Callable
from typing import Any, NoReturn

from bubblet.guest.tests.wire import MESSAGE_BYTES, Codec

_HEADER_BYTES, _CHUNK_BYTES = 4, 1 << 16
_EXCEPTIONS = {
    name: kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, Exception) and not name.endswith("Group")
}


def _call(function: Any, args: list[Any], kwargs: dict[str, Any]) -> list[Any]:
    """The result, and the arguments as they are now if the function may have worked on them in place."""
    result = function(*args, **kwargs)
    return [result, [*args, *kwargs.values()] if result is None else []]


# There is no comparison, arithmetic or `in` here: they would show the other end an expected value and let it
# say whether it matches.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": _call,
    "getattr": getattr,
    "setattr": setattr,
    "getitem": lambda target, key: target[key],
    "setitem": lambda target, key, value: target.__setitem__(key, value),
    **{function.__name__: function for function in (iter, next, len, bool, int, float, str, repr)},
}


def _forwarded(operation: str) -> Callable[..., Any]:
    return lambda handle, *arguments: handle._bubblet_channel.ask(operation, handle, *arguments)


class Handle:
    """An object that stays in the other sandbox. It equals only itself."""

    __slots__ = ("_bubblet_channel", "_bubblet_number")
    _bubblet_channel: Channel
    _bubblet_number: int

    def __init__(self, channel: Channel, number: int) -> None:
        object.__setattr__(self, "_bubblet_channel", channel)
        object.__setattr__(self, "_bubblet_number", number)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result, changed = self._bubblet_channel.ask("call", self, list(args), kwargs)
        # Only after None, Python's sign of work done in place. Otherwise emptying `xs` would be a way to pass
        # `assert f(xs) == sorted(xs)`.
        if result is None:
            for original, now in zip([*args, *kwargs.values()], changed, strict=False):
                _update(original, now)
        return result

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name not in ("__name__", "__doc__"):
            raise AttributeError(name)  # or libraries would find hooks here, such as __array_ufunc__
        return self._bubblet_channel.ask("getattr", self, name)

    def __deepcopy__(self, memo: object) -> Any:
        return self._bubblet_channel.ask("deepcopy", self)

    __setattr__ = _forwarded("setattr")
    __getitem__ = _forwarded("getitem")
    __setitem__ = _forwarded("setitem")
    __iter__ = _forwarded("iter")
    __next__ = _forwarded("next")
    __len__ = _forwarded("len")
    __bool__ = _forwarded("bool")
    __int__ = _forwarded("int")
    __float__ = _forwarded("float")
    __str__ = _forwarded("str")
    __repr__ = _forwarded("repr")


def _update(original: Any, now: Any) -> None:
    if type(original) is not type(now):
        return
    if isinstance(original, (list, bytearray)):
        original[:] = now
    elif isinstance(original, (dict, set)):
        original.clear()
        original.update(now)


class Channel:
    """One end of the pair of pipes.

    `perform(operation, *arguments)` answers the other end. `hang_up(reason)` is called when that end is
    gone or talks nonsense; it ends the process, so that no `except` in the tests can swallow it.
    """

    def __init__(
        self,
        perform: Callable[..., Any],
        hang_up: Callable[[str], NoReturn],
        reader: int = 3,
        writer: int = 4,
    ) -> None:
        self._reader, self._writer = reader, writer
        self._perform = perform
        self._hang_up = hang_up
        self._unread = b""
        self._codec = Codec(self._refer, self._resolve)
        self._turn = _thread.RLock()
        self._lent: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._borrowed: dict[int, Any] = {}

    def ask(self, operation: str, *arguments: Any) -> Any:
        """Have the other end do something, and return its result or raise its exception."""
        with self._turn:
            self._send(self._codec.encode([operation, *arguments]))
            word, *rest = self.answer_until_reply()
        if word == "return" and len(rest) == 1:
            return rest[0]
        kind, text = rest if len(rest) == 2 else (None, None)
        if not (isinstance(kind, type) and issubclass(kind, Exception) and isinstance(text, str)):
            self._hang_up("sent a malformed reply")
        if operation != "next" and issubclass(kind, (StopIteration, StopAsyncIteration)):
            kind, text = RuntimeError, "StopIteration"  # it would quietly end a `map` over the test cases
        if issubclass(kind, UnicodeError):
            kind = UnicodeError  # its subclasses cannot be made from a message alone
        raise kind(text)

    def answer_until_reply(self) -> list[Any]:
        """Answer the other end's requests until it sends a reply instead."""
        while (message := self._receive())[0] not in ("return", "raise"):
            try:
                reply = self._codec.encode(["return", self._perform(*message)])
            except Exception as error:
                one_text = len(error.args) == 1 and isinstance(error.args[0], str)
                reply = self._codec.encode(["raise", type(error), error.args[0] if one_text else str(error)])
            self._send(reply)
        return message

    def _send(self, message: bytes) -> None:
        unsent = memoryview(len(message).to_bytes(_HEADER_BYTES, "big") + message)
        try:
            while unsent:
                unsent = unsent[os.write(self._writer, unsent) :]
        except OSError:
            self._hang_up("exited before the tests finished")

    def _receive(self) -> list[Any]:
        size = int.from_bytes(self._read(_HEADER_BYTES), "big")
        if size > MESSAGE_BYTES:
            self._hang_up("sent an oversized message")
        content = self._read(size)
        try:
            message = self._codec.decode(content)
        except Exception:
            message = None
        if not (type(message) is list and message and type(message[0]) is str):
            self._hang_up("sent a malformed message")
        return message

    def _read(self, size: int) -> bytes:
        parts, missing = [self._unread], size - len(self._unread)
        while missing > 0:
            if not (part := os.read(self._reader, _CHUNK_BYTES)):
                self._hang_up("exited before the tests finished")
            parts.append(part)
            missing -= len(part)
        content = b"".join(parts)
        self._unread = content[size:]
        return content[:size]

    def _refer(self, value: Any) -> tuple[str, Any]:
        if type(value) is Handle:
            return "yours", value._bubblet_number
        is_exception = issubclass(type(value), type) and issubclass(value, Exception)
        if is_exception and value in _EXCEPTIONS.values():
            return "builtin exception", value.__name__
        if is_exception and "_bubblet_number" in vars(value):
            return "yours", value._bubblet_number
        number = self._numbers.setdefault(id(value), len(self._numbers))
        self._lent[number] = value
        if is_exception:
            base = next(base for base in value.__mro__[1:] if issubclass(base, Exception))
            return "exception", [number, value.__name__, base]
        return "mine", number

    def _resolve(self, tag: str, payload: Any) -> Any:
        if tag == "yours":
            return self._lent[payload]
        if tag == "builtin exception":
            return _EXCEPTIONS[payload]
        if tag == "mine" and type(payload) is int:
            return self._borrowed.setdefault(payload, Handle(self, payload))
        # An exception class is mirrored by an empty one, so that `except` works on it.
        number, name, base = payload
        if tag != "exception" or type(number) is not int or not issubclass(base, Exception):
            raise ValueError(tag)
        if number not in self._borrowed:
            self._borrowed[number] = type(name, (base,), {"_bubblet_number": number})
        return self._borrowed[number]
