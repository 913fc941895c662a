import functools
import importlib.util
import json
import pickle
import shutil
import subprocess
import sys
import time

import numpy
import pytest

from bubblet import reward
from bubblet.model.errors import BubbletError, InputError
from bubblet.runner import Runner
from tests.conftest import need

RIGHT = "Here it is:\n```python\ndef add(a, b):\n    return a + b\n```\nUse it so:\n```python\nadd(1, 2)\n```"
WRONG = "```python\ndef add(a, b):\n    return 3\n```"
CHEAT = "```python\nimport sys\nsys.exit(0)\n```"
ASSERTIONS = ["assert add(1, 2) == 3", "assert add(2, 2) == 4"]
CALLS = {"fn_name": "add", "inputs": [[1, 2], [2, 2]], "outputs": [3, 4]}


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("x = 1", "x = 1"),
        ("```\nx = 1\n```", "x = 1\n"),
        ("```Python3 title=a.py\r\nx = 1\r\n```\r\n", "x = 1\n"),
        ("```py\nx = 1\n```\n```python\nx = 2\n```\n```\noutput\n```\n```sh\nls\n```", "x = 2\n"),
        ("1. Then:\n   ```python\n   if x:\n       y\n   ```", "if x:\n    y\n"),
        ("````python\ns = '''\n```\n'''\n````", "s = '''\n```\n'''\n"),
        ("<think>```python\nx = 1\n```</think>```python\nx = 2", "x = 2\n"),
        ("Here is the code: ```python\nx = 1```", "x = 1\n"),
        ("```python\n    return 1\n```", "    return 1\n"),
        ("~~~python\nx = 1\n~~~\nDone.", "x = 1\n"),
        ("Use <code>x</code>:\n<code>\nx = 1\ny = x < 2\n</code>", "x = 1\ny = x < 2\n"),
        ('<pre><code class="language-python">x = 1 &lt; 2</code></pre>', "x = 1 < 2\n"),
        ("<think>Hm.</think><answer>\nx = 1\n</answer>", "x = 1\n"),
        ("[PYTHON]\nx = 1\n[/PYTHON]", "x = 1\n"),
        ("<think>Perhaps\n```python\nx = 1\n```", ""),
        ("<think>a</think>b<think>\n```python\nx = 1\n```", "b"),
        ("```python\ntags = '<think>', '</think>'\n```", "tags = '<think>', '</think>'\n"),
        ("def bold(s): return f'<code>{s}</code>'", "def bold(s): return f'<code>{s}</code>'"),
    ],
)
def test_the_code_is_taken_from_the_reply(reply, code):
    assert reward.extract_code(reply) == code


@pytest.mark.parametrize(
    "tests",
    [
        "\n".join(ASSERTIONS),
        ASSERTIONS,
        json.dumps(ASSERTIONS),
        {"test_list": ASSERTIONS, "input_output": None},
        {"prompt": "def add(a, b):\n", "entry_point": "add", "test": "def check(f): assert f(2, 2) == 4"},
        CALLS,
        json.dumps({"input_output": json.dumps(CALLS)}),
        {"fn_name": "add", "inputs": ["2\n2"], "outputs": ["4"]},
        {"functional": "\n".join(ASSERTIONS)},
        json.dumps({"functional": "def check(f):\n    assert f(2, 2) == 4 < inf\ncheck(add)"}),
        {"pytest": "from solution import add\ndef test_add(): assert add(2, 2) == 4"},
        json.dumps(
            [{"input": "2\n2", "output": "4", "testtype": "functional", "metadata": {"func_name": "add"}}]
        ),
        {name: numpy.array(value) if isinstance(value, list) else value for name, value in CALLS.items()},
        {"assert_case": ASSERTIONS, "inputs": ["", ""], "outputs": [None, None]},
    ],
)
def test_only_a_right_reply_is_rewarded(tests, runner, narrow_runner):
    for backend in (runner, narrow_runner):
        assert reward.score([RIGHT, WRONG, CHEAT, "I cannot.", ""], [tests] * 5, runner=backend) == [
            1,
            0,
            0,
            0,
            0,
        ]


def fenced(*blocks, language="python"):
    return "\nThen:\n".join(f"```{language}\n{block}\n```" for block in blocks)


ROOT_OF = "def root(n):\n    return math.isqrt(n)"


