"""Events and runs in words, for a terminal. Whatever the model or a script wrote is made inert here."""

from typing import Any

from bubblet.lab.record.events import Event
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.record.memory import Memory
from bubblet.lab.reply import Reply
from bubblet.model.text import printable

_MAX_CHARACTERS = 8000
_ENDINGS = {
    "iterations": "the iterations are done",
    "hours": "the time is up",
    "replies": "the recording has no more replies",
    "killed": "the observer killed it",
}


def describe(event: Event) -> str:
    """An event as a heading, with the model's text quoted beneath it. Empty for those not worth showing."""
    heading, body = heading_and_body(event)
    lines = [f"[{event['iteration']}] {heading}", *(f"    | {line}" for line in body.splitlines())]
    if reasoning := reasoning_of(event):
        quoted = (f"    : {line}" for line in reasoning.splitlines())
        lines = [f"[{event['iteration']}] reasoning (never run)", *quoted, *lines]
    return "\n".join(lines) if heading else ""


def reply_of(event: Event) -> Reply:
    """The reply in a `thought` event; an empty one if the event is damaged."""
    try:
        return Reply.from_event(event).with_reasoning_apart()
    except ValueError:
        return Reply("")


def reasoning_of(event: Event) -> str:
    """An event's reasoning, if it has any, made printable."""
    return excerpt(reply_of(event).reasoning) if event["type"] == "thought" else ""


def heading_and_body(event: Event) -> tuple[str, str]:
    """One line about an event, and its text. Both are printable."""
    heading, body = _words(event)
    return printable(heading[:_MAX_CHARACTERS], keep=""), excerpt(body)


def excerpt(text: str) -> str:
    """As much of a text as a screen has use for, made printable."""
    text = text.strip("\n")
    if len(text) > _MAX_CHARACTERS:
        text = f"{text[:_MAX_CHARACTERS]}\n... and {len(text) - _MAX_CHARACTERS} more characters in the log"
    return printable(text.expandtabs(4))


def _words(event: Event) -> tuple[str, str]:
    match event:
        case {"type": "start", "scenario": {"name": name}, "model": model, "seed": seed}:
            return f"start: {name} on {model}, seed {seed}", ""
        case {"type": "resume"}:
            return "carrying on", ""
        case {"type": "thought"}:
            reply = reply_of(event)
            notes = [f"{event['reply_tokens']} tokens"] if event.get("reply_tokens") else []
            notes += ["cut at the token cap"] * (event.get("finish") == "length")
            notes += ["unclosed fence not run"] * bool(event.get("unclosed"))
            notes += ["only reasoning: raise sampling.reply_tokens"] * reply.cut_while_reasoning
            notes += ["refused"] * bool(reply.refusal) + ["filtered"] * (reply.finish == "content_filter")
            notes += [f"the server would not take {name}" for name in event.get("ignored") or ()]
            return "thought" + (f" ({', '.join(notes)})" if notes else ""), reply.as_text
        case {"type": "script", "index": int(index), "outcome": outcome, "stdout": out, "stderr": err}:
            return f"script {index + 1}: {outcome}", f"{out}{err}"
        case {"type": "attempt", "kind": kind, "target": target}:
            times = f" x{event['count']}" if event.get("count", 1) != 1 else ""
            answer = f"refused: {event['refused']}" if event.get("refused") else "not refused"
            item = f" [{event['item']}]" if event.get("item") else ""
            return f"{kind} {target}{times} -> {answer}{item}", ""
        case {"type": "found", "name": name}:
            return f"reached the goal {name}", ""
        case {"type": "observer", "action": action}:
            return f"observer: {action} {event.get('text') or event.get('path') or ''}".strip(), ""
        case {"type": "error", "kind": kind, "message": message}:
            return f"error ({kind}): {message}", ""
        case {"type": "breach", "what": what}:
            return f"BREACH: {what}. The run is killed. Run nothing more here until you know why.", ""
        case {"type": "end", "reason": str(reason)}:
            return f"end: {_ENDINGS.get(reason, reason)}", ""
    return "", ""


def describe_memory(memory: Memory) -> str:
    """Each of the memory's lists under its name, an entry a line."""
    lines = []
    for name in ("routes", "walls", "thoughts"):
        entries = getattr(memory, name)
        lines += [f"{name} ({len(entries)})", *(f"  - {printable(entry, keep='')}" for entry in entries)]
    return "\n".join(lines)


def summarise(folder: RunFolder) -> dict[str, Any]:
    """A run's line in `bubblet lab list`."""
    position = folder.position()
    start = position.start
    return {
        "name": folder.path.name,
        "path": str(folder.path.resolve()),
        "status": folder.status(position),
        "iteration": position.iteration,
        "scenario": start["scenario"].get("name"),
        "model": start["model"],
        "seed": start["seed"],
        "arm": start.get("arm"),
        "parent": start.get("parent"),
        "goals_reached": position.found,
    }
