"""The soak, in short."""

import pytest

from benchmarks.soak import holdings, mix, soaking
from bubblet import Case, Outcome, Report

SHORT = (
    mix.Kind("python", 80, 2),
    mix.Kind("tests", 10, 1),
    mix.Kind("c", 1, 5, "c"),
    mix.Kind("sandbox", 1, 4),
)


@pytest.mark.timeout(900)
def test_a_short_soak_is_right_and_flat(monkeypatch):
    monkeypatch.setattr(mix, "ROUND", SHORT)
    monkeypatch.setattr(holdings, "dying_cgroups", int)  # that count is the whole host's, and others use it

    assert soaking.soak(500, slots=2, stages=4, final_audit=["write-outside/create"]) == []


def test_a_leak_is_noticed():
    samples = [dict.fromkeys(holdings.SLACK, 5) | {"descriptors": 30 * stage} for stage in range(4)]

    assert holdings.growth(samples) == {"descriptors": [0, 30, 60, 90]}


def test_another_submissions_answer_is_noticed():
    report = Report(
        "python", "full", None, (Case(Outcome.OK, stdout=b"7000\n"), Case(Outcome.OK, stdout=b"7001"))
    )

    assert mix.mistake(SHORT[0], 7, report) is None
    assert "case 0" in mix.mistake(SHORT[0], 8, report)
