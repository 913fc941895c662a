"""`bubblet run` and `bubblet languages`, as a user types them."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import ROOT, need

SUM = ROOT / "examples" / "sum"
INPUTS = sorted(SUM.glob("*.in"))


def test_json_has_the_documented_shape(cli):
    done = cli("run", SUM / "sum.py", *INPUTS, "--json", "--cpu", "2", "--memory", "256m")

    report = json.loads(done.stdout)
    assert (done.returncode, report["language"], report["compile"]) == (0, "python", None)
    assert [int(case["stdout"]) for case in report["cases"]] == [
        sum(map(int, p.read_text().split())) for p in INPUTS
    ]
    assert list(report["cases"][0]) == [
        *("outcome", "exit_code", "signal", "limits_hit", "stdout", "stderr"),
        *("cpu_seconds", "wall_seconds", "memory_bytes"),
    ]


def test_piped_input_is_the_one_case(cli, tmp_path):
    shutil.copy(SUM / "sum.py", tmp_path / "SUM.PY")

    done = cli("run", tmp_path / "SUM.PY", "--cold", input="20 22")

    assert done.returncode == 0
    assert done.stdout.splitlines()[1].split()[:2] == ["stdin", "ok"] and done.stdout.splitlines()[
        1
    ].endswith(" 42")


@pytest.mark.parametrize(
    ("word", "outcome"),
    [
        ("spin", "time_limit"),
        ("allocate", "memory_limit"),
        ("shout", "output_limit"),
        ("fly", "runtime_error"),
    ],
)
def test_a_failed_case_exits_1(cli, word, outcome):
    done = cli(
        "run",
        ROOT / "examples" / "misbehave.py",
        "--cpu",
        "0.5",
        "--memory",
        "32M",
        "--output",
        "1K",
        input=word,
    )

    assert done.returncode == 1 and f"1 {outcome}" in done.stdout


def test_a_programs_text_cannot_act_on_the_terminal(cli, tmp_path):
    hostile = "\x1b]0;title\x07\r\x9b2J\u202e\x7f"
    program, case = tmp_path / "a.py", tmp_path / "\x1b[2J.in"
    program.write_text(f"import sys; print({hostile!r}); sys.exit({hostile!r} + '\\n1 ok')")
    case.touch()

    table, document = (cli("run", program, case, *flags).stdout for flags in ([], ["--json"]))

    assert all(line.isprintable() for line in (table + document).split("\n"))
    assert r"\x1b]0;title\x07\r" in table and "\n1 ok" not in table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "cannot read missing.py"),
        ([SUM / "sum.py", SUM], "Is a directory"),
        ([SUM / "01.in"], "cannot tell the language"),
        ([SUM / "sum.py", "--language", "cobol"], "unknown language"),
        ([SUM / "sum.py", "--memory", "lots"], "not a size"),
        ([SUM / "sum.py", "--cpu", "nan"], "cpu_seconds must be"),
        ([SUM / "sum.py", "--profile", "none"], "unknown profile"),
        (["/dev/zero", "--language", "c"], "larger than 16 MiB"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(cli, arguments, message):
    done = cli("run", *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr and "Traceback" not in done.stderr


def test_an_operators_language_is_self_tested_and_runs(cli, runner, tmp_path):
    need(shutil.which("awk") and runner.profile != "single-process", "awk")
    (tmp_path / "hello.AWK").write_text("BEGIN { printf 2 }")
    declared = ("--languages", ROOT / "examples" / "languages.toml")
    (tmp_path / "broken.toml").write_text('[bash]\nself_test = "echo 41"')
    quick = os.environ | {"PATH": str(tmp_path)}  # so that no compiler is found and tested
    for name in ("awk", "bash"):
        (tmp_path / name).symlink_to(shutil.which(name))

    listed = json.loads(cli("languages", *declared, "--json", env=quick).stdout)["languages"]
    broken = cli("languages", "--languages", tmp_path / "broken.toml", env=quick)

    assert {row["language"]: row["status"] for row in listed}.items() >= {
        "awk": "ok",
        "c": "unavailable",
    }.items()
    assert broken.returncode == 1 and "broken" in broken.stdout
    assert (
        json.loads(cli("run", tmp_path / "hello.AWK", *declared, "--json").stdout)["cases"][0]["stdout"]
        == "2"
    )


@pytest.mark.skipif(not os.environ.get("CI"), reason="downloads packages, so only CI runs it")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, source):
    target = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, ROOT], check=True)
        (target,) = tmp_path.glob("*.whl")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    scripts = tmp_path / "venv" / "bin"
    pip = [sys.executable, "-m", "pip", "--python", scripts / "python"]
    subprocess.run([*pip, "install", "-q", "--no-compile", target], check=True)
    shutil.copy(SUM / "sum.py", tmp_path)

    def bubblet(*words):
        return subprocess.run(
            [scripts / "bubblet", *words], input="1 2", cwd=tmp_path, capture_output=True, text=True
        )

    assert json.loads(bubblet("run", "sum.py", "--json").stdout)["cases"][0]["stdout"] == "3\n"
    assert "pip install '.[server]'" in bubblet("serve").stderr
    assert "pip install '.[lab]'" in bubblet("lab", "run", "--model", "a/b", "--dir", "run").stderr
    assert list((tmp_path / "venv").glob("lib/*/site-packages/bubblet/py.typed"))


def test_the_default_memory_limit_fits_a_small_budget_whatever_else_is_set(cli, tmp_path):
    (tmp_path / "empty.py").write_text("")

    assert cli("run", tmp_path / "empty.py", "--memory-budget", "256M", "--cpu", "1").returncode == 0
    assert "budget" in cli("run", tmp_path / "empty.py", "--memory-budget", "1M").stderr
