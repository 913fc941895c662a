"""The honest submissions, and their right answers. No two cases have the same input."""

import random
from typing import NamedTuple

from bubblet import Limits
from bubblet.languages.builtin import BUILT_IN

LIMITS = Limits(cpu_seconds=30, wall_seconds=600, total_seconds=3600)  # ample, even on a starved host
_SUMS = {language.name: language.self_test for language in BUILT_IN}


class Kind(NamedTuple):
    """`share` is how many of them a round has. A Sandbox's cases are its calls."""

    name: str
    share: int
    cases: int
    language: str = "python"
    heading: str = ""


# Compiling and starting a virtual machine cost far more than a case, so those are the rare ones.
ROUND = (
    Kind("python", 460, 25),
    Kind("numpy", 30, 20, heading="import numpy\n"),
    Kind("pandas", 2, 20, heading="import pandas\n"),
    Kind("tests", 270, 1),
    Kind("sandbox", 10, 10),
    Kind("c", 100, 400, "c"),
    Kind("cpp", 10, 500, "cpp", "#include <bits/stdc++.h>\n"),
    *(Kind(name, 30, 20, name) for name in ("bash", "perl", "lua")),
    *(Kind(name, 3, 100, name) for name in ("go", "rust")),
    *(Kind(name, 4, 4, name) for name in ("java", "javascript", "ruby")),
)


def plan(kinds, cases):
    """Shuffled rounds of these kinds, the same each time, until they have that many cases."""
    chance, chosen, waiting = random.Random(0), [], []
    while cases > 0:
        if not waiting:
            waiting = [kind for kind in kinds for _ in range(kind.share)]
            chance.shuffle(waiting)
        chosen.append(waiting.pop())
        cases -= chosen[-1].cases
    return chosen


def request(kind, number):
    """A program that adds two numbers, and its inputs."""
    inputs = [f"{number * 1000} {case}" for case in range(kind.cases)]
    return {"source": kind.heading + _SUMS[kind.language], "inputs": inputs, "language": kind.language}


def mistake(kind, number, report):
    """What is wrong with the answer to that request, if anything."""
    if len(report.cases) != kind.cases:
        return f"it has {len(report.cases)} cases"
    for index, case in enumerate(report.cases):
        if (case.outcome, case.stdout.strip(), case.stderr) != ("ok", b"%d" % (number * 1000 + index), b""):
            return f"case {index} gave {case}, after compiling gave {report.compile}"
    return None


def send(client, kind, number):
    """Send one, and say what is wrong with its answer, if anything."""
    if kind.name == "sandbox":
        return _use_sandbox(client, kind, number)
    if kind.name != "tests":
        return mistake(kind, number, client.run(**request(kind, number), limits=LIMITS))
    solution, error = f"def add(a): return a + {number}", number % 2
    tests = f"assert add(1) == {number + 1 + error}"
    (case,) = client.submit_tests(solution, tests, mode="separate", limits=LIMITS).result().cases
    return None if case.verdict == ("wrong_answer" if error else "accepted") else f"it gave {case}"


def _use_sandbox(client, kind, number):
    with client.sandbox(limits=LIMITS) as box:
        box.write_file("number", str(number))
        if (case := box.exec("ls; cat number")).stdout != b"number\n%d" % number:
            return f"a command gave {case}"
        for step in range(kind.cases - 2):
            result = box.run_code("(x := x + 1)" if step else "(x := int(open('number').read()))")
            if not result.state_kept:
                raise StateLostError
            if result.value != str(number + step):
                return f"code gave {result}"
    return None


class StateLostError(Exception):
    """A Sandbox has said that its variables are gone."""
