import pytest

from bubblet.grading import Comparison, Problem
from bubblet.model import MIB
from bubblet.model.errors import InputError

CASE = {"data/secret/1.in": "1", "data/secret/1.ans": "1"}


def test_a_plain_folder_is_read_as_people_save_it(tree):
    files = {"10.in": "\r\n", "10.out": "ten", "2.IN": "", "2.Ans": "\ufefftwo", "2.out": "a student's"}
    problem = Problem.load(tree(files | {"a.out": "", "._2.in": "", "__MACOSX/3.in": "", "notes.txt": ""}))
    assert [(c.name, c.input, c.answer) for c in problem.cases] == [
        ("2", b"", b"two"),
        ("10", b"\r\n", b"ten"),
    ]


def test_a_legacy_package_gives_its_flags_and_limits(tree):
    config = "\ufeffname: Sum\r\nvalidator_flags: case_sensitive\r\nlimits:\r\n  memory: 128\r\n"
    group = "output_validator_flags: float_absolute_tolerance 1e-6"
    files = {"problem.yaml": config, ".timelimit": "2.5\n", "data/secret/testdata.yaml": group}
    problem = Problem.load(tree(CASE | files | {"data/sample/1.in": "", "data/sample/1.ans": ""}))
    assert (problem.name, problem.limits.cpu_seconds, problem.limits.memory_bytes) == ("Sum", 2.5, 128 * MIB)
    assert [(case.name, case.comparison) for case in problem.cases] == [
        ("sample/1", Comparison(case_sensitive=True)),
        ("secret/1", Comparison(case_sensitive=True, float_absolute_tolerance=1e-6)),
    ]


def test_a_current_package_gives_each_case_its_nearest_settings(tree):
    files = {
        "problem.yaml": "name: {sv: Summa, en: Sum}\ntype: [scoring]\nlimits: {time_limit: 3}",
        "data/secret/test_group.yaml": "output_validator_args: [float_relative_tolerance, 0.5]\nargs: [-v]",
        "data/secret/2.in": "",
        "data/secret/2.ans": "",
        "data/secret/2.yaml": "output_validator_args: []",
        "data/secret/2.files/table.in": "extra",
        "data/invalid_input/bad.in": "",
    }
    problem = Problem.load(tree(CASE | files))
    first, second = problem.cases
    assert (problem.name, problem.limits.cpu_seconds) == ("Sum", 3)
    assert (first.comparison.float_relative_tolerance, second.comparison) == (0.5, Comparison())
    assert (second.args, second.files) == (["-v"], {"table.in": b"extra"})


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"problem.yaml": "validation: custom interactive"}, "interactive problems are not supported"),
        ({"problem.yaml": "type: [pass-fail, Interactive]"}, "interactive problems are not supported"),
        ({"problem.yaml": "type: multi-pass"}, "multi-pass problems"),
        ({"problem.yaml": "validation: custom"}, "exactly one program"),
        ({"problem.yaml": "validator_flags: fuzzy"}, "unknown validator flag 'fuzzy'"),
        ({"problem.yaml": "limits: {time_limit: '1,5'}"}, "limits.time_limit must be a number of seconds"),
        ({"problem.yaml": "name: [unclosed"}, "not valid YAML"),
        ({"data/secret/2.in": ""}, "2.in has no answer"),
        ({"data/secret/2.ans": ""}, "2.ans has no input"),
        ({"data/secret/1.ans": "1".encode("utf-16")}, "UTF-16"),
    ],
)
def test_a_faulty_problem_is_refused_by_name(files, message, tree):
    with pytest.raises(InputError, match=message):
        Problem.load(tree(CASE | files))


def test_a_folder_without_cases_is_refused(tmp_path):
    with pytest.raises(InputError, match="no cases"):
        Problem.load(tmp_path)
