"""HumanEval+ and MBPP+. The usual files hold inputs, and the `OriginFmt` files hold tests written out."""

import functools
import json
import re
from dataclasses import replace

from bubblet.judging.inside import wrapper_source
from bubblet.model import MIB
from bubblet.scoring.datasets import humaneval, mbpp
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.tested import ExtendedTask, TestedTask

# In the usual files, `test` and `assertion` are the older data set's tests, which `base_input` repeats.
FIELDS = ("base_input", "plus_input", "test", "assertion", *mbpp.FIELDS)
_LIMITS = {"cpu_seconds": 60, "memory_bytes": 4096 * MIB}
_WRITTEN_OUT = "for i, (inp, exp) in enumerate(zip(inputs, results)):", "def assertion(out, exp, atol):"
# As published, HumanEval/32's test fails every solution, and those of Mbpp/737, 787 and 794 pass any.
_REPAIRS = {
    "assert _poly(*candidate(*inp), inp) <=": "assert abs(_poly(*inp, candidate(*inp))) <=",
    "(out is not None)\n\n": "(out is not None)\n    assert exact_match\n",
}
# Where the results were too large to write out, the tests call the reference. They may fill gigabytes.
_AGAINST_REFERENCE = re.compile(r"assertion\((\w+)\(\*inp\), ref_func\(\*inp\), 0\)")
_BY_HASH_IF_LONG = """exp = ref_func(*inp)
    if by_hash := isinstance(exp, list) and len(exp) > 50_000 and isinstance(exp[0], tuple):
        exp = {"length": len(exp), "hash": hash(tuple(exp))}
    assertion(_timed_call(0, inp, by_hash), exp, 0)"""
# This follows the solution, so it uses no builtin, which the solution may have hidden.
# EvalPlus limits each call. This timer counts CPU time, and its signal ends the process even inside C code.
_TIMED_CALL = """

def _timed_call(seconds, arguments, by_hash):
    from signal import ITIMER_VIRTUAL, setitimer
    setitimer(ITIMER_VIRTUAL, seconds)
    try:
        result = {name}(*arguments)
    finally:
        setitimer(ITIMER_VIRTUAL, 0)
    if by_hash and result.__class__ is [].__class__:
        return {{"length": result.__len__(), "hash": (*result,).__hash__()}}
    return result
"""


def name_of(row: Row) -> str | None:
    if row.has("plus_input") or row.has("base_input"):
        return "MBPP+" if _mbpp_number(row) else "HumanEval+"
    if row.has("test") and row.has("test_list"):
        return "MBPP+"
    is_written_out = any(line in str(row.fields.get("test")) for line in _WRITTEN_OUT)
    return "HumanEval+" if row.has("entry_point") and is_written_out else None


def task_of(row: Row) -> TestedTask | ExtendedTask:
    if row.has("plus_input") or row.has("base_input"):
        has_more = row.fields.get("plus_input") not in ([], {})  # Mbpp/793 has none
        return ExtendedTask(_on_inputs(row, "base"), _on_inputs(row, "plus") if has_more else None)
    tests = row.get("test", str)
    for broken, repaired in _REPAIRS.items():
        tests = tests.replace(broken, repaired)
    if row.has("test_list"):
        base = mbpp.task_of(row)
        plus = replace(base, tests=tests, limits=_LIMITS)
        if call := _AGAINST_REFERENCE.search(tests):
            plus = _through_timed_call(replace(plus, tests=tests.replace(call[0], _BY_HASH_IF_LONG)), call[1])
        return ExtendedTask(base, plus)
    return replace(humaneval.task_of(Row(row.place, {**row.fields, "test": tests})), limits=_LIMITS)


def _mbpp_number(row: Row) -> int:
    prefix, _, number = str(row.fields.get("task_id")).lower().partition("/")
    return int(number) if prefix == "mbpp" and number.isdecimal() else 0


def _on_inputs(row: Row, group: str) -> TestedTask:
    """Tests that hold the solution against the reference, which runs on their side."""
    task, name = humaneval.with_tests(row, "_compare(_timed_call)"), humaneval.entry_point(row)
    if task.reference is None:
        row.refuse("canonical_solution", "is missing, and the expected results come from it")
    field = f"{group}_input"
    inputs = row.get(field, list)
    if not all(isinstance(arguments, list) for arguments in inputs) or not inputs:
        row.refuse(field, "must hold a list of arguments for each call")
    if type(tolerance := row.fields.get("atol", 0)) not in (int, float):
        row.refuse("atol", "must be a number")
    arguments = [group, name, _mbpp_number(row), tolerance, task.reference.text, json.dumps(inputs)]
    setup = f"{_oracle()}\ndef _compare(call):\n    compare(call, *{arguments!r})\n"
    return _through_timed_call(replace(task, setup=setup, limits=_LIMITS), name)


def _through_timed_call(task: TestedTask, name: str) -> TestedTask:
    return replace(task, entry_points=["_timed_call"], asks_for=[name], ending=_TIMED_CALL.format(name=name))


@functools.cache
def _oracle() -> str:
    return wrapper_source("evalplus")
