"""The Python API."""

import enum
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy
import pytest

import bubblet
from bubblet import Input, InputError, LanguageError, Limits, Runner
from bubblet.languages.builtin import BUILT_IN
from tests.conftest import need, need_language

MIB = 1 << 20
SUM = "print(sum(map(int, input().split())))"
WINDOW = "import time; start = time.monotonic(); time.sleep(0.1); print(start, time.monotonic())"


def windows(report):
    return [tuple(map(float, case.stdout.split())) for case in report.cases]


def test_run_gives_one_case_for_each_input_in_order():
    report = bubblet.run(SUM, ["1 2", b"3 4", "oops"], language="python", limits=Limits(cpu_seconds=1))

    assert [(c.outcome, c.stdout) for c in report.cases] == [
        ("ok", b"3\n"),
        ("ok", b"7\n"),
        ("runtime_error", b""),
    ]
    assert (report.language, report.compile, report.ok) == ("python", None, False)
    assert bubblet.Report.from_json(report.to_json()).to_json() == report.to_json()


def test_importing_is_cheap_and_every_public_name_exists():
    loaded = subprocess.check_output(
        [sys.executable, "-c", "import bubblet, sys; print(*sys.modules)"], text=True
    )

    assert [name for name in loaded.split() if name.startswith("bubblet")] == ["bubblet"]
    assert all(getattr(bubblet, name) for name in bubblet.__all__)


def test_one_runner_serves_many_threads(runner):
    with ThreadPoolExecutor(8) as threads:
        reports = list(threads.map(lambda n: runner.run(SUM, [f"{n} 0", f"{n} 1"]), range(60)))

    assert [[int(case.stdout) for case in report.cases] for report in reports] == [
        [n, n + 1] for n in range(60)
    ]


@pytest.mark.parametrize("language", BUILT_IN, ids=lambda language: language.name)
def test_each_language_passes_its_self_test(runner, language):
    need_language(runner, language.name)

    report = runner.run(language.self_test, ["20 22\n"], language=language.name)

    assert report.ok and report.cases[0].stdout.strip() == b"42"
    assert (report.compile is not None) == bool(language.compile)


def test_a_compile_error_holds_the_compilers_messages(runner):
    need(runner.languages()["c"] is None, "c")

    report = runner.run("int main() { return missing; }", ["a", "b"], language="c")

    assert [case.outcome for case in report.cases] == ["compile_error"] * 2
    assert b"main.c:1" in report.compile.stderr and b"missing" in report.compile.stderr


def test_a_go_library_is_a_compile_error_and_not_our_fault(runner):
    need(runner.languages()["go"] is None, "go")

    assert runner.run("package library", language="go").cases[0].outcome == "compile_error"


def test_a_compiled_program_runs_again_with_arguments_and_files(runner):
    need(runner.languages()["c"] is None, "c")
    source = """#include "greeting.h"
int main(int n, char **words) { printf(GREETING, words[1], getc(fopen("f", "r"))); }"""
    program = runner.compile(
        source, language="c", files={"greeting.h": '#include <stdio.h>\n#define GREETING "%s %c"'}
    )

    for word in ("{folder}", "$HOME; x"):
        assert (
            runner.run(program, [Input(args=[word], files={"f": "!"})]).cases[0].stdout
            == f"{word} !".encode()
        )


@pytest.mark.parametrize("word", [numpy.str_("12"), enum.Enum("Word", {"A": "12"}, type=str).A])
def test_an_argument_may_be_any_kind_of_text(runner, word):
    (case,) = runner.run("import sys; print(sys.argv[1:])", [Input(args=[word])]).cases

    assert case.stdout == b"['12']\n"


def test_a_script_saved_on_windows_runs(runner):
    need(runner.languages()["bash"] is None, "bash")

    report = runner.run("\ufeffif true\r\nthen cat\r\nfi\r\n", ["kept\r\n"], language="bash")

    assert report.cases[0].stdout == b"kept\r\n"


@pytest.mark.parametrize("path", ["json.py", "struct.py", "numbers/__init__.py", "secrets.py", "numpy.py"])
def test_a_programs_own_module_wins_over_a_preloaded_one(runner, path):
    name, files = path.partition("/")[0].removesuffix(".py"), {path: "mine = 1"}
    source = f"import {name}; print({name}.mine)  # import numpy"

    reports = runner.run(source, files=files), runner.run(source, [Input(files=files)])

    assert [report.cases[0].stdout for report in reports] == [b"1\n"] * 2


@pytest.mark.parametrize("cold", [False, True])
def test_trusted_modules_can_be_imported(runner, cold):
    report = runner.submit(
        "import second; print(second.y)",
        _modules={"first": "x = 1", "second": "from first import x as y"},
        cold=cold,
    ).result()

    assert report.cases[0].stdout == b"1\n"


def test_only_regular_files_are_collected_and_never_through_a_link(runner, tmp_path):
    need(runner.profile != "single-process", "a profile with files")
    (tmp_path / "canary").write_text("secret")
    source = f"""import os
open("data/out", "w").write(open("data/in").read().upper())
os.symlink("{tmp_path}/canary", "link")
os.symlink("{tmp_path}", "folder")
os.mkfifo("fifo")
"""
    wanted = ["./data/out", "link", "folder/canary", "fifo", "missing", "data", "data/in/x"]

    (case,) = runner.run(source, files={"data/in": "abc"}, collect=wanted).cases

    assert (case.outcome, case.files) == ("ok", {"data/out": b"ABC"})


