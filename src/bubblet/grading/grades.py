"""The results of grading, and their JSON form."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

from bubblet.grading.excerpts import Line
from bubblet.grading.points import Part, plain
from bubblet.grading.problem import Problem
from bubblet.model import Case, Verdict

NOT_GRADED = "not_graded"
_KEPT_BYTES = 64 << 10  # of each stream: a class's whole output would not fit in memory
_GAP = b"\n[...]\n"


class Student(NamedTuple):
    """Whose work it is, as the download names them."""

    name: str
    id: str | None = None
    late: bool = False


@dataclass(frozen=True)
class GradedCase:
    """One judged case. Only part of a long stream is kept; `truncated` says whether any was dropped."""

    name: str
    case: Case
    truncated: bool = False
    score: float = 0
    context: tuple[list[Line], list[Line]] | None = None  # the answer and the output, where they differ

    def to_json(self) -> dict[str, Any]:
        """A case's JSON form, with its name."""
        return {
            "name": self.name,
            **self.case.to_json(),
            "truncated": self.truncated,
            "score": plain(self.score),
        }

    def shortened(self) -> "GradedCase":
        """This with the start of its output, and both ends of its errors."""
        stdout, stderr = self.case.stdout, self.case.stderr
        if max(len(stdout), len(stderr)) <= _KEPT_BYTES:
            return self
        if len(stderr) > _KEPT_BYTES:
            stderr = stderr[: _KEPT_BYTES // 2 - len(_GAP)] + _GAP + stderr[-_KEPT_BYTES // 2 :]
        case = replace(self.case, stdout=stdout[:_KEPT_BYTES], stderr=stderr)
        return replace(self, case=case, truncated=True)


@dataclass(frozen=True)
class Grade:
    """One program's result. `verdict` is `accepted`, its first failing verdict, or `not_graded`.

    For one of the jury's programs, `expected` is what its package says and `agrees` whether that held.
    """

    program: str
    verdict: str
    total: int
    detail: str | None = None
    language: str | None = None
    compile: Case | None = None
    cases: tuple[GradedCase, ...] = ()
    _: KW_ONLY
    points: Part
    student: Student | None = None
    notes: tuple[str, ...] = ()
    expected: str | None = None
    agrees: bool | None = None

    @property
    def passed(self) -> int:
        """How many cases were accepted."""
        return sum(graded.case.verdict == Verdict.ACCEPTED for graded in self.cases)

    @property
    def score(self) -> float:
        """The points that it earned."""
        return plain(self.points.score)

    @property
    def max_score(self) -> float | None:
        """The points that it could have earned, or None if they have no bound."""
        return None if self.points.max_score is None else plain(self.points.max_score)

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of the slowest case."""
        return max((graded.case.cpu_seconds for graded in self.cases), default=0.0)

    @property
    def label(self) -> str:
        """What tables call it."""
        if self.student is None:
            return self.program
        return f"{self.student.name} ({self.student.id})" if self.student.id else self.student.name

    def to_json(self) -> dict[str, Any]:
        """One entry of `programs` in `bubblet grade --json`."""
        document: dict[str, Any] = {"program": self.program}
        if self.student:
            document |= {
                "student": self.student.name,
                "student_id": self.student.id,
                "late": self.student.late,
            }
        document |= {"verdict": self.verdict, "score": self.score, "max_score": self.max_score}
        if self.expected:
            document |= {"expected": self.expected, "agrees": self.agrees}
        groups = [part for part in self.points.everything() if part.parts and part is not self.points]
        return document | {
            "passed": self.passed,
            "total": self.total,
            "detail": self.detail,
            "notes": list(self.notes),
            "language": self.language,
            "compile": self.compile and self.compile.to_json(),
            "groups": list(map(_group_json, groups)),
            "cases": [graded.to_json() for graded in self.cases],
        }


@dataclass(frozen=True)
class Grades:
    """A class's results, in the order in which its programs were given."""

    problem: Problem
    programs: tuple[Grade, ...]
    warnings: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether every program was accepted. Of the jury's: whether some agree and none disagrees."""
        if any(program.expected for program in self.programs):
            return {program.agrees for program in self.programs} - {None} == {True}
        return all(program.verdict == Verdict.ACCEPTED for program in self.programs)

    def to_json(self) -> dict[str, Any]:
        """The document that `bubblet grade --json` prints."""
        return {
            "problem": self.problem.name,
            "limits": self.problem.limits.to_json(),
            "warnings": list(self.warnings),
            "programs": [program.to_json() for program in self.programs],
        }


def _group_json(group: Part) -> dict[str, Any]:
    most = None if group.max_score is None else plain(group.max_score)
    return {
        "name": group.name,
        "verdict": group.verdict.value,
        "score": plain(group.score),
        "max_score": most,
    }
