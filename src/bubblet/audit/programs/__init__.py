"""The half of each probe that runs inside: functions whose text becomes a one-file submission.

They also run with no wall at all, as controls. So each has fixed bounds, ends by itself, and aims only
at what the audit made. A function may use the names in `prelude` and must import anything else itself.
They use `_signal` and `_socket`, because importing the usual wrappers would double the cost of a probe.
"""

import functools
import inspect
from collections.abc import Callable, Mapping

from bubblet.audit.programs import prelude

Program = Callable[..., object]


def source_of(
    program: Program, arguments: Mapping[str, object], *, tag: int, hold_seconds: float, before: str = ""
) -> str:
    """A whole Python file that runs the statement `before`, then `program(**arguments)` under `main`."""
    call = f"main(lambda: {program.__name__}(**{dict(arguments)!r}), {tag}, {hold_seconds!r})"
    return f"{_prelude()}\n\n{_text(program)}\n\n{before}\n{call}\n"


def module_of(program: Program, arguments: Mapping[str, object]) -> str:
    """A module that calls `program(**arguments)` as it is loaded, and keeps the result as `RESULT`."""
    return f"{_prelude()}\n\n{_text(program)}\n\nRESULT = {program.__name__}(**{dict(arguments)!r})\n"


@functools.cache
def _prelude() -> str:
    return inspect.getsource(prelude)


@functools.cache
def _text(program: Program) -> str:
    return inspect.getsource(program)
