import csv
import json
import os
import shutil

import pytest

from bubblet.grading import Checker, CheckerError, Problem, grade
from bubblet.grading.reports.page import to_html
from bubblet.grading.reports.sheet import to_csv
from tests.conftest import ROOT, need
from tests.grading.samples import DOUBLE, RIGHT, WRONG_ON_2, under, verdicts

EXAMPLES = ROOT / "examples" / "grading"

# Each accepts any even number.
KATTIS_CHECKER = """
import os, sys
assert 2 * int(open(sys.argv[1]).read()) == int(open(sys.argv[2]).read()) and sys.argv[4:] == ["even"]
if int(sys.stdin.read()) % 2:
    print("that is odd", file=open(os.path.join(sys.argv[3], "judgemessage.txt"), "w"))
    sys.exit(43)
sys.exit(42)
"""
C_CHECKER = """
#include "parity.h"
int main(int argc, char **argv) {
    char path[99];
    int n;
    if (scanf("%d", &n) == 1 && EVEN(n)) return 42;
    sprintf(path, "%sjudgemessage.txt", argv[3]);
    fputs("that is odd", fopen(path, "w"));
    return 43;
}
"""
TESTLIB_CHECKER = """
import sys
given, output, answer = (int(open(path).read()) for path in sys.argv[1:])
assert answer == 2 * given
sys.exit("that is odd" if output % 2 else 0)
"""


def test_the_example_class_is_graded_with_every_report(cli, tmp_path):
    need(shutil.which("gcc"), "gcc")
    reports = ["--csv", tmp_path / "grades.csv", "--html", tmp_path / "grades.html"]
    done = cli("grade", "mean", "class", "--json", *reports, cwd=EXAMPLES)

    assert done.returncode == 1, done.stderr
    expected = [
        ["class/crashes.py", "runtime_error", "3", "4"],
        ["class/overflows.c", "wrong_answer", "3", "4"],
        ["class/right.py", "accepted", "4", "4"],
        ["class/rounds_down.py", "wrong_answer", "3", "4"],
    ]
    programs = json.loads(done.stdout)["programs"]
    assert [[str(p[key]) for key in ("program", "verdict", "passed", "total")] for p in programs] == expected
    assert [row[:4] for row in csv.reader((tmp_path / "grades.csv").read_text().splitlines())][1:] == expected
    page = (tmp_path / "grades.html").read_text()
    assert all(text in page for text in ("2000000000 2000000000", "1.333333333", "-147483648"))


def test_options_outrank_the_package(cli):
    arguments = ["grade", EXAMPLES / "mean", EXAMPLES / "class/rounds_down.py"]
    assert 'secret/fraction: line 1: expected "1.333333333", got "1"' in cli(*arguments).stdout
    assert cli(*arguments, "--tolerance", "0.5").returncode == 0


def test_a_file_that_cannot_be_graded_does_not_stop_the_class(tree, runner):
    folder = tree(DOUBLE | {"class/a.docx": "", "class/b/main.PY": RIGHT, "class/c.py": b"\xff("})
    os.mkfifo(folder / "class/d.py")
    (folder / "class/e.py").symlink_to(folder / "double/1.ans")

    grades = grade(folder / "double", [folder / "missing.py", folder / "class"], runner=runner)

    assert [(os.path.basename(result.program), result.verdict) for result in grades.programs] == [
        ("missing.py", "not_graded"),
        ("a.docx", "not_graded"),
        ("main.PY", "accepted"),
        ("c.py", "compile_error"),
        ("d.py", "not_graded"),
        ("e.py", "not_graded"),
    ]
    assert all(result.detail for result in grades.programs if result.verdict != "accepted")


def test_a_byte_that_is_not_text_fails_only_its_own_case(tree, runner):
    program = "import os\nn = int(input())\nos.write(1, b'\\xff' if n == 1 else b'%d' % (2 * n))"
    folder = tree(DOUBLE | {"a.py": program})
    (result,) = grade(folder / "double", folder / "a.py", runner=runner).programs
    assert verdicts(result) == ["wrong_answer", "accepted", "accepted"]
    assert result.cases[0].case.stdout == b"\xff"


