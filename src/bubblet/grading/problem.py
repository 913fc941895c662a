"""Problems: a Kattis package, or a plain folder of inputs and answers."""

import codecs
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from bubblet.judging.checker import Checker
from bubblet.judging.comparison import DEFAULT_COMPARISON
from bubblet.judging.files import files_under, read_bytes
from bubblet.model import MIB, Limits
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError

_REFUSED_TYPES = ("interactive", "multi-pass", "submit-answer")
_ANSWER_SUFFIXES = (".ans", ".out")  # in order of preference
_GROUP_FILES = ("testdata.yaml", "test_group.yaml")
_LIMIT_KEYS = {
    "time_limit": ("cpu_seconds", 1),
    "memory": ("memory_bytes", MIB),
    "output": ("output_bytes", MIB),
}


@dataclass(frozen=True)
class ProblemCase:
    """One input with its answer. `comparison` applies without a checker, and `checker_args` with one."""

    name: str
    input: bytes
    answer: bytes
    comparison: Comparison = DEFAULT_COMPARISON
    checker_args: Sequence[str] = ()
    args: Sequence[str] = ()
    files: Mapping[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Problem:
    """Cases, and the rules for judging a program on them."""

    name: str
    cases: Sequence[ProblemCase]
    limits: Limits = field(default_factory=Limits)
    checker: Checker | None = None

    def __post_init__(self) -> None:
        if not self.cases:
            raise InputError(f"{self.name} has no cases: each is a file NAME.in with NAME.ans or NAME.out")

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, checker: Checker | None = None) -> Self:
        """Read a problem's folder. `checker` replaces the package's own way of judging."""
        folder = Path(path)
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; a problem is a Kattis package or a folder of cases")
        config_file = folder / "problem.yaml"
        config = _read_yaml(config_file)
        kinds = [word.lower() for key in ("type", "validation") for word in _words(config, key, config_file)]
        if refused := [kind for kind in _REFUSED_TYPES if kind in kinds]:
            raise InputError(f"{config_file}: {refused[0]} problems are not supported")
        checker = checker or _package_checker(folder, "custom" in kinds)
        flags = _words(config, "validator_flags", config_file)
        reader = _CaseReader(folder, flags, has_checker=checker is not None)
        return cls(_name(config, folder), reader.read(), _limits(config, config_file), checker)

    def compared_by(self, **changes: Any) -> Self:
        """This problem with the named fields of every case's `Comparison` changed."""
        if changes and self.checker:
            raise InputError(f"the checker {self.checker.name} judges this problem, so no comparison applies")
        cases = [replace(case, comparison=replace(case.comparison, **changes)) for case in self.cases]
        return replace(self, cases=cases)


