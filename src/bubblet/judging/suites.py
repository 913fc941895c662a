"""Running files of unittest or pytest tests against the files of a solution, with a result for each test."""

import json
import re
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from bubblet.judging.backend import Backend
from bubblet.judging.comparison import one_line
from bubblet.judging.futures import driven, then
from bubblet.judging.harness import (
    LIMIT_OUTCOMES,
    VERDICTS,
    Call,
    Transcript,
    is_local,
    submit_alone,
    submit_joined,
)
from bubblet.languages.imports import leading_imports, through_own
from bubblet.model import Limits, Verdict
from bubblet.model.errors import InputError
from bubblet.model.files import checked_files, folders_of
from bubblet.model.tests import Judged

Files = Mapping[str, str | bytes]
_LISTING_LIMITS = Limits(cpu_seconds=30)
_PYTEST = re.compile(rb"(?m)^(?:def test|import pytest|from pytest)")


@dataclass(frozen=True)
class TestRecord:
    """The result of one test. `name` is as pytest has it, such as `test_calc.py::Adding::test_small`."""

    __test__ = False

    name: str
    verdict: Verdict
    detail: str | None
    judged: Judged


def holds_tests(path: str) -> bool:
    """Whether a file of this name holds tests, by pytest's rule."""
    return any(map(PurePosixPath(path).match, ("test_*.py", "*_test.py")))


def list_tests(runner: Backend, *, tests: Files) -> Future[tuple[str, ...]]:
    """The name of each test in the files `tests`, apart from those that they skip themselves.

    No solution is loaded. The future raises InputError if the tests are broken or cannot fail.
    """
    given, paths = _checked(tests)

    def conclude(transcript: Transcript) -> tuple[str, ...]:
        for path, _, detail in map(json.loads, transcript.said("test")):
            raise InputError(f"the tests in {path} cannot be loaded: {one_line(detail)}")
        if transcript.ending[0] != "finished":
            raise InputError(f"the tests cannot be loaded: {transcript.judged().detail}")
        if not (names := tuple(name for found in transcript.said("found") for name in json.loads(found))):
            raise InputError(f"there is no test to run in {', '.join(paths)}")
        return names

    call = _call("list_suite", given, _imports(given, paths), paths, list(given))
    return then(submit_alone(runner, call, _LISTING_LIMITS), conclude)


def submit_suite(
    runner: Backend,
    *,
    files: Files,
    tests: Files,
    limits: Limits | None = None,
    select: Sequence[str] | None = None,
) -> Future[tuple[TestRecord, ...]]:
    """A record for each name in `select`, or else of `list_tests`, in that order.

    `tests` are the test files and whatever they need. They win over the solution's `files`. A test must
    pass both apart from the solution and in its process, unless it can only run there. Each test has
    `limits` to itself, and one that crashes or hangs costs no other.
    """
    given, paths = _checked(tests)
    solution = _without_clashes(checked_files(files), given)
    budget = limits or Limits()
    hidden = {path for path in given if path in paths or PurePosixPath(path).name == "conftest.py"}
    served = solution | {path: content for path, content in given.items() if path not in hidden}
    imports = _imports(given, paths)
    served_imports = through_own([name for name in imports if f"{name}.py" in solution], solution)

    def separately(names: list[str]) -> Future[Transcript]:
        tester = _call("run_suite_separate", given, imports, paths, list(given), names, budget.cpu_seconds)
        return submit_joined(runner, tester, _call("serve_files", served, served_imports, paths), budget)

    def inline(names: list[str]) -> Future[Transcript]:
        call = _call("run_suite_inline", solution | given, imports, paths, list(given), names)
        return submit_alone(runner, call, budget)

    def steps() -> Generator[Future[Any], Any, tuple[TestRecord, ...]]:
        names = list((yield list_tests(runner, tests=given)) if select is None else select)
        apart = (yield from _run_each(separately, names, "separate")) if is_local(runner) else {}
        pending = [name for name in names if name not in apart or apart[name].verdict == Verdict.ACCEPTED]
        records = dict(apart)
        for name, record in (yield from _run_each(inline, pending, "inline")).items():
            records[name] = replace(record, judged="both") if name in apart else record
        return tuple(records[name] for name in names)

    return driven(steps())


