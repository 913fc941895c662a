"""What grading needs of whatever runs its programs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from bubblet.model import Case, Input, Limits, Report


class Backend(Protocol):
    """A `Runner`, or the `Client` of a service. All but a `Runner` also need a `submit_tests` method."""

    @property
    def slots(self) -> int: ...

    def language_of(self, filename: str) -> str: ...

    def compile(
        self, source: bytes, *, language: str, files: Mapping[str, bytes] = ..., sources: Sequence[str] = ...
    ) -> Any: ...

    def submit(
        self,
        source: Any,
        inputs: Sequence[str | bytes | Input] = ...,
        *,
        language: str = ...,
        limits: Limits | None = ...,
        files: Mapping[str, bytes] = ...,
        sources: Sequence[str] = ...,
        loopback: bool = ...,
        collect: Sequence[str] = ...,
        stop_when: Callable[[int, Case], bool] | None = ...,
    ) -> Future[Report]: ...


def borrowed(runner: Backend | None) -> AbstractContextManager[Backend]:
    """The caller's runner, left open afterwards, or else one that lasts for the block."""
    if runner is not None:
        return nullcontext(runner)
    from bubblet.runner import Runner

    return Runner()
