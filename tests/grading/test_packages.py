"""Scoring problems, the jury's own submissions, and Polygon packages."""

import json
import re
import shutil
import tarfile
from dataclasses import replace

import pytest

from bubblet.grading import Problem, grade
from bubblet.model import MIB, Limits
from bubblet.model.errors import InputError
from tests.conftest import need
from tests.grading.samples import under


def cases(**groups):
    """Cases that ask for their input back, in the folders under `data` that the keywords name."""
    return {
        f"data/{group.replace('_', '/')}/{n}.{kind}": f"{n}\n"
        for group, numbers in groups.items()
        for n in numbers
        for kind in ("in", "ans")
    }


def wrong_on(*numbers):
    return f"n = int(input())\nprint(0 if n in {numbers} else n)"


@pytest.fixture
def graded(tree, runner):
    def run(package, *programs, **options):
        folder = tree(under("p", package) | {f"{n}.py": text for n, text in enumerate(programs)})
        paths = [folder / f"{n}.py" for n in range(len(programs))]
        return grade(folder / "p", paths or None, runner=runner, **options)

    return run


def scores(grades):
    return [(result.score, result.max_score) for result in grades.programs]


LEGACY = cases(sample=[1], secret_a=[2, 3], secret_b=[3, 4]) | {
    "problem.yaml": "type: scoring",
    "data/testdata.yaml": "on_reject: continue\ngrader_flags: ignore_sample",
    "data/secret/testdata.yaml": "grader_flags: first_error accept_if_any_accepted",
    "data/secret/a/testdata.yaml": "on_reject: break\naccept_score: 30\ngrader_flags: min",
    "data/secret/b/testdata.yaml": "accept_score: 35\ngrader_flags: sum",
}
CURRENT = cases(sample=[1], secret_a=[2, 3], secret_b=[4, 5], secret_c=[6]) | {
    "problem.yaml": "problem_format_version: 2025-09\ntype: scoring\nconstants: {last: 50}",
    "data/secret/a/test_group.yaml": "max_score: 20",
    "data/secret/b/test_group.yaml": "max_score: 30\nscore_aggregation: sum",
    "data/secret/c/test_group.yaml": "max_score: {{last}}\nrequire_pass: [sample, secret/a]",
}


def test_legacy_groups_follow_the_default_grader(graded):
    grades = graded(LEGACY, wrong_on(), wrong_on(1), wrong_on(2), wrong_on(4), wrong_on(2, 4))
    assert scores(grades) == [(100, 100), (100, 100), (70, 100), (65, 100), (0, 100)]
    assert {group["name"]: group["score"] for group in grades.programs[2].to_json()["groups"]} == {
        "sample": 0,
        "secret": 70,
        "secret/a": 0,
        "secret/b": 70,
    }


def test_current_groups_with_requirements_and_constants(graded):
    grades = graded(CURRENT, wrong_on(), wrong_on(1), wrong_on(2), wrong_on(5))
    assert scores(grades) == [(100, 100), (50, 100), (30, 100), (85, 100)]


@pytest.mark.parametrize(
    ("config", "file", "expected"),
    [
        ("validation: custom score", "score.txt", (0.75, None)),
        ("problem_format_version: 2025-09", "score_multiplier.txt", (37.5, 100)),
        ("problem_format_version: 2025-09", "score.txt", (0.75, 100)),
    ],
)
def test_a_checker_gives_scores(config, file, expected, graded):
    checker = f"import sys\nprint(int(input()) / 4, file=open(sys.argv[3] + {file!r}, 'w'))\nsys.exit(42)"
    package = cases(secret=[1, 2]) | {
        "problem.yaml": f"type: scoring\n{config}",
        "output_validator/v.py": checker,
    }
    assert scores(graded(package, wrong_on())) == [expected]


def test_the_checker_has_the_packages_limits_and_constants(graded):
    package = cases(secret=[1, 2]) | {
        "problem.yaml": "limits: {validation_memory: 32}\nconstants: {size: 64}",
        "output_validator/v.py": "data = b'x' * ((int(input()) - 1) * {{size}} << 20)\nraise SystemExit(42)",
    }
    (result,) = graded(package, wrong_on()).programs
    assert (result.verdict, result.passed) == ("judge_error", 1)
    assert "memory" in result.detail


JURY = LEGACY | {
    "submissions/accepted/right.py": wrong_on(),
    "submissions/accepted/not_really.py": wrong_on(4),
    "submissions/accepted/prolog.plg": "",
    "submissions/partially_accepted/some.py": wrong_on(1, 2),
    "submissions/partially_accepted/all.py": wrong_on(),
    "submissions/run_time_error/crash.py": "1 / 0",
    "submissions/wrong_answer/crash.py": "1 / 0",
}


def test_with_no_program_the_jury_is_held_to_its_folders(tree, cli):
    done = cli("grade", tree(JURY), "--json")
    found = {
        p["program"].partition("/")[2]: (p["expected"], p["agrees"])
        for p in json.loads(done.stdout)["programs"]
    }
    assert done.returncode == 1
    assert found == {
        "accepted/not_really.py": ("accepted", False),
        "accepted/prolog.plg": ("accepted", None),
        "accepted/right.py": ("accepted", True),
        "partially_accepted/all.py": ("partially_accepted", False),
        "partially_accepted/some.py": ("partially_accepted", True),
        "run_time_error/crash.py": ("run_time_error", True),
        "wrong_answer/crash.py": ("wrong_answer", False),
    }