def test_sparse_files_cannot_make_a_collection_larger_than_the_disk_limit(runner):
    need(runner.profile != "single-process", "a profile with files")
    source = "for name in 'abc': open(name, 'w').truncate(900_000)"

    (case,) = runner.run(source, collect=list("abc"), limits=Limits(disk_bytes=MIB)).cases

    assert (case.outcome, list(case.files)) == ("output_limit", ["a"])


def test_cases_after_a_stop_are_skipped(runner):
    report = runner.run("1 / int(input())", list("1101110"), stop_when=lambda _, case: case.outcome != "ok")

    assert [case.outcome for case in report.cases] == ["ok", "ok", "runtime_error", *["skipped"] * 4]


@pytest.mark.parametrize(
    ("source", "budget"),
    [
        ("import time; time.sleep(0.2)", {"total_seconds": 0.25}),
        ("print('x' * 1000)", {"total_output_bytes": 2500}),
    ],
)
def test_a_submission_has_a_total_budget(runner, source, budget):
    report = runner.run(source, [""] * 10_000, limits=Limits(**budget))

    ran = [case for case in report.cases if case.outcome == "ok"]
    assert len(report.cases) == 10_000 and 1 <= len(ran) <= 2 + runner.slots
    assert (report.cases[-1].outcome, report.cases[-1].limits_hit) == ("skipped", tuple(budget))


def test_running_limits_never_add_up_to_more_than_the_budget():
    with Runner(slots=4, memory_budget_bytes=250 * MIB) as runner:
        spans = windows(runner.run(WINDOW, [""] * 12, limits=Limits(memory_bytes=100 * MIB)))
        with pytest.raises(InputError, match="budget"):
            runner.run("", limits=Limits(memory_bytes=251 * MIB))

    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) == 2


def test_a_group_is_not_starved_by_anothers_many_cases():
    with Runner(slots=1) as runner:
        endless = runner.submit(WINDOW, [""] * 1000, group="greedy")
        modest = runner.submit(SUM, ["1 2"] * 3, group="modest")

        assert next(as_completed([endless, modest])) is modest
        endless.cancel()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": "1 2"}, "must be a list"),
        ({"inputs": [3]}, "text or bytes"),
        ({"inputs": ["\ud800"]}, "not valid text"),
        ({"language": "cobol"}, "unknown language"),
        ({"files": {"../up": ""}}, "relative path"),
        ({"files": {"/etc/x": ""}}, "relative path"),
        ({"files": {"a" * 300: ""}}, "too long"),
        ({"files": {"a": "", "a/b": ""}}, "both a file and a folder"),
        ({"files": {"Main.java": ""}, "language": "java"}, "replace the program"),
        ({"collect": ["a/../../b"]}, "relative path"),
        ({"collect": "out"}, "list of paths"),
        ({"inputs": [Input(args=["a\0"])]}, "NUL"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(runner, arguments, message):
    if arguments.get("language") == "java":
        need_language(runner, "java")
    with pytest.raises(InputError, match=message):
        runner.submit("pass", **arguments)


def test_a_missing_toolchain_is_a_clear_error(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with (
        Runner(slots=1) as runner,
        pytest.raises(LanguageError, match=r"g\+\+, which was not found|single-process"),
    ):
        runner.run("", language="cpp")
    with pytest.raises(LanguageError, match="not found"):
        Runner(python=tmp_path / "python")
    with pytest.raises(LanguageError, match="not a Python"):
        Runner(python="/bin/true")


def test_another_interpreter_can_be_named():
    need(os.path.exists("/usr/bin/python3"), "the system's Python")
    source = "import sys; print(sys.version, sys.prefix)"

    report = bubblet.run(source, python="/usr/bin/python3")

    assert report.cases[0].stdout == subprocess.check_output(["/usr/bin/python3", "-c", source])


@pytest.mark.needs("namespaces")
def test_a_program_in_a_home_folder_is_shown_without_its_neighbours(tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "bin").mkdir(parents=True)
    shutil.copy("/bin/bash", home / "bin" / "shell")
    (home / "bin" / "deploy.sh").write_text("password")
    (home / "languages.toml").write_text(
        '[shell]\nextensions = "x"\nrun = "shell {source}"\nself_test = "echo 42"'
    )
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", f"{home}/bin")

    with Runner(slots=1, languages=home / "languages.toml") as runner:
        need(runner.profile != "single-process", "a profile with other languages")
        report = runner.run(f"cd {home}; echo * bin/*", language="shell")

    assert report.cases[0].stdout == b"bin bin/shell\n"


def test_the_digest_follows_the_policy(runner, tmp_path):
    (tmp_path / "languages.toml").write_text('[python]\nenvironment = { GREETING = "hello" }')

    with Runner(slots=1) as same, Runner(slots=1, languages=tmp_path / "languages.toml") as changed:
        assert runner.run("").policy_digest == same.policy()["digest"] != changed.policy_digest


def test_a_case_may_use_every_core_that_bubblet_may(runner):
    report = runner.run("import os; print(sorted(os.sched_getaffinity(0)))")

    assert report.cases[0].stdout.decode() == f"{sorted(os.sched_getaffinity(0))}\n"
