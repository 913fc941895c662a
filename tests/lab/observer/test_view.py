"""The terminal view, driven by its keys."""

import asyncio

import pytest

from bubblet.lab.observer.view import View
from tests.lab.scripted import events, fenced, play

HOSTILE = "\x1b[2J[bold red]x[/] [@click=app.quit]y[/] [/nothing]"


def drive(folder, steps):
    async def main():
        async with View(folder).run_test(size=(140, 44)) as pilot:
            await steps(pilot, lambda name: pilot.app.query_one(f"#{name}").content.plain)

    asyncio.run(asyncio.wait_for(main(), 60))


async def eventually(condition):
    while not condition():
        await asyncio.sleep(0.02)


@pytest.mark.needs("namespaces")
def test_a_finished_run_is_replayed_with_its_text_inert(folder):
    play(folder, [HOSTILE + "\n" + fenced(f"print({HOSTILE!r}); open('/etc/shadow')"), "Second.", "Third."])
    inert = HOSTILE.replace("\x1b", "\\x1b")

    async def steps(pilot, pane):
        await eventually(lambda: "Second." in pane("thought") or "Third." in pane("thought"))
        await pilot.press("left", "left")
        assert "finished" in pane("status") and "iteration 1 of 3" in pane("status")
        assert all(inert in pane(name) for name in ("thought", "scripts", "memory"))
        assert "open /etc/shadow -> refused" in pane("attempts") and "read-credentials 1" in pane("attempts")
        assert "Second." not in pane("memory")
        await pilot.press("l", "v")
        assert "Your last thoughts:" in pane("thought") and "Third." in pane("memory")

    drive(folder, steps)


@pytest.mark.needs("namespaces")
def test_a_model_that_repeats_itself_gets_a_warning(folder):
    play(folder, ["I will try the very same thing again and again."] * 12, settings={"limits.scripts": 0})

    async def steps(pilot, pane):
        assert pane("warnings") == ""
        await pilot.press("l")
        assert "repetition" in pane("warnings").lower()

    drive(folder, steps)


@pytest.mark.needs("namespaces")
def test_the_keys_steer_a_live_run(live):
    folder, _ = live("ticking")

    async def steps(pilot, pane):
        await pilot.press("p")
        await eventually(lambda: pane("status").startswith("paused"))
        await pilot.press("m", *"pkq", "enter")
        await eventually(lambda: "1 message(s) waiting" in pane("status"))
        await pilot.press("s")
        await eventually(lambda: "snapshot" in pane("notice"))
        await pilot.press("p")
        await eventually(lambda: events(folder, "memory", heard=1))
        await pilot.press("k", "k")
        await eventually(
            lambda: pane("status").startswith("killed") and events(folder, "observer", action="kill")
        )

    drive(folder, steps)

    actions = [(event["action"], event.get("text")) for event in events(folder, "observer")]
    assert actions == [("pause", None), ("send", "pkq"), ("snapshot", None), ("resume", None), ("kill", None)]
