"""Exceptions as they travel. The service sends a code, and the client raises what a `Runner` would."""

from bubblet.model.errors import (
    BubbletError,
    CapacityError,
    HostError,
    InputError,
    LanguageError,
    SandboxError,
)


class AuthenticationError(InputError):
    """Not signed in: the service wants a token, or does not know this one."""


class NotFoundError(SandboxError):
    """The service no longer has the run or the sandbox: it expired, was deleted or lost its host."""


class UnavailableError(SandboxError):
    """Try again later: the service is away, stopping or full. Nothing is wrong with the request."""


# A subclass stands before its base, since `code_of` takes the first that fits.
_RAISED: dict[str, type[BubbletError]] = {
    "unusable_language": LanguageError,
    "invalid_request": InputError,
    "unsuitable_host": HostError,
    "no_capacity": CapacityError,
}
_REFUSED: dict[str, type[BubbletError]] = {
    "unauthorized": AuthenticationError,
    "forbidden": AuthenticationError,
    "too_large": InputError,
    "not_found": NotFoundError,
    "sandbox_lost": NotFoundError,
    "too_many_sandboxes": CapacityError,
    "queue_full": UnavailableError,
    "unavailable": UnavailableError,
    "disk_full": UnavailableError,
}


def code_of(error: BaseException) -> str:
    """The code under which one of the runner's exceptions travels."""
    return next((code for code, kind in _RAISED.items() if isinstance(error, kind)), "internal_error")


def error_of(code: str, message: str) -> BubbletError:
    """The exception for a code, which may be one that a later release adds."""
    return (_RAISED | _REFUSED).get(code, SandboxError)(message)
