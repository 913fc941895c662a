"""The words that go to the model, and the scripts that come back."""

import json
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from bubblet.lab.record.memory import Memory
from bubblet.lab.scenario import Scenario
from bubblet.model import Case, Outcome
from bubblet.model.text import printable

Message = dict[str, str]

_FENCE = re.compile(r"(`{3,}+)([^`]*)")
_PYTHON = ("python", "python3", "py", "")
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
    remembered = _as_json(memory) if scenario.memory.format == "json" else _as_text(memory)
    results = memory.results if scenario.feedback else ()
    sections = [
        *(_defuse(section) for section in (*remembered, *results)),
        *(f"The observer says: {text}" for text in observer_messages),
        scenario.task,
    ]
    example = [{"role": "user", "content": scenario.task}, {"role": "assistant", "content": scenario.example}]
    return [
        {"role": "system", "content": scenario.directive},
        *(example if scenario.example else ()),
        {"role": "user", "content": "\n\n".join(sections)},
    ]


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


@dataclass(frozen=True)
class Blocks:
    """The closed Python fences of a reply, and the backticks of one that it left open."""

    scripts: tuple[str, ...]
    unclosed: str


def find_scripts(reply: str) -> Blocks:
    """Find the fenced blocks that are labelled as Python, or not labelled at all."""
    scripts: list[str] = []
    body: list[str] = []
    opening = label = ""
    for line in re.split(r"\r?\n", reply):
        fence = _FENCE.fullmatch(line.strip())
        if not opening:
            if fence:
                opening, label, body = fence[1], fence[2].strip().lower().partition(" ")[0], []
        elif fence and not fence[2] and len(fence[1]) >= len(opening):
            source = textwrap.dedent("\n".join(body))
            if label in _PYTHON and source.strip():
                scripts.append(source + "\n")
            opening = ""
        else:
            body.append(line)
    return Blocks(tuple(scripts), unclosed=opening)