class _CaseReader:
    """Finds a problem's cases, and gives each the settings of the groups above it."""

    def __init__(self, folder: Path, flags: list[str], *, has_checker: bool) -> None:
        self._package = (folder / "data").is_dir() and not any(folder.glob("*.[iI][nN]"))
        self._root = folder / "data" if self._package else folder
        self._flags = flags
        self._has_checker = has_checker

    def read(self) -> list[ProblemCase]:
        # The other folders of a package's data hold inputs and outputs that are wrong on purpose.
        groups = [path for name in ("sample", "secret") if (path := self._root / name).is_dir()]
        roots = groups if self._package and groups else [self._root]
        by_case: dict[tuple[Path, str], dict[str, Path]] = {}
        for root in roots:
            for path in files_under(root, follow_links=True):
                if os.path.isdir(path):
                    raise InputError(f"cannot list {path}")
                if not any(part.endswith(".files") for part in path.relative_to(root).parts):
                    found = by_case.setdefault((path.parent, path.stem.casefold()), {})
                    if (other := found.setdefault(path.suffix.lower(), path)) != path:
                        raise InputError(f"{other} and {path.name} differ only in letter case; rename one")
        return [self._case(found) for found in by_case.values() if found.keys() & {".in", ".ans"}]

    def _case(self, found: dict[str, Path]) -> ProblemCase:
        if ".in" not in found:
            raise InputError(f"{found['.ans']} has no input: there is no {found['.ans'].stem}.in beside it")
        path = found[".in"]
        answer_file = next((found[suffix] for suffix in _ANSWER_SUFFIXES if suffix in found), None)
        if answer_file is None:
            raise InputError(f"{path} has no answer: add {path.stem}.ans or {path.stem}.out")
        answer = read_bytes(answer_file)
        if answer.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InputError(
                f"{answer_file} is UTF-16, which no program's output will match; save it as UTF-8"
            )
        name = path.relative_to(self._root).with_suffix("")
        flags, args = self._settings(name)
        try:
            comparison = DEFAULT_COMPARISON if self._has_checker else Comparison.from_flags(flags)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        extra = path.with_suffix(".files")
        planted = files_under(extra, follow_links=True) if extra.is_dir() else []
        files = {file.relative_to(extra).as_posix(): read_bytes(file) for file in planted}
        answer = answer.removeprefix(codecs.BOM_UTF8)
        return ProblemCase(name.as_posix(), read_bytes(path), answer, comparison, flags, args, files)

    def _settings(self, name: Path) -> tuple[list[str], list[str]]:
        """The validator's flags and the program's arguments. The nearest file that sets one decides it."""
        flags: list[str] = []
        args: list[str] = []
        group_files = [self._root / group / file for group in reversed(name.parents) for file in _GROUP_FILES]
        for path in [*group_files, self._root / f"{name}.yaml"]:
            config = _read_yaml(path)
            for key in config.keys() & {"output_validator_flags", "output_validator_args"}:
                flags = _words(config, key, path)
            if "args" in config:
                args = _words(config, "args", path)
        return self._flags + flags, args


def _read_yaml(path: Path) -> dict[str, Any]:
    """A settings file, with every scalar as text. One that is missing sets nothing."""
    if not path.exists():
        return {}
    import yaml

    try:
        config = yaml.load(read_bytes(path), yaml.BaseLoader) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold lines of the form 'key: value'")
    return {key.lower(): value for key, value in config.items()}


def _words(config: Mapping[str, Any], key: str, path: Path) -> list[str]:
    value = config.get(key, "")
    if isinstance(value, str):
        return value.split()
    if not (isinstance(value, list) and all(isinstance(word, str) for word in value)):
        raise InputError(f"{path}: {key} must be text or a list of words")
    return value


def _name(config: Mapping[str, Any], folder: Path) -> str:
    name = config.get("name")
    if isinstance(name, dict):  # by language
        name = name.get("en", next(iter(name.values()), None))
    return name if isinstance(name, str) and name else folder.resolve().name


def _limits(config: Mapping[str, Any], path: Path) -> Limits:
    given = config.get("limits") or {}
    if not isinstance(given, dict):
        raise InputError(f"{path}: limits must hold lines such as 'time_limit: 2'")
    if (domjudge := path.with_name(".timelimit")).exists():
        given = {"time_limit": read_bytes(domjudge).decode("utf-8-sig", errors="replace"), **given}
    limits = Limits()
    for key in given.keys() & _LIMIT_KEYS.keys():
        name, unit = _LIMIT_KEYS[key]
        try:
            number = float(given[key])
            change: dict[str, Any] = {name: number if unit == 1 else int(number * unit)}
            limits = replace(limits, **change)
        except (TypeError, ValueError, OverflowError) as error:
            what = "seconds" if unit == 1 else "MiB"
            raise InputError(
                f"{path}: limits.{key} must be a number of {what}, not {given[key]!r}"
            ) from error
    return limits


def _package_checker(folder: Path, custom: bool) -> Checker | None:
    """The current format has one by its presence; the legacy format asks for it with `validation: custom`."""
    if (folder / "output_validator").is_dir():
        return Checker.load(folder / "output_validator", "kattis")
    if not custom:
        return None
    programs = [p for p in (folder / "output_validators").glob("[!.]*") if p.suffix not in (".h", ".hpp")]
    if len(programs) != 1:
        raise InputError(
            f"{folder}: validation is custom, so output_validators/ must hold exactly one program"
        )
    return Checker.load(programs[0], "kattis")
