"""Verdicts: comparing output, testing functions, grading a class and scoring a model."""

import importlib
from typing import TYPE_CHECKING, Any

from bubblet.judging.comparison import compare, judge
from bubblet.judging.testing import submit_tests
from bubblet.model.comparison import Comparison

if TYPE_CHECKING:
    from bubblet.grading.grades import Grade, GradedCase, Grades
    from bubblet.grading.grading import grade
    from bubblet.grading.problem import Problem, ProblemCase
    from bubblet.judging.checker import Checker, CheckerError
    from bubblet.scoring.evaluation import evaluate
    from bubblet.scoring.summary import Evaluation, pass_at_k

__all__ = [
    "Checker",
    "CheckerError",
    "Comparison",
    "Evaluation",
    "Grade",
    "GradedCase",
    "Grades",
    "Problem",
    "ProblemCase",
    "compare",
    "evaluate",
    "grade",
    "judge",
    "pass_at_k",
    "submit_tests",
]

# Imported on first use, so that a caller who only compares does not wait for the file readers.
_MODULES = {
    "judging.checker": ("Checker", "CheckerError"),
    "grading.grades": ("Grade", "GradedCase", "Grades"),
    "grading.grading": ("grade",),
    "scoring.evaluation": ("evaluate",),
    "scoring.summary": ("Evaluation", "pass_at_k"),
    "grading.problem": ("Problem", "ProblemCase"),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"bubblet.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
