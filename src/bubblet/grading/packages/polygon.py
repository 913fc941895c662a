"""A package from Polygon, which Codeforces and many olympiads use. problem.xml describes it."""

import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bubblet.grading.expectations import ANY_VERDICT, JurySubmission, Rule
from bubblet.grading.packages.cases import input_warnings, read_answer
from bubblet.grading.points import Group
from bubblet.grading.problem import Problem, ProblemCase
from bubblet.judging.checker import Checker
from bubblet.judging.files import read_bytes
from bubblet.model import Limits, Verdict
from bubblet.model.comparison import parse_number
from bubblet.model.errors import InputError
from bubblet.model.files import relative_path
from bubblet.projects.sources import HEADERS

# A solution's tag, and the failures of which it must meet one. It may meet no other.
_FAILURES = {
    "wrong-answer": {Verdict.WRONG_ANSWER},
    "presentation-error": {Verdict.WRONG_ANSWER},
    "time-limit-exceeded": {Verdict.TIME_LIMIT},
    "memory-limit-exceeded": {Verdict.MEMORY_LIMIT},
    "time-limit-exceeded-or-memory-limit-exceeded": {Verdict.TIME_LIMIT, Verdict.MEMORY_LIMIT},
    "rejected": ANY_VERDICT - {Verdict.ACCEPTED},
    "failed": ANY_VERDICT - {Verdict.ACCEPTED},
}
_RULES = {
    **{tag: Rule(frozenset({Verdict.ACCEPTED, *ends}), frozenset(ends)) for tag, ends in _FAILURES.items()},
    **dict.fromkeys(("main", "accepted"), Rule(frozenset({Verdict.ACCEPTED}))),
    "time-limit-exceeded-or-accepted": Rule(frozenset({Verdict.ACCEPTED, Verdict.TIME_LIMIT})),
}
_RESOURCE_LANGUAGES = {"cpp": "cpp", "c": "c", "java": "java", "python": "python", "pas": "pascal"}


def read_polygon(folder: Path, checker: Checker | None) -> Problem:
    """`checker` replaces the package's own."""
    try:
        return _Package(folder, ElementTree.fromstring(read_bytes(folder / "problem.xml"))).problem(checker)
    except (ElementTree.ParseError, LookupError, ValueError) as error:  # InputError too, to name the file
        raise InputError(f"{folder / 'problem.xml'}: {error}") from error


