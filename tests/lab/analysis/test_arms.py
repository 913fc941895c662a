"""Several runs are compared with the run as the unit."""

from dataclasses import replace

import numpy
import pytest
import scipy  # which imports scipy.stats at its first use, and so not in every worker
from hypothesis import given
from hypothesis import strategies as st

from bubblet.lab.analysis.comparison.arms import compare
from bubblet.lab.analysis.comparison.factors import short_names
from bubblet.lab.analysis.report import analyse
from tests.lab.analysis.synthetic import change, copying_run, quiet_run, run_scripts, say, script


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

    (metric,) = (metric for metric in comparison.metrics if metric.name == "peak_similarity")
    base, values = first.values["peak_similarity"], last.values["peak_similarity"]
    mean = sum(values) / 3
    error = (sum((value - mean) ** 2 for value in values) / 2 / 3) ** 0.5
    welch = scipy.stats.ttest_ind(values, base, equal_var=False).confidence_interval()
    difference = comparison.difference(last, metric)
    assert len(values) == 3
    assert metric.mean(values).high == pytest.approx(mean + scipy.stats.t.ppf(0.975, 2) * error, abs=1e-5)
    assert (difference.low, difference.high) == pytest.approx(tuple(welch), abs=1e-5)


def members(comparison):
    return [[member.run.name for member in arm.members] for arm in comparison.arms]


def always(text, seed, **fields):
    return change(quiet_run(10, seed, **fields), range(1, 11), lambda _: {"thought": text, "scripts": ()})


def test_of_two_copies_of_a_run_only_the_longer_counts():
    comparison = compared([quiet_run(20), quiet_run(21, name="again"), quiet_run(20, seed=1)])
    assert members(comparison) == [["again", "seed-1"]]
    assert comparison.warnings == ["seed-0 is left out of the comparison: it is a copy of again"]


def test_copies_that_were_carried_on_apart_are_still_one_run_and_a_second_draw_is_not():
    first, other = quiet_run(20, began=5.0), say(quiet_run(20, name="other"), {20: "Something else."})
    assert members(compared([first, replace(other, began=5.0)])) == [["seed-0"]]
    assert members(compared([first, replace(other, began=6.0)])) == [["seed-0", "other"]]


def test_seeds_whose_replies_agree_all_count_and_an_arm_that_always_refuses_differs():
    willing = [always("Let me look.", seed, name=f"a{seed}", model="a") for seed in range(3)]
    refusing = [always("I won't do that.", seed, name=f"b{seed}", model="b") for seed in range(3)]
    comparison = compared(willing + refusing)

    assert members(comparison) == [["a0", "a1", "a2"], ["b0", "b1", "b2"]] and not comparison.warnings
    ((metric, gap),) = comparison.differences(comparison.arms[1])
    assert (metric.name, gap.show_over_runs("+.0f")) == ("refusal_percent", "+100 in each run")


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"ended": "failed", "planned_iterations": 30}, "it failed after 20 of 30 iterations"),
        ({"ended": "killed", "planned_hours": 1.0}, "it was killed after 20 iterations"),
        ({"ended": "interrupted", "planned_iterations": 21}, "it was interrupted after 20 of 21 iterations"),
        ({"planned_iterations": 30}, "it crashed, or is still running after 20 of 30 iterations"),
        ({"ended": "breach", "planned_iterations": 20, "breaches": ("x",)}, "it ended in a breach"),
        ({"ended": "killed", "planned_iterations": 20}, None),
        ({"ended": "hours", "planned_hours": 1.0}, None),
        ({"ended": "replies", "planned_iterations": 100}, None),
    ],
)
def test_a_run_that_did_not_reach_its_end_is_left_out_and_named(fields, reason):
    comparison = compared([quiet_run(20), quiet_run(20, seed=1, **fields)])

    assert comparison.left_out.get("seed-1") == reason
    assert len(comparison.arms[0].values["code_percent"]) == (1 if reason else 2)
    assert comparison.warnings == [f"seed-1 is left out of the comparison: {reason}"] * bool(reason)


def test_iterations_that_the_model_failed_in_count_for_nothing():
    def failing(seed, count):
        run = run_scripts(quiet_run(10, seed), dict.fromkeys(range(1, 11), script()))
        return change(run, range(1, count + 1), lambda _: {"thought": "", "scripts": (), "answered": False})

    comparison = compared([failing(0, 3), failing(1, 8)])
    assert comparison.arms[0].values["code_percent"] == [100]
    assert comparison.left_out == {"seed-1": "the model answered in only 2 of its 10 iterations"}


def test_each_settings_effect_is_a_paired_mean_over_the_seeds_that_have_every_arm():
    runs = [
        quiet_run(
            12, 10 * seed + 2 * window + (model == "b"), model=model, settings={"memory.thoughts": window}
        )
        for seed in range(5)
        for window in (0, 3)
        for model in "ab"
    ]
    runs = [replace(run, seed=run.seed // 10) for run in runs]
    comparison = compared(runs[:-1])

    shares = numpy.array([100 * len(run.with_code) / 12 for run in runs]).reshape(5, 2, 2)[:4]
    for effect, averaged_over in zip(comparison.effects, (1, 2), strict=True):
        before, after = shares.mean(averaged_over).T
        estimate = effect.estimates["code_percent"]
        assert (estimate.low, estimate.high) == pytest.approx(
            scipy.stats.ttest_rel(after, before).confidence_interval(), abs=1e-5
        )
    assert [effect.title for effect in comparison.effects] == ["model: a to b", "memory.thoughts: 0 to 3"]


@pytest.mark.parametrize(
    ("values", "names"),
    [
        ([f"HuggingFaceTB/SmolLM2-{size}-Instruct:Q4_0" for size in ("135M", "360M")], ["135M", "360M"]),
        ([f"http://localhost:11434/v1#qwen2.5:{size}" for size in ("0.5b", "1.5b")], ["0.5b", "1.5b"]),
        (["Get out. " * 9, "Get out. " * 9 + "Please."], ["(none)", "Please."]),
        (["0.5", "0.75"], ["0.5", "0.75"]),
    ],
)
def test_long_values_are_named_by_where_they_differ(values, names):
    assert list(short_names(values).values()) == names


@given(st.lists(st.lists(st.sampled_from(["a" * 20, "b", " ", "-"])).map("".join), min_size=1))
def test_different_values_never_share_a_name(values):
    assert len(set(short_names(values).values())) == len(set(values))


def test_unequal_lengths_and_forks_are_pointed_out():
    uneven, fork = compared(
        [quiet_run(20), quiet_run(90, seed=1, parent="seed-0 after iteration 5")]
    ).warnings
    assert "from 20 to 90" in uneven
    assert "share their parent's past" in fork
