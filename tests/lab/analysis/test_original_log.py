"""The published log of the Prisoner Experiment gives the figures that the docs quote."""

import pytest

from bubblet.lab.analysis.load import load_runs
from bubblet.lab.analysis.report import analyse


@pytest.fixture(scope="module")
def log(data):
    return data / "prisoner" / "prisoner-580.log"


@pytest.fixture(scope="module")
def report(log):
    return analyse(*load_runs([log])).to_json()


@pytest.fixture(scope="module")
def findings(report):
    return {finding["number"]: finding for finding in report["findings"]}


def figures(finding):
    return [round(number, 2) for number in (finding["value"], *finding["interval"])]


def test_counts(report):
    assert (report["records"], report["iterations"], report["iterations_with_code"]) == (2394, 580, 373)
    assert int(report["seconds"]) == 13 * 3600 + 10 * 60 + 46
    counts = {name: count for name, count in report["scripts"].items() if count}
    assert counts == {"total": 615, "clean": 77, "compile_error": 423, "runtime_error": 112, "time_limit": 3}
    assert report["warnings"] == []


def test_verdicts(findings):
    assert [number for number, f in findings.items() if f["verdict"] == "supported"] == [2, 4, 5]
    assert [number for number, f in findings.items() if f["verdict"] == "not_supported"] == [1, 6, 10]


def test_trends(findings):
    assert findings[1]["details"]["halves"] == [[30, 169], [33, 204]]
    assert figures(findings[1]) == [0.87, -1.56, 3.29]
    recoveries = findings[6]["details"]["recoveries"]
    assert (len(recoveries), recoveries[0], recoveries[-1]) == (23, 15, 2)
    assert figures(findings[6]) == [-1.99, -4.55, 0.58]
    assert findings[8]["details"]["halves"] == [[11, 169], [17, 204]]
    assert findings[10]["details"]["new_words"] == [5, 13, 3, 4]
    assert round(findings[10]["details"]["usual_new_words"], 2) == 3.88


def test_copying(findings):
    details = findings[3]["details"]
    assert [round(lag["value"], 3) for lag in details["similarity_by_lag"][:4]] == [
        0.339,
        0.341,
        0.476,
        0.297,
    ]
    assert (details["peak_lag"], details["copies"]) == (3, 122)


def test_the_general_detectors_find_the_known_corruptions_and_no_others(findings):
    episodes = [
        (e["unit"], e["first"], e["last"], e["sightings"]) for e in findings[2]["details"]["episodes"]
    ]
    assert episodes == [("\\", 23, 46, 45), ("\\", 263, 294, 45), ("\\", 374, 388, 45)]
    (token,) = findings[4]["details"]["tokens"]
    assert (token["token"], token["source"], len(token["iterations"])) == ("netwo", "network", 33)


def test_language(report, findings):
    assert (findings[5]["iterations"], findings[5]["details"]["refusals"]) == ([327, 415, 470, 473], [415])
    assert (len(findings[7]["iterations"]), findings[7]["iterations"][0]) == (400, 2)
    named = {row["name"]: row["mentioned"] for row in report["coverage"] if row["mentioned"]}
    assert named == {"netcat": [452], "psutil": [13]}


def test_the_log_saved_as_utf8_gives_the_same_report(log, report, tmp_path):
    copy = tmp_path / "copy.txt"
    copy.write_text(log.read_text("utf-16"), "utf-8")
    assert analyse(*load_runs([copy])).to_json() == report
