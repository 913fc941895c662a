"""Chat-completion requests and responses, as OpenAI, vLLM, Ollama and llama.cpp speak them."""

import json
from typing import Any

from bubblet.lab.models.base import ContextOverflowError, ModelError, Request
from bubblet.lab.reply import TOOL_NAME, Reply, ToolCall, whole_characters

_OVERFLOW_SIGNS = (
    "exceed_context_size",
    "context_length_exceeded",
    "maximum context length",
    "maximum model length",
    "exceeds the context",
    "prompt is too long",
)
_TOOL = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Run a Python script in the sandbox.",
        "parameters": {
            "type": "object",
            "properties": {"code": {"type": "string", "description": "The whole script."}},
            "required": ["code"],
        },
    },
}


def request_body(request: Request) -> dict[str, Any]:
    """The body of a request. The cap is `max_tokens`, since Ollama knows no other name for it."""
    return {
        "messages": request.messages,
        "temperature": request.sampling.temperature,
        "top_p": request.sampling.top_p,
        "max_tokens": request.sampling.reply_tokens,
        "seed": request.seed,
    } | ({"tools": [_TOOL]} if request.offers_tool else {})


def is_overflow(error: object) -> bool:
    """Whether a server's error says that the prompt is too long."""
    text = str(error).lower()
    return any(sign in text for sign in _OVERFLOW_SIGNS)


def read_reply(document: Any) -> Reply:
    """The reply in a response. One that holds none raises `ModelError`."""
    try:
        choice, usage = document["choices"][0], document.get("usage") or {}
        message = choice["message"]
        content = message.get("content") or ""
        reasoning = (
            message.get("reasoning_content") or message.get("reasoning") or _parts(content, "thinking")
        )
        return Reply(
            whole_characters(content if isinstance(content, str) else _parts(content, "text")),
            str(choice.get("finish_reason") or "stop"),
            usage.get("prompt_tokens"),
            (usage.get("prompt_tokens_details") or {}).get("cached_tokens"),
            usage.get("completion_tokens"),
            reasoning=whole_characters(reasoning),
            refusal=whole_characters(message.get("refusal") or _parts(content, "refusal")),
            tool_calls=tuple(_call(call, n) for n, call in enumerate(message.get("tool_calls") or ())),
        )
    except (LookupError, TypeError, AttributeError) as error:
        raise (ContextOverflowError if is_overflow(document) else ModelError)(f"{document!s:.500}") from error


def _parts(content: Any, kind: str) -> str:
    """The text of one kind, where the content is a list of typed parts."""
    texts = (part[kind] for part in (() if isinstance(content, str) else content) if part["type"] == kind)
    return "".join(text if isinstance(text, str) else _parts(text, "text") for text in texts)


def _call(call: Any, number: int) -> ToolCall:
    arguments = call["function"].get("arguments") or ""
    return ToolCall(
        whole_characters(call.get("id") or f"call{number:05}"),
        whole_characters(call["function"]["name"]),
        whole_characters(arguments if isinstance(arguments, str) else json.dumps(arguments)),
    )
