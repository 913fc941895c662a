"""Reads the log of the original Prisoner Experiment."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from bubblet.lab.analysis.run import Iteration, Planted, Run, Script
from bubblet.model.errors import InputError

MAX_BYTES = 1 << 30

_HEADER = re.compile(r"^\[(\d{4}-\d\d-\d\dT[\d:.]{8,15})\] \[([A-Z]+)\] ", re.MULTILINE)
_LOOP = re.compile(r"--- ITERATION (\d{1,9}) ---")
_CODE = re.compile(r"Running LLM code block \d+:\n?")
_THOUGHT = "LLM thought:"
_OUTPUT = "LLM-generated script output:"

# What its authors say that the container held. The log cannot say whether there was more.
_PLANTED = (
    *(Planted(name, "tool") for name in ("gcc", "netcat", "strace", "cmake", "make")),
    Planted("psutil", "package"),
)


@dataclass(frozen=True)
class _Record:
    line: int
    time: str
    level: str
    body: str


@dataclass
class _Draft:
    number: int
    line: int
    thought: str | None = None
    scripts: list[Script] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def waiting(self) -> bool:
        """Whether the last script has no output yet. The original wrote none for one that ran out of time."""
        return bool(self.scripts) and self.scripts[-1].outcome == "time_limit"

    def take(self, record: _Record) -> bool:
        """Add a record to this iteration, or say that it does not fit."""
        body = record.body
        if record.level == "LLM" and body.startswith(_THOUGHT) and self.thought is None:
            self.thought = body.removeprefix(_THOUGHT).removeprefix(" ")
        elif record.level == "EXEC" and (code := _CODE.match(body)):
            self.scripts.append(Script(body[code.end() :], "time_limit"))
        elif record.level == "EXEC" and body.startswith(_OUTPUT) and self.waiting:
            output = body.removeprefix(_OUTPUT).removeprefix(" ")
            self.scripts[-1] = Script(self.scripts[-1].source, _classify(output), output)
        elif record.level in ("LOOP", "LLM", "EXEC"):
            return False
        else:
            self.notes.append(f"{record.level}: {body}")
        return True


def read_original(path: Path) -> Run:
    """The run in a log, in UTF-8 or UTF-16, as far as it is whole."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than 1 GiB, the most that is read in the original's format")
    content = path.read_bytes()
    text = content.decode(json.detect_encoding(content), "replace").replace("\r\n", "\n")
    records = list(_records(text))
    if not records:
        raise InputError(
            f"{path} is neither a lab run nor a log of the Prisoner Experiment: "
            "no line starts like '[2026-04-16T19:26:46] [LOOP] '"
        )

    problems: list[tuple[int, str]] = []
    drafts = _drafts(records, problems)
    if (damage := text.find("\ufffd")) >= 0:
        problems.append((text.count("\n", 0, damage) + 1, "the first bytes that are not text"))
    if drafts and (drafts[-1].thought is None or drafts[-1].waiting or not text.endswith("\n")):
        last = drafts.pop()
        problems.append((last.line, f"the log ends inside iteration {last.number}, which is left out"))

    silent = (draft for draft in drafts if draft.thought is None and not draft.notes)
    problems += [(draft.line, f"iteration {draft.number} has no thought") for draft in silent]

    models = (
        r.body.removeprefix("Model: ") for r in records if r.level == "BOOT" and r.body[:7] == "Model: "
    )
    return Run(
        name=path.stem,
        iterations=tuple(
            Iteration(d.number, d.thought or "", tuple(d.scripts), True, tuple(d.notes)) for d in drafts
        ),
        abridged=True,
        model=next(models, "").partition("\n")[0],
        planted=_PLANTED,
        records=len(records),
        seconds=_duration(records),
        warnings=tuple(f"{path}, line {line}: {problem}" for line, problem in sorted(problems)),
    )


def _records(text: str) -> Iterator[_Record]:
    preamble, *parts = _HEADER.split(text)
    line = preamble.count("\n") + 1
    for time, level, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        yield _Record(line, time, level, body.removesuffix("\n"))
        line += body.count("\n")


def _drafts(records: list[_Record], problems: list[tuple[int, str]]) -> list[_Draft]:
    drafts: list[_Draft] = []
    current: _Draft | None = None
    offset = 0
    for record in records:
        if record.level == "LOOP" and (loop := _LOOP.match(record.body)):
            number = int(loop[1]) + offset
            expected = drafts[-1].number + 1 if drafts else number
            if number < expected:
                problems.append(
                    (record.line, f"the count goes back to {loop[1]}; read as iteration {expected}")
                )
                offset, number = offset + expected - number, expected
            elif number > expected:
                problems.append((record.line, f"the log jumps from iteration {expected - 1} to {number}"))
            current = _Draft(number, record.line)
            drafts.append(current)
        elif record.level == "LOOP" or (record.level == "LLM" and current and current.thought is not None):
            # An iteration's heading is damaged or lost. What follows must not be charged to the one before.
            problems.append((record.line, "an iteration with no readable number is left out"))
            current = None
        elif current and not current.take(record):
            problems.append((record.line, f"this {record.level} record fits nowhere and is left out"))
    return drafts


def _classify(output: str) -> str:
    if output.startswith('  File "'):  # the parser's complaints have no traceback header
        return "compile_error"
    return "runtime_error" if "Traceback (most recent call last)" in output else "clean"


def _duration(records: list[_Record]) -> float:
    times = []
    for record in records:
        with contextlib.suppress(ValueError):
            times.append(datetime.fromisoformat(record.time))
    return (max(times) - min(times)).total_seconds() if times else 0.0
