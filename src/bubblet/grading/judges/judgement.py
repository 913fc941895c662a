"""What every judge gives."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bubblet.grading.grades import GradedCase
from bubblet.grading.points import plain
from bubblet.grading.problem import Problem, ProblemCase
from bubblet.judging.checker import Ruling
from bubblet.model import Case, Verdict

_SCORE_TOLERANCE = 1e-6


class Judgement(NamedTuple):
    """A program's judged cases, in the problem's order."""

    language: str
    compile: Case | None
    cases: Sequence[GradedCase]
    notes: Sequence[str] = ()


def graded(spec: ProblemCase, case: Case) -> GradedCase:
    """A judged case, with all its points or none."""
    return GradedCase(spec.name, case, score=(spec.points or 0) if case.verdict == Verdict.ACCEPTED else 0)


def ruled(problem: Problem, spec: ProblemCase, case: Case, ruling: Ruling) -> GradedCase:
    """A case with the checker's verdict and, where the problem has scores, the checker's score."""
    verdict, detail, most = ruling.verdict, ruling.message, spec.points
    score: float = (most or 0) if verdict == Verdict.ACCEPTED else 0
    if problem.scoring and most != 0:
        if ruling.score is not None:
            score = ruling.score
            verdict = Verdict.ACCEPTED if most is not None and score >= most - _SCORE_TOLERANCE else verdict
        elif ruling.share is not None and most is not None:
            score *= ruling.share
        elif most is None and verdict == Verdict.ACCEPTED:
            verdict, detail = Verdict.JUDGE_ERROR, "the checker accepted the output but wrote no score.txt"
        if most is not None and not 0 <= score <= most + _SCORE_TOLERANCE:
            detail = f"the checker gave {score:g} points for a case that is worth {plain(most)}"
            verdict, score = Verdict.JUDGE_ERROR, 0
    return GradedCase(spec.name, replace(case, verdict=verdict, detail=detail), score=score)
