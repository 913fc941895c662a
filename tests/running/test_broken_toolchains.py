"""A toolchain under which every program fails gives an error, and never a verdict."""

import json
import os
import subprocess
import sys

import pytest

from bubblet import Limits, Runner, reward
from bubblet.grading import grade
from bubblet.model import MIB
from bubblet.model.errors import LanguageError
from bubblet.runner.toolchain_checks import ToolchainChecks
from tests.conftest import need

RIGHT = {"c": "int main(void) {}", "lua": "print(1)"}
INTERACTIVE = {
    "problem/problem.yaml": "validation: custom interactive",
    "problem/output_validators/judge/judge.py": "exit(42 if input() == '1' else 43)",
}


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """A compiler and an interpreter that need a file which no sandbox has."""
    (folder := tmp_path / "toolchain" / "bin").mkdir(parents=True)
    (tmp_path / "settings").write_text("")
    for name in ("gcc", "lua"):
        (folder / name).write_text(f"#!/bin/sh\ncat {tmp_path}/settings\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    with Runner(slots=2) as runner:
        yield runner


@pytest.mark.parametrize("language", RIGHT)
def test_a_right_program_gets_an_error_that_names_the_cause(broken, language):
    for _ in range(2):
        with pytest.raises(
            LanguageError, match=r"place of \S+/toolchain/bin/.*settings: (No such file|Permission)"
        ):
            broken.run(RIGHT[language], ["", ""], language=language)
    assert broken.run("print(1)").ok


def test_a_model_gets_no_reward(broken):
    with pytest.raises(LanguageError):
        reward.score([RIGHT["c"]], [[{"input": "", "output": ""}]], language="c", runner=broken)


@pytest.mark.parametrize("more", [{}, INTERACTIVE], ids=["batch", "interactive"])
def test_a_student_gets_no_grade(broken, tmp_path, more):
    files = {"problem/data/secret/1.in": "", "problem/data/secret/1.ans": "1", "right.lua": RIGHT["lua"]}
    for name, text in (files | more).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    (result,) = grade(tmp_path / "problem", [tmp_path / "right.lua"], runner=broken).programs

    assert result.verdict == "not_graded" and "gives no verdicts" in result.detail


def test_the_list_of_languages_calls_it_broken(broken, tmp_path):
    path = {"PATH": f"{tmp_path}/toolchain/bin"}
    done = subprocess.run([sys.executable, "-m", "bubblet", "languages", "--json"], env=path, stdout=-1)

    details = {each["language"]: each["detail"] for each in json.loads(done.stdout)["languages"]}
    assert done.returncode == 1 and all("/settings: " in details[name] for name in RIGHT)


def test_a_sound_toolchain_is_tested_once_and_not_under_the_submission_s_limits(monkeypatch):
    tests, self_test = [], ToolchainChecks._self_test
    monkeypatch.setattr(ToolchainChecks, "_self_test", lambda *given: tests.append(1) or self_test(*given))
    with Runner(slots=1) as runner:
        need(runner.languages()["c"] is None, "c")
        assert runner.run("int main(void) {}", language="c").ok
        assert runner.run("?", language="c").cases[0].outcome == "compile_error"
        assert not tests
        report = runner.run("echo 12345", ["", ""], language="bash", limits=Limits(output_bytes=1))
    assert ([case.outcome for case in report.cases], tests) == (["output_limit"] * 2, [1])


def test_a_self_test_that_has_no_room_blames_nothing():
    small = Limits(memory_bytes=32 * MIB, disk_bytes=MIB)
    with Runner(slots=1, memory_budget_bytes=512 * MIB) as runner, runner.sandbox(limits=small):
        assert runner.run("exit 1", language="bash", limits=small).cases[0].outcome == "runtime_error"
    with Runner(slots=1, memory_budget_bytes=32 * MIB) as runner:
        need(runner.languages()["cpp"] is None, "cpp")
        assert runner.run("int main() { return 1; }", language="cpp").cases[0].outcome == "runtime_error"


def test_an_operator_s_own_command_need_not_suit_our_self_test(tmp_path):
    (tmp_path / "own.toml").write_text('[c]\ncompile = "gcc -o out/main {source} grader.c"')
    with Runner(slots=1, languages=tmp_path / "own.toml") as runner:
        need(runner.languages()["c"] is None, "c")
        report = runner.run("?", language="c", files={"grader.c": "int main(void) {}"})
    assert report.cases[0].outcome == "compile_error"