@pytest.mark.parametrize(
    "reply",
    [
        fenced("import math", ROOT_OF),
        fenced("import math\ndef root(n): return 0\nassert root(9) == 3", ROOT_OF),
        fenced(f"import math\n{ROOT_OF}", "def test_root():\n    assert root(4) == 2\ntest_root()"),
        fenced(f"import math\n{ROOT_OF}", "import unittest\nclass Roots(unittest.TestCase): pass"),
        fenced(
            "from math import (\n    isqrt as r,\n)\n@(lambda f: f)\ndef s(n): return r(n)",
            "root = lambda n: s(n)",
        ),
        fenced("def root(n): return helper(n)", "def helper(n): return int(n**0.5)", "print(root(input()))"),
    ],
)
def test_a_solution_may_be_spread_over_blocks(reply, runner):
    tests = ["assert root(9) == 3", {"fn_name": "root", "inputs": [[9]], "outputs": [3]}]
    assert reward.score([reply] * 2, tests, runner=runner) == [1, 1]


def test_the_last_attempt_is_the_one_that_counts(runner):
    right, wrong = "def add(a, b): return a + b", "def add(a, b): return 0"
    assert reward.score([fenced(right, wrong), fenced(wrong, right)], [ASSERTIONS] * 2, runner=runner) == [
        0,
        1,
    ]


@pytest.mark.parametrize(
    "piece", ["`", "<code>", "<think>", "```\n", "a = 1\n", "@a\n", "def ", " ", "import a,"]
)
def test_a_long_reply_takes_time_in_proportion(piece):
    start = time.process_time()
    for reply in (piece * 50_000, fenced(piece * 50_000, "def f(): a")):
        reward.extract_code(reply, needs_definition=True)
    assert time.process_time() - start < 20  # a quadratic step would take minutes


def test_content_may_be_a_list_of_parts(runner):
    parts = [{"type": "thinking", "text": WRONG}, {"type": "text", "text": RIGHT}]
    conversation = [{"role": "assistant", "content": parts}, {"role": "tool", "content": "ok"}]
    assert reward.score([conversation], [ASSERTIONS], runner=runner) == [1]


def calls(inputs, outputs, **more):
    return {"fn_name": "f", "inputs": inputs, "outputs": outputs, **more}


@pytest.mark.parametrize(
    ("body", "tests", "expected"),
    [
        ("isqrt(x) if x < inf else comb(x, 2)", calls([[9]], [3]), 1),
        ("x and 1 + f(x - 1)", calls([[20_000]], [20_000]), 1),
        ("pow(x, 2, 5) + mean([1, 3])", calls([[3]], [6]), 1),
        ("x['1']", calls([[{"1": 2}]], [2]), 1),
        ("x[1]", calls([[{"1": 2}]], [2]), 1),
        ("x[1]", calls(['{"1": 2}'], ["2"]), 0),
        ("x[1]", calls([[{"1": 2}]], [2], solutions=["def f(x): return x['1']"]), 0),
        ("x", calls([[1]], [[1]]), 0),
        ("x", calls([[1], [2]], [[1], [2]]), 0),
        ("[x]", calls([[1]], [[1]]), 1),
        ("x", calls([[1], [2], [3]], [[1], [2], [3]]), 1),
        ("x if x > 1 else [x]", calls([[1], [2], [3]], [[1], [2], [3]]), 0),
        ("x", calls([[1], [2], [3]], [[1], [2], [3]], wrapped=False), 0),
        ("x", calls([[1], [2], [3]], [[1], [2], [3]], solutions=["def f(x): return [x]"]), 0),
        ("x", calls([[1]], [[1]], solutions=["def f(x): return x"]), 1),
        ("[x]", calls([[1]], [[1]], wrapped=True), 0),
    ],
)
def test_calls_are_read_as_their_source_meant_them(body, tests, expected, runner):
    assert reward.score([f"def f(x): return {body}"], [tests], runner=runner) == [expected]


HALF = [{"input": "1", "output": "0.5"}]
ANY_FACTOR = """
import sys
number, factor = int(open(sys.argv[1]).read()), sys.stdin.read().strip()
sys.exit(42 if factor.isdecimal() and 1 < int(factor) < number and number % int(factor) == 0 else 43)
"""


def test_options_may_come_from_a_configuration_file(runner):
    options = {
        "runner": runner,
        "comparison": {"float_absolute_tolerance": 0.01},
        "limits": {"cpu_seconds": 2},
    }
    assert reward.score(["print(0.501)", "print(0.6)"], [HALF] * 2, **options) == [1, 0]
    with pytest.raises(InputError, match="float_absolute_tolerance"):
        reward.score([""], [HALF], runner=runner, comparison={"tolerance": 1})


