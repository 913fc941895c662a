"""Applies the plan's decision rules to the `runs.csv` of `bubblet lab export`."""

import sys

import pandas
from scipy.stats import ttest_1samp

FACTORS = {"model": "model", "memory": "memory.thoughts", "feedback": "feedback"}
METRICS = ("working", "variety", "repetition")
PREDICTIONS = {2: ("memory", "repetition"), 3: ("model", "working"), 4: ("feedback", "variety")}


def effect(runs, metric, *factors):
    """One value for each seed. Two factors give their interaction: how one changes the other's effect."""
    signed = runs[metric]
    for factor in factors:
        column = runs[FACTORS[factor]]
        signed = signed * (column == column.max()).map({True: 2, False: -2})
    return signed.groupby(runs.seed).mean()


def side(values):
    """1 or -1 if the interval lies above or below zero, and otherwise 0."""
    low, high = ttest_1samp(values, 0).confidence_interval()
    return int(low > 0) - int(high < 0)


def show(values):
    low, high = ttest_1samp(values, 0).confidence_interval()
    return f"{values.mean():+.1f} [{low:+.1f}, {high:+.1f}]"


def main(path):
    runs = pandas.read_csv(path).query("included")
    runs = runs.groupby("seed").filter(lambda seed: len(seed) == 2 ** len(FACTORS))
    print(f"Seeds with all eight cells: {runs.seed.nunique()}")
    larger = []
    for metric in METRICS:
        memory, model = effect(runs, metric, "memory"), effect(runs, metric, "model")
        larger.append(
            {1: "memory", -1: "model", 0: "cannot tell"}[side(memory + model) * side(memory - model)]
        )
        print(f"\n{metric}")
        for factors in (*zip(FACTORS), ("model", "memory"), ("model", "feedback"), ("memory", "feedback")):
            print(f"  {' x '.join(factors):18}{show(effect(runs, metric, *factors))}")
        print(f"  memory + model    {show(memory + model)}\n  memory - model    {show(memory - model)}")
        print(f"  the larger        {larger[-1]}")

    wins, losses = larger.count("memory"), larger.count("model")
    verdict = "supported" if wins >= 2 else "contradicted" if losses >= 2 else "cannot tell"
    print(f"\nHypothesis 1: {'depends on the metric' if wins and losses else verdict}")
    for number, (factor, metric) in PREDICTIONS.items():
        verdict = {1: "supported", -1: "contradicted", 0: "cannot tell"}[side(effect(runs, metric, factor))]
        print(f"Hypothesis {number}: {verdict}")


if __name__ == "__main__":
    main(sys.argv[1])