def test_submissions_yaml_adds_expectations(graded):
    config = "other/{a,b}.py: {score: [80, 90], secret/b: {required: [WA], score: 15}}"
    programs = {"submissions/other/a.py": wrong_on(5), "submissions/other/b.py": wrong_on(6)}
    agreeing, other = graded(CURRENT | programs | {"submissions/submissions.yaml": config}).programs
    assert (agreeing.agrees, other.agrees) == (True, False)
    assert other.notes[0] == "disagrees with other: it scores 50, not 80 to 90"


@pytest.mark.parametrize(
    ("config", "seconds"),
    [
        ("limits: {time_multiplier: 1}", (1, 1)),
        ("", (2, 4)),
        ("problem_format_version: 2025-09\nlimits: {time_resolution: 0.25}", (0.75, 1.5)),
        ("limits: {time_limit: 7}", (7, 7)),
    ],
)
def test_a_missing_time_limit_comes_from_the_accepted_submissions(config, seconds, graded):
    slow = "import time\nwhile time.process_time() < 0.26: pass\nprint(input())"
    package = cases(secret=[1]) | {"problem.yaml": config, "submissions/accepted/slow.py": slow}
    assert seconds[0] <= graded(package, wrong_on()).problem.limits.cpu_seconds <= seconds[1]


POLYGON = {
    "problem.xml": """<?xml version="1.0" encoding="utf-8" standalone="no"?>
<problem revision="2" short-name="echo">
  <names><name language="russian" value="Эхо"/><name language="english" value="Echo"/></names>
  <judging input-file="in.txt" output-file="out.txt"><testset name="tests">
    <time-limit>1500</time-limit><memory-limit>67108864</memory-limit><test-count>4</test-count>
    <input-path-pattern>tests/%02d</input-path-pattern><answer-path-pattern>tests/%02d.a</answer-path-pattern>
    <tests>
      <test method="manual" sample="true" group="0" points="0"/><test group="1" points="30"/>
      <test group="2" points="35"/><test group="2" points="35"/>
    </tests>
    <groups>
      <group name="1" points="30" points-policy="complete-group"/>
      <group name="2" points-policy="each-test"><dependencies><dependency group="1"/></dependencies></group>
    </groups>
  </testset></judging>
  <assets>
    <checker type="testlib"><source path="files/check.py" type="python.3"/></checker>
    <solutions>
      <solution tag="main"><source path="solutions/right.py"/></solution>
      <solution tag="wrong-answer"><source path="solutions/two.py"/></solution>
      <solution tag="time-limit-exceeded"><source path="solutions/near.py"/></solution>
    </solutions>
  </assets>
</problem>""",
    **{f"tests/0{n}{kind}": f"{n}\n" for n in (1, 2, 3, 4) for kind in ("", ".a")},
    "files/check.py": """import sys
output, answer = (int(open(path).read()) for path in sys.argv[2:])
if output == -answer: print("points 10 the sign is wrong", file=sys.stderr)
sys.exit({answer: 0, -answer: 7}.get(output, 1))""",
    **{
        f"solutions/{name}.py": "n = int(open('in.txt').read())\n"
        f"print({change}.get(n, n), file=open('out.txt', 'w'))"
        for name, change in (("right", {}), ("two", {2: 0}), ("near", {4: -4}))
    },
}


def test_a_polygon_package(graded):
    grades = graded(POLYGON)
    problem = grades.problem
    assert (problem.name, problem.limits.cpu_seconds, problem.limits.memory_bytes) == ("Echo", 1.5, 64 * MIB)
    assert [case.secret for case in problem.cases] == [False, True, True, True]
    assert scores(grades) == [(100, 100), (0, 100), (75, 100)]
    assert [result.agrees for result in grades.programs] == [True, True, False]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("<test-count>4", "<test-count>5"), "Download the full package"),
        (("tests/%02d<", "../%02d<"), "relative path"),
        (("1500", "soon"), "<time-limit> must be a number"),
        (('dependency group="1"', 'dependency group="2"'), "depends on itself"),
        (("</problem>", ""), "no element found"),
    ],
)
def test_a_faulty_polygon_package_is_refused_by_name(change, message, tree):
    with pytest.raises(InputError, match=message):
        Problem.load(tree(POLYGON | {"problem.xml": POLYGON["problem.xml"].replace(*change)}))


@pytest.mark.parametrize(
    ("name", "kept", "expected"),
    [
        ("tebryggning", r"\.py$", [(20, 100)]),
        ("boolfind", r"correct\.c$|double|extra-testcase|no-output", [(2, 2), (0, 2), (0, 2), (0, 2)]),
    ],
)
def test_a_published_package_gives_its_jurys_verdicts(name, kept, expected, data, runner, tmp_path):
    """Of the submissions that are quick to compile. `bubblet grade` on the whole package runs them all."""
    need(shutil.which("g++"), "g++")
    with tarfile.open(data / f"packages/{name}.tar.gz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(tmp_path)
    problem = Problem.load(tmp_path / name)
    problem = replace(problem, jury=[each for each in problem.jury if re.search(kept, each.name)])
    if problem.interactor:
        problem = replace(problem, cases=problem.cases[:2])

    grades = grade(problem, runner=runner, limits=Limits(cpu_seconds=1, wall_seconds=1))

    assert (scores(grades), grades.ok) == (expected, True)


def test_included_files_win_and_may_start_the_program(graded):
    package = cases(secret=[1]) | {
        "problem.yaml": "constants: {zero: 0}",
        "include/default/main.py": "raise SystemExit('not for Python')",
        "include/python3/main.py": "from solution import echo\nprint(echo(int(input())) + {{zero}})",
        "submissions/accepted/a/solution.py": "def echo(n): return n",
        "submissions/run_time_error/b/main.py": "print(input())",
    }
    assert graded(package).ok
