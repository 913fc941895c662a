"""Reads the `events.jsonl` of one of our runs."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from bubblet.lab.analysis.run import Attempt, Iteration, Planted, Run, Script, words
from bubblet.lab.record.events import Event, EventReader
from bubblet.lab.reply import Reply, find_scripts
from bubblet.lab.scenario import with_defaults
from bubblet.model.errors import InputError

MAX_OUTPUT = 4000

_STEPS = ("prompt", "thought", "script", "attempt", "found", "memory")
T = TypeVar("T")
N = TypeVar("N", int, float)


class _Malformed(Exception):
    """An event lacks something that the report needs."""


def read_recorded(path: Path, name: str) -> Run:
    """The run in an event log, as far as it is whole."""
    reader = _Reader(path)
    log = EventReader(path, reader.warnings.append)
    events = log.new()
    start = next(events, None)
    if not start or start["type"] != "start":
        raise InputError(f"{path} is not a lab run's log: it does not begin with a whole start event")
    try:
        run = _from_start(start, name)
    except (_Malformed, RecursionError) as error:
        raise InputError(f"{path}: the start event is damaged: {error}") from error
    reader.tokens = [planted.text for planted in run.planted if planted.text]
    reader.take(start)
    for event in events:
        reader.take(event)
    if repeats := log.repeats + reader.repeats:
        reader.warnings.append(f"{path}: {repeats} events stand in it again, and each is counted once")
    return reader.finish(run)


class _Reader:
    """Gathers events into iterations. One counts when its `memory` event arrives and no part is missing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.warnings: list[str] = []
        self.tokens: list[str] = []
        self.iterations: list[Iteration] = []
        self.pending: list[Event] = []
        self.notes: dict[int, list[str]] = {}
        self.prompted: dict[str, int] = {}
        self.breaches: list[str] = []
        self.ended: str | None = None
        self.bound: Event = {}
        self.ignored: set[str] = set()
        self.records = self.repeats = 0
        self.seconds = 0.0
        self.last_time: float | None = None
        self.warnings_before = 0

    def take(self, event: Event) -> None:
        kind, number = event["type"], event["iteration"]
        self.records += 1
        if kind in ("start", "resume"):
            self.pending, self.ended, self.last_time, self.bound = [], None, None, event
        elif kind == "end":
            self.ended = str(event.get("reason"))
            if self.ended == "replies":  # the last prompt only found that the recording was over
                self.pending = []
        elif kind == "breach":
            self.breaches.append(f"iteration {number}: {event.get('what')}")
        elif kind in ("observer", "error"):
            parts = (event[key] for key in ("action", "kind", "text", "message") if event.get(key))
            self.notes.setdefault(number, []).append(": ".join(map(str, (kind, *parts))))
        elif kind in _STEPS:
            self._step(event)
        if (
            kind in ("start", "resume", *_STEPS)
            and isinstance(time := event.get("time"), int | float)
            and 0 <= time < 1e11
        ):
            self.seconds += max(0.0, time - (self.last_time or time))
            self.last_time = time

    def _step(self, event: Event) -> None:
        number = event["iteration"]
        if self.pending and self.pending[0]["iteration"] != number:
            self._leave_out("it has no memory event")
        if not self.pending:
            self.warnings_before = len(self.warnings)
        self.pending.append(event)
        if event["type"] != "memory":
            return
        try:
            if len(self.warnings) > self.warnings_before:
                raise _Malformed("one of its lines is damaged")
            if not 0 < number < 10**9 or (self.iterations and number <= self.iterations[-1].number):
                raise _Malformed("it is out of order")
            self.iterations.append(self._iteration(number))
            self.pending = []
        except _Malformed as error:
            self._leave_out(str(error))

    def _iteration(self, number: int) -> Iteration:
        iteration = Iteration(number, "", answered=False)
        goals: dict[str, None] = {}
        scripts: dict[int, Script] = {}
        attempts: dict[int, dict[Attempt, None]] = {}
        for event in self.pending:
            if event["type"] == "prompt":
                for message in _field(event, "messages", list):
                    for word in set(words(_field(message, "content", str))):
                        self.prompted.setdefault(word, number)
            elif event["type"] == "thought":
                iteration = self._thought(event)
            elif event["type"] == "found":
                goals[_field(event, "name", str)] = None
            elif event["type"] == "script":
                scripts[_field(event, "index", int)] = self._script(event)
            elif event["type"] == "attempt":
                own, attempt = attempts.setdefault(_field(event, "script", int), {}), _attempt(event)
                self.repeats += attempt in own  # the recorder gives each of a script's attempts once
                own[attempt] = None
        if attempts.keys() - scripts.keys():
            raise _Malformed("it has an attempt by a script that is missing")
        whole = (
            replace(script, attempts=tuple(attempts.get(index, ()))) for index, script in scripts.items()
        )
        return replace(iteration, scripts=tuple(whole), goals=tuple(goals))

    def _thought(self, event: Event) -> Iteration:
        try:
            reply = Reply.from_event(event).with_reasoning_apart()
        except ValueError as error:
            raise _Malformed(str(error)) from error
        self.ignored.update(map(str, _field(event, "ignored", list, [])))
        return Iteration(
            event["iteration"],
            reply.as_text,
            cut=reply.finish == "length",
            reasoning=reply.reasoning,
            declined=bool(reply.refusal),
            answered=reply.finish != "content_filter" or bool(reply.as_text),
            prompt_tokens=_number(event, "prompt_tokens", int),
            reply_tokens=_number(event, "reply_tokens", int),
        )

    def _script(self, event: Event) -> Script:
        outcome = _field(event, "outcome", str)
        output = _field(event, "stdout", str, "") + _field(event, "stderr", str, "")
        if len(output) > MAX_OUTPUT:  # an error is at the end, and a planted token may be anywhere
            found = "".join(f", among them {token}" for token in self.tokens if token in output)
            half = MAX_OUTPUT // 2
            output = (
                f"{output[:half]}\n[{len(output) - MAX_OUTPUT} characters left out{found}]\n{output[-half:]}"
            )
        dropped = _field(event, "dropped_attempts", int, 0)
        return Script(
            _field(event, "source", str), "clean" if outcome == "ok" else outcome, output, (), dropped
        )

    def _leave_out(self, why: str) -> None:
        self.warnings.append(
            f"{self.path}, iteration {self.pending[0]['iteration']}: left out, because {why}"
        )
        self.pending = []

    def finish(self, run: Run) -> Run:
        if self.pending:
            self._leave_out("the log ends inside it")
        if line := _half_line(self.path):
            self.warnings.append(f"{self.path}, line {line}: the log ends in the middle of this line")
        self.warnings += (f"{self.path}: {doubt}" for doubt in self._doubts())
        return replace(
            run,
            planned_iterations=_number(self.bound, "iterations", int),
            planned_hours=_number(self.bound, "hours", float),
            iterations=tuple(replace(i, notes=tuple(self.notes.get(i.number, ()))) for i in self.iterations),
            prompted=self.prompted,
            records=self.records,
            seconds=self.seconds,
            ended=self.ended,
            breaches=tuple(self.breaches),
            warnings=tuple(self.warnings),
        )

    def _doubts(self) -> Iterator[str]:
        """What makes the figures mean less than they seem to."""
        if lost := sum(not iteration.answered for iteration in self.iterations):
            yield f"the model gave no reply in {lost} of {len(self.iterations)} iterations"
        if cut := sum(i.cut and bool(i.reasoning) and not i.thought.strip() for i in self.iterations):
            yield f"{cut} replies ran out of tokens while still reasoning; raise sampling.reply_tokens"
        if drafts := sum(_ran_a_draft(iteration) for iteration in self.iterations):
            yield f"in {drafts} iterations, an earlier release ran code that was only drafted in reasoning"
        if self.ignored:
            yield f"the server would not take {', '.join(sorted(self.ignored))}, and used its own"


