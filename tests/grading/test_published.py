"""Verdicts on a public contest problem."""

from bubblet.grading import grade

PERAGRAMS = "word = input()\nprint(max(0, sum(word.count(c) % 2 for c in set(word)) - 1))"


def test_a_contest_problem_is_graded(runner, data, tree):
    folder = tree({"right.py": PERAGRAMS, "wrong.py": "print(0)"})
    right, wrong = grade(data / "stdio/peragrams", folder, runner=runner).programs
    assert (right.verdict, right.passed, wrong.verdict) == ("accepted", 17, "wrong_answer")