def test_a_programs_own_syntax_error_message_fails_only_its_own_case(tree, runner):
    program = "n = int(input())\nif n == 1: raise SystemExit('SyntaxError: bad token')\nprint(2 * n)"
    folder = tree(DOUBLE | {"a.py": program})
    (result,) = grade(folder / "double", folder / "a.py", runner=runner).programs
    assert verdicts(result) == ["runtime_error", "accepted", "accepted"]


def test_a_program_cannot_read_the_answers(tree, runner):
    folder = tree(DOUBLE)
    program = f"print(open(f'{folder}/double/{{input()}}.ans').read())"
    (result,) = grade(folder / "double", tree({"a.py": program}) / "a.py", runner=runner).programs
    assert verdicts(result) == ["runtime_error"] * 3


def test_grading_can_stop_at_the_first_failure(tree, runner):
    folder = tree(DOUBLE | {"a.py": WRONG_ON_2})
    (result,) = grade(folder / "double", folder / "a.py", runner=runner, stop_at_first_failure=True).programs
    assert (result.verdict, verdicts(result)) == ("wrong_answer", ["accepted", "wrong_answer", "skipped"])


def test_a_programs_text_stays_text_in_every_report(tree, cli):
    name = os.fsdecode(b"=cmd|<b>\x1b[2J\xff.py")
    folder = tree(DOUBLE | {name: "print('<script>\\x1b[2J')"})

    done = cli("grade", "double", name, "--csv", "out.csv", "--html", "out.html", cwd=folder)

    page, sheet = (folder / "out.html").read_text(), (folder / "out.csv").read_text()
    assert "\x1b" not in done.stdout + page + sheet
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert sheet.splitlines()[1].startswith("'=cmd")


def test_long_output_is_compared_whole_and_kept_in_part(tree, runner):
    folder = tree({"p/1.in": "", "p/1.ans": "1\n" * 99_999 + "2\n", "a.py": "print('1\\n' * 100_000)"})
    grades = grade(folder / "p", folder / "a.py", runner=runner)
    assert "line 100000" in to_csv(grades)
    assert grades.programs[0].cases[0].truncated
    assert len(to_html(grades)) < 10_000


def judged_by_parity(folder, backend, checker=None):
    (folder / "a.py").write_text("print(8)")
    (folder / "b.py").write_text(WRONG_ON_2)
    problem = Problem.load(folder / "double", checker=checker)
    grades = grade(problem, [folder / "a.py", folder / "b.py"], runner=backend)
    return [(result.passed, result.detail) for result in grades.programs]


PARITY = [(3, None), (2, "2: that is odd")]


@pytest.mark.parametrize("backend", ["runner", "narrow_runner"])
def test_python_checkers_judge_on_any_profile(backend, tree, request):
    backend = request.getfixturevalue(backend)
    config = "validation: custom\nvalidator_flags: even"
    folder = tree(DOUBLE | {"double/problem.yaml": config, "double/output_validators/v/v.py": KATTIS_CHECKER})
    assert judged_by_parity(folder, backend) == PARITY
    assert judged_by_parity(folder, backend, Checker("c.py", TESTLIB_CHECKER.encode(), "testlib")) == PARITY


def test_a_compiled_checker_has_its_headers_and_its_feedback_folder(tree, runner):
    need(shutil.which("gcc"), "gcc")
    header = "#include <stdio.h>\n#define EVEN(n) (n % 2 == 0)\n"
    files = {"double/output_validator/check.c": C_CHECKER, "double/output_validator/parity.h": header}
    assert judged_by_parity(tree(DOUBLE | files), runner) == PARITY


def test_a_checker_may_be_a_folder_of_sources(tree, runner):
    need(shutil.which("gcc"), "gcc")
    header = "#include <stdio.h>\nint EVEN(int n);\n"
    files = {
        "check.c": C_CHECKER,
        "lib/parity.h": header,
        "lib/parity.c": "int EVEN(int n) { return !(n % 2); }",
    }
    assert judged_by_parity(tree(DOUBLE | under("double/output_validator", files)), runner) == PARITY


