"""Writing a list of system calls down, as an image of the memory in which `perform` will find it."""

import functools
from _struct import Struct
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from . import wire
from .kernel import NUMBER_OF

_P = ParamSpec("_P")
_T = TypeVar("_T")
_OFFSET = Struct("q")
_NO_ARGUMENTS = [0] * 6


class Word:
    """A number that only the process will know, such as a descriptor: the `index`th int of the image."""

    __slots__ = ("index",)

    def __init__(self, index: int) -> None:
        self.index = index


Argument = int | str | bytes | Word
"""Text and bytes are passed by address. Only a call's first two arguments can be words."""


class CallList:
    """Calls in the order in which they are added. The first to fail ends the process."""

    def __init__(self, descriptors: int) -> None:
        self.descriptors = [Word(wire.FIRST_DESCRIPTOR_WORD + place) for place in range(descriptors)]
        self.step = ""
        self.notes: list[tuple[str, str, tuple[Argument, ...]]] = []  # each call's step, name and arguments
        self._data = bytearray(4 * (wire.FIRST_DESCRIPTOR_WORD + descriptors))
        self._calls: list[bytes] = []
        self.attached = self.place(bytes(_OFFSET.size))  # holds the offset of what follows the image

    def place(self, content: str | bytes) -> int:
        """The address of a copy of `content`, which ends in a zero."""
        if isinstance(content, str):
            content = content.encode(errors="surrogateescape")  # a case's locale is UTF-8, whatever ours is
            if 0 in content:
                raise ValueError("embedded null byte")
        data = self._data
        data += bytes(-len(data) % 8)
        address = wire.IMAGE_ADDRESS + len(data)
        data += content
        data.append(0)
        return address

    def add(self, name: str, *arguments: Argument, into: int = 0, expected: int = -1) -> None:
        """Add a call. Its result is stored as an int at the address `into`, and must be as `expected`."""
        numbers, words = _NO_ARGUMENTS.copy(), [0, 0]
        for place, argument in enumerate(arguments):
            if isinstance(argument, int):
                numbers[place] = argument
            elif isinstance(argument, Word):
                words[place] = argument.index
            else:
                numbers[place] = self.place(argument)
        result = (into - wire.IMAGE_ADDRESS) // 4 if into else wire.SPARE_WORD
        self._calls.append(wire.CALL.pack(NUMBER_OF[name], *numbers, *words, result, expected))
        self.notes.append((self.step, name, arguments))

    def result(self, name: str, *arguments: Argument) -> Word:
        """Add a call, and keep its result for later ones."""
        self.add(name, *arguments, into=(address := self.place(b"\0\0\0")))
        return Word((address - wire.IMAGE_ADDRESS) // 4)

    def image(self, script: bytes) -> bytes:
        """The finished list. `script` tells a warm interpreter what to run after it."""
        script_at, calls_at = (self.place(part) for part in (script, b"".join(self._calls)))
        start = wire.IMAGE_ADDRESS
        wire.IMAGE.pack_into(self._data, 0, calls_at - start, len(self._calls), script_at - start)
        _OFFSET.pack_into(self._data, self.attached - start, len(self._data))
        return bytes(self._data)


def step(plan: Callable[Concatenate[CallList, _P], _T]) -> Callable[Concatenate[CallList, _P], _T]:
    """Have the calls that a function adds carry its name, for the error if one fails."""

    @functools.wraps(plan)
    def named(calls: CallList, /, *arguments: _P.args, **options: _P.kwargs) -> _T:
        calls.step = plan.__name__
        return plan(calls, *arguments, **options)

    return named
