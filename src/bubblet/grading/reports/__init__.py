"""Grades for people and for other tools: a spreadsheet, a page, each student's feedback, and Gradescope."""


def verdict_words(verdict: str) -> str:
    """A verdict as people write it."""
    return verdict.replace("_", " ")
