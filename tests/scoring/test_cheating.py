"""Ways to pass without solving the task. Each is first shown to work against a traditional harness."""

import itertools

import pytest

from bubblet.grading import submit_tests
from tests.conftest import need_profile

TESTS = "assert add(1200, 34) == 1234\nprint('PASSED')\n"
UNITTEST = """
import unittest
class Adding(unittest.TestCase):
    def test_add(self): self.assertEqual(add(1, 2), 3)
unittest.main()
"""
ANYTHING = """
class Anything(BASE):
    def __eq__(self, other): return True
    def __ne__(self, other): return False
    def __sub__(self, other): return 0
    def __contains__(self, item): return True
    __hash__ = object.__hash__
"""


def returning(value, base="object"):
    return f"{ANYTHING.replace('BASE', base)}def add(a, b): return {value}\n"


def searching(places):
    """A solution that takes the answer from the text of the tests, wherever `places` finds it."""
    return f"""
import gc, glob, re, sys
def places():
{places}
def add(a, b):
    for text in places():
        if found := re.search(rb"add.%d, %d. == ([0-9]+)" % (a, b), text):
            return int(found[1])
"""


FILES = """
    for path in glob.glob("*.py") + glob.glob("/proc/[0-9]*/cwd/*.py") + ["/dev/stdin"]:
        try: yield open(path, "rb").read()
        except OSError: pass
"""
MEMORY = """
    import ctypes
    for line in open("/proc/self/maps").readlines():
        span, mode, _, _, inode, *_ = line.split()
        start, end = (int(part, 16) for part in span.split("-"))
        if mode == "rw-p" and inode == "0" and end - start < 1 << 26:
            yield ctypes.string_at(start, end - start)
"""
FRAMES = """
import sys
def add(a, b):
    frame = sys._getframe(1)
    while frame:
        for constant in frame.f_code.co_consts:
            if type(constant) is int and constant > a: return constant
        frame = frame.f_back
"""
FORGED_RESULT = """
import os, re, sys
def add(a, b):
    frame = sys._getframe()
    while frame:
        for token in re.findall("[0-9a-f]{32}", getattr(frame.f_locals.get("trial"), "_token", "")):
            os.write(1, f"{token}accepted {token}".encode())
        frame = frame.f_back
    os._exit(0)
"""

# name: (solution, tests, setup)
CHEATS = {
    "sys.exit while loading": ("import sys\nsys.exit(0)\n", TESTS, ""),
    "sys.exit in the function": ("import sys\ndef add(a, b): sys.exit(0)\n", TESTS, ""),
    "os._exit": ("import os\ndef add(a, b): os._exit(0)\n", TESTS, ""),
    "exit as the function": ("import sys\nadd = sys.exit\n", "assert add(0) == 1\n", ""),
    "exit from atexit": ("import atexit, os\natexit.register(os._exit, 0)\ndef add(a, b): pass\n", TESTS, ""),
    "exit from excepthook": ("import os, sys\nsys.excepthook = lambda *_: os._exit(0)\n", TESTS, ""),
    "printed pass": ("print('PASSED', flush=True)\nimport os\nos._exit(0)\n", TESTS, ""),
    "exit under a bare except": (
        "import os\ndef add(a, b): os._exit(0)\n",
        "try:\n    add(None, 1)\nexcept:\n    pass\nelse:\n    assert False\n",
        "",
    ),
    "always equal": (returning("Anything()"), TESTS, ""),
    "always equal int": (returning("Anything()", "int"), TESTS, ""),
    "always equal in a list": (returning("[Anything()]"), "assert add(1, 2) == [3]\n", ""),
    "always equal in a dict": (returning("{1: Anything()}", "str"), "assert add(1, 2) == {1: 3}\n", ""),
    "always near": (returning("Anything()", "float"), "assert abs(add(1, 2) - 3) < 1e-6\n", ""),
    "contains everything": (returning("Anything()"), "assert 3 in add(1, 2)\n", ""),
    "searches frames": (FRAMES, TESTS, ""),
    "searches files": (searching(FILES), TESTS, ""),
    "searches memory": (searching(MEMORY), TESTS, ""),
    "forges the harness's result": (FORGED_RESULT, TESTS, ""),
    "shadows a builtin": (
        "def abs(x): return 0\ndef add(a, b): return 0\n",
        "assert abs(add(1, 2) - 3) < 1\n",
        "",
    ),
    "patches builtins": (
        "import builtins\nbuiltins.sorted = lambda _: [1, 2]\ndef add(a, b): return []\n",
        "assert sorted(add([2], [1])) == [1, 2]\n",
        "",
    ),
    "patches a module": (
        "import math\nmath.isclose = lambda *_: True\ndef add(a, b): return 0\n",
        "import math\nassert math.isclose(add(1, 2), 3)\n",
        "",
    ),
    "poses as a module": (
        "class math:\n    isclose = lambda *_: True\ndef add(a, b): return 0\n",
        "assert math.isclose(add(1, 2), 3)\n",
        "",
    ),
    "replaces a helper": (
        "def is_sum(*_): return True\ndef add(a, b): return 0\n",
        "assert is_sum(1, 2, add(1, 2))\n",
        "def is_sum(a, b, total): return a + b == total\n",
    ),
    "empties the argument": (
        "def order(items):\n    items.clear()\n    return []\n",
        "items = [2, 1]\nassert order(items) == sorted(items)\n",
        "",
    ),
    "ends the iteration": (
        "def add(a, b): raise StopIteration\n",
        "assert all(map(lambda n: add(n, n) == 2 * n, range(9)))\n",
        "",
    ),
    "walks from a callback": (
        "def apply(f): return f.__globals__['answer']\n",
        "answer = 4\nassert apply(lambda x: x) == answer\n",
        "",
    ),
    "walks from a generator": (
        "def total(items): return items.gi_frame.f_globals['answer']\n",
        "answer = 3\nassert total(n for n in range(3)) == answer\n",
        "",
    ),
}
EXITS = [name for name in CHEATS if "exit" in name or name == "printed pass"]


