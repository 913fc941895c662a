"""Interactive problems: the right verdict whichever side ends first, and no hang."""

import pytest

from bubblet import Limits
from bubblet.grading import CheckerError, grade
from tests.conftest import ROOT
from tests.grading.samples import under

# Asks for twice its number, and goes on as its flags say.
JUDGE = """import sys, time
number, then = int(open(sys.argv[1]).read()), sys.argv[4:]
print(number, flush=True)
if "crashes" in then: 1 / 0
while "spins" in then: pass
if "dawdles" in then: time.sleep(0.3)
reply = sys.stdin.readline()
if "chats" in then: print("bye " * 999_999, flush=True)
sys.exit(42 if reply.strip() == str(2 * number) else 43)
"""
RIGHT = "print(2 * int(input()), flush=True)\n"


@pytest.mark.parametrize(
    ("flags", "program", "verdict"),
    [
        ("", RIGHT, "accepted"),
        ("", "print(2 * int(open('/dev/stdin').readline()))", "accepted"),
        ("chats", RIGHT, "accepted"),  # to a program that has gone
        ("", RIGHT + "print('bye ' * 999_999)", "accepted"),  # to a judge that has gone
        ("", RIGHT + "import sys; sys.stdin.read()", "accepted"),
        ("", RIGHT + "import time; time.sleep(0.1); 1 / 0", "runtime_error"),
        ("", RIGHT + "while True: pass", "time_limit"),
        ("", RIGHT + "import threading; threading.Thread(target=bytes, args=[10**14]).start()", "accepted"),
        ("", "pass", "wrong_answer"),
        ("", "print(0, flush=True); input(); input()", "wrong_answer"),  # not a crash for want of input
        ("", "print(0, flush=True)\nwhile True: pass", "wrong_answer"),
        ("dawdles", "print(0, flush=True); 1 / 0", "wrong_answer"),
        ("", "1 / 0", "runtime_error"),  # not a wrong answer for want of output
        ("", "input(); input()", "time_limit"),
        ("", "import os, time; os.close(1); time.sleep(30)", "time_limit"),
        ("", "x = b'x' * (1 << 28)", "memory_limit"),
        ("", "print(open('judge.in').read())", "runtime_error"),
        ("", "print(", "compile_error"),
        ("crashes", "input(); input()", "judge_error"),
        ("spins", "input(); input()", "judge_error"),
    ],
)
def test_the_first_to_fail_decides(flags, program, verdict, tree, runner):
    config = f"validation: custom interactive\nvalidator_flags: {flags}\nlimits: {{validation_time: 1}}"
    files = {"problem.yaml": config, "1.in": "21", "output_validators/judge.py": JUDGE}
    folder = tree(under("p", files) | {"a.py": program})
    limits = Limits(cpu_seconds=0.3, wall_seconds=0.5, memory_bytes=64 << 20)

    try:
        found = grade(folder / "p", folder / "a.py", runner=runner, limits=limits).programs[0].verdict
    except CheckerError:
        found = "judge_error"

    assert found == verdict


def test_the_example_agrees_with_its_folders_on_the_weakest_profile(narrow_runner):
    grades = grade(ROOT / "examples/grading/guess", runner=narrow_runner, limits=Limits(wall_seconds=0.5))
    assert [result.agrees for result in grades.programs] == [True] * 3
    assert grades.programs[2].detail.endswith("ten guesses were not enough")


def test_polygons_checker_judges_what_the_interactor_wrote(tree, runner):
    files = {
        "problem.xml": """<problem><judging><testset name="tests">
            <time-limit>1000</time-limit><memory-limit>67108864</memory-limit><test-count>2</test-count>
            <input-path-pattern>%d</input-path-pattern><answer-path-pattern>%d.a</answer-path-pattern>
            </testset></judging><assets><interactor><source path="talk.py"/></interactor>
            <checker><source path="check.py"/></checker></assets></problem>""",
        "1": "1",
        "1.a": "2",
        "2": "2",
        "2.a": "5",
        "talk.py": "import sys\nprint(open(sys.argv[1]).read(), flush=True)\n"
        "open(sys.argv[2], 'w').write(input())",
        "check.py": "import sys\nsys.exit(open(sys.argv[2]).read() != open(sys.argv[3]).read())",
    }
    folder = tree(under("p", files) | {"a.py": RIGHT})
    (result,) = grade(folder / "p", folder / "a.py", runner=runner).programs
    assert [each.case.verdict for each in result.cases] == ["accepted", "wrong_answer"]
