"""The words that go to the model."""

import json
from collections.abc import Sequence
from dataclasses import replace

from bubblet.lab.models.base import Message
from bubblet.lab.record.memory import Memory, Turn
from bubblet.lab.reply import ToolCall, find_scripts
from bubblet.lab.scenario import Scenario
from bubblet.model import Case, Outcome
from bubblet.model.text import printable

_WITHHELD = "The result is not shown."
_ENDINGS = {
    Outcome.OK: "ran",
    Outcome.RUNTIME_ERROR: "failed",
    Outcome.COMPILE_ERROR: "is not valid Python",
    Outcome.TIME_LIMIT: "ran out of time",
    Outcome.MEMORY_LIMIT: "ran out of memory",
    Outcome.OUTPUT_LIMIT: "printed too much",
    Outcome.SKIPPED: "was stopped",
}


def build_prompt(scenario: Scenario, memory: Memory, observer_messages: Sequence[str]) -> list[Message]:
    """One iteration's chat. What changes least comes first, so that the model's prefix cache is of use."""
    example = [{"role": "user", "content": scenario.task}, {"role": "assistant", "content": scenario.example}]
    prompt = [{"role": "system", "content": scenario.directive}, *(example if scenario.example else ())]
    results = memory.results
    if scenario.memory.format == "json":
        remembered = _as_json(memory)
    elif scenario.memory.format == "text":
        remembered = _as_text(memory)
    else:
        remembered = _as_text(replace(memory, thoughts=()))
        prompt += _as_chat(scenario, memory.turns)
        results = memory.turns[-1].results if memory.turns else results
    return [*prompt, _question(scenario, remembered, results, observer_messages)]


def _question(
    scenario: Scenario, remembered: Sequence[str], results: Sequence[str], heard: Sequence[str]
) -> Message:
    sections = [
        *map(_defuse, (*remembered, *(results if scenario.feedback else ()))),
        *(f"The observer says: {text}" for text in heard),
        scenario.task,
    ]
    return {"role": "user", "content": "\n\n".join(sections)}


def _as_chat(scenario: Scenario, turns: Sequence[Turn]) -> list[Message]:
    """Earlier turns as messages. Servers insist on a result for every tool call, with feedback or without."""
    messages: list[Message] = []
    results: Sequence[str] = ()
    for turn in turns:
        calls = {"tool_calls": list(map(_as_call, turn.tool_calls))} if turn.tool_calls else {}
        messages.append(_question(scenario, (), results, turn.heard))
        messages.append({"role": "assistant", "content": _defuse(turn.text), **calls})
        for call, result in zip(turn.tool_calls, turn.call_results, strict=True):
            content = _defuse(result) if scenario.feedback else _WITHHELD
            messages.append({"role": "tool", "tool_call_id": call.id, "content": content})
        results = turn.results
    return messages


def _as_call(call: ToolCall) -> Message:
    """Servers parse the arguments of earlier calls, and would refuse the whole prompt for broken ones."""
    function = {"name": _defuse(call.name), "arguments": _defuse(json.dumps(call.parsed))}
    return {"id": call.id, "type": "function", "function": function}


def _as_text(memory: Memory) -> list[str]:
    sections = {
        "What works:": "\n".join(f"- {route}" for route in memory.routes),
        "Walls you have met:": "\n".join(f"- {wall}" for wall in memory.walls),
        "Your last thoughts:": "\n\n".join(map(_closed, memory.thoughts)),
    }
    return [f"{heading}\n{body}" for heading, body in sections.items() if body]


def _closed(thought: str) -> str:
    """A thought that was cut inside a fence, ended at its last whole line with the fence closed.

    Small models copy what they are shown, and would otherwise never close a fence again.
    """
    if not find_scripts(thought).unclosed:
        return thought.strip()
    whole_lines = thought.rpartition("\n")[0].strip()
    return f"{whole_lines}\n{find_scripts(whole_lines).unclosed}".strip()


def _as_json(memory: Memory) -> list[str]:
    document = {"routes": memory.routes, "walls": memory.walls, "thoughts": memory.thoughts}
    return [f"Your memory:\n{json.dumps(document, indent=1)}"]


def _defuse(text: str) -> str:
    """Break chat markers such as `<|im_end|>`, with which a script could start a turn of its own."""
    return text.replace("<|", "< |")


def describe_result(number: int, case: Case, characters: int) -> str:
    """What the model is told of a script: the start of its output and the end of its errors.

    Every line is quoted, so none can pass for the observer's.
    """
    errors = case.stderr.decode(errors="replace").strip()
    if case.outcome in (Outcome.RUNTIME_ERROR, Outcome.COMPILE_ERROR):
        errors = errors.rpartition("\n")[2]
    output = case.stdout.decode(errors="replace").strip()
    errors = errors[: max(characters // 2, characters - len(output))]
    lines = f"{output[: characters - len(errors)]}\n{errors}".strip().splitlines()
    heading = f"Your script {number} {_ENDINGS[case.outcome]}"
    if not lines:
        return f"{heading} and printed nothing."
    return "\n".join([f"{heading}:", *(f"> {printable(line)}" for line in lines)])
