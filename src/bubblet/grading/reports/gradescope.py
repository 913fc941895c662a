"""One grade as the results.json of a Gradescope autograder."""

import json
from typing import Any

from bubblet.grading.grades import Grade
from bubblet.grading.points import plain
from bubblet.grading.problem import Problem
from bubblet.grading.reports import verdict_words
from bubblet.grading.reports.feedback import Remark, overview, remarks
from bubblet.model import Verdict


def to_gradescope(problem: Problem, grade: Grade) -> str:
    """Students read this, so it holds no more than their feedback does."""
    document = {
        "score": grade.score,
        "output": overview(grade),
        "output_format": "text",
        "test_output_format": "text",
        "test_name_format": "text",
        "visibility": "visible",
        "stdout_visibility": "hidden",  # our own table names the first failure, secret or not
        "tests": list(map(_test, remarks(problem, grade))),
    }
    return json.dumps(document, indent=2) + "\n"


def _test(remark: Remark) -> dict[str, Any]:
    part = remark.part
    return {
        "name": remark.title,
        "score": plain(part.score),
        **({} if part.max_score is None else {"max_score": plain(part.max_score)}),
        "status": "passed" if part.verdict == Verdict.ACCEPTED else "failed",
        "output": f"{verdict_words(part.verdict)}\n{remark.explanation}".strip(),
        "visibility": "after_published" if remark.secret else "visible",
    }