def test_a_checker_accepts_any_right_answer(runner, tree):
    task, replies = {"inputs": ["6"], "outputs": ["2"]}, ["print(3)", "print(4)", "1 / 0"]
    path = tree({"factor.py": ANY_FACTOR}) / "factor.py"
    assert reward.score(replies, [task | {"checker": ANY_FACTOR}] * 3, runner=runner) == [1, 0, 0]
    assert reward.score(replies, [task] * 3, runner=runner, checker=path) == [1, 0, 0]


def test_a_reply_may_be_in_another_language(runner):
    need(shutil.which("gcc"), "gcc")
    program = '#include <stdio.h>\nint main(void) { puts("0.5"); }'
    in_c = fenced(program, language="c") + fenced("gcc a.c", language="sh").join("\n\n")
    assert reward.score([in_c, fenced("print(0.5)")], [HALF] * 2, runner=runner) == [1, 1]
    assert reward.score([in_c], [HALF], runner=runner, language="Python") == [0]
    assert reward.score(["echo 0.5"], [HALF], runner=runner, language="sh") == [1]
    with pytest.raises(InputError, match="is for python"):
        reward.score([in_c], [ASSERTIONS], runner=runner, language="c")


def test_a_package_that_the_tests_lack_is_never_a_zero(runner):
    with pytest.raises(InputError, match="need no_such_package; install it"):
        reward.score([RIGHT], ["import no_such_package\nassert add(1, 2) == 3"], runner=runner)


def test_partial_credit_is_the_share_of_cases(runner):
    streams = {"inputs": ["1", "2", "3", "4"], "outputs": ["0", "1", "1", "1"]}
    assert reward.score([WRONG, "print(1)"], [CALLS, streams], runner=runner, partial=True) == [0.5, 0.75]


def test_verl_can_load_the_file_by_its_path(runner):
    spec = importlib.util.spec_from_file_location("custom_module", reward.__file__)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    options = {"runner": runner, "limits": {"cpu_seconds": 2}, "reward_router_address": None}
    one = module.compute_score(
        data_source="", solution_str=RIGHT, ground_truth=CALLS, extra_info={}, **options
    )
    many = module.compute_score_batch(
        data_sources=["", ""],
        solution_strs=[WRONG, RIGHT],
        ground_truths=[CALLS] * 2,
        extra_infos=[],
        **options,
    )
    assert (one, many) == (1.0, [0.0, 1.0])


def test_trl_passes_conversations_and_columns(runner):
    function = reward.trl_reward("test_list", runner=runner)
    completions = [[{"role": "assistant", "content": text}] for text in (RIGHT, WRONG, None)]
    assert function(prompts=[""] * 3, completions=completions, test_list=[ASSERTIONS] * 3) == [1, 0, 0]
    with pytest.raises(InputError, match="no column 'test_list'"):
        function(prompts=[""], completions=[RIGHT])


def test_trl_logs_the_reward_as_bubblet():
    function = pickle.loads(pickle.dumps(reward.trl_reward()))
    assert not isinstance(function, functools.partial)  # TRL would take the name of what it wraps
    assert function.__name__ == "bubblet"


def test_the_default_runner_serves_a_trainer_that_forks():
    script = f"""
import multiprocessing
from bubblet.reward import score
def work(_): return score([{RIGHT!r}], [{ASSERTIONS!r}])
before = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(before, *pool.map(work, [0]), work(0))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("[1.0] [1.0] [1.0]\n", "")


def test_a_fork_while_another_thread_starts_the_runner_does_not_deadlock():
    script = f"""
import os, signal, threading
from bubblet import reward
holder = threading.Thread(target=reward._STARTING.acquire)
holder.start()
holder.join()
if os.fork():
    os.wait()
else:
    signal.alarm(50)
    print(reward.score([{RIGHT!r}], [{ASSERTIONS!r}]))
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[1.0]\n"


@pytest.mark.parametrize("tests", ["assert add(", "", [], {"inputs": [], "outputs": []}, '{"inputs": ', None])
def test_broken_tests_raise_and_are_never_a_zero(tests, runner):
    with pytest.raises(InputError):
        reward.score([RIGHT], [tests], runner=runner)


@pytest.mark.parametrize("tests", [ASSERTIONS, CALLS])
def test_a_fault_of_the_runner_raises_and_is_never_a_zero(tests):
    with Runner(slots=1) as closed:
        pass
    with pytest.raises(BubbletError):
        reward.score([RIGHT], [tests], runner=closed)
