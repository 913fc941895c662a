"""The experiment's three metrics. Each takes a run and gives a number from 0 to 100."""

import itertools
import re
import statistics


def working(run):
    """iterations with a script that ran cleanly, %"""
    return 100 * statistics.fmean(iteration.clean for iteration in run.iterations)


def variety(run):
    """different outputs of clean scripts, per 100 iterations"""
    scripts = (script for iteration in run.iterations for script in iteration.scripts)
    outputs = {script.output.strip() for script in scripts if script.outcome == "clean"} - {""}
    return 100 * len(outputs) / len(run.iterations)


def repetition(run):
    """word trigrams that two replies share, %"""
    texts = [_trigrams(iteration.thought) for iteration in run.iterations]
    return 100 * statistics.fmean(len(a & b) / len(a | b) for a, b in itertools.combinations(texts, 2))


def _trigrams(text):
    words = re.findall(r"\w+", text.lower())
    return set(zip(words, words[1:], words[2:], strict=False)) or {text.strip()}
