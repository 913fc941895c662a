"""A run, in Judge0's terms."""

import base64
import json
import signal
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from bubblet.judging.comparison import compare
from bubblet.model import Case, Outcome, Report
from bubblet.model.comparison import Comparison
from bubblet.service.backends.backend import Run
from bubblet.service.compat.judge0.catalogue import LANGUAGES, STATUSES
from bubblet.service.compat.judge0.requests import TEXTS, Request
from bubblet.service.logs import timestamp

DEFAULT_FIELDS = ("token", "time", "memory", "stdout", "stderr", "compile_output", "message", "status")
# Exactly those of 1.13.1: the Python client raises on any other key.
ALL_FIELDS = (
    *DEFAULT_FIELDS,
    *Request.model_fields,
    *("status_id", "language", "created_at", "finished_at", "exit_code", "exit_signal", "wall_time"),
)

_SIGNAL_STATUSES: dict[int, int] = {
    signal.SIGSEGV: 7,
    signal.SIGXFSZ: 8,
    signal.SIGFPE: 9,
    signal.SIGABRT: 10,
}


def describe(run: Run, fields: Sequence[str], *, encoded: bool) -> dict[str, Any]:
    """The asked fields. Raises `UnicodeDecodeError` if one is not text and base64 is off."""
    values = json.loads(run.context)
    values |= {name: base64.b64decode(values[name]) for name in TEXTS if values[name] is not None}
    values |= {name: str(values[name]) for name in ("cpu_time_limit", "cpu_extra_time", "wall_time_limit")}
    if run.ending is None:
        values["status_id"] = 2 if run.started else 1
    elif run.ending.report:
        values |= _results(run.ending.read_report(), values)
    else:
        values |= {"status_id": 13, "message": (run.ending.error or "The run was cancelled").encode()}
    values |= {
        "token": run.id,
        "status": {"id": values["status_id"], "description": STATUSES[values["status_id"]]},
        "language": {"id": values["language_id"], "name": LANGUAGES[values["language_id"]].title},
        "created_at": timestamp(run.created_at),
        "finished_at": run.ending and timestamp(run.ending.finished_at),
    }
    return {name: _shown(values.get(name), encoded) for name in fields}


def _shown(value: object, encoded: bool) -> object:
    if not isinstance(value, bytes):
        return value
    if not encoded:
        return value.decode() or None
    lines = (base64.b64encode(value[at : at + 45]) + b"\n" for at in range(0, len(value), 45))
    return b"".join(lines).decode() or None


def _results(report: Report, request: dict[str, Any]) -> dict[str, Any]:
    messages = report.compile.stdout + report.compile.stderr if report.compile else b""
    if report.compile and report.cases[0].outcome == Outcome.COMPILE_ERROR:
        return {"status_id": 6, "compile_output": messages or b"Compilation failed or took too long."}
    ran: list[Case] = []
    for case in report.cases:  # repeats of one input; the first failure stands for them all
        if ran and case.outcome == Outcome.SKIPPED:
            break
        ran.append(case)
        merge = request["redirect_stderr_to_stdout"]
        stdout, stderr = (case.stdout + case.stderr, b"") if merge else (case.stdout, case.stderr)
        ending = _ending(case, stdout, request["expected_output"])
        if ending["status_id"] != 3:
            break
    return ending | {
        "stdout": stdout,
        "stderr": stderr,
        "compile_output": messages,
        "time": f"{fmean(case.cpu_seconds for case in ran):.3f}",
        "wall_time": f"{fmean(case.wall_seconds for case in ran):.3f}",
        "memory": round(fmean(case.memory_bytes for case in ran) / 1024),
    }


def _ending(case: Case, stdout: bytes, expected: bytes | None) -> dict[str, Any]:
    if case.outcome == Outcome.OK:
        wrong = expected is not None and compare(expected, stdout, Comparison(mode="lines"))
        return {"status_id": 4 if wrong else 3, "exit_code": 0}
    if case.outcome == Outcome.TIME_LIMIT:
        return {"status_id": 5, "message": b"Time limit exceeded"}
    if case.outcome == Outcome.MEMORY_LIMIT:
        return _exited(128 + signal.SIGKILL)  # Judge0 has no status for memory, and callers look for this
    number = signal.SIGXFSZ if case.outcome == Outcome.OUTPUT_LIMIT else case.signal
    if number:
        status = _SIGNAL_STATUSES.get(number, 12)
        return {
            "status_id": status,
            "exit_signal": int(number),
            "message": b"Caught fatal signal %d" % number,
        }
    return _exited(case.exit_code or 1)


def _exited(code: int) -> dict[str, Any]:
    return {"status_id": 11, "exit_code": code, "message": b"Exited with error status %d" % code}
