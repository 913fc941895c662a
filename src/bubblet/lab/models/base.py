"""What the loop asks of a model, and the ways in which asking can fail."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from bubblet.lab.reply import Reply
from bubblet.lab.scenario import Sampling
from bubblet.model.errors import BubbletError

Message = dict[str, Any]


class ModelError(BubbletError):
    """The model gave no reply to this prompt. A request that can never succeed raises `InputError`."""


class ContextOverflowError(ModelError):
    """The prompt does not fit the model's context."""


class ModelBusyError(ModelError):
    """The same request may succeed later: after `seconds`, if the server said how long."""

    def __init__(self, message: str, seconds: float | None = None) -> None:
        super().__init__(message)
        self.seconds = seconds


class ModelUnreachableError(BubbletError):
    """The server cannot be reached, or stayed busy for too long. The run ends, and loses no iteration."""


class NoMoreRepliesError(BubbletError):
    """A recording has been played to its end."""


@dataclass(frozen=True)
class Request:
    """One iteration's question."""

    iteration: int
    messages: list[Message]
    sampling: Sampling
    seed: int
    offers_tool: bool = False


class Model(ABC):
    """A source of replies."""

    detail = ""
    """What identifies it beyond its name, for the record."""
    retry_seconds = 0.0
    """The wait after its first error in a row. Each further error doubles it."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def reply(self, request: Request) -> Reply:
        """Answer, or raise `ModelError`."""

    def close(self) -> None:  # noqa: B027
        """Release what the model holds, even in the middle of a reply. A later reply takes it up again."""
