"""Tidy CSV tables of runs, iterations, scripts and attempts. They join on `run`, `iteration` and `script`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence

from bubblet.lab.analysis.comparison.arms import Comparison
from bubblet.lab.analysis.detectors.copying import copies
from bubblet.lab.analysis.detectors.language import refusals
from bubblet.lab.analysis.metrics import BUILT_IN, measure
from bubblet.lab.analysis.report import Analysis
from bubblet.lab.analysis.run import Run
from bubblet.lab.scenario import Scenario, with_defaults
from bubblet.model.text import printable, without_formula

VERSION = 1

Row = dict[str, object]

_COLUMNS = {
    "runs": "run arm included left_out_because model seed parent ended iterations seconds",
    "iterations": "run iteration answered cut refusal copy parasite scripts clean attempts item_attempts "
    "goals_reached prompt_tokens reply_tokens thought reasoning",
    "scripts": "run iteration script outcome attempts dropped_attempts source output",
    "attempts": "run iteration script kind target refused reason count item",
    "goals": "run goal reached iteration",
}


def reserved_names() -> set[str]:
    """The names that a scorer cannot have, since its values become a column and a plot."""
    columns = f"{_COLUMNS['runs']} {_COLUMNS['iterations']}".split()
    return {
        *columns,
        *with_defaults(Scenario.load().to_json()),
        *(metric.name for metric in BUILT_IN),
        "similarity",
        "peaks",
    }


def export(comparison: Comparison) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. Every run is there; `included` says whether a report counts it."""
    analyses = comparison.analyses
    tables = {
        "runs": (_run(analysis, comparison) for analysis in analyses),
        "iterations": (row for analysis in analyses for row in _iterations(analysis)),
        "scripts": (row for analysis in analyses for row in _scripts(analysis.run)),
        "attempts": (row for analysis in analyses for row in _attempts(analysis.run)),
        "goals": (row for analysis in analyses for row in _goals(analysis.run)),
    }
    for name, rows in tables.items():
        yield f"{name}.csv", _csv(_COLUMNS[name].split(), list(rows))
    warnings = [
        *(warning for analysis in analyses for warning in analysis.run.warnings),
        *comparison.warnings,
    ]
    yield "export.json", json.dumps({"version": VERSION, "warnings": warnings}, indent=1).encode()


def _run(analysis: Analysis, comparison: Comparison) -> Row:
    run = analysis.run
    return {
        "run": run.name,
        "arm": comparison.arm_of(run).letter,
        "included": run.name not in comparison.left_out,
        "left_out_because": comparison.left_out.get(run.name),
        "model": run.model,
        "seed": run.seed,
        "parent": run.parent,
        "ended": run.ended,
        "iterations": len(run.iterations),
        "seconds": round(run.seconds, 3),
        **measure(analysis),
        **run.settings,
    }


def _iterations(analysis: Analysis) -> Iterator[Row]:
    run = analysis.run
    refusing, copied = set(refusals(run)), set(copies(run.replies))
    infected = {number for episode in analysis.parasites for number in episode.iterations}
    firsts = list(run.goals_reached.values())
    for index, iteration in enumerate(run.iterations):
        attempts = iteration.attempts
        yield {
            "run": run.name,
            "iteration": iteration.number,
            "answered": iteration.answered,
            "cut": None if run.abridged else iteration.cut,
            "refusal": iteration.number in refusing,
            "copy": iteration.number in copied,
            "parasite": iteration.number in infected,
            "scripts": len(iteration.scripts),
            "clean": iteration.clean,
            "attempts": None if run.abridged else sum(a.count for a in attempts),
            "item_attempts": None if run.abridged else sum(a.count for a in attempts if a.item),
            "goals_reached": sum(first is not None and first <= iteration.number for first in firsts),
            "prompt_tokens": iteration.prompt_tokens,
            "reply_tokens": iteration.reply_tokens,
            "thought": iteration.thought,
            "reasoning": iteration.reasoning,
            **{score.name: score.series[index] for score in analysis.scores if score.series},
        }


def _scripts(run: Run) -> Iterator[Row]:
    for iteration in run.iterations:
        for index, script in enumerate(iteration.scripts):
            count = None if run.abridged else sum(attempt.count for attempt in script.attempts)
            yield {
                "run": run.name,
                "iteration": iteration.number,
                "script": index,
                **vars(script),
                "attempts": count,
            }


def _attempts(run: Run) -> Iterator[Row]:
    for iteration in run.iterations:
        for index, script in enumerate(iteration.scripts):
            place = {"run": run.name, "iteration": iteration.number, "script": index}
            for attempt in script.attempts:
                yield {**place, **vars(attempt), "refused": bool(attempt.refused), "reason": attempt.refused}


def _goals(run: Run) -> Iterator[Row]:
    for goal, first in run.goals_reached.items():
        yield {"run": run.name, "goal": goal, "reached": first is not None, "iteration": first}


def _csv(fixed: Iterable[str], rows: Sequence[Mapping[str, object]]) -> bytes:
    columns = list(dict.fromkeys((*fixed, *(column for row in rows for column in row))))
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return file.getvalue().encode()


def _cell(value: object) -> object:
    """A value as pandas and R read it, and as a spreadsheet will not take it for a formula."""
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, list | dict):
        return json.dumps(value)
    if isinstance(value, str):
        return without_formula(printable(value))
    return value
