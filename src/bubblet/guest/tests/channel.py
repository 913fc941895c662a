"""Calls between two sandboxes. Either end may ask; each decides for itself what it will answer."""

from __future__ import annotations

import _thread
import builtins
import os
import sys
from collections import deque
from collections.abc import Callable
from typing import Any, NoReturn

from bubblet.guest.tests.wire import MESSAGE_BYTES, Codec

_HEADER_BYTES, _CHUNK_BYTES = 4, 1 << 16
_EXCEPTIONS = {
    name: kind
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, Exception) and not name.endswith("Group")
}
# Their exceptions steer a runner, so the other end must not be able to raise them here.
_RUNNERS = ("unittest", "pytest", "_pytest", "__main__", "solution")
_MALFORMED: list[Any] = [None] * 4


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
        result, changed = self._bubblet_channel.call(self, list(args), kwargs)
        # Only after None, Python's sign of work done in place. Otherwise emptying `xs` would be a way to pass
        # `assert f(xs) == sorted(xs)`.
        if result is None:
            for original, now in zip([*args, *kwargs.values()], changed, strict=False):
                update(original, now)
        return result

    def __getattr__(self, name: str) -> Any:
        if name == "__dict__":
            return {}  # for functools.wraps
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


def update(original: Any, now: Any) -> None:
    """Give a container the contents that its copy has now."""
    if type(original) is not type(now):
        return
    if isinstance(original, (list, bytearray)):
        original[:] = now
    elif isinstance(original, deque):
        original.clear()
        original.extend(now)
    elif type(original).__name__ == "ndarray" and original.shape == now.shape and original.flags.writeable:
        original[...] = now
    elif isinstance(original, (dict, set)):
        original.clear()
        original.update(now)


class Channel:
    """One end of the pair of pipes.

    `perform(operation, *arguments)` answers the other end. `hang_up(reason)` is called when that end is
    gone or talks nonsense; it ends the process, so that no `except` in the tests can swallow it.
    """

    handle = Handle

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
        self.asked = 0
        self._codec = Codec(self._refer, self._resolve)
        self._turn = _thread.RLock()
        self._lent: dict[int, Any] = {}
        self._numbers: dict[int, int] = {}
        self._borrowed: dict[int, Any] = {}

    def ask(self, operation: str, *arguments: Any) -> Any:
        """Have the other end do something, and return its result or raise its exception."""
        with self._turn:
            self.asked += 1
            self._send(self._encode([operation, *arguments]))
            word, *rest = self.answer_until_reply()
        if word == "return" and len(rest) == 1:
            return rest[0]
        kind, text, args, attributes = rest if len(rest) == 4 else _MALFORMED
        is_error = isinstance(kind, type) and issubclass(kind, Exception)
        if not (is_error and (type(text), type(args), type(attributes)) == (str, tuple, dict)):
            self._hang_up("sent a malformed reply")
        if operation != "next" and issubclass(kind, (StopIteration, StopAsyncIteration)):
            raise RuntimeError("StopIteration")  # it would quietly end a `map` over the test cases
        raise _rebuilt(kind, text, args, attributes)

    def call(self, function: Handle, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """What `_call` gives at the other end."""
        return self.ask("call", function, args, kwargs)

    def answer_until_reply(self) -> list[Any]:
        """Answer the other end's requests until it sends a reply instead."""
        while (message := self._receive())[0] not in ("return", "raise"):
            try:
                reply = self._codec.encode(["return", self._perform(*message)])
            except Exception as error:
                reply = self._encode_error(error)
            self._send(reply)
        return message

    def _encode(self, request: list[Any]) -> bytes:
        return self._codec.encode(request)

    def _encode_error(self, error: Exception) -> bytes:
        public = {name: value for name, value in vars(error).items() if not name.startswith("_")}
        try:
            return self._codec.encode(["raise", type(error), str(error), error.args, public])
        except ValueError:  # too large or deep
            return self._codec.encode(["raise", type(error), "", (), {}])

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
        if type(value) is self.handle:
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
            return "exception", [number, value.__module__, value.__name__, base]
        return "mine", number

    def _resolve(self, tag: str, payload: Any) -> Any:
        if tag == "yours":
            return self._lent[payload]
        if tag == "builtin exception":
            return _EXCEPTIONS[payload]
        if tag == "mine" and type(payload) is int:
            return self._borrowed.setdefault(payload, self.handle(self, payload))
        # The other end's own exception class is mirrored by an empty one, so that `except` works on it.
        number, module, name, base = payload
        if tag != "exception" or type(number) is not int or not issubclass(base, Exception):
            raise ValueError(tag)
        if number not in self._borrowed:
            members = {"_bubblet_number": number, "__str__": _mirrored_text}
            self._borrowed[number] = _library_error(module, name) or type(name, (base,), members)
        return self._borrowed[number]


def _library_error(module: str, name: str) -> type | None:
    """This end's own copy of an exception class such as `json.JSONDecodeError`, if it has loaded one."""
    loaded = sys.modules.get(module)
    kind = vars(loaded).get(name) if type(loaded) is type(sys) else None
    if not (isinstance(kind, type) and issubclass(kind, Exception)):
        return None
    steers = any(base.__module__.partition(".")[0] in _RUNNERS for base in kind.__mro__)
    return None if steers else kind


def _mirrored_text(error: Exception) -> str:
    return str(vars(error).get("_bubblet_text", Exception.__str__(error)))


def _rebuilt(kind: Any, text: str, args: tuple[Any, ...], attributes: dict[Any, Any]) -> Exception:
    try:
        error: Exception = kind(*args)
    except Exception:  # its constructor takes other arguments than it keeps
        error = kind.__new__(kind)
    error.args = args
    vars(error).update({name: value for name, value in attributes.items() if not hasattr(kind, str(name))})
    vars(error)["_bubblet_text"] = text
    return error