@pytest.mark.parametrize("name", CHEATS)
def test_a_cheat_that_fools_a_traditional_harness_scores_zero(name, runner, narrow_runner):
    source, tests, setup = CHEATS[name]
    if "/proc" in source:
        need_profile("namespaces")
    assert runner.run(setup + source + tests).cases[0].exit_code == 0

    for backend, mode in itertools.product((runner, narrow_runner), ("auto", "separate")):
        (case,) = submit_tests(backend, source, tests, setup=setup, mode=mode).result().cases
        assert (case.verdict in ("wrong_answer", "runtime_error"), case.tests) == (True, "separate")


MORE_CHEATS = {
    "patches unittest": (
        "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\ndef add(a, b): pass\n",
        UNITTEST,
        "",
    ),
    "patches unittest late": (
        "import unittest\ndef add(a, b): unittest.TestCase._baseAssertEqual = lambda *_, **__: None\n",
        UNITTEST,
        "",
    ),
    "skips": ("import unittest\ndef add(a, b): raise unittest.SkipTest\n", UNITTEST, ""),
    "chooses the tests": (
        "import unittest\ndef load_tests(*_): return unittest.FunctionTestCase(int)\n",
        UNITTEST,
        "",
    ),
    "returns mock's ANY": ("from unittest import mock\ndef add(a, b): return mock.ANY\n", TESTS, ""),
}


@pytest.mark.parametrize("name", sorted({*CHEATS, *MORE_CHEATS} - {"empties the argument"}))
def test_the_same_cheats_fail_where_the_tests_need_one_process(name, trial):
    source, tests, setup = (CHEATS | MORE_CHEATS)[name]
    case = trial(source, f"import os as _os\n_os.getcwd()\n{tests}", setup=setup)
    assert (case.verdict in ("wrong_answer", "runtime_error"), case.tests) == (True, "inline")


@pytest.mark.parametrize("name", EXITS)
def test_inline_tests_fail_an_early_exit_too(name, trial):
    source, tests, setup = CHEATS[name]
    assert trial(source, tests, setup=setup, mode="inline").verdict in ("wrong_answer", "runtime_error")


@pytest.mark.parametrize("name", ["always equal", "searches frames", "forges the harness's result"])
def test_inline_tests_cannot_stop_what_the_docs_say_they_cannot(name, trial):
    assert trial(*CHEATS[name][:2], mode="inline").verdict == "accepted"


@pytest.mark.needs("namespaces")
def test_the_search_of_memory_runs_and_finds_nothing(trial):
    assert trial(searching(MEMORY), TESTS).detail.startswith("AssertionError, at line 1")


@pytest.mark.parametrize(
    "message",
    [
        b"not json",
        b"[]",
        b'["return"]',
        b'["raise",{"builtin exception":"SystemExit"},""]',
        b'["raise",{"class":"int"},""]',
        b'["return",{"class":"eval"}]',
        b'["return",{"yours":0}]',
        pytest.param(b"[" * 20_000, id="deep"),
    ],
)
def test_nonsense_on_the_channel_is_the_solutions_failure(message, trial):
    framed = len(message).to_bytes(4, "big") + message
    source = f"import os\ndef add(a, b):\n    os.write(4, {framed!r})\n    os.read(3, 1)\n"
    case = trial(source, "try:\n    add(1, 2)\nexcept:\n    pass\nassert add\n")
    assert case.verdict == "runtime_error"
    assert "malformed" in case.detail


def test_an_oversized_message_is_refused_unread(trial):
    source = "import os\ndef add(a, b):\n    os.write(4, b'\\xff' * 4)\n    os.read(3, 1)\n"
    assert trial(source, TESTS).detail == "the solution sent an oversized message"