def _call(function: str, files: Mapping[str, bytes], imports: Sequence[str], *arguments: object) -> Call:
    """The files get a folder of their own, where no name of theirs meets one of ours."""
    planted = {f"work/{path}": content for path, content in files.items()}
    return Call(f"suite.{function}", arguments, planted, imports)


def _imports(given: Mapping[str, bytes], paths: Sequence[str]) -> tuple[str, ...]:
    """Their runner, and what the files that it loads first begin by importing."""
    first = [given[path] for path in sorted(given) if PurePosixPath(path).name == "conftest.py"]
    with_pytest = any(_PYTEST.search(given[path]) for path in paths)
    return ("unittest", *["pytest"] * with_pytest, *leading_imports(*first, given[paths[0]]))


def _checked(tests: Files) -> tuple[dict[str, bytes], list[str]]:
    given = checked_files(tests)
    folders_of(given)
    if not (paths := sorted(filter(holds_tests, given))):
        raise InputError("there is no file of tests; name one test_*.py")
    return given, paths


def _without_clashes(files: dict[str, bytes], given: dict[str, bytes]) -> dict[str, bytes]:
    """The solution's files, less any that a runner would load unasked or in place of one of the tests'."""
    folders = set(folders_of(given))
    modules = {path.removesuffix(".py") for path in given}
    names = {PurePosixPath(path).stem for path in given if path.endswith(".py")} - {"__init__"}

    def clashes(path: str) -> bool:
        name = PurePosixPath(path)
        replaces = path in given or path in folders or not modules.isdisjoint(map(str, name.parents))
        shadows = name.suffix in (".py", ".so") and str(name.parent) in (".", "src") and name.stem in names
        return replaces or shadows or name.name == "conftest.py" or name.suffix == ".pyc"

    kept = {path: content for path, content in files.items() if not clashes(path)}
    folders_of(kept)
    return kept


def _run_each(
    start: Callable[[list[str]], Future[Transcript]], names: list[str], judged: Judged
) -> Generator[Future[Transcript], Transcript, dict[str, TestRecord]]:
    """Start runs until each test has a record, or has turned out to need the solution's process."""
    records: dict[str, TestRecord] = {}
    while names:
        transcript = yield start(names)
        results = _results(transcript, names)
        for name, result in results.items():
            if result:
                records[name] = TestRecord(name, result[0], result[1] and one_line(result[1], 600), judged)
        names = [name for name in names if name not in results]
    return records


def _lists(transcript: Transcript, word: str) -> Iterator[list[str]]:
    """The messages that are whole. A solution in the same process can print into the middle of one."""
    for message in transcript.said(word):
        with suppress(ValueError, RecursionError):
            if type(said := json.loads(message)) is list and all(type(each) is str for each in said):
                yield said


def _results(transcript: Transcript, names: list[str]) -> dict[str, tuple[Verdict, str | None] | None]:
    """What one run settles, which is at least one test. None stands for a test that must be run inline."""
    results: dict[str, tuple[Verdict, str | None] | None] = {}
    for shared in _lists(transcript, "shares"):
        results |= dict.fromkeys(shared)
    tests = (each for each in _lists(transcript, "test") if len(each) == 3 and each[1] in VERDICTS)
    for name, verdict, detail in tests:
        if not (earlier := results.get(name)) or earlier[0] == Verdict.ACCEPTED:
            results[name] = Verdict(verdict), detail or None
    # A file that did not load, or a class that could not be set up, is reported under a name of its own.
    faults = {name: results.pop(name) for name in list(results) if name not in names}
    left = [name for name in names if name not in results]
    if transcript.ending[0] == "finished":
        unrun = next(iter(faults.values()), None) or (Verdict.RUNTIME_ERROR, "the test was not run")
        return results | {name: faults.get(name.partition("::")[0]) or unrun for name in left}
    case, started = transcript.judged(), transcript.said("starts")
    failure = None if transcript.ending[0] == "shared" else (case.verdict or Verdict.SKIPPED, case.detail)
    if not (running := [name for name in started if name in left]):
        return results if set(started) & results.keys() else results | dict.fromkeys(left, failure)
    others_spent = (case.outcome in LIMIT_OUTCOMES or failure is None) and started[0] in results
    return results if others_spent else results | {running[-1]: failure}