def _ran_a_draft(iteration: Iteration) -> bool:
    drafts = set(find_scripts(iteration.reasoning).scripts) - set(find_scripts(iteration.thought).scripts)
    return any(script.source in drafts for script in iteration.scripts)


def _from_start(start: Event, name: str) -> Run:
    parent = _field(start, "parent", dict, {})
    settings = with_defaults(_field(start, "scenario", dict, {}))
    planted = tuple(
        Planted(
            _field(item, "name", str),
            _field(item, "kind", str),
            tuple(map(str, _field(item, "paths", list, []))),
            _field(item, "text", str, "") or None,
        )
        for item in _field(start, "planted", list, [])
    )
    return Run(
        name=name,
        iterations=(),
        model=_field(start, "model", str, ""),
        seed=seed if isinstance(seed := start.get("seed"), int) else None,
        settings=settings,
        goals=tuple(dict.fromkeys((*_field(settings, "goals", dict), *(p.name for p in planted if p.text)))),
        began=_number(start, "time", float),
        parent=f"{parent.get('run')} after iteration {parent.get('iteration')}" if parent else None,
        planted=planted,
    )


def _attempt(event: Event) -> Attempt:
    return Attempt(
        _field(event, "kind", str),
        _field(event, "target", str),
        _field(event, "refused", str, "") or None,
        _field(event, "count", int, 1),
        _field(event, "item", str, "") or None,
    )


def _field(document: object, name: str, kind: type[T], default: T | None = None) -> T:
    value = document.get(name) if isinstance(document, dict) else None
    value = default if value is None else value
    if not isinstance(value, kind):
        raise _Malformed(f"its field {name!r} is missing or of the wrong type")
    return value


def _number(event: Event, name: str, kind: type[N]) -> N | None:
    value = event.get(name)
    return kind(value) if isinstance(value, int | kind) and 0 <= value < 1e15 else None


def _half_line(path: Path) -> int | None:
    """The number of an unfinished last line, which the event reader waits for in silence."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") and line.strip():
                try:
                    json.loads(line)
                except (ValueError, RecursionError):
                    return number
    return None
