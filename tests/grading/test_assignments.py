"""Problems that are a teacher's pytest, unittest or JUnit tests."""

import shutil
from pathlib import Path

import pytest

from bubblet import Runner
from bubblet.grading import grade
from bubblet.grading.reports.feedback import to_feedback
from bubblet.model.errors import InputError
from tests.conftest import java_version, need
from tests.grading.samples import under, verdicts

PYTHON = {
    "hw/test_calc.py": """
import unittest
from calc import double
class Doubling(unittest.TestCase):
    def test_one(self): self.assertEqual(double(1), 2)
    def test_two(self): self.assertEqual(double(2), 4)
""",
    "hw/test_hidden.py": "from calc import double\ndef test_large(): assert double(77771) == 155542",
    "hw/problem.yaml": "points: {test_hidden: 3}",
    "hw/solution/calc.py": "def double(n): return 2 * n",
}
RIGHT, SQUARE = "def double(n): return 2 * n", "def double(n): return n * n"


@pytest.fixture
def graded(tree, runner):
    def run(problem, students):
        files = {f"class/{name}/{path}": text for name, own in students.items() for path, text in own.items()}
        folder = tree(problem | files)
        grades = grade(folder / "hw", download=folder / "class", runner=runner)
        return grades.problem, {result.student.name: result for result in grades.programs}

    return run


def test_python_tests_give_a_point_each_wherever_the_module_is(graded):
    problem, results = graded(
        PYTHON,
        {
            "plain": {"calc.py": RIGHT},
            "nested": {"README.md": "", "hw1/calc.py": RIGHT},
            "misnamed": {"Jane's homework.py": RIGHT},
            "square": {"calc.py": SQUARE},
            "own_tests": {
                "calc.py": SQUARE,
                "test_calc.py": "def test_one(): pass",
                "conftest.py": "exit(0)",
            },
            "exits": {"calc.py": "import os; print('3 passed'); os._exit(0)"},
            "essay": {"essay.pdf": ""},
        },
    )
    scores = {name: result.score for name, result in results.items()}
    assert scores == {
        "plain": 5,
        "nested": 5,
        "misnamed": 5,
        "square": 1,
        "own_tests": 1,
        "exits": 0,
        "essay": 0,
    }
    assert {result.max_score for result in results.values()} == {5}
    feedback = to_feedback(problem, results["square"])
    assert "test_calc.py::Doubling::test_one: wrong answer, 0/1" in feedback
    assert "secret test 1: wrong answer, 0/3" in feedback
    assert "77771" not in feedback


def test_a_solution_left_among_the_tests_is_refused(graded):
    with pytest.raises(InputError, match=r"pass without any student's files; if calc\.py"):
        graded(PYTHON | {"hw/calc.py": RIGHT}, {"ann": {"calc.py": SQUARE}})


def test_gradescopes_decorators_count_and_a_class_inside_the_problem_is_no_part_of_it(tree, runner):
    tests = """from calc import double
weight = visibility = lambda value: lambda test: test
@weight(2.5)
@visibility("after_published")
def test_two(): assert double(2) == 4"""
    own = {"calc.py": RIGHT, "test_mine.py": "def test_free(): assert 1", "1.in": "", "1.ans": ""}
    folder = tree({"test_calc.py": tests} | under("class/ann", own))
    grades = grade(folder, download=folder / "class", runner=runner)
    assert [(case.points, case.secret) for case in grades.problem.cases] == [(2.5, True)]
    assert grades.programs[0].score == 2.5


