"""The values that go into and come out of a run, their JSON forms, and the exceptions."""

from bubblet.model.limits import MIB, Limits
from bubblet.model.report import Case, Outcome, Report, Verdict
from bubblet.model.submission import Input, Submission

__all__ = ["MIB", "Case", "Input", "Limits", "Outcome", "Report", "Submission", "Verdict"]
