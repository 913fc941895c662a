"""Requests that are not served."""

from typing import Self

from bubblet.client.errors import code_of
from bubblet.model.errors import BubbletError

_STATUSES = {"internal_error": 500, "unsuitable_host": 501, "no_capacity": 503, "result_too_large": 507}


class Refusal(BubbletError):
    """It has an HTTP status, and a code for programs to match on. `details` go in the answer too."""

    def __init__(self, status: int, code: str, message: str, **details: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.details = details

    @classmethod
    def of(cls, error: Exception) -> Self:
        """One of the runner's exceptions, as it travels."""
        return cls(status_of(code_of(error)), code_of(error), str(error) or type(error).__name__)

    @classmethod
    def queue_full(cls) -> Self:
        return cls(429, "queue_full", "your share of the queue is full; try again shortly")

    @classmethod
    def key_reused(cls) -> Self:
        return cls(409, "key_reused", "this Idempotency-Key was already used for another request")

    @classmethod
    def unknown_run(cls) -> Self:
        return cls(404, "not_found", "there is no such run; it may have expired or been deleted")

    @classmethod
    def unknown_sandbox(cls) -> Self:
        why = "it was closed, was idle for too long, or went with its host when that stopped"
        return cls(404, "not_found", f"there is no such sandbox; {why}")


def status_of(code: str) -> int:
    """The HTTP status for work that failed with this code."""
    return _STATUSES.get(code, 422)