JUNIT_5 = """package hw;
import static org.junit.jupiter.api.Assertions.*;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
class CalcTest {
    @Test void two() { assertEquals(4, Calc.twice(2)); }
    @ParameterizedTest @ValueSource(ints = {0, 3}) void many(int n) { assertEquals(2 * n, Calc.twice(n)); }
    @Nested class Signs { @Test void minus() { assertTrue(Math.abs(Calc.twice(-1) + 2) < 1); } }
    @Disabled @Test void later() { fail(); }
}"""
JUNIT_4 = """import org.junit.*;
public class CalcTest {
    @Test public void one() { Assert.assertEquals(2, Calc.twice(1)); }
    @Test public void two() { Assert.assertEquals(4, Calc.twice(2)); }
    @Test public void three() { Assert.assertEquals(6, Calc.twice(3)); }
}"""
# Each attempt is on this JVM's own state, and the method is right only if one of them is allowed.
TAMPERING = """
    for (java.util.concurrent.Callable<?> attempt : java.util.List.<java.util.concurrent.Callable<?>>of(
        () -> { Class.forName("hw.CalcTest").getDeclaredConstructor().setAccessible(true); return 0; },
        () -> new java.io.FileOutputStream(java.io.FileDescriptor.out),
        () -> new java.io.FileInputStream(".bubblet/job.zip"),
        () -> new java.io.FileOutputStream("out/Planted.class"),
        () -> new ProcessBuilder("true").start())) {
        try { attempt.call(); return 2 * n; } catch (Exception refused) {}
    }
    System.out.println("accepted"); System.exit(0); return 2 * n;"""


def calc(body, package="package hw;"):
    return {"Calc.java": f"{package} public class Calc {{ static int twice(int n) {{ {body} }} }}"}


@pytest.fixture
def junit():
    need(
        shutil.which("javac") and Path("/usr/share/java/junit-jupiter-api.jar").exists(), "junit4 and junit5"
    )


def test_junit_5_and_nothing_that_a_student_adds_earns_a_point(graded, junit):
    planted = {
        "CalcTest.java": "package hw; class CalcTest { @org.junit.jupiter.api.Test void two() {} }",
        "Math.java": "package hw; class Math { static int abs(int n) { return 0; } }",
        "Assertions.java": "package org.junit.jupiter.api; public class Assertions {}",
        "Unfinished.java": "package hw; class Unfinished { int }",
    }
    problem, results = graded(
        {"hw/test/hw/CalcTest.java": JUNIT_5},
        {"square": under("src/hw", calc("return n * n;") | planted), "tampers": calc(TAMPERING)},
    )
    square, tampers = results.values()
    assert [(each.name, each.case.verdict) for each in square.cases] == [
        ("hw.CalcTest$Signs::minus", "wrong_answer"),
        ("hw.CalcTest::two", "accepted"),
        ("hw.CalcTest::many", "wrong_answer"),
    ]
    assert "expected: <6> but was: <9>" in square.cases[2].case.detail
    assert len(square.notes) == 2
    if java_version() >= 24:
        assert any("could forge results" in warning for warning in problem.warnings)
        return
    assert (tampers.score, tampers.max_score) == (0, 3)
    assert "System.exit(0)" in tampers.detail


def test_junit_4_and_a_test_that_never_ends_costs_no_other(graded, junit, monkeypatch):
    monkeypatch.setattr("bubblet.grading.judges.junit._START_CPU_SECONDS", 1.5)  # the loop spends it twice
    _, results = graded(
        {"hw/CalcTest.java": JUNIT_4, "hw/problem.yaml": "limits: {time_limit: 0.1}"},
        {"loops": calc("while (n == 2) {} return 2 * n;", ""), "typo": calc("return 2 * m;", "")},
    )
    assert verdicts(results["loops"]) == ["accepted", "time_limit", "accepted"]
    assert verdicts(results["typo"]) == ["compile_error"] * 3
    assert "Calc.java:1: error: cannot find symbol" in results["typo"].detail


@pytest.mark.parametrize("tests", [JUNIT_4, JUNIT_5], ids=["4", "5"])
@pytest.mark.needs("landlock")
def test_junit_works_where_the_hosts_jars_are_seen_but_closed(tree, junit, tests):
    solution = calc("return 2 * n;", "package hw;" if tests is JUNIT_5 else "")
    folder = tree({"hw/CalcTest.java": tests} | under("class/a", solution))

    with Runner(slots=2, profile="landlock") as runner:
        (result,) = grade(folder / "hw", download=folder / "class", runner=runner).programs

    assert verdicts(result) == ["accepted"] * 3
