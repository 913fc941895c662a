"""The jury's programs in a Kattis package, and what their folders and submissions.yaml expect of them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from bubblet.grading.expectations import VERDICTS, JurySubmission, Rule, verdicts_of
from bubblet.grading.packages.cases import read_folder
from bubblet.grading.packages.settings import Settings, settings_file, with_constants
from bubblet.judging.files import natural_order
from bubblet.model import Verdict
from bubblet.model.comparison import parse_number
from bubblet.model.errors import InputError

# Kattis's codes for languages, where they are not our names.
_LANGUAGES = {"python3": "python", "python3numpy": "python", "cppgmp": "cpp", "cgmp": "c", "c++": "cpp"}
_RULE_KEYS = ("permitted", "required", "score", "message", "use_for_time_limit")
_OWN_KEYS = ("language", "entrypoint", "authors", "model_solution")


def _rule(permitted: str, required: str, overall: str = "") -> Rule:
    return Rule(verdicts_of(permitted), verdicts_of(required), overall=verdicts_of(overall))


_FOLDERS = {
    "accepted": _rule("AC", "AC"),
    "partially_accepted": Rule(partial=True),
    "rejected": _rule("AC WA TLE RTE", "WA TLE RTE"),
    "wrong_answer": _rule("AC WA", "WA"),
    "time_limit_exceeded": _rule("AC TLE", "TLE"),
    "run_time_error": _rule("AC RTE", "RTE"),
    "brute_force": _rule("AC TLE RTE", "TLE RTE"),
    "compile_error": Rule(frozenset({Verdict.COMPILE_ERROR}), frozenset({Verdict.COMPILE_ERROR})),
}
_LEGACY_FOLDERS = _FOLDERS | {
    "wrong_answer": _rule("AC WA", "WA", overall="WA"),
    "time_limit_exceeded": _rule("AC WA TLE", "TLE", overall="TLE"),
    "run_time_error": _rule("AC WA TLE RTE", "RTE"),
}


def language_named(code: str) -> str:
    """Our name for one of Kattis's codes."""
    return _LANGUAGES.get(code.lower(), code.lower())


def read_submissions(folder: Path, constants: Mapping[str, str], *, legacy: bool) -> list[JurySubmission]:
    """Every file or folder that lies in a folder of `submissions/`."""
    programs: dict[str, dict[str, bytes]] = {}
    for path, content in read_folder(folder).items():
        if len(parts := path.split("/")) > 1:
            inside = "/".join(parts[2:]) or parts[1]
            programs.setdefault("/".join(parts[:2]), {})[inside] = with_constants(content, constants)
    config = Settings.read(settings_file(folder, "submissions")) if programs else Settings(folder, {})
    return [_submission(name, programs[name], config, legacy) for name in sorted(programs, key=natural_order)]


def _submission(name: str, files: Mapping[str, bytes], config: Settings, legacy: bool) -> JurySubmission:
    folder = name.partition("/")[0]
    default = (_LEGACY_FOLDERS if legacy else _FOLDERS).get(folder)
    rules: list[Rule] = []
    language = entry = None
    opted: set[str] = set()
    for pattern in (pattern for pattern in config.exact if _glob(pattern).match(name)):
        settings = Settings(config.path, config.exact[pattern], f"{pattern}.")
        if pattern == folder:  # a folder's own name changes its rule, and any other pattern adds one
            default = _read_rule(settings, default or Rule())
        else:
            rules.append(_read_rule(settings, Rule()))
        for key in (key for key in settings.exact if key.lower() not in (*_RULE_KEYS, *_OWN_KEYS)):
            if not key.startswith(("sample", "secret", "*", "{")):
                raise settings.error(key, "is neither a known key nor a pattern of cases")
            rules.append(_read_rule(settings.section(key.lower()), Rule(cases=_glob(key))))
        language = language_named("".join(settings.words("language"))) or language
        entry = "".join(settings.words("entrypoint")) or entry
        opted.add("".join(settings.words("use_for_time_limit")).lower())
    rules = [default, *rules] if default else rules
    never_slow = any(rule.cases is None and Verdict.TIME_LIMIT not in rule.permitted for rule in rules)
    timed = folder == "accepted" if legacy else "lower" in opted or (never_slow and "false" not in opted)
    return JurySubmission(f"submissions/{name}", files, folder, rules, language, entry, timed)


def _read_rule(settings: Settings, base: Rule) -> Rule:
    changes: dict[str, Any] = {}
    for key in (key for key in ("permitted", "required") if key in settings):
        codes = [code.upper() for code in settings.words(key)]
        if not set(codes) <= VERDICTS.keys():
            raise settings.error(key, f"must be a list of {', '.join(VERDICTS)}")
        changes |= {key: verdicts_of(" ".join(codes)), "overall": frozenset()}
    if "score" in settings:
        bounds = [parse_number(word.encode(errors="replace")) for word in settings.words("score")]
        if None in bounds or len(bounds) not in (1, 2):
            raise settings.error("score", "must be a number, or a list of two")
        changes["score"] = (bounds[0], bounds[-1])
    if "message" in settings:
        changes["message"] = " ".join(settings.words("message"))
    return replace(base, **changes)


def _glob(pattern: str) -> re.Pattern[str]:
    """Matches a path, or the folder that it is in. `*` stays inside one name, and `{a,b}` is either."""
    marks = {"*": "[^/]*", "{": "(?:", "}": ")", ",": "|" if "{" in pattern else ","}
    try:
        return re.compile(f"(?:{''.join(marks.get(c) or re.escape(c) for c in pattern.strip('/'))})(?=/|$)")
    except re.error as error:
        raise InputError(f"submissions.yaml: the braces of {pattern!r} do not match") from error