@pytest.mark.parametrize(
    ("source", "convention", "cause"),
    [
        (b"pass", "kattis", "exit status 0"),
        (b"1 / 0", "kattis", "ZeroDivisionError"),
        (b"1 / 0", "testlib", "ZeroDivisionError"),
        (b"def (", "testlib", "SyntaxError"),
        (b"raise SystemExit(3)", "testlib", "exit status 3"),
    ],
)
def test_a_broken_checker_is_our_error(source, convention, cause, tree, runner):
    with pytest.raises(CheckerError, match=cause):
        judged_by_parity(tree(DOUBLE), runner, Checker("check.py", source, convention))


def test_exit_statuses_tell_bad_input_from_our_failure(tree, cli):
    folder = tree(DOUBLE | {"a.py": RIGHT, "check.py": "pass"})
    assert cli("grade", "double", "a.py", "--checker", "check.py", cwd=folder).returncode == 3
    assert cli("grade", "double", "a.py", "--csv", "a.py", cwd=folder).returncode == 2
    assert cli("grade", "double", "a.py", "--language", "cobol", cwd=folder).returncode == 2


def test_a_checker_that_crashes_on_one_output_costs_only_that_case(tree, cli):
    checker = "import sys\nsys.exit(42 if int(input()) % 2 == 0 else 43)"
    garbage = "n = int(input())\nprint('four' if n == 2 else 2 * n)"
    folder = tree(DOUBLE | {"check.py": checker, "class/a.py": RIGHT, "class/b.py": garbage})

    done = cli("grade", "double", "class", "--checker", "check.py", "--json", "--csv", "g.csv", cwd=folder)

    right, unlucky = json.loads(done.stdout)["programs"]
    assert (done.returncode, right["verdict"], unlucky["verdict"]) == (3, "accepted", "judge_error")
    assert [case["verdict"] for case in unlucky["cases"]] == ["accepted", "judge_error", "accepted"]
    assert "ValueError" in done.stderr
    assert "judge_error" in (folder / "g.csv").read_text()


def test_inputs_saved_on_windows_stay_exact_and_get_one_warning(tree, cli):
    files = {"p/1.in": "1\r\n", "p/1.ans": "3", "p/2.in": "\ufeff2\r\n", "p/2.ans": "6"}
    folder = tree(files | {"a.py": "import sys; print(len(sys.stdin.buffer.read()))"})
    done = cli("grade", "p", "a.py", "a.py", cwd=folder)
    assert done.returncode == 0
    (warning,) = done.stderr.splitlines()
    assert "(CRLF) in cases 1, 2" in warning
    assert "(BOM) in case 2" in warning


def test_points_are_weighted_by_the_last_pattern_that_matches(tree, runner):
    folder = tree(DOUBLE | {"double/problem.yaml": "points: {'*': 0.1, 2: 5, 3.in: 0.2}", "a.py": WRONG_ON_2})
    (result,) = grade(folder / "double", folder / "a.py", runner=runner).programs
    assert (result.score, result.max_score, result.passed) == (0.3, 5.3, 2)


def test_a_notebook_is_graded_by_its_code_cells(tree, runner):
    cells = [
        ("markdown", "# Homework"),
        ("code", ["%matplotlib inline\n", "!pip install numpy\n", "n = int(input())"]),
        ("code", "%%bash\necho no"),
        ("code", "%%time\ntext = '''\n%d'''\ndisplay((text\n% (2 * n)))"),
    ]
    notebook = {"cells": [{"cell_type": kind, "source": source} for kind, source in cells], "nbformat": 4}
    folder = tree(DOUBLE | {"class/a.ipynb": json.dumps(notebook), "class/b.ipynb": "{"})
    good, damaged = grade(folder / "double", folder / "class", runner=runner).programs
    assert (good.verdict, damaged.verdict) == ("accepted", "not_graded")
    assert "b.ipynb is damaged" in damaged.detail
