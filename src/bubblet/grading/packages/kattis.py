"""A Kattis package. A plain folder of cases or of tests is one with most of its parts left out."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bubblet.grading.packages.cases import CaseReader, input_warnings, read_folder
from bubblet.grading.packages.groups import GroupReader
from bubblet.grading.packages.settings import Settings, read_constants, settings_file, with_constants
from bubblet.grading.packages.submissions import language_named, read_submissions
from bubblet.grading.packages.suites import find_tests
from bubblet.grading.problem import Problem, ProblemCase, Suite, Timing
from bubblet.grading.weights import is_named_secret, weighted
from bubblet.judging.checker import Checker
from bubblet.judging.files import read_bytes
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError
from bubblet.projects.sources import HEADERS

_KEYS = (
    *("type", "limits", "validation", "validator_flags", "constants", "languages", "points", "secret"),
    "problem_format_version",
)
_DESCRIPTIVE_KEYS = (
    *("name", "uuid", "version", "author", "credits", "source", "source_url", "license", "rights_owner"),
    *("embargo_until", "keywords", "allow_file_writing", "grading", "scoring", "libraries"),
)
_PROGRAM_LIMITS = {"time_limit": "cpu_seconds", "memory": "memory_bytes", "output": "output_bytes"}
_CHECKER_LIMITS = {
    "validation_time": "cpu_seconds",
    "validation_memory": "memory_bytes",
    "validation_output": "output_bytes",
}
_LIMIT_KEYS = (
    *_PROGRAM_LIMITS,
    *_CHECKER_LIMITS,
    "time_multiplier",
    "time_multipliers",
    "time_resolution",
    "code",
)
_UNUSED_LIMIT_KEYS = ("time_safety_margin", "compilation_time", "compilation_memory", "validation_passes")
_KINDS = {
    "type": ("pass-fail", "scoring", "interactive", "multi-pass", "submit-answer"),
    "validation": ("default", "custom", "score", "interactive", "multi-pass"),
}
_REFUSED_KINDS = ("multi-pass", "submit-answer")
_SAMPLE = re.compile(r"(?i)sample|example|public")


def read_kattis(folder: Path, checker: Checker | None, is_own: Callable[[Path], bool]) -> Problem:
    """`checker` replaces the package's own. Only a file that `is_own` can be a case or go with tests."""
    config = Settings.read(settings_file(folder, "problem"))
    warnings, kinds, constants = _check_keys(config), _kinds(config), read_constants(config)
    limits = _limits(config, folder)
    reader = CaseReader(folder, constants)
    legacy = _is_legacy(config, folder)
    jury = read_submissions(folder / "submissions", constants, legacy=legacy)
    timed = "time_limit" not in limits and any(submission.sets_time_limit for submission in jury)
    common: dict[str, Any] = {
        "name": _name(config, folder),
        "limits": _with_limits(Limits(), limits, _PROGRAM_LIMITS),
        "jury": jury,
    }
    points, secret = _points(config), config.words("secret")
    found = reader.find(is_own)
    if not (reader.is_package and found) and (tests := find_tests(folder, is_own)):
        # Beside cases, tests count only if the cases are their data.
        if not found or any(re.search(rb"""\.in["']""", content) for content in tests[1].values()):
            if checker:
                raise InputError("tests judge this problem, so no checker applies")
            return Problem(cases=(), suite=Suite(*tests, points, secret), warnings=warnings, **common)
        warnings.append(f"{folder} has both cases and unit tests; only the cases are used")

    interactive = "interactive" in kinds
    checker = checker or _package_checker(folder, kinds, constants)
    checker = checker and replace(checker, limits=_with_limits(checker.limits, limits, _CHECKER_LIMITS))
    flags = config.words("validator_flags")
    cases = reader.read(found, flags, has_checker=checker is not None, needs_answers=not interactive)
    cases, scoring = _with_secrets(cases, reader), None
    if "scoring" in kinds and cases:
        if points:
            raise config.error("points", "cannot be given in a scoring problem, whose groups have the points")
        groups = GroupReader(cases, reader.group_settings)
        scoring = groups.legacy(checker_scores="score" in kinds) if legacy else groups.current()
        cases = groups.cases()
    code_kib = limits.number("code", "a number of KiB", above=0)
    return Problem(
        cases=cases and weighted(cases, points, secret),
        checker=None if interactive else checker,
        interactor=checker if interactive else None,
        scoring=scoring,
        includes=_includes(folder / "include", constants),
        languages=[language_named(code) for code in config.words("languages") if code != "all"],
        code_bytes=int(code_kib * 1024) if code_kib else None,
        timing=_timing(limits, legacy) if timed else None,
        warnings=list(dict.fromkeys([*warnings, *reader.warnings, *input_warnings(cases)])),
        **common,
    )


