"""Several runs are compared with the run as the unit."""

from dataclasses import replace

import pytest
from scipy.stats import t, ttest_ind

from bubblet.lab.analysis.arms import compare
from bubblet.lab.analysis.report import analyse
from tests.lab.analysis.synthetic import copying_run, quiet_run


def sweep(lag_of, seeds=3, length=40):
    return [copying_run(w, lag_of(w, seed), seed, length) for w in (1, 3, 5) for seed in range(seeds)]


def compared(runs):
    return compare([analyse(run) for run in runs])


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        (lambda: sweep(lambda window, seed: window), "supported"),
        (lambda: sweep(lambda window, seed: 1), "not_supported"),
        (lambda: sweep(lambda window, seed: 1 + 3 * seed), "cannot_tell"),
        (lambda: sweep(lambda window, seed: window, seeds=2, length=200), "cannot_tell"),
        (lambda: sweep(lambda window, seed: window, length=25), "cannot_tell"),
    ],
    ids=["moves", "stays", "scatters", "too few runs, however long", "too short"],
)
def test_whether_the_peak_moves_with_the_window(runs, verdict):
    assert compared(runs()).to_json()["peak_moves_with_window"]["verdict"] == verdict


def test_a_second_difference_between_arms_withholds_the_verdict():
    runs = [replace(run, model=f"model-{run.window}") for run in sweep(lambda window, seed: window)]
    assert compared(runs).peak.ruling == ("cannot_tell", "the runs also differ in model")


def test_intervals_come_from_one_value_for_each_run():
    comparison = compared(sweep(lambda window, seed: window))
    first, _, last = comparison.arms
    assert [arm.label for arm in comparison.arms] == [f"memory.thoughts={window}" for window in (1, 3, 5)]

    base, values = first.values["peak_similarity"], last.values["peak_similarity"]
    mean = sum(values) / 3
    error = (sum((value - mean) ** 2 for value in values) / 2 / 3) ** 0.5
    welch = ttest_ind(values, base, equal_var=False).confidence_interval()
    difference = comparison.difference(last, "peak_similarity")
    assert len(values) == 3
    assert last.mean("peak_similarity").high == pytest.approx(mean + t.ppf(0.975, 2) * error, abs=1e-5)
    assert (difference.low, difference.high) == pytest.approx(tuple(welch), abs=1e-5)


def test_a_copy_of_a_run_is_not_a_replicate():
    comparison = compared([quiet_run(20), quiet_run(25, name="again"), quiet_run(20, seed=1)])
    assert [member.run.name for member in comparison.arms[0].members] == ["seed-0", "seed-1"]
    assert comparison.warnings == [
        "again has the same replies as seed-0, so it is not counted as a replicate"
    ]


def test_unequal_lengths_and_forks_are_pointed_out():
    uneven, fork = compared(
        [quiet_run(20), quiet_run(90, seed=1, parent="seed-0 after iteration 5")]
    ).warnings
    assert "from 20 to 90" in uneven
    assert "share their parent's past" in fork
