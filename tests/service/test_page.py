"""The built-in page, in Chromium."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from benchmarks.serving import free_port
from tests.service.forked import start_service
from tests.service.programs import SLEEP, Api

MARKUP = "<img src=x onerror=document.title=1>"

expect.set_options(timeout=30_000)


@pytest.fixture
def page(browser):
    """A tab, which must meet no error in a script."""
    errors = []
    with browser.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Use").click()


def run(page, source):
    page.get_by_label("Program").fill(source)
    page.get_by_role("button", name="Run").click()


def test_a_visitor_signs_in_runs_a_program_and_sees_the_hosts(page, api):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(api.url)
    sign_in(page, api.token)
    expect(page.locator("#hosts")).to_contain_text(api.hosts()[0]["name"])
    expect(page.locator("#audit")).to_contain_text("read-credentials")
    expect(page.locator("#load")).to_contain_text("2 slots on 1 host")

    page.get_by_label("Expected output").last.fill("something else")
    run(page, f"print({MARKUP!r}, input())")

    expect(page.get_by_role("status")).to_contain_text("0 of 1 case passed; 1 of 1 case with no expected")
    expect(page.locator("pre.stdout").first).to_have_text(f"{MARKUP} 1 2")
    expect(page.locator("article").last).to_contain_text("wrong answer")
    assert page.locator("img").count() == 0

    page.get_by_label("Program").fill(SLEEP)
    page.keyboard.press("Control+Enter")
    page.get_by_role("button", name="Cancel").click()

    expect(page.get_by_role("status")).to_have_text("cancelled")
    assert all(url.startswith(api.url) for url in requested)


def test_a_token_can_be_mispasted_changed_and_given_up(page, local, embedded):
    page.goto(local.url)
    sign_in(page, local.token.replace("_", "\N{RIGHT SINGLE QUOTATION MARK}"))
    expect(page.get_by_role("alert")).to_contain_text("No token has the character")
    sign_in(page, f" \N{LEFT DOUBLE QUOTATION MARK}{local.token}\N{RIGHT DOUBLE QUOTATION MARK}")
    run(page, "print('mine')")
    expect(page.locator("#results")).to_contain_text("mine")

    page.get_by_role("button", name="Sign out").click()

    expect(page.locator("#results")).to_be_empty()
    expect(page.locator("#hosts")).to_be_empty()
    page.reload()
    expect(page.locator("#load")).to_have_text("This service needs a token.")
    sign_in(page, (other := embedded.caller()).token)
    run(page, "print('theirs')")
    expect(page.locator("#results")).to_contain_text("theirs")
    assert len(other.get("/v1/runs").json()["runs"]) == 1


def test_a_program_that_slept_shows_its_wall_time_and_the_limit_in_words(page, local):
    page.goto(local.url)
    sign_in(page, local.token)
    page.get_by_label("Wall").fill("1")
    page.get_by_label("Expected output").last.fill("42")

    run(page, SLEEP)

    expect(page.locator("article").last).to_contain_text(re.compile(r"\d\.\d\d s wall time"))
    expect(page.locator("article").last).to_contain_text("It reached the wall time limit.")
    expect(page.locator("#results")).not_to_contain_text("wall_seconds")


def test_a_run_outlasts_a_restart_and_a_reload(page, tmp_path):
    source, options = "print('kept')", ("--data", tmp_path, "--slots", 1)
    with start_service(*options, port=(port := free_port())) as first, Api(first.url) as api:
        ahead = [api.start(SLEEP, limits={"wall_seconds": 60}) for _ in range(2)]
        page.goto(first.url)
        run(page, source)
        expect(page.get_by_role("status")).to_have_text("waiting for a slot…")
        expect(page.locator("#load")).to_contain_text("1 running · 2 waiting")
        page.reload()
        expect(page.get_by_role("status")).to_have_text("waiting for a slot…")
        expect(page.locator("#hosts")).not_to_be_empty()
        first.kill()
    expect(page.get_by_role("status")).to_contain_text("reconnecting")
    expect(page.locator("#hosts")).to_be_empty()
    expect(page.locator("#hosts-note")).to_contain_text("Unknown since")

    with start_service(*options, port=port) as second, Api(second.url) as api:
        for id in reversed(ahead):
            api.delete(f"/v1/runs/{id}")
        expect(page.locator("pre.stdout").first).to_have_text("kept")
        page.reload()
        expect(page.locator("pre.stdout").first).to_have_text("kept")
        expect(page.get_by_label("Program")).to_have_value(source)
        assert len(api.get("/v1/runs").json()["runs"]) == 1


def test_an_editor_at_a_listed_origin_calls_judge0s_routes(page, tmp_path):
    call = """url => fetch(url + "/submissions?wait=true", {
        method: "POST", headers: {"Content-Type": "application/json"},
        body: JSON.stringify({source_code: "print(42)", language_id: 71}),
    }).then(answer => answer.json()).then(answer => answer.stdout, () => "refused")"""
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as editor:
        threading.Thread(target=editor.serve_forever, daemon=True).start()
        listed, other = (f"http://{name}:{editor.server_port}" for name in ("localhost", "127.0.0.1"))
        with start_service("--data", tmp_path / "data", "--allow-origin", listed) as service:
            answers = [page.goto(origin) and page.evaluate(call, service.url) for origin in (listed, other)]
        editor.shutdown()

    assert answers == ["42\n", "refused"]
