"""Finding the inputs and answers in a plain folder, or in the `data` folder of a Kattis package."""

import codecs
import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from bubblet.grading.packages.settings import Settings, settings_file
from bubblet.grading.problem import ProblemCase
from bubblet.judging.comparison import DEFAULT_COMPARISON
from bubblet.judging.files import files_under, read_bytes
from bubblet.model.comparison import Comparison
from bubblet.model.errors import InputError
from bubblet.model.text import first_few

_CASE_FILE = re.compile(r"(?is)(.+)\.(in|ans|out)(?:\.txt)?")  # Notepad adds .txt, and Windows hides it
_ANSWER_KINDS = ("ans", "out")  # in order of preference
_MEANT_AS_CASE = re.compile(
    r"(?i)(?:.*[\W\d_])?(?:in|input|ans|answer|out|output|expected)(?:[\W_]*\d+)?(?:\.txt|\.\w?\d*)?"
    r"|.*\.(?:in|ans|out)\W.*|.*\d\.(?:inn|inp|ni|asn|an|a|sol|exp|res)"
)
_COMPANIONS = re.compile(r"a\.out|.*\.(?:statement|download|interaction|bak|swp|py|c|h|cpp|java|sh)|.*~")
_PROGRAM_FOLDERS = ("submissions", "include", "output_validator", "output_validators")
_USED_KEYS = (
    *("args", "output_validator_args", "output_validator_flags", "on_reject", "grading", "grader_flags"),
    *("accept_score", "reject_score", "range", "max_score", "score_aggregation", "require_pass"),
    *("full_feedback", "static_validation_score"),
)
_UNUSED_KEYS = (
    *("input_validator_args", "input_validator_flags", "input_visualizer_args", "output_visualizer_args"),
    *("static_validator_args", "hint", "description"),
)
_MOST_NAMED = 3