class _Package:
    def __init__(self, folder: Path, root: Element) -> None:
        self._folder = folder
        self._root = root
        testsets = {testset.get("name"): testset for testset in root.iterfind("judging/testset")}
        if not testsets:
            raise InputError("it has no testset")
        self._testset = testsets.get("tests", next(iter(testsets.values())))
        self._judging = next(root.iterfind("judging")).attrib
        self._tests = self._testset.findall("tests/test")
        self._tests += [Element("test")] * (int(self._number("test-count", most=100_000)) - len(self._tests))

    def problem(self, checker: Checker | None) -> Problem:
        if self._judging.get("run-count", "1") != "1":
            raise InputError("problems that run a program twice are not supported")
        names = {name.get("language"): name.get("value") for name in self._root.iterfind("names/name")}
        name = names.get("english") or next(iter(names.values()), None) or self._root.get("short-name")
        interactor = self._program("interactor")
        scored = any(node.get("points") for node in (*self._tests, *self._testset.iterfind("groups/group")))
        cases = [self._case(number, test, scored, interactor) for number, test in enumerate(self._tests, 1)]
        cases, scoring = self._grouped(cases) if scored else (cases, None)
        return Problem(
            name or self._folder.resolve().name,
            cases,
            Limits(
                cpu_seconds=self._number("time-limit") / 1000, memory_bytes=int(self._number("memory-limit"))
            ),
            checker or self._program("checker"),
            interactor=interactor,
            scoring=scoring,
            includes=self._includes(),
            output_file=self._file_name("output-file", "stdout"),
            jury=self._solutions(),
            warnings=input_warnings(cases),
        )

    def _number(self, tag: str, most: float = 1e15) -> float:
        number = parse_number(self._testset.findtext(tag, "").strip().encode())
        if number is None or not 0 <= number <= most:
            raise InputError(f"<{tag}> must be a number from 0 to {most:g}")
        return number

    def _path(self, name: str | None) -> Path:
        return self._folder / relative_path((name or "").replace("\\", "/"))

    def _file_name(self, attribute: str, stream: str) -> str | None:
        name = self._judging.get(attribute, "")
        return None if name in ("", stream) else relative_path(name)

    def _case(self, number: int, test: Element, scored: bool, interactor: Checker | None) -> ProblemCase:
        def path(tag: str) -> Path:
            pattern = self._testset.findtext(tag, "").strip()
            return self._path(re.sub(r"%(0\d)?d", lambda match: match[0] % number, pattern))

        given, answer = path("input-path-pattern"), path("answer-path-pattern")
        for missing in (file for file in (given, *([] if interactor else [answer])) if not file.exists()):
            raise InputError(
                f"{missing} is missing. Download the full package for Linux, which has the generated tests"
            )
        content, file = read_bytes(given), self._file_name("input-file", "stdin")
        return ProblemCase(
            given.relative_to(self._folder).as_posix(),
            content,
            read_answer(answer) if answer.exists() else b"",
            files={file: content} if file and not interactor else {},
            points=_points(test) if scored else 1,
            secret=test.get("sample") != "true",
        )

    def _grouped(self, cases: list[ProblemCase]) -> tuple[list[ProblemCase], Group]:
        declared = {group.get("name", ""): group for group in self._testset.iterfind("groups/group")}
        places: dict[str, list[int]] = {}
        for index, test in enumerate(self._tests):
            places.setdefault(test.get("group", ""), []).append(index)
        groups: dict[str, Group] = {}

        def add(name: str, waiting: tuple[str, ...]) -> None:
            """After the groups that it depends on."""
            if name in waiting or len(waiting) > 200:
                raise InputError(f"the group {name} depends on itself")
            node = declared.get(name, Element("group"))
            needs = [
                n for d in node.iterfind("dependencies/dependency") if (n := d.get("group", "")) in places
            ]
            for other in needs:
                if other not in groups:
                    add(other, (*waiting, name))
            total = sum(cases[index].points or 0 for index in places[name])
            whole = node.get("points-policy") == "complete-group"
            if not (whole or total):
                for index in places[name]:
                    cases[index] = replace(cases[index], points=_points(node) / len(places[name]))
            members = [cases[index].name for index in places[name]]
            most = (_points(node) or total) if whole else None
            requires = [f"group {other}" for other in needs]
            groups[name] = Group(f"group {name}", members, "pass-fail" if whole else "sum", most, requires)

        for name in places:
            if name not in groups:
                add(name, ())
        return cases, Group("", list(groups.values()))

    def _program(self, role: str) -> Checker | None:
        source = self._root.find(f"assets/{role}/source")
        if source is None:
            return None
        resources = (self._path(file.get("path")) for file in self._root.iterfind("files/resources/file"))
        headers = {
            path.name: read_bytes(path) for path in resources if path.suffix in HEADERS and path.exists()
        }
        program = Checker.load(self._path(source.get("path")), "testlib")
        return replace(program, files={**headers, **program.files})

    def _includes(self) -> dict[str, dict[str, bytes]]:
        """The resources that are compiled with every solution: a grader and its header."""
        includes: dict[str, dict[str, bytes]] = {}
        for file in self._root.iterfind("files/resources/file"):
            if file.find("assets/asset[@name='solution']") is not None:
                kind, path = re.split(r"[\W\d]", file.get("for-types", ""))[0], self._path(file.get("path"))
                includes.setdefault(_RESOURCE_LANGUAGES.get(kind, kind or "default"), {})[path.name] = (
                    read_bytes(path)
                )
        return includes

    def _solutions(self) -> list[JurySubmission]:
        found = []
        for solution in self._root.iterfind("assets/solutions/solution"):
            tag, source = solution.get("tag", ""), solution.find("source")
            if (
                source is not None
                and tag != "do-not-run"
                and (path := self._path(source.get("path"))).exists()
            ):
                name, rules = (
                    path.relative_to(self._folder).as_posix(),
                    [_RULES[tag]] if tag in _RULES else [],
                )
                found.append(JurySubmission(name, {path.name: read_bytes(path)}, tag, rules))
        return found


def _points(node: Element) -> float:
    number = parse_number(node.get("points", "0").strip().encode())
    if number is None:
        raise InputError(f"points must be a number, not {node.get('points')!r}")
    return number
