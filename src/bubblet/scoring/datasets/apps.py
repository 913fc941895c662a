"""APPS and TACO: lists of inputs and outputs, for standard streams or for a function."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from bubblet.judging.checker import Checker
from bubblet.judging.files import read_bytes
from bubblet.model.errors import InputError
from bubblet.scoring.rows import Row, parse_json
from bubblet.scoring.tasks.base import Code, encoded
from bubblet.scoring.tasks.cases import AmbiguousTask, CaseTask

FIELDS = ("input_output", "inputs", "outputs", "checker")
_INTEGER = re.compile(r"-?[0-9]+")


def name_of(row: Row) -> str | None:
    if "input_output" not in row.fields and not row.has("inputs"):
        return None
    return "TACO" if "skill_types" in row.fields else "APPS"


def task_of(row: Row) -> CaseTask | AmbiguousTask | None:
    cases = row if row.has("inputs") else row.inner("input_output")
    if not cases.fields:
        return None
    cases.refuse_other_tests(FIELDS)
    inputs, outputs = cases.get("inputs", list), cases.get("outputs", list)
    if len(inputs) != len(outputs):
        cases.refuse("outputs", f"has {len(outputs)} items for {len(inputs)} inputs")
    if not inputs:
        return None
    reference = next(map(Code, row.texts("solutions", [])), None)
    task = CaseTask(
        inputs=(),
        outputs=(),
        starter=row.get("starter_code", str, ""),
        reference=reference,
        checker=checker_of(row) or checker_of(cases),
    )
    if not (function := cases.get("fn_name", str, None)):
        return replace(task, inputs=list(map(_stream, inputs)), outputs=list(map(_stream, outputs)))
    try:
        calls, results = zip(*map(call_of, inputs, outputs), strict=True)
    except (ValueError, TypeError) as error:
        cases.refuse("inputs", f"must hold the arguments of each call, and 'outputs' its result ({error})")
    task = replace(task, inputs=calls, outputs=results, function=function)
    if isinstance(inputs[0], str):
        return task
    # Lists of one item may be chance in a few cases. It takes fewer to tell in a row of APPS itself.
    seems_wrapped = bool(task.starter.strip()) or len(inputs) >= (3 if cases is row else 2)
    return _readings(
        task, inputs, cases.fields.get("wrapped"), seems_wrapped and "class " not in task.starter
    )


def call_of(arguments: Any, result: Any) -> tuple[str, Any]:
    """A call is a list of arguments or, as in LiveCodeBench and verl, text with one JSON value a line."""
    if isinstance(arguments, str):
        arguments = [parse_json(line) for line in arguments.split("\n") if line.strip()]
        result = parse_json(result) if isinstance(result, str) else result
    if not isinstance(arguments, list):
        raise TypeError(f"found {type(arguments).__name__} instead of a list")
    return json.dumps(arguments), result


def _readings(
    task: CaseTask, calls: list[Any], wrapped: object, seems_wrapped: bool
) -> CaseTask | AmbiguousTask:
    """JSON lost the integer keys of dictionaries. And some sources wrap each result in a list.

    No field says which, but they are those whose starter code is a bare function.
    """
    readings = likely = [task]
    if wrapped is not False and all(isinstance(output, list) and len(output) == 1 for output in task.outputs):
        readings = [replace(task, outputs=[output[0] for output in task.outputs]), task]
        readings = readings[:1] if wrapped else readings
        likely = readings if wrapped or seems_wrapped else [task]
    arguments = (argument for call in calls for argument in call if isinstance(argument, dict) and argument)
    if any(all(_INTEGER.fullmatch(str(key)) for key in argument) for argument in arguments):
        readings, likely = (
            [*each, *(replace(reading, integer_keys=True) for reading in each)] for each in (readings, likely)
        )
    return AmbiguousTask(readings, likely) if len(readings) > 1 else readings[0]


def _stream(item: Any) -> str:
    """Some rows give a stream as a list of its lines."""
    return "".join(f"{line}\n" for line in item) if isinstance(item, list) else str(item)


def checker_of(row: Row) -> Checker | None:
    """A row's own checker: Python source, or an object with `source`, and perhaps `name` and `convention`."""
    given = row.fields.get("checker")
    if not given:
        return None
    parts = Row(f"{row.place}, in 'checker'", given if isinstance(given, dict) else {"source": given})
    if unknown := parts.fields.keys() - {"source", "name", "convention"}:
        parts.refuse(min(unknown), "is unknown; a checker has 'source', 'name' and 'convention'")
    name, source = parts.get("name", str, "checker.py"), encoded(parts.get("source", str))
    try:
        return Checker(name, source, parts.get("convention", str, "kattis"))
    except InputError as error:
        raise InputError(f"{parts.place}: {error}") from error


def folder_rows(folder: Path) -> Iterator[Row]:
    """APPS as first published: a numbered folder for each task."""
    names = {
        "input_output": "input_output.json",
        "solutions": "solutions.json",
        "starter_code": "starter_code.py",
    }
    for cases in sorted(folder.glob("input_output.json")) or sorted(folder.glob("*/input_output.json")):
        paths = {field: cases.with_name(name) for field, name in names.items()}
        fields = {
            f: read_bytes(p).decode("utf-8-sig", errors="replace") for f, p in paths.items() if p.exists()
        }
        yield Row(str(cases.parent), {"task_id": cases.parent.resolve().name, **fields})
