import pytest

from bubblet.grading import Comparison, Problem
from bubblet.model import MIB
from bubblet.model.errors import InputError
from tests.grading.samples import under, zipped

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
        ({"problem.yaml": "validation: custom interactive"}, "it is interactive, so"),
        ({"problem.yaml": "type: [pass-fail, Interactive]"}, "it is interactive, so"),
        ({"problem.yaml": "type: multi-pass"}, "multi-pass problems"),
        ({"problem.yaml": "validation: custom"}, "exactly one program"),
        ({"problem.yaml": "validator_flags: fuzzy"}, "unknown validator flag 'fuzzy'"),
        ({"problem.yaml": "limits: {time_limit: '1,5'}"}, "limits.time_limit must be a number of seconds"),
        ({"problem.yaml": "validator_flag: case_sensitive"}, "did you mean validator_flags"),
        ({"Problem.yml.txt": "limits: {timelimit: 2}"}, "limits.timelimit .* did you mean time_limit"),
        ({"problem.yaml": "limits: {memory_limit: 64}"}, "did you mean memory"),
        ({"problem.yaml": "time_limit: 2"}, "belongs under limits"),
        ({"problem.yaml": "type: scorring"}, "unknown word 'scorring'"),
        ({"problem.yaml": "points: {secret/9: 1}"}, "'secret/9' under points matches no case"),
        ({"problem.yaml": "points: {secret: '1,5'}"}, "must be a number of points"),
        ({"data/secret/testdata.yaml": "accept_scores: 2"}, "did you mean accept_score"),
        ({"problem.yaml": "type: scoring", "data/testdata.yaml": "grading: custom"}, "custom graders"),
        ({"data/secret/1.in.txt": ""}, "name the same file"),
        ({"data/secret/2.in.txt": ""}, "2.in.txt has no answer"),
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


def test_the_extension_that_notepad_adds_loses_no_case(tree):
    problem = Problem.load(tree({"1.in": "", "1.ans.txt": "one", "2.in.txt": "", "2.out.TXT": "two"}))
    assert [(case.name, case.answer) for case in problem.cases] == [("1", b"one"), ("2", b"two")]
    assert not problem.warnings


@pytest.mark.parametrize(
    "name", ["2.out", "2.inn", "input2.txt", "2.input", "2.in.rtf", "2_in.txt", "2.in copy"]
)
def test_a_file_that_looks_like_a_case_is_not_dropped_in_silence(name, tree):
    (warning,) = Problem.load(
        tree({"1.in": "", "1.ans": "", "README.md": "", "main.py": "", name: ""})
    ).warnings
    assert warning.startswith(f"not used: {name};")


def test_another_tools_key_only_gets_a_warning(tree):
    (warning,) = Problem.load(tree(CASE | {"problem.yaml": "difficulty: hard\nlicense: cc0"})).warnings
    assert "difficulty is not a known key" in warning


def test_a_zipped_package_is_read_like_its_folder(tree):
    archive = zipped(under("sum", CASE | {".timelimit": "3"}))
    problem = Problem.load(tree({"download.zip": archive}) / "download.zip")
    assert (problem.name, problem.limits.cpu_seconds, len(problem.cases)) == ("sum", 3, 1)


@pytest.mark.parametrize(
    ("names", "config", "secret"),
    [
        (["1", "2"], "", []),
        (["1", "hidden-2"], "", ["hidden-2"]),
        (["sample1", "t2"], "", ["t2"]),
        (["1", "2"], "secret: [2]", ["2"]),
    ],
)
def test_which_cases_of_a_plain_folder_are_secret(names, config, secret, tree):
    files = {f"{name}.{kind}": "" for name in names for kind in ("in", "ans")}
    assert [
        case.name for case in Problem.load(tree(files | {"problem.yaml": config})).cases if case.secret
    ] == secret
