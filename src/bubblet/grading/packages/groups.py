"""The groups of a Kattis scoring problem, in the legacy format and in the current one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bubblet.grading.packages.settings import Settings
from bubblet.grading.points import Aggregation, Group
from bubblet.grading.problem import ProblemCase

_VERDICT_RULES = ("worst_error", "first_error", "always_accept")
_AGGREGATIONS = ("sum", "avg", "min", "max")
_GRADER_FLAGS = (*_VERDICT_RULES, *_AGGREGATIONS, "ignore_sample", "accept_if_any_accepted")
_SECRET_SCORE = 100


class GroupReader:
    """Builds the tree of groups from the cases' names, and notes what each case is worth."""

    def __init__(self, cases: Sequence[ProblemCase], settings: Callable[[str], Settings]) -> None:
        self._cases = cases
        self._settings = settings
        self._points: dict[str, float | None] = {case.name: 0 for case in cases}
        self._members: dict[str, set[str]] = {}
        for name in self._points:
            while name:
                above = name.rpartition("/")[0]
                self._members.setdefault(above, set()).add(name)
                name = above

    def cases(self) -> list[ProblemCase]:
        """The cases with their points, once a tree has been read."""
        return [replace(case, points=self._points[case.name]) for case in self._cases]

    def legacy(self, *, checker_scores: bool) -> Group:
        """The default grader's rules. The format ignores the score of a submission that it rejects."""
        root = self._legacy("", checker_scores)
        if "ignore_sample" in self._inherited("", "grader_flags").words("grader_flags"):
            members = [_without_sample(member) for member in root.members]
            root = replace(root, members=members)
        return replace(root, scores_if_rejected=False)

    def current(self) -> Group:
        """The rules of 2025-09, where the score is that of `secret`."""
        members: list[Group] = []
        if "sample" in self._members:
            members.append(Group("sample", self._cases_under("sample"), "pass-fail", 0, counts=False))
        if "secret" in self._members:
            members.append(self._current("secret", {group.name for group in members} | {"sample"}))
        return Group("", members)

    def _inherited(self, group: str, key: str) -> Settings:
        while group and key not in self._settings(group):
            group = group.rpartition("/")[0]
        return self._settings(group or ".")

    def _legacy(self, name: str, checker_scores: bool) -> Group:
        def number(key: str, default: float) -> float:
            given = self._inherited(name, key).number(key)
            return default if given is None else given

        if self._inherited(name, "grading").choice("grading", ("default", "custom")) == "custom":
            raise self._inherited(name, "grading").error(
                "grading", "is custom, and custom graders are not run"
            )
        settings = self._inherited(name, "grader_flags")
        flags = settings.words("grader_flags")
        if unknown := [flag for flag in flags if flag not in _GRADER_FLAGS]:
            raise settings.error("grader_flags", f"has the unknown flag {unknown[0]!r}")
        members: list[str | Group] = []
        for member in sorted(self._members[name]):
            if member in self._members:
                members.append(self._legacy(member, checker_scores))
            if member in self._points:
                members.append(member)
                self._points[member] = None if checker_scores else number("accept_score", 1)
        on_reject = self._inherited(name, "on_reject").choice("on_reject", ("break", "continue"))
        return Group(
            name,
            members,
            _last_of(flags, _AGGREGATIONS),
            self._top_of_range(name) if checker_scores else None,
            verdict_rule=_last_of(flags, _VERDICT_RULES),
            accepts_any="accept_if_any_accepted" in flags,
            stops_at_failure=on_reject != "continue",
            reject_score=number("reject_score", 0),
        )

    def _top_of_range(self, name: str) -> float | None:
        settings = self._inherited(name, "range")
        try:
            _, top = map(float, settings.words("range") or ["-inf", "inf"])
        except ValueError as error:
            raise settings.error("range", "must be two numbers") from error
        return top if math.isfinite(top) else None

    def _cases_under(self, group: str) -> list[str]:
        return [name for name in self._points if name.startswith(f"{group}/")]

    def _current(self, name: str, earlier: set[str]) -> Group:
        settings, is_top = self._settings(name), name == "secret"
        chosen = settings.choice("score_aggregation", ("pass-fail", "sum", "min"))
        aggregation: Aggregation = chosen or ("sum" if is_top else "pass-fail")
        most = None if settings.get("max_score") == "unbounded" else settings.number("max_score")
        if is_top and "max_score" not in settings:
            most = _SECRET_SCORE
        if most is None and aggregation == "pass-fail":
            raise settings.error("max_score", f"is needed, since {name} is scored as pass or fail")
        requires = [group.strip("/") for group in settings.words("require_pass")]
        if unknown := [group for group in requires if group not in earlier]:
            raise settings.error("require_pass", f"names {unknown[0]}, which is not an earlier group")
        # A folder is a group only if it has settings. Any other just keeps cases tidy.
        folders = [m for m in sorted(self._members[name]) if m in self._members and self._settings(m).exact]
        groups = [self._current(folder, earlier) for folder in folders]
        own = [
            case for case in self._cases_under(name) if not case.startswith(tuple(f"{f}/" for f in folders))
        ]
        if own and groups:
            raise settings.error("", f"{name} must hold either cases or groups, but it has {own[0]} as well")
        for case in own:
            self._points[case] = most / len(own) if most and aggregation == "sum" else most
        earlier.add(name)
        known = [group for group in requires if group in self._members]
        return Group(name, groups or own, aggregation, most, known, accepts_any=aggregation == "sum")


def _last_of(flags: Sequence[str], choices: Sequence[str]) -> Any:
    return next((flag for flag in reversed(flags) if flag in choices), choices[0])


def _without_sample(member: str | Group) -> str | Group:
    return replace(member, counts=False) if isinstance(member, Group) and member.name == "sample" else member
