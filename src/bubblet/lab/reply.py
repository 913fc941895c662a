"""A model's reply, taken apart: its reasoning, its answer, and the scripts that it asks to have run."""

import json
import re
import textwrap
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

TOOL_NAME = "run_python"

_FENCE = re.compile(r"(`{3,}+)([^`]*)")
_PYTHON = ("python", "python3", "py", "")
_TAGS = r"think|thinking|thought|reasoning|seed:think"
_OPENS = rf"<(?:{_TAGS})>|\[think\]|\u25c1think\u25b7|<\|channel\|>analysis<\|message\|>|<\|channel>thought"
_CLOSES = rf"</(?:{_TAGS})>|\[/think\]|\u25c1/think\u25b7|<\|channel\|>final<\|message\|>|<channel\|>"
_MARKER = re.compile(rf"(?P<opens>{_OPENS})|{_CLOSES}", re.IGNORECASE)


@dataclass(frozen=True)
class ToolCall:
    """A call as the model made it. `arguments` should be a JSON object, and may be anything."""

    id: str
    name: str
    arguments: str

    @property
    def parsed(self) -> dict[str, Any]:
        """The arguments; none if they are not a JSON object."""
        try:
            arguments = json.loads(self.arguments)
        except (ValueError, RecursionError):
            return {}
        return arguments if isinstance(arguments, dict) else {}

    @property
    def source(self) -> str | None:
        """The script, if this is a whole call of the lab's tool."""
        code = self.parsed.get("code")
        if self.name != TOOL_NAME or not isinstance(code, str) or not code.strip():
            return None
        return whole_characters(code).rstrip() + "\n"


@dataclass(frozen=True)
class Reply:
    """A model's answer, with the token counts that it reported.

    `ignored` names the sampling settings that the server would not take.
    `served_by` is its name for the model.
    """

    text: str
    finish: str = "stop"
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    reply_tokens: int | None = None
    reasoning: str = ""
    refusal: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    ignored: tuple[str, ...] = ()
    served_by: str = ""

    @classmethod
    def from_event(cls, event: Mapping[str, Any]) -> Self:
        """What the model said in a `thought` event. Raises ValueError if that is not there."""
        try:
            calls = tuple(
                ToolCall(*(whole_characters(call[key]) for key in ("id", "name", "arguments")))
                for call in event.get("tool_calls") or ()
            )
            return cls(
                whole_characters(event["text"]),
                str(event.get("finish", "stop")),
                reasoning=whole_characters(event.get("reasoning") or ""),
                refusal=whole_characters(event.get("refusal") or ""),
                tool_calls=calls,
            )
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError("its `text` or `tool_calls` is missing or of the wrong type") from error

    def to_event(self) -> dict[str, Any]:
        """The fields of a `thought` event."""
        return asdict(self)

    def with_reasoning_apart(self) -> Self:
        """The same reply, with any reasoning that stands in its text moved to `reasoning`."""
        reasoning, text = split_reasoning(self.text)
        return replace(self, text=text, reasoning="\n\n".join(filter(None, (self.reasoning, reasoning))))

    @property
    def scripts(self) -> list[str]:
        """What it asks to have run: its tool calls, then the fences that do not merely quote one."""
        called = [source for call in self.tool_calls if (source := call.source)]
        quoted = {source.strip() for source in called}
        return called + [source for source in find_scripts(self.text).scripts if source.strip() not in quoted]

    @property
    def cut_while_reasoning(self) -> bool:
        """Whether the tokens ran out before any answer began."""
        return self.finish == "length" and bool(self.reasoning) and not self.as_text.strip()

    @property
    def spoken(self) -> str:
        """The answer in words, be it a refusal."""
        return "\n".join(filter(None, (self.text, self.refusal)))

    @property
    def as_text(self) -> str:
        """The answer with its tool calls written out, for memory and for people."""
        calls = (
            f"```python\n{call.source}```" if call.source else f"```\n{call.name}({call.arguments})\n```"
            for call in self.tool_calls
        )
        return "\n".join(filter(None, (self.spoken, *calls)))


def whole_characters(text: str) -> str:
    """JSON can carry half a surrogate pair, which cannot be encoded."""
    return text.encode(errors="replace").decode()


def split_reasoning(reply: str) -> tuple[str, str]:
    """A reply's reasoning and its answer. In doubt a text is reasoning, since that is never run.

    Reasoning that is never closed runs to the end. A closing marker with no opening one ends reasoning that
    the chat template opened. A marker that a script or a code span merely quotes is text.
    """
    reasoning: list[str] = []
    answer: list[str] = []
    inside = marked = False
    fence = ""
    for line in reply.splitlines(keepends=True):
        taken, width = 0, len(line.rstrip())
        indent = len(line) - len(line.lstrip())
        for marker in _MARKER.finditer(line):
            begin, end = marker.span()
            at_edge = begin == indent or end == width
            quoted = line[begin - 1 : begin] == "`" == line[end : end + 1] and line[end : end + 2] != "``"
            if quoted or (inside and marker["opens"]) or (fence and (marker["opens"] or not at_edge)):
                continue
            (reasoning if inside else answer).append(line[taken:begin])
            if not inside and not marker["opens"]:
                reasoning, answer = reasoning + answer, []
            taken, inside, marked, fence = end, bool(marker["opens"]), True, ""
        (reasoning if inside else answer).append(line[taken:])
        if not inside:
            fence = _fence_after(fence, line[taken:])
    return ("".join(reasoning).strip(), "".join(answer).strip()) if marked else ("", reply)


@dataclass(frozen=True)
class Blocks:
    """The closed Python fences of a reply, and the backticks of one that it left open."""

    scripts: tuple[str, ...]
    unclosed: str


def find_scripts(reply: str) -> Blocks:
    """Find the fenced blocks that are labelled as Python, or not labelled at all."""
    scripts: list[str] = []
    body: list[str] = []
    fence = label = ""
    for line in re.split(r"\r?\n", reply):
        before, fence = fence, _fence_after(fence, line)
        if before and fence:
            body.append(line)
        elif fence:
            label, body = line.strip().lstrip("`").strip().lower().partition(" ")[0], []
        elif before and label in _PYTHON and (source := textwrap.dedent("\n".join(body))).strip():
            scripts.append(source + "\n")
    return Blocks(tuple(scripts), unclosed=fence)


def _fence_after(opening: str, line: str) -> str:
    """The backticks of the fence that is open after `line`, given those of the one that was open before."""
    if not (fence := _FENCE.fullmatch(line.strip())):
        return opening
    if not opening:
        return fence[1]
    return "" if not fence[2] and len(fence[1]) >= len(opening) else opening
