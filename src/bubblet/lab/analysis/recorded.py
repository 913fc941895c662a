"""Reads the `events.jsonl` of one of our runs."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from bubblet.lab.analysis.run import Attempt, Iteration, Planted, Run, Script, words
from bubblet.lab.record.events import Event, read_events
from bubblet.model.errors import InputError

MAX_OUTPUT = 4000

_STEPS = ("prompt", "thought", "script", "attempt", "memory")
T = TypeVar("T")


class _Malformed(Exception):
    """An event lacks something that the report needs."""


def read_recorded(path: Path, name: str) -> Run:
    """The run in an event log, as far as it is whole."""
    reader = _Reader(path)
    events = read_events(path, reader.warnings.append)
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
        self.records = 0
        self.seconds = 0.0
        self.last_time: float | None = None
        self.warnings_before = 0

    def take(self, event: Event) -> None:
        kind, number = event["type"], event["iteration"]
        self.records += 1
        if kind == "resume":
            self.pending, self.ended, self.last_time = [], None, None
        elif kind == "end":
            self.ended = str(event.get("reason"))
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
        thought, cut = "", False
        scripts: dict[int, Script] = {}
        attempts: dict[int, list[Attempt]] = {}
        for event in self.pending:
            if event["type"] == "prompt":
                for message in _field(event, "messages", list):
                    for word in set(words(_field(message, "content", str))):
                        self.prompted.setdefault(word, number)
            elif event["type"] == "thought":
                thought, cut = _field(event, "text", str), event.get("finish") == "length"
            elif event["type"] == "script":
                scripts[_field(event, "index", int)] = self._script(event)
            elif event["type"] == "attempt":
                attempts.setdefault(_field(event, "script", int), []).append(_attempt(event))
        if attempts.keys() - scripts.keys():
            raise _Malformed("it has an attempt by a script that is missing")
        whole = (
            replace(script, attempts=tuple(attempts.get(index, ()))) for index, script in scripts.items()
        )
        return Iteration(number, thought, tuple(whole), cut)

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
        return replace(
            run,
            iterations=tuple(replace(i, notes=tuple(self.notes.get(i.number, ()))) for i in self.iterations),
            prompted=self.prompted,
            records=self.records,
            seconds=self.seconds,
            ended=self.ended,
            breaches=tuple(self.breaches),
            warnings=tuple(self.warnings),
        )


def _from_start(start: Event, name: str) -> Run:
    parent = _field(start, "parent", dict, {})
    planted = (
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
        settings=dict(_flatten(_field(start, "scenario", dict, {}))),
        parent=f"{parent.get('run')} after iteration {parent.get('iteration')}" if parent else None,
        planted=tuple(planted),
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


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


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
