"""Judging a student's files by a teacher's unit tests, with a case for each test."""

import posixpath
import re
import sys
from collections.abc import Generator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from bubblet.grading.judges.judgement import Judgement, graded
from bubblet.grading.judges.junit import JUnitTests, Results
from bubblet.grading.problem import Problem, ProblemCase, Suite
from bubblet.grading.weights import is_named_secret, weighted, with_decorators
from bubblet.judging.backend import Backend
from bubblet.judging.futures import driven, then
from bubblet.judging.suites import holds_tests, list_tests, submit_suite
from bubblet.model import Case, Limits, Outcome, Verdict
from bubblet.model.errors import InputError
from bubblet.model.text import first_few
from bubblet.projects.entry import as_scripts
from bubblet.projects.sources import Source, extension, stem
from bubblet.projects.trees import Tree

_EXTENSIONS = {"python": ".py", "java": ".java"}
_MODULE = (".py", "/__init__.py")
_COMMON_PACKAGES = ("pytest", "numpy", "pandas", "scipy", "matplotlib", "hypothesis", "gradescope_utils")


class SuiteJudge:
    """`problem` is the one that was given, with a case for each test."""

    def __init__(self, backend: Backend, problem: Problem, suite: Suite) -> None:
        self._suite = suite
        kind = JUnitTests if suite.language == "java" else _PythonTests
        self._tests = kind(backend, suite.files, problem.limits)
        cases = [ProblemCase(name, b"", b"", secret=_is_secret(name)) for name in self._tests.names]
        cases = weighted(with_decorators(cases, suite.files), suite.points, suite.secret)
        self.problem = replace(problem, cases=cases, warnings=[*problem.warnings, *self._tests.warnings])
        # Code that has met a secret test could repeat its data in the failure of a test that is shown.
        batches = ([case.name for case in cases if case.secret == secret] for secret in (False, True))
        self._batches = [batch for batch in batches if batch]
        self._refuse_free_points()

    def submit(self, tree: Tree) -> Future[Judgement]:
        files = as_scripts(tree.files)
        notes: list[str] = []
        if not any(extension(path) == _EXTENSIONS[self._suite.language] for path in files):
            names = first_few(sorted(files))
            raise InputError(f"there is no {self._suite.language.title()} source among {names}")
        if isinstance(self._tests, _PythonTests):
            files, notes = self._tests.arranged(files, tree.wrapper)

        def conclude(results: Results) -> Judgement:
            cases, compiler, more = results
            judged = [graded(spec, cases[spec.name]) for spec in self.problem.cases]
            return Judgement(self._suite.language, compiler, judged, notes + more)

        return then(self._tests.submit(files, self._batches), conclude)

    def _refuse_free_points(self) -> None:
        """The teacher's files win, so a solution that was left among them would give everyone full marks."""
        helpers = [
            path
            for path in self._suite.files
            if extension(path) == _EXTENSIONS[self._suite.language] and "test" not in stem(path).lower()
        ]
        if helpers:
            cases, _, _ = self._tests.submit({}, [self._tests.names]).result()
            if all(case.verdict == Verdict.ACCEPTED for case in cases.values()):
                raise InputError(
                    f"the tests pass without any student's files; if {first_few(sorted(helpers))}"
                    " has your own solution, move that into a folder named solution"
                )


def _is_secret(name: str) -> bool:
    """By its file or class. A test may well be about a `secret_number`."""
    return is_named_secret(name.partition("[")[0].rpartition("::")[0])


class _PythonTests:
    """Tests in pytest or unittest."""

    def __init__(self, backend: Backend, files: Mapping[str, bytes], limits: Limits) -> None:
        self._backend = backend
        self._files = files
        self._limits = limits
        self.names = list(list_tests(backend, tests=files).result())
        self.warnings: list[str] = []
        lines = [line for p, c in files.items() if p.endswith(".py") for line in Source(p, c).imports]
        starts = (re.findall(rb"(?:^|,\s*)(\w+)", re.split(rb"\simport\b", line)[0]) for line in lines)
        imported = {name.decode() for names in starts for name in names}
        own = {stem(part) for path in files for part in path.split("/")}
        self._wanted = imported - own - sys.stdlib_module_names - set(_COMMON_PACKAGES)

    def arranged(self, files: dict[str, bytes], wrapper: str) -> tuple[dict[str, bytes], list[str]]:
        """A student's files where the tests' imports will find them, and notes on what that took."""
        full = {posixpath.join(wrapper, path): content for path, content in files.items()}
        roots = [
            parts[:index]
            for parts in (path.removesuffix(".py").split("/") for path in full if path.endswith(".py"))
            for index, part in enumerate(parts)
            if part in self._wanted
        ]
        scripts = [path for path in files if extension(path) == ".py" and not holds_tests(path)]
        notes = []
        if roots:
            # `calc/calc.py` is the module calc in a folder of that name, unless that folder is a package.
            module = [
                r for r in roots if any("/".join([*r, n]) + e in full for n in self._wanted for e in _MODULE)
            ]
            root = "".join(f"{part}/" for part in min(module or roots, key=len))
            files = files | {path.removeprefix(root): full[path] for path in full if path.startswith(root)}
        elif len(self._wanted) == 1:
            (name,) = self._wanted
            alike = [path for path in scripts if stem(path).casefold() == name.casefold()] or scripts
            if len(alike) == 1:
                files = files | {f"{name}.py": files[alike[0]]}
        if replaced := [p for p in files if files[p] != self._files.get(p, files[p])]:
            notes.append(f"the teacher's own {first_few(sorted(replaced))} was used")
        return files, notes

    def submit(self, files: Mapping[str, bytes], batches: Sequence[Sequence[str]]) -> Future[Results]:
        return driven(self._steps(files, batches))

    def _steps(
        self, files: Mapping[str, bytes], batches: Sequence[Sequence[str]]
    ) -> Generator[Future[Any], Any, Results]:
        cases: dict[str, Case] = {}
        for batch in batches:
            needed = {name.partition("::")[0] for name in batch}
            others = {name.partition("::")[0] for name in self.names} - needed
            # Secret files are emptied and not removed, so that a student's cannot take their place.
            tests = {
                path: b"" if path in others and batch is batches[0] else c for path, c in self._files.items()
            }
            records = yield submit_suite(
                self._backend, files=files, tests=tests, limits=self._limits, select=batch
            )
            for record in records:
                ran = record.verdict in (Verdict.ACCEPTED, Verdict.WRONG_ANSWER)
                outcome = Outcome.OK if ran else Outcome(record.verdict.value)
                cases[record.name] = Case(
                    outcome, verdict=record.verdict, detail=record.detail, tests=record.judged
                )
        return cases, None, []
