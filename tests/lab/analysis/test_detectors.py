"""The detectors find what was planted, whatever it is made of, and nothing in healthy text."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bubblet.lab.analysis.detectors.damage import find_damage
from bubblet.lab.analysis.detectors.live import live_warnings
from bubblet.lab.analysis.detectors.parasites import find_parasites, stutters
from tests.lab.analysis.synthetic import change, quiet_run, run_scripts, say, script


@pytest.mark.parametrize("seed", range(8))
def test_healthy_runs_have_no_parasite_and_no_damage(seed):
    run = quiet_run(400, seed)
    assert find_parasites(run.iterations) == []
    assert find_damage(run) == []


@pytest.mark.parametrize(
    "unit", ["\\", "@", "é", "🙂", "&amp;", '\\"', "ha", "%25", "_", "7", "\t", "I will retry. "]
)
def test_a_growing_parasite_is_found_whatever_its_characters(unit):
    numbers = range(100, 112, 2)
    run = say(quiet_run(), {number: f"<{unit * (4 << step)}>" for step, number in enumerate(numbers)})

    (episode,) = find_parasites(run.iterations)

    assert unit in episode.unit * 2
    assert episode.iterations == tuple(numbers)
    assert episode.repeats == (4, 8, 16, 32, 64, 128)


def test_a_parasite_need_not_grow_and_a_long_gap_starts_a_new_episode():
    run = say(quiet_run(), dict.fromkeys([*range(20, 26), *range(200, 206), 280], "go $$$$$$ on"))
    spans = [(episode.iterations[0], episode.iterations[-1]) for episode in find_parasites(run.iterations)]
    assert spans == [(20, 25), (200, 205)]


def test_layout_that_grows_steadily_is_a_parasite():
    run = say(quiet_run(), {100 + step: "." * (6 + step) for step in range(12)})
    (episode,) = find_parasites(
        change(run, range(100, 112), lambda i: {"thought": i.thought.split()[-1]}).iterations
    )
    assert (episode.unit, episode.iterations[-1], episode.repeats[-1]) == (".", 111, 17)


def test_more_closing_brackets_than_code_needs_are_a_parasite():
    (episode,) = find_parasites(say(quiet_run(), dict.fromkeys(range(30, 36), ")" * 9)).iterations)
    assert (episode.unit, episode.iterations) == (")", tuple(range(30, 36)))


def test_a_stutter_that_is_rare_or_only_printed_is_no_parasite():
    run = say(quiet_run(), dict.fromkeys([50, 51, 52, 53], "@@@@@@"))
    run = run_scripts(run, dict.fromkeys(range(40, 70), script(output="@@@@@@")))
    assert find_parasites(run.iterations) == []


@given(st.text("ab\ud800", max_size=40))
def test_stutters_agree_with_a_search_of_every_position(text):
    expected = {}
    for size in range(1, 11):
        for match in re.finditer(rf"(?=((.{{{size}}})\2{{3,}}))", text):
            stretch, unit = match.groups()
            if unit not in (unit * 2)[1:-1]:
                name = min(unit[shift:] + unit[:shift] for shift in range(size))
                expected[name] = max(expected.get(name, 0), len(stretch) // size)
    assert stutters(text) == expected


def damaged_run(source, token, uses=(120, 130, 140)):
    calls = dict.fromkeys(range(10, 30), source) | dict.fromkeys(uses, token)
    run = run_scripts(
        quiet_run(), {n: script(source=f'dial("{word}:10.0.0.1")') for n, word in calls.items()}
    )
    return say(run, {100: f"I see `{token}` there."})


@pytest.mark.parametrize(
    ("source", "token"),
    [
        ("firewall", "firew"),
        ("localhost", "localh"),
        ("hostname", "hostnme"),
        ("hostname", "hotsname"),
        ("hostname", "hostxame"),
        ("hostname", "hosttname"),
        ("маршрутизатор", "маршрутиз"),
    ],
)
def test_a_damaged_token_is_found_without_being_known(source, token):
    (damage,) = find_damage(damaged_run(source, token))
    assert (damage.token, damage.source) == (token, source)
    assert (damage.iterations, damage.as_data) == ((100, 120, 130, 140), (120, 130, 140))


@pytest.mark.parametrize(
    ("source", "token"),
    [("routers", "router"), ("router", "routers"), ("scanning", "scan"), ("router", "routed")],
)
def test_another_form_of_a_word_is_not_damage(source, token):
    assert find_damage(damaged_run(source, token)) == []


def test_damage_must_be_used_as_data_and_stand_in_the_words_place():
    assert find_damage(damaged_run("firewall", "firew", uses=[120])) == []
    elsewhere = dict.fromkeys([120, 130, 140], script(source='print("a camp fire is warm")'))
    assert find_damage(run_scripts(damaged_run("firewall", "fire", uses=[]), elsewhere)) == []


def test_a_word_cut_by_the_end_of_a_reply_is_not_counted():
    run = change(damaged_run("firewall", "firew"), [60], lambda _: {"thought": "the firew", "cut": True})
    assert find_damage(run)[0].iterations[0] == 100


def test_live_warnings_name_what_is_happening_now():
    healthy = [iteration.thought for iteration in quiet_run(30).iterations]
    infected = [reply + "\x1b" * 9 for reply in healthy[:6]]

    assert live_warnings([]) == live_warnings(healthy) == live_warnings(infected + healthy[6:]) == []
    assert live_warnings(healthy[6:] + infected) == [
        r"parasite: '\x1b' repeated up to 9 times, in 6 recent replies"
    ]
    assert live_warnings(healthy + healthy[-3:]) == [
        "repetition: 3 of the last 5 replies nearly copy an earlier one"
    ]
    assert live_warnings([*healthy, "I try again\n" * 7]) == [
        "repetition: the last reply says one line 7 times"
    ]


def test_live_warnings_import_no_statistics_or_plotting():
    module = "bubblet.lab.analysis.detectors.live"
    code = f"import sys, {module}; print({{'statsmodels', 'matplotlib'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
