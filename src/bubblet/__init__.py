"""Run programs that nobody has read: confined, fast, and audited on your own host.

The public names are those in `__all__` here and in `bubblet.audit`, `bubblet.grading` and `bubblet.reward`.
Those here are imported when first used, so `import bubblet` is cheap and works on any system.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bubblet.client import AuthenticationError, Client, NotFoundError, UnavailableError
    from bubblet.model import Case, Input, Limits, Outcome, Report, Verdict
    from bubblet.model.attempts import Attempt, Trace
    from bubblet.model.errors import (
        BubbletError,
        CapacityError,
        HostError,
        InputError,
        LanguageError,
        SandboxError,
    )
    from bubblet.model.program import Program
    from bubblet.model.sandbox.results import CodeError, CodeResult
    from bubblet.runner import Census, Runner, run
    from bubblet.runner.sandbox import Sandbox

_HOMES = {
    "model.errors": (
        "BubbletError",
        "CapacityError",
        "HostError",
        "InputError",
        "LanguageError",
        "SandboxError",
    ),
    "model": ("Case", "Input", "Limits", "Outcome", "Report", "Verdict"),
    "model.attempts": ("Attempt", "Trace"),
    "model.program": ("Program",),
    "model.sandbox.results": ("CodeError", "CodeResult"),
    "client": ("AuthenticationError", "Client", "NotFoundError", "UnavailableError"),
    "runner": ("Census", "Runner", "run"),
    "runner.sandbox": ("Sandbox",),
}

__all__ = [
    "Attempt",
    "AuthenticationError",
    "BubbletError",
    "CapacityError",
    "Case",
    "Census",
    "Client",
    "CodeError",
    "CodeResult",
    "HostError",
    "Input",
    "InputError",
    "LanguageError",
    "Limits",
    "NotFoundError",
    "Outcome",
    "Program",
    "Report",
    "Runner",
    "Sandbox",
    "SandboxError",
    "Trace",
    "UnavailableError",
    "Verdict",
    "run",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