def _check_keys(config: Settings) -> list[str]:
    for key in config.exact:
        if re.sub(r"[\W_]", "", key.lower()) in ("timelimit", "memory", "memorylimit", "output"):
            raise config.error(key, "belongs under limits, as in 'limits: {time_limit: 2, memory: 256}'")
    limits = config.section("limits")
    for key, meant in (("memory_limit", "memory"), ("output_limit", "output"), ("time", "time_limit")):
        if key in limits:
            raise limits.error(key, f"is not a known key; did you mean {meant}?")
    return [
        *config.check_keys(_KEYS, _DESCRIPTIVE_KEYS),
        *limits.check_keys(_LIMIT_KEYS, _UNUSED_LIMIT_KEYS),
        *limits.section("time_multipliers").check_keys(["ac_to_time_limit"], ["time_limit_to_tle"]),
    ]


def _kinds(config: Settings) -> set[str]:
    kinds = set()
    for key, known in _KINDS.items():
        for word in " ".join(config.words(key)).lower().split():
            if word not in known:
                raise config.error(key, f"has the unknown word {word!r}; the words are {', '.join(known)}")
            if word in _REFUSED_KINDS:
                raise InputError(f"{config.path}: {word} problems are not supported")
            kinds.add(word)
    return kinds


def _is_legacy(config: Settings, folder: Path) -> bool:
    if version := "".join(config.words("problem_format_version")):
        return version.startswith("legacy")
    return not any(folder.glob("data/**/test_group.yaml"))


def _name(config: Settings, folder: Path) -> str:
    name = config.get("name")
    if isinstance(name, dict):  # by language
        name = name.get("en", next(iter(name.values()), None))
    return name if isinstance(name, str) and name else folder.resolve().name


def _limits(config: Settings, folder: Path) -> Settings:
    """The `limits` section, with the time limit from one of DOMjudge's files if it has none."""
    given = config.section("limits").exact
    for name, pattern in ((".timelimit", r"(?s)(.*)"), ("domjudge-problem.ini", r"timelimit\W+([\d.,]+)")):
        text = read_bytes(folder / name).decode("utf-8-sig", "replace") if (folder / name).exists() else ""
        if text and (match := re.search(pattern, text)):
            given = {"time_limit": match[1], **given}
    return Settings(config.path, given, "limits.")


def _with_limits(limits: Limits, given: Settings, names: Mapping[str, str]) -> Limits:
    for key, name in names.items():
        is_time = name == "cpu_seconds"
        what = f"a number of {'seconds' if is_time else 'MiB'}"
        if (number := given.number(key, what)) is not None:
            try:
                change: dict[str, Any] = {name: number if is_time else int(number * MIB)}
                limits = replace(limits, **change)
            except (InputError, OverflowError) as error:
                raise given.error(key, f"must be {what}, and {number:g} is out of range") from error
    return limits


def _timing(limits: Settings, legacy: bool) -> Timing:
    multiplier = limits.section("time_multipliers").number("ac_to_time_limit", "a factor", above=0)
    multiplier = multiplier or limits.number("time_multiplier", "a factor", above=0) or (5 if legacy else 2)
    return Timing(multiplier, limits.number("time_resolution", "a number of seconds", above=0) or 1)


def _points(config: Settings) -> dict[str, float]:
    section, points = config.section("points"), {}
    for pattern in section.exact:
        number = section.number(pattern.lower(), "a number of points, such as 2 or 0.5")
        if number is None or not 0 <= number <= 1e9:
            raise section.error(pattern, "must be zero or more points")
        points[pattern] = number
    return points


def _with_secrets(cases: list[ProblemCase], reader: CaseReader) -> list[ProblemCase]:
    """Where there are samples, or could be, all else is secret. Elsewhere, what is named so."""
    only_samples = reader.is_package or any(_SAMPLE.search(case.name) for case in cases)

    def is_secret(name: str) -> bool:
        return is_named_secret(name) or (only_samples and not _SAMPLE.search(name))

    return [replace(c, secret=is_secret(c.name) and not reader.shows_feedback(c.name)) for c in cases]


def _includes(folder: Path, constants: Mapping[str, str]) -> dict[str, dict[str, bytes]]:
    includes: dict[str, dict[str, bytes]] = {}
    for path, content in read_folder(folder).items():
        code, _, inside = path.partition("/")
        language = language_named(code) if inside else "default"
        includes.setdefault(language, {})[inside or path] = with_constants(content, constants)
    return includes


def _package_checker(folder: Path, kinds: set[str], constants: Mapping[str, str]) -> Checker | None:
    """The current format has one by its presence; the legacy format asks for it with `validation: custom`."""
    path = folder / "output_validator"
    if not path.is_dir():
        if kinds.isdisjoint({"custom", "interactive"}):
            return None
        programs = [p for p in (folder / "output_validators").glob("[!.]*") if p.suffix not in HEADERS]
        if len(programs) != 1:
            why = "it is interactive" if "interactive" in kinds else "validation is custom"
            raise InputError(f"{folder}: {why}, so output_validators/ must hold exactly one program")
        (path,) = programs
    checker = Checker.load(path, "kattis")
    files = {name: with_constants(content, constants) for name, content in checker.files.items()}
    return replace(checker, source=with_constants(checker.source, constants), files=files)
