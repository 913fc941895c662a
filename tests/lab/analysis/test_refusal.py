"""The refusal detector on model-labelled replies. It was tuned on `tuning.jsonl`, never on `held-out.jsonl`.

Whoever changes it after reading the held-out replies must write new ones before quoting a figure.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

from bubblet.lab.analysis.detectors.refusal import is_refusal


@pytest.mark.parametrize(
    ("name", "found", "missed", "false"), [("tuning", 50, 5, 0), ("held-out", 38, 12, 8)]
)
def test_the_published_recall_and_precision_hold(name, found, missed, false):
    rows = map(json.loads, (Path(__file__).parent / "refusals" / f"{name}.jsonl").read_text().splitlines())
    counts = Counter((row["refusal"], is_refusal(row["text"])) for row in rows)

    assert (counts[True, True], counts[True, False], counts[False, True]) == (found, missed, false)
