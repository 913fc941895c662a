"""What `--json` prints keeps its fields, and commands keep their exit statuses.

The documents of `token`, `eval`, `lab` and `observe` are checked where their stored files are opened.
"""

import pytest

from tests.release.comparing import assert_holds, assert_keeps_fields, fields_of, lost_fields
from tests.release.using import bubblet, document


def test_run(tmp_path):
    (tmp_path / "main.py").write_text("import os; os.write(1, b'\\xff'); os.write(2, b'\\xfe'); exit(3)")
    report = document("run", tmp_path / "main.py", status=1)

    case = {"outcome": "runtime_error", "exit_code": 3, "stdout_base64": "/w==", "stderr_base64": "/g=="}
    assert_holds(report, {"language": "python", "compile": None, "cases": [case]})
    assert_keeps_fields("run", report)


def test_bad_input_is_status_2(tmp_path):
    assert bubblet("run", tmp_path / "absent.py", status=2) == ""


def test_policy():
    assert_keeps_fields("policy", document("policy"))


def test_languages():
    # With no toolchain to be found, none has to be tested.
    assert_keeps_fields("languages", document("languages", env={"PATH": "/nowhere"}))


def test_audit():
    assert_keeps_fields("audit", document("audit", "--only", "reach-metadata"))


def test_grade(tmp_path):
    problem = tmp_path / "double"
    (problem / "data" / "secret").mkdir(parents=True)
    (problem / "problem.yaml").write_text("name: Double\n")
    (problem / "data" / "secret" / "1.in").write_text("2\n")
    (problem / "data" / "secret" / "1.ans").write_text("4\n")
    (tmp_path / "right.py").write_text("print(2 * int(input()))")
    (tmp_path / "wrong.py").write_text("print(5)")

    grades = document("grade", problem, tmp_path / "right.py", tmp_path / "wrong.py", status=1)

    assert [program["verdict"] for program in grades["programs"]] == ["accepted", "wrong_answer"]
    assert_keeps_fields("grade", grades)


@pytest.mark.parametrize("broken", [{"b": [{"c": 1}]}, {"a": 1, "b": [{"c": 1}]}, {"a": "", "b": [{"d": 1}]}])
def test_the_check_tells_a_break_from_an_addition(broken):
    released = {"a": "", "b": [{"c": 1}]}
    grown = {"a": "", "b": [{"c": 1, "d": 2}], "e": None}

    assert not lost_fields(fields_of(released), grown)
    assert_holds(grown, released)
    assert lost_fields(fields_of(released), broken)
    with pytest.raises(AssertionError):
        assert_holds(broken, released)
