import functools
import importlib.util
import json
import pickle
import subprocess
import sys

import pytest

from bubblet import reward
from bubblet.model.errors import BubbletError, InputError
from bubblet.runner import Runner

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
