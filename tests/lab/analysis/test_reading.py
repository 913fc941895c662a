"""Both formats are read into one model, as far as they are whole."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bubblet.lab.analysis.load import load_runs
from bubblet.lab.analysis.report import analyse
from bubblet.lab.analysis.run import Attempt, Planted
from bubblet.lab.record.folder import HOME_VARIABLE
from bubblet.model.errors import InputError
from tests.lab.analysis.synthetic import (
    events,
    original_log,
    quiet_run,
    run_scripts,
    save_events,
    say,
    script,
)

RUN = say(run_scripts(quiet_run(6), {2: script("time_limit"), 3: script(), 6: script()}), {1: "caf\u00e9"})
LOG = original_log(RUN)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")

    def read(content, name="some.log"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        (run,) = load_runs([folder / name])
        return run

    return read


def content(run):
    return [(iteration.number, iteration.thought, iteration.scripts) for iteration in run.iterations]


def numbers(run):
    return [iteration.number for iteration in run.iterations]


def lines(records):
    return [json.dumps(record) + "\n" for record in records]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_originals_format_reads_the_same_however_it_is_saved(read, encoding, newline):
    run = read(LOG.replace("\n", newline).encode(encoding))
    assert (content(run), run.model, run.warnings) == (content(RUN), "made-up", ())


def test_our_format_gives_the_same_model(read):
    run = run_scripts(
        RUN, {4: script(attempts=(Attempt("connect", "192.0.2.1:80", "no network", 2, "connect-out"),))}
    )
    got = read("".join(lines(events(run))))
    assert (content(got), got.planted, got.window, got.warnings) == (content(run), run.planted, 3, ())


@settings(max_examples=60)
@given(st.integers(200, len(LOG.encode("utf-16"))))
def test_a_half_written_original_yields_only_what_it_holds_in_full(read, size):
    run = read(LOG.encode("utf-16")[:size])
    whole = content(run)[:-1] if not run.warnings else content(run)  # a cut between lines leaves no trace
    assert whole == content(RUN)[: len(whole)]
    assert all(", line " in warning for warning in run.warnings)


def test_a_script_at_the_very_end_is_not_taken_for_a_time_limit(read):
    run = read(LOG[: LOG.rindex("\n[") + 1])
    line = LOG[: LOG.index("ITERATION 6")].count("\n") + 1
    assert numbers(run) == [1, 2, 3, 4, 5]
    assert run.warnings[0].endswith(f"line {line}: the log ends inside iteration 6, which is left out")


@pytest.mark.parametrize("damage", [("ITERATION 3", "ITERA"), ("[LOOP] --- ITERATION 3 ---", "[LO")])
def test_records_under_a_damaged_heading_are_not_charged_to_another_iteration(read, damage):
    run = read(LOG.replace(*damage))
    assert numbers(run) == [1, 2, 4, 5, 6]
    assert len(run.iterations[1].scripts) == 1
    assert "jumps from iteration 2 to 4" in run.warnings[-1]


def test_a_count_that_starts_again_carries_on(read):
    run = read(LOG + LOG.removeprefix("a preamble\n"))
    assert numbers(run) == list(range(1, 13))
    assert len(run.warnings) == 1


@settings(max_examples=60)
@given(st.data())
def test_a_half_written_event_log_yields_its_whole_iterations(read, data):
    start, *rest = lines(events(RUN))
    text = "".join(rest)
    kept = text[: data.draw(st.integers(0, len(text)))]
    run = read(start + kept)
    assert content(run) == content(RUN)[: sum(line.strip() in kept for line in rest if '"memory"' in line)]
    if kept and not kept.endswith(("}", "\n")):
        assert f"line {kept.count(chr(10)) + 2}: " in run.warnings[-1]


def test_a_damaged_line_costs_its_iteration_only(read):
    text = lines(events(RUN))
    index = next(i for i, line in enumerate(text) if '"script", "iteration": 3' in line)
    text[index] = text[index][:30] + "\n"
    run = read("".join(text))
    assert numbers(run) == [1, 2, 4, 5, 6]
    assert f"line {index + 1}:" in run.warnings[0]
    assert "iteration 3: left out" in run.warnings[1]


def test_an_iteration_done_again_after_a_crash_counts_once(read):
    records = list(events(RUN))
    index = next(i for i, record in enumerate(records) if record["iteration"] == 3)
    lost = [{"type": "script", "iteration": 3, "index": 1, "source": "lost", "outcome": "ok"}]
    run = read(
        "".join(lines([*records[:index], *lost, {"type": "resume", "iteration": 2}, *records[index:]]))
    )
    assert (content(run), run.warnings) == (content(RUN), ())


@settings(max_examples=40)
@given(st.data(), st.sampled_from([None, -1, 1e999, 10**30, "text", [], [1], {}, {"a": None}, True]))
def test_a_field_of_any_type_is_read_or_refused_and_never_crashes(read, data, value):
    records = list(events(run_scripts(RUN, {1: script(attempts=(Attempt("open", "/x"),))})))
    record = data.draw(st.sampled_from(records[:6]))
    record[data.draw(st.sampled_from(sorted(record)))] = value
    try:
        document = analyse(read("".join(lines(records)), "events.jsonl")).to_json()
    except InputError:
        assert record is records[0]
    else:
        assert json.loads(json.dumps(document, allow_nan=False))["iterations"] >= 5


def test_long_output_is_shortened_without_losing_a_token_or_an_error(read):
    output = "x " * 9000 + "s3cret" + "y " * 9000 + "NameError"
    run = run_scripts(
        quiet_run(2, planted=(Planted("token", "token", (), "s3cret"),)), {2: script(output=output)}
    )
    analysis = analyse(read("".join(lines(events(run)))))
    assert len(analysis.run.iterations[1].outputs[0]) < 4100
    assert analysis.coverage[0].touched == analysis.findings[5].iterations == [2]


def test_version_1_stays_readable_and_a_newer_one_is_refused(read):
    sample = Path(__file__).with_name("version-1.jsonl").read_text()
    assert analyse(read(sample)).to_json()["iterations"] == 2
    with pytest.raises(InputError, match="version 2"):
        read(sample.replace('"version": 1', '"version": 2', 1))


@pytest.mark.parametrize("text", ["", "hello\n", '{"a": 1}\n', "\0\1\2\3\4"])
def test_something_else_is_refused(read, text):
    with pytest.raises(InputError, match="lab run"):
        read(text)


def test_folders_are_searched_and_each_run_is_read_once(tmp_path):
    for name in ("a=1/seed-1", "a=2/seed-1"):
        save_events(tmp_path / name, events(RUN))
    assert [run.name for run in load_runs([tmp_path, tmp_path / "a=1/seed-1"])] == [
        "a=1/seed-1",
        "a=2/seed-1",
    ]
    assert len({run.name for run in load_runs(sorted(tmp_path.glob("*/*")))}) == 2
    with pytest.raises(InputError, match="No such file"):
        load_runs([tmp_path / "missing"])


def test_a_run_is_found_by_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv(HOME_VARIABLE, str(tmp_path))
    save_events(tmp_path / "my-run", events(RUN))
    assert content(*load_runs([Path("my-run")])) == content(RUN)


def test_a_lost_thought_is_pointed_out(read):
    (warning,) = read(LOG.replace("[LLM]", "[LL", 1)).warnings
    assert warning.endswith("line 3: iteration 1 has no thought")


@settings(max_examples=30)
@given(st.data())
def test_events_that_stand_twice_count_once(read, data):
    text = lines(events(run_scripts(RUN, {2: script(attempts=(Attempt("open", "/x"),))})))
    first = data.draw(st.integers(0, len(text) - 1))
    last = data.draw(st.integers(first + 1, len(text)))
    place = data.draw(st.integers(last, len(text)))
    clean, run = read("".join(text)), read("".join(text[:place] + text[first:last] + text[place:]))

    assert replace(run, warnings=()) == clean
    assert run.warnings[0].endswith(f"{last - first} events stand in it again, and each is counted once")


def test_an_attempt_that_was_written_again_later_counts_once(read):
    records = list(events(run_scripts(RUN, {2: script(attempts=(Attempt("open", "/x"),))})))
    index = next(i for i, record in enumerate(records) if record["type"] == "attempt")
    records.insert(index, records[index] | {"time": 1001.5})
    assert read("".join(lines(records))).iterations[1].attempts == [Attempt("open", "/x")]


def test_the_smallest_value_and_seed_come_first(tmp_path):
    for name in ("a=10/seed-1", "a=2/seed-10", "a=2/seed-2"):
        save_events(tmp_path / name, events(RUN))
    assert [run.name for run in load_runs([tmp_path])] == ["a=2/seed-2", "a=2/seed-10", "a=10/seed-1"]


def test_a_released_log_that_ran_a_draft_shows_the_reasoning_apart_and_warns(read):
    run = run_scripts(RUN, {2: script(source="print(2)\n")})
    run = read("".join(lines(events(say(run, {2: "<think>\n```python\nprint(2)\n```\n</think>"})))))

    assert (
        run.iterations[1].thought == RUN.iterations[1].thought and "print(2)" in run.iterations[1].reasoning
    )
    assert "only drafted in reasoning" in run.warnings[0]