class CaseReader:
    """Finds a problem's cases, and gives each the settings of the groups above it."""

    def __init__(self, folder: Path, constants: Mapping[str, str]) -> None:
        loose = any(_CASE_FILE.fullmatch(path.name) for path in folder.glob("*.[iI][nN]*"))
        self.is_package = (folder / "data").is_dir() and not loose
        self.warnings: list[str] = []
        self._root = folder / "data" if self.is_package else folder
        self._constants = constants
        self._strays: list[Path] = []
        self.group_settings = functools.cache(self._group_settings)

    def find(self, is_own: Callable[[Path], bool]) -> list[dict[str, Path]]:
        """The files of each case, by their kind."""
        # The other folders of a package's data hold inputs and outputs that are wrong on purpose.
        groups = [path for name in ("sample", "secret") if (path := self._root / name).is_dir()]
        by_case: dict[tuple[Path, str], dict[str, Path]] = {}
        for root in groups if self.is_package and groups else [self._root]:
            for path in filter(is_own, files_under(root, follow_links=True)):
                if os.path.isdir(path):
                    raise InputError(f"cannot list {path}")
                parts = path.relative_to(root).parts
                if any(part.endswith(".files") for part in parts):
                    continue
                if match := _CASE_FILE.fullmatch(path.name):
                    found = by_case.setdefault((path.parent, match[1].casefold()), {})
                    if (other := found.setdefault(match[2].lower(), path)) != path:
                        raise InputError(f"{other} and {path.name} name the same file of a case; keep one")
                elif parts[0] not in _PROGRAM_FOLDERS and _MEANT_AS_CASE.fullmatch(path.name):
                    self._strays.append(path)
        self._strays += [found["out"] for found in by_case.values() if found.keys() == {"out"}]
        return [found for found in by_case.values() if found.keys() & {"in", "ans"}]

    def read(
        self, found: list[dict[str, Path]], flags: list[str], *, has_checker: bool, needs_answers: bool
    ) -> list[ProblemCase]:
        """The cases. `flags` go to the validator of every one."""
        cases = [self._case(files, flags, has_checker, needs_answers) for files in found]
        strays = [str(p.relative_to(self._root)) for p in self._strays if not _COMPANIONS.fullmatch(p.name)]
        if strays:
            advice = "a case is NAME.in with NAME.ans or NAME.out"
            if not cases:
                raise InputError(
                    f"{self._root} has no cases, only {first_few(strays, _MOST_NAMED)}: {advice}"
                )
            self.warnings.append(f"not used: {first_few(strays, _MOST_NAMED)}; {advice}")
        return cases

    def shows_feedback(self, name: str) -> bool:
        """Whether the package asks for a case outside the samples to be shown."""
        setters = [settings for settings in self._settings_of(name) if "full_feedback" in settings]
        return bool(setters) and setters[-1].choice("full_feedback", ("true", "false")) == "true"

    def _case(
        self, found: dict[str, Path], common_flags: list[str], has_checker: bool, needs_answer: bool
    ) -> ProblemCase:
        path = found.get("in") or found["ans"]
        stem = _CASE_FILE.sub(r"\1", path.name)
        if "in" not in found:
            raise InputError(f"{path} has no input: there is no {stem}.in beside it")
        answer_file = next((found[kind] for kind in _ANSWER_KINDS if kind in found), None)
        if answer_file is None and needs_answer:
            raise InputError(f"{path} has no answer: add {stem}.ans or {stem}.out")
        name = path.with_name(stem).relative_to(self._root).as_posix()
        flags: list[str] = []
        args: list[str] = []
        for settings in self._settings_of(name):  # the nearest file that sets one decides it
            for key in ("output_validator_flags", "output_validator_args"):
                flags = settings.words(key) if key in settings else flags
            args = settings.words("args") if "args" in settings else args
        flags = common_flags + flags
        try:
            comparison = DEFAULT_COMPARISON if has_checker else Comparison.from_flags(flags)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        answer = read_answer(answer_file) if answer_file else b""
        files = read_folder(path.with_name(f"{stem}.files"))
        return ProblemCase(name, read_bytes(path), answer, comparison, flags, args, files)

    def _settings_of(self, name: str) -> list[Settings]:
        groups = [self.group_settings(group.as_posix()) for group in reversed(Path(name).parents)]
        own = self._root / f"{name}.yaml"
        return groups if own.stem in ("problem", "testdata", "test_group") else [*groups, self._read(own)]

    def _group_settings(self, group: str) -> Settings:
        files = [settings_file(self._root / group, stem) for stem in ("test_group", "testdata")]
        present = [self._read(file) for file in reversed(files) if file.exists()]
        values = {key: value for settings in present for key, value in settings.exact.items()}
        return Settings(present[-1].path if present else files[0], values)

    def _read(self, path: Path) -> Settings:
        settings = Settings.read(path, self._constants)
        self.warnings += settings.check_keys(_USED_KEYS, _UNUSED_KEYS)
        if "static_validation_score" in settings:
            raise InputError(f"{path}: static validators are not supported")
        return settings


def read_answer(path: Path) -> bytes:
    """An answer file, without the mark that Notepad puts first."""
    answer = read_bytes(path)
    if answer.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError(f"{path} is UTF-16, which no program's output will match; save it as UTF-8")
    return answer.removeprefix(codecs.BOM_UTF8)


def read_folder(folder: Path) -> dict[str, bytes]:
    """The files of one of a package's folders, if it is there."""
    paths = files_under(folder, follow_links=True) if folder.is_dir() else []
    return {path.relative_to(folder).as_posix(): read_bytes(path) for path in paths}


def input_warnings(cases: Sequence[ProblemCase]) -> list[str]:
    """One warning for all the inputs that were saved in a way which trips right programs."""
    marks = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    traits = {
        "Windows line endings (CRLF)": [case.name for case in cases if b"\r\n" in case.input],
        "a byte-order mark (BOM)": [case.name for case in cases if case.input.startswith(marks)],
    }
    said = " and ".join(
        f"{trait} in case{'s' * (len(names) > 1)} {first_few(names, _MOST_NAMED)}"
        for trait, names in traits.items()
        if names
    )
    advice = "programs get them as they are, so a right one may fail; save them as plain UTF-8 with LF"
    return [f"the inputs have {said}: {advice}"] if said else []
