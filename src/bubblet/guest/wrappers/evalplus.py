"""EvalPlus's way of judging: call the reference and the solution on each input, and compare their results."""

# bubblet: copies suffice, since each call has arguments of its own and its result is compared at once.

import copy
import json
import math
import reprlib
import time
from collections.abc import Callable
from typing import Any

_LEAST_SECONDS, _TIMES_THE_REFERENCE = 1.0, 4
_FLOAT_TOLERANCE, _RELATIVE_TOLERANCE = 1e-6, 1e-7
_LONG = 50_000
_IN_ANY_ORDER = (2, 7, 111, 140, 232, 249, 579, 769)
_MATCH_OR_NONE = (737, 787, 794)


def _tuples(items: Any) -> list[Any]:
    return [tuple(item) for item in items]


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _same(value: Any) -> Any:
    return value


# JSON lost the tuples, sets and complex numbers in MBPP's arguments. For the tasks that have them, these
# functions restore each argument in turn, and the last one restores all that are left.
_ARGUMENT_TYPES: dict[str, list[Callable[[Any], Any]]] = {
    "2 116 132 143 222 261 273 394 399 421 424 429 470 560 579 596 616 630 726 740 744 809": [tuple],
    "63 64 70 94 120 237 272 299 400 409 417 438 473 614 780": [_tuples],
    "75 413 444 753": [_tuples, _same],
    "106 750": [_same, tuple],
    "115": [lambda items: [set(item) if item and isinstance(item, list) else {} for item in items]],
    "124": [float, complex],
    "250 307 405 446 617 720 763 808": [tuple, _same],
    "252": [complex],
    "259 401 445": [lambda items: tuple(_tuples(items))],
    "278": [lambda items: tuple(tuple(item) if isinstance(item, list) else item for item in items)],
    "580 615 791": [_frozen],
    "722": [lambda table: dict(zip(table, _tuples(table.values()), strict=True)), _same],
}


def compare(
    call: Callable[..., Any], group: str, name: str, mbpp: int, tolerance: float, source: str, inputs: str
) -> None:
    """`call` runs the solution. `mbpp` is the task's number there, or 0 for HumanEval."""
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    types = next((each for tasks, each in _ARGUMENT_TYPES.items() if str(mbpp) in tasks.split()), [_same])
    for number, given in enumerate(json.loads(inputs), start=1):
        arguments = [types[min(index, len(types) - 1)](value) for index, value in enumerate(given)]
        start = time.process_time()
        expected = namespace[name](*copy.deepcopy(arguments))
        seconds = max(_LEAST_SECONDS, _TIMES_THE_REFERENCE * (time.process_time() - start))
        # Some results fill gigabytes. Those are compared by their hash, which is equal for equal values.
        by_hash = (
            type(expected) is list and len(expected) > _LONG and not tolerance and mbpp not in _IN_ANY_ORDER
        )
        if by_hash := by_hash and _is_hashable(expected[0]) and not _is_floats(expected):
            expected = {"length": len(expected), "hash": hash(tuple(expected))}
        result = call(seconds, copy.deepcopy(arguments), by_hash)
        if name == "find_zero" and not mbpp:  # any root will do
            right = abs(sum(c * math.pow(result, power) for power, c in enumerate(arguments[0]))) <= tolerance
        else:
            # Once a task has shown a float, its tolerance stays for the later inputs.
            tolerance = tolerance or (_FLOAT_TOLERANCE if _is_floats(expected) else 0)
            right = _matches(result, expected, mbpp, arguments) or _near(result, expected, tolerance)
        if not right:
            difference = f"expected {_shown(expected)}, got {_shown(result)}"
            raise AssertionError(f"{group} input {number}, {_shown(arguments)}: {difference}")


def _matches(result: Any, expected: Any, mbpp: int, arguments: list[Any]) -> bool:
    if mbpp in _IN_ANY_ORDER:
        return set(result) == set(expected)
    if mbpp in _MATCH_OR_NONE:
        return (result if isinstance(result, bool) else result is not None) == (expected is not None)
    if result == expected or mbpp == 164:  # whose wording allows any answer
        return True
    # These three tasks can be read in a second way.
    if mbpp == 295:
        return bool(result == 0)
    if mbpp == 558:  # pad the shorter number with zeros
        width = max(len(str(each)) for each in arguments)
        first, second = (str(each).zfill(width) for each in arguments)
        return bool(result == sum(abs(int(a) - int(b)) for a, b in zip(first, second, strict=True)))
    if mbpp == 581:  # the height is the pyramid's, not that of a face
        edge, height = arguments
        return bool(result == round(edge**2 + 2 * edge * math.sqrt((edge / 2) ** 2 + height**2)))
    return False


def _is_hashable(value: Any) -> bool:
    return all(map(_is_hashable, value)) if type(value) is tuple else type(value) in (int, float, str)


def _is_floats(value: Any) -> bool:
    items = value if isinstance(value, (list, tuple)) and value else [value]
    return all(isinstance(item, float) for item in items)


def _near(result: Any, expected: Any, tolerance: float) -> bool:
    return bool(tolerance) and type(result) is type(expected) and _all_close(result, expected, tolerance)


def _all_close(result: Any, expected: Any, tolerance: float) -> bool:
    if isinstance(expected, (list, tuple)):
        same_shape = isinstance(result, (list, tuple)) and len(result) == len(expected)
        return same_shape and all(_all_close(*pair, tolerance) for pair in zip(result, expected, strict=True))
    if not all(isinstance(value, (int, float, complex)) for value in (result, expected)):
        return False
    allowed = tolerance + _RELATIVE_TOLERANCE * abs(expected)
    return bool(result == expected or abs(result - expected) <= allowed < math.inf)


def _shown(value: Any) -> str:
    try:
        return reprlib.repr(value)[:70]
    except ValueError:
        return "a very large number"
