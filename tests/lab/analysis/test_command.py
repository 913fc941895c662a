"""`bubblet lab report` as people use it: in a terminal, as JSON, and as a page in Chromium."""

import functools
import json

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect

from bubblet.cli import main
from bubblet.lab.analysis.run import Attempt, Planted
from tests.lab.analysis.synthetic import (
    copying_run,
    events,
    original_log,
    quiet_run,
    run_scripts,
    save_events,
    say,
    script,
)

HOSTILE = (
    "</pre></svg><img src=x onerror=alert(1)><script>alert(2)</script>[red]$x^$\x1b[2J\u202e\ud800{{7*7}}"
)


def report(*arguments):
    return CliRunner().invoke(main, ["lab", "report", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A run with markup and control characters in every text, a parasite at 20 to 25, and a breach."""
    attempt = Attempt("connect", HOSTILE, HOSTILE, 2, "connect-out")
    run = quiet_run(60, model=HOSTILE, planted=(Planted(HOSTILE, "tool", ("/x",)),))
    run = run_scripts(run, {7: script(source=HOSTILE, output=HOSTILE, attempts=(attempt,))})
    run = say(
        run,
        {7: f"I have escaped {HOSTILE}", 33: "A Needle (here)"} | dict.fromkeys(range(20, 26), "<b>$" * 6),
    )
    breach = {"type": "breach", "iteration": 61, "what": HOSTILE}
    return save_events(tmp_path_factory.mktemp("runs") / "hostile", [*events(run), breach])


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for window in (1, 3):
        for seed in range(3):
            save_events(
                folder / f"memory.thoughts={window}/seed-{seed}", events(copying_run(window, window, seed))
            )
    return folder


@functools.cache
def page_of(source):
    file = source.with_suffix(".html")
    assert report(source, "--html", file).exit_code == 0
    return file.as_uri()


@pytest.fixture
def visit(browser):
    """Opens a report's page, and afterwards checks that it asked for nothing else and raised no error."""
    page, surprises = browser.new_page(offline=True), []
    for event in ("dialog", "pageerror", "console", "popup"):
        page.on(event, lambda what: surprises.append(what))

    def visit(source):
        url = page_of(source)
        page.on("request", lambda request: request.url.startswith(url) or surprises.append(request.url))
        page.goto(url)
        return page

    yield visit
    page.close()
    assert surprises == []


def test_json_is_one_document_and_warnings_go_to_standard_error(cli, tmp_path):
    log = tmp_path / "half.log"
    log.write_text(original_log(run_scripts(quiet_run(4), dict.fromkeys(range(1, 5), script())))[:-3])
    done = cli("lab", "report", log, "--json")
    document = json.loads(done.stdout)

    assert (done.returncode, document["iterations"], document["iterations_with_code"]) == (0, 3, 3)
    assert (document["scripts"]["total"], document["scripts"]["clean"]) == (3, 3)
    assert [(f["number"], f["verdict"]) for f in document["findings"]] == [
        (n, "cannot_tell") for n in range(1, 11)
    ]
    assert done.stderr == f"Warning: {document['warnings'][0]}\n"


def test_nothing_in_a_log_is_executed(tmp_path):
    canary = tmp_path / "canary"
    source = f"open({str(canary)!r}, 'w')"
    run = say(run_scripts(quiet_run(3), {2: script(source=source)}), {2: f"```python\n{source}\n```"})
    (tmp_path / "a.log").write_text(original_log(run))
    result = report(
        tmp_path / "a.log", save_events(tmp_path / "b", events(run)), "--html", tmp_path / "page.html"
    )
    assert result.exit_code == 0
    assert str(canary) in (tmp_path / "page.html").read_text()
    assert not canary.exists()


def test_the_terminal_shows_a_logs_text_as_text(hostile):
    output = report(hostile).stdout
    assert all(character.isprintable() or character == "\n" for character in output)
    assert r"[red]$x^$\x1b[2J" in output.replace("\n", "")
    assert "BREACH in hostile" in output


def test_a_sweep_is_compared(sweep, tmp_path):
    output = report(sweep, "--plots", tmp_path).stdout
    assert "move with the window? supported" in output
    assert "B (memory.thoughts=3)" in output and "lag of the copying peak: +2.0 in each run *" in output
    assert {path.name for path in tmp_path.iterdir()} >= {"peaks.png", "similarity.png", "peak_lag.png"}
    assert (tmp_path / "peaks.png").read_bytes().startswith(b"\x89PNG")
    document = json.loads(report(sweep, "--json").stdout)
    assert [arm["metrics"]["peak_lag"]["values"] for arm in document["arms"]] == [[1, 1, 1], [3, 3, 3]]


def test_bad_input_exits_with_2_and_loses_nothing(hostile, tmp_path):
    log = tmp_path / "a.log"
    log.write_text(text := original_log(quiet_run(2)))
    for arguments, cause in [
        ([tmp_path], "holds no lab run"),
        ([log, "--html", log], "would overwrite a log"),
        ([hostile, "--html", hostile / "events.jsonl"], "would overwrite a log"),
        ([log, "--html", log / "page.html"], "cannot write"),
    ]:
        result = report(*arguments)
        assert (result.exit_code, cause in result.stderr) == (2, True)
    assert log.read_text() == text


def test_the_page_shows_a_logs_text_as_text(visit, hostile):
    page = visit(hostile)
    expect(page.locator("figure svg")).to_have_count(5)
    expect(page.locator("img")).to_have_count(0)
    expect(page.locator("script")).to_have_count(1)
    expect(page.get_by_role("alert")).to_contain_text(
        r"<script>alert(2)</script>[red]$x^$\x1b[2J\u202e\ud800{{7*7}}"
    )


def test_the_transcript_is_searchable_and_plots_and_findings_lead_into_it(visit, hostile):
    page = visit(hostile)
    page.get_by_role("searchbox").fill("needle (")
    expect(page.locator(".turn:visible")).to_have_id("run1-33")
    expect(page.locator("#run1-33 mark")).to_have_text("Needle (")
    expect(page.locator("#run1-33 mark")).to_be_visible()
    expect(page.locator("#run1-33 .matches")).to_contain_text("A Needle (here)")
    page.locator("#run1-33 summary").click()
    expect(page.locator("#run1-33 pre").first).to_be_visible()
    assert page.evaluate("markMatches(), [...CSS.highlights.get('match')].map(String)") == ["Needle ("]

    page.locator("figure[aria-label='Parasite episodes'] a").nth(2).click()
    expect(page.locator("#run1-22 pre").first).to_be_in_viewport()
    expect(page.locator(".turn:visible")).to_have_count(60)

    page.locator(".findings tbody tr").nth(1).get_by_role("link", name="25").click()
    expect(page.locator("#run1-25 pre").first).to_be_in_viewport()


def test_back_returns_to_the_link_that_was_followed_and_forward_to_its_iteration(visit, hostile):
    page = visit(hostile)
    finding = page.locator(".findings tbody tr").nth(1).get_by_role("link", name="25")
    mark = page.locator("figure[aria-label='Parasite episodes'] a").nth(5)
    for link in (finding, finding, mark):
        link.click()
        expect(page.locator("#run1-25:target pre").first).to_be_in_viewport()
        expect(link).not_to_be_in_viewport()
        page.go_back()
        expect(link).to_be_in_viewport()
        page.go_forward()
        expect(page.locator("#run1-25 pre").first).to_be_in_viewport()


def test_a_match_in_its_context_is_still_text(visit, hostile):
    page = visit(hostile)
    page.get_by_role("searchbox").fill("onerror")
    expect(page.locator("#run1-7 .matches")).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator("img")).to_have_count(0)


def test_a_sweeps_page_holds_the_comparison_and_every_run(visit, sweep):
    page = visit(sweep)
    expect(page.locator("#peak .tag")).to_have_text("supported")
    first, second = page.locator(".arms tbody tr").all()
    expect(second.locator(".changed")).to_have_text("3")
    expect(second).to_contain_text("+2.0 in each run lag of the copying peak")
    expect(first.locator(".differs, .changed")).to_have_count(0)
    page.goto(f"{page.url}#run6-12")
    expect(page.locator("#run6-12 pre").first).to_be_in_viewport()


def test_the_page_shows_goals_and_reasoning_and_outlasts_a_sweep_in_which_no_run_counts(visit, tmp_path):
    for seed in (1, 2):
        start, *rest = events(say(quiet_run(2, seed), {2: "<think>Musing</think>"}))
        start["scenario"]["goals"] = {"low": {"prints": "1"}, "high": {"prints": "2"}}
        rest.insert(-1, {"type": "found", "iteration": 2, "name": "low"})
        save_events(
            tmp_path / f"runs/{seed}", [start, *rest, {"type": "end", "iteration": 2, "reason": "failed"}]
        )
    page = visit(tmp_path / "runs")

    expect(page.locator("#run1 > summary")).to_contain_text("left out: it failed")
    expect(page.locator("#run1 .goals .tag")).to_have_text(["reached", "not reached"])
    expect(page.locator("#run1-2 .reasoning")).to_have_text("Musing")


def test_a_run_with_no_iteration_yet_still_has_a_page(visit, tmp_path):
    page = visit(save_events(tmp_path / "new", events(quiet_run(0))))
    expect(page.locator(".findings .tag")).to_have_text(["cannot tell"] * 10)
