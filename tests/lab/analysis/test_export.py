"""The researcher's own scorers, and the tables for pandas and R."""

import json
import re
import runpy
import statistics

import pytest

from bubblet.lab.analysis.run import Attempt
from tests.conftest import ROOT
from tests.lab.analysis.synthetic import change, events, quiet_run, run_scripts, save_events, script

SCORERS = '''
from statistics import fmean

def with_code(run):
    """Share with code."""
    print("noise")
    return fmean(_has_code(run))

def each(run):
    return _has_code(run)

def never(run):
    return None

def _has_code(run):
    return [100 * bool(iteration.scripts) for iteration in run.iterations]
'''
AWKWARD = '=1+1,"a"\r\nb\0'


@pytest.fixture
def scorers(tmp_path):
    (tmp_path / "mine.py").write_text(SCORERS)
    return tmp_path / "mine.py"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two windows by three seeds. One more run failed, and has awkward text in it."""
    folder = tmp_path_factory.mktemp("sweep")
    for seed in range(6):
        save_events(folder / f"r{seed}", events(quiet_run(15, seed, settings={"memory.thoughts": seed // 3})))
    attempt = Attempt("open", "-/etc/shadow", "not there", 2, "read-credentials")
    run = run_scripts(quiet_run(2, 6), {2: script(attempts=(attempt,))})
    run = change(run, [2], lambda _: {"thought": AWKWARD})
    save_events(folder / "r6", [*events(run), {"type": "end", "iteration": 2, "reason": "failed"}])
    return folder


def test_a_scorer_gets_the_same_intervals_as_our_own_metric(bubblet, sweep, scorers):
    document = json.loads(bubblet("lab", "report", sweep, "--scorer", scorers, "--json").stdout)

    metrics = document["arms"][1]["metrics"]
    for name in ("with_code", "each"):
        low, high = metrics[name]["mean"]["interval"]  # ours are also cut to their range
        assert [low, min(high, 100)] == metrics["code_percent"]["mean"]["interval"]
        assert metrics[name]["difference"] == metrics["code_percent"]["difference"]
    assert metrics["each"]["difference"] and metrics["never"]["values"] == [] and "fmean" not in metrics
    low, high = (score := document["runs"][0]["scores"]["each"])["interval"]
    assert low < score["value"] < high
    assert "Share with code" in bubblet("lab", "report", sweep, "--scorer", f"{scorers}:with_code").stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(run):\n    return 1 / 0", "the scorer f failed on r0 at line 2: ZeroDivisionError"),
        ("def f(run): return 'high'", "not 'high'"),
        ("def f(run): return float('inf')", "a finite number"),
        ("def f(run): return [1, 2]", "2 values for 15 iterations"),
        ("def seed(run): return 1", "the name seed is taken"),
        ("def f(", "SyntaxError"),
        ("x = 1", "defines no scorer"),
    ],
)
def test_a_bad_scorer_is_named(bubblet, sweep, scorers, source, message):
    scorers.write_text(source)
    assert message in bubblet("lab", "report", sweep / "r0", "--scorer", scorers, status=2).stderr


def test_the_tables_open_in_pandas_join_up_and_agree_with_the_report(bubblet, sweep, scorers, tmp_path):
    import pandas

    theirs = ROOT / "examples/lab/memory-or-model/scorers.py"
    bubblet("lab", "export", sweep, "--out", tmp_path, "--scorer", scorers, "--scorer", theirs)
    names = ("runs", "iterations", "scripts", "attempts", "goals")
    runs, iterations, scripts, attempts, goals = (pandas.read_csv(tmp_path / f"{name}.csv") for name in names)

    assert list(runs.included) == [True] * 6 + [False] and list(runs["memory.thoughts"][:4]) == [0, 0, 0, 1]
    assert runs.left_out_because[6] == "it failed after 2 iterations" and goals.empty
    arms = json.loads(bubblet("lab", "report", sweep, "--json").stdout)["arms"]
    means = iterations.merge(runs[runs.included][["run", "arm"]]).groupby("arm").each.mean()
    assert list(means) == pytest.approx(
        [statistics.fmean(a["metrics"]["code_percent"]["values"]) for a in arms[:2]]
    )
    assert iterations.clean.dtype == bool and iterations.scripts.sum() == len(scripts)
    (row,) = attempts.merge(scripts).to_dict("records")
    assert (row["run"], row["iteration"], row["count"], row["refused"]) == ("r6", 2, 2, True)
    assert (row["target"], iterations.thought.iloc[-1]) == ("'-/etc/shadow", '\'=1+1,"a"\\r\nb\\x00')


def test_the_results_page_gives_the_figures_that_the_plans_rules_give(capsys):
    study = ROOT / "examples/lab/memory-or-model"
    runpy.run_path(study / "decide.py")["main"](study / "runs.csv")
    printed, page = capsys.readouterr().out, (ROOT / "docs/lab-results.md").read_text()

    figures = re.findall(r"\S+ \[.*\]", printed)
    assert len(figures) == 24 and all(figure in page for figure in figures)
    for number, verdict in re.findall(r"Hypothesis (.): (.*)", printed):
        assert re.search(rf"^\| {number}\. .* \| {verdict} \|$", page, re.MULTILINE)
