"""What the loop asks of a model, and the chat-completion documents that most of them speak."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from bubblet.lab.loop.prompt import Message
from bubblet.lab.scenario import Sampling
from bubblet.model.errors import BubbletError

_OVERFLOW_SIGNS = ("exceed_context_size", "context_length_exceeded", "maximum context length")


class ModelError(BubbletError):
    """The model gave no reply."""


class ContextOverflowError(ModelError):
    """The prompt does not fit the model's context."""


class NoMoreRepliesError(BubbletError):
    """A recording has been played to its end."""


@dataclass(frozen=True)
class Request:
    """One iteration's question."""

    iteration: int
    messages: list[Message]
    sampling: Sampling
    seed: int

    def to_chat(self) -> dict[str, Any]:
        """The body of a chat-completion request."""
        return {
            "messages": self.messages,
            "temperature": self.sampling.temperature,
            "top_p": self.sampling.top_p,
            "max_tokens": self.sampling.reply_tokens,
            "seed": self.seed,
        }


@dataclass(frozen=True)
class Reply:
    """A model's answer, with the token counts that it reported."""

    text: str
    finish: str = "stop"
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    reply_tokens: int | None = None

    @classmethod
    def from_chat(cls, document: Any) -> Self:
        """The reply in a chat-completion response. One that holds none raises `ModelError`."""
        try:
            choice, usage = document["choices"][0], document.get("usage") or {}
            text = choice["message"]["content"] or ""
            return cls(
                text.encode(errors="replace").decode(),  # JSON can carry half a surrogate pair
                str(choice.get("finish_reason") or "stop"),
                usage.get("prompt_tokens"),
                (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
                usage.get("completion_tokens"),
            )
        except (LookupError, TypeError, AttributeError) as error:
            overflow = any(sign in str(document) for sign in _OVERFLOW_SIGNS)
            raise (ContextOverflowError if overflow else ModelError)(f"{document!s:.500}") from error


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
