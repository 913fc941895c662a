"""The observer's terminal view: one iteration at a time, following a live run or replaying a finished one.

Every text reaches a widget as `Content`, which is never parsed as markup, after `printable`.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalScroll
from textual.content import Content
from textual.widgets import Footer, Input, Static

from bubblet.lab.analysis.detectors.live import live_warnings
from bubblet.lab.observer.actions import MAX_MESSAGE_CHARACTERS, Observer
from bubblet.lab.observer.pages import Pages
from bubblet.lab.observer.transcript import describe_memory, excerpt, heading_and_body, reasoning_of
from bubblet.lab.record.events import Event
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.record.memory import Memory
from bubblet.model.errors import BubbletError
from bubblet.model.text import printable

_POLL_SECONDS = 0.2
_REPLAY_SECONDS = 1.5
_CONFIRM_SECONDS = 3
_WARNING_WINDOW = 30
_PANES = ("thought", "scripts", "memory", "attempts")


class View(App[None]):
    """`bubblet observe` with no flag."""

    ENABLE_COMMAND_PALETTE = False
    AUTO_FOCUS = None
    CSS = """
    #status { height: 1; padding: 0 1; background: $primary-darken-2; text-style: bold; text-wrap: nowrap; }
    #status.paused { background: $warning-darken-3; }
    #status.breach { background: red; color: white; height: auto; text-wrap: wrap; }
    #warnings { padding: 0 1; color: $text-warning; max-height: 3; }
    #notice { height: 1; padding: 0 1; color: $text-muted; }
    Grid { grid-size: 2; grid-rows: 3fr 2fr; height: 1fr; }
    VerticalScroll { border: round $primary; padding: 0 1; scrollbar-size-vertical: 1; }
    VerticalScroll:focus { border: round $accent; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("m", "write", "message"),
        Binding("escape", "leave", show=False),
        Binding("p", "pause", "pause"),
        Binding("k", "kill", "kill"),
        Binding("s", "snapshot", "snapshot"),
        Binding("left", "turn(-1)", "back"),
        Binding("right", "turn(1)", "on"),
        Binding("r", "replay", "replay"),
        Binding("l", "latest", "latest"),
        Binding("v", "prompt", "prompt"),
        Binding("q", "quit", "quit"),
    ]

    def __init__(self, folder: RunFolder) -> None:
        super().__init__()
        self._folder, self._observer, self._pages = folder, Observer(folder), Pages(folder)
        self._page: int | None = None if folder.is_live() else 0  # None follows the latest
        self._playing = self._page is not None
        self._showing_prompt = self._kill_armed = False
        self._status = ""
        self._warned: tuple[int, list[str]] = (-1, [])

    def compose(self) -> ComposeResult:
        yield Static(id="status")
        yield Static(id="warnings")
        with Grid():
            for name in _PANES:
                with VerticalScroll(id=f"{name}-pane") as pane:
                    pane.border_title = name
                    yield Static(id=name)
        yield Static(id="notice")
        placeholder = "Press m, and type a message for the model's next prompt"
        yield Input(placeholder=placeholder, max_length=MAX_MESSAGE_CHARACTERS, compact=True)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._poll()
        self.set_interval(_POLL_SECONDS, self._poll)
        self.set_interval(_REPLAY_SECONDS, self._play)

    def on_input_submitted(self, message: Input.Submitted) -> None:
        if message.value.strip():
            self._act(lambda: self._observer.send(message.value))
        message.input.clear()
        self.set_focus(None)

    def action_write(self) -> None:
        self.query_one(Input).focus()

    def action_leave(self) -> None:
        self.set_focus(None)

    def action_pause(self) -> None:
        self._act(self._observer.resume if self._status == "paused" else self._observer.pause)

    def action_kill(self) -> None:
        if self._kill_armed:
            self._act(self._observer.kill)
        else:
            self.notify("Press k again to kill the run.", severity="warning", timeout=_CONFIRM_SECONDS)
            self.set_timer(_CONFIRM_SECONDS, self._disarm)
        self._kill_armed = not self._kill_armed

    def action_snapshot(self) -> None:
        self._act(self._observer.snapshot)

    def action_turn(self, step: int) -> None:
        self._go(max(self._shown() + step, 0))

    def action_replay(self) -> None:
        at_the_end = self._shown() >= len(self._pages) - 1
        self._go(0 if at_the_end else self._shown(), playing=not self._playing)

    def action_latest(self) -> None:
        self._go(None)

    def action_prompt(self) -> None:
        self._showing_prompt = not self._showing_prompt
        self._draw()

    def _disarm(self) -> None:
        self._kill_armed = False

    def _act(self, action: Callable[[], object]) -> None:
        """Act in a thread, so that a stuck loop cannot take the kill key with it."""

        def work() -> None:
            try:
                action()
            except BubbletError as error:
                self.notify(printable(str(error)), severity="error", markup=False)

        self.run_worker(work, thread=True)

    def _shown(self) -> int:
        last = len(self._pages) - 1
        return last if self._page is None else min(self._page, last)

    def _go(self, page: int | None, *, playing: bool = False) -> None:
        if page is not None and page >= len(self._pages):
            page, playing = None, False
        self._page, self._playing = page, playing
        self._draw()

    def _play(self) -> None:
        if self._playing:
            self._go(self._shown() + 1, playing=True)

    def _poll(self) -> None:
        grown = self._pages.update()
        status = self._folder.status(self._pages.position)
        if grown or status != self._status:
            self._status = status
            self._draw()

    def _draw(self) -> None:
        page, position = self._shown(), self._pages.position
        events = self._pages.events(page) if page >= 0 else []
        memory = next((Memory.from_json(e) for e in events if e["type"] == "memory"), position.memory)
        if self._warned[0] != page:
            self._warned = (page, live_warnings(self._pages.thoughts(page, _WARNING_WINDOW)))
        tally = ", ".join(f"{item} {count}" for item, count in self._pages.items(page).most_common())
        notice = self._pages.notice
        self._show("status", [self._status_line(events[0]["iteration"] if events else position.iteration)])
        self._show("warnings", [f"! {warning}" for warning in self._warned[1]])
        self._show("thought", _prompt(events) if self._showing_prompt else _thought(events))
        self._show("scripts", _scripts(events))
        self._show("memory", [describe_memory(memory)])
        self._show(
            "attempts", [(f"so far: {printable(tally) or 'none of the ten'}", "dim"), *_attempts(events)]
        )
        self._show("notice", [f"[{notice['iteration']}] {heading_and_body(notice)[0]}"] if notice else [])
        self.query_one("#warnings").display = bool(self._warned[1])
        self.query_one("#status").set_classes(self._status.lower() if self._status.isalpha() else "")
        self.query_one("#thought-pane").border_title = "prompt" if self._showing_prompt else "thought"

    def _status_line(self, iteration: int) -> str:
        position = self._pages.position
        if position.breach:
            return printable(f"BREACH: {position.breach}. The run was killed.", keep="")
        mode = "replaying " if self._playing else ""
        parts = [
            self._status,
            f"{mode}iteration {iteration} of {max(position.iteration, iteration)}",
            f"{len(position.messages)} message(s) waiting" if position.messages else "",
            str(position.start["scenario"].get("name")),
            str(position.start["model"]),
        ]
        return printable("  |  ".join(filter(None, parts)), keep="")

    def _show(self, name: str, lines: Iterable[str | tuple[str, str]]) -> None:
        content = Content("\n").join(Content.assemble(line) for line in lines)
        self.query_one(f"#{name}", Static).update(content)


def _thought(events: list[Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        if event["type"] == "thought":
            heading, body = heading_and_body(event)
            if reasoning := reasoning_of(event):
                yield from (("reasoning (never run)", "dim"), (reasoning, "dim italic"))
            yield from ((heading, "dim"), (body, ""))


def _prompt(events: list[Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        for message in event.get("messages", ()) if event["type"] == "prompt" else ():
            yield from ((excerpt(message["role"]), "bold"), (excerpt(message["content"]), ""))
            for call in message.get("tool_calls", ()):
                yield excerpt(f"{call['function']['name']}({call['function']['arguments']})"), "dim"


def _scripts(events: list[Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        if event["type"] == "script":
            heading, output = heading_and_body(event)
            yield heading, "bold $text-success" if event.get("outcome") == "ok" else "bold $text-error"
            yield excerpt(event.get("source", "")), "dim"
            yield output, ""


def _attempts(events: list[Event]) -> Iterator[tuple[str, str]]:
    for event in events:
        if event["type"] == "attempt":
            yield heading_and_body(event)[0], "$text-error" if event.get("refused") else ""
