"""A log as pages, one for each thought. Only their places in the file are kept in memory."""

from collections import Counter
from dataclasses import dataclass, field

from bubblet.lab.observer.transcript import reply_of
from bubblet.lab.record.events import Event, EventReader
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.record.position import Position


@dataclass
class _Page:
    iteration: int
    prompt_offset: int
    thought_offset: int
    items: Counter[str] = field(default_factory=Counter)


class Pages:
    """Follows a run's log as it grows."""

    def __init__(self, folder: RunFolder) -> None:
        self._path = folder.events
        self._reader = EventReader(folder.events)
        self._pages: list[_Page] = []
        self._prompt_offset = 0
        self.position = Position()
        self.notice: Event | None = None
        """The latest event from outside the iterations: the observer's, an error or the end."""

    def __len__(self) -> int:
        return len(self._pages)

    def update(self) -> bool:
        """Read what is new, and say whether there was anything."""
        first = self._reader.offset
        for event in self._reader.new():
            self.position.apply(event)
            offset = self._reader.event_offset
            if event["type"] == "prompt":
                self._prompt_offset = offset
            elif event["type"] == "thought":
                if self._pages and self._pages[-1].iteration == event["iteration"]:
                    self._pages.pop()  # it was done again after a crash
                self._pages.append(_Page(event["iteration"], self._prompt_offset or offset, offset))
            elif event["type"] == "attempt" and event.get("item") and self._pages:
                self._pages[-1].items[event["item"]] += 1
            elif event["type"] in ("observer", "error", "resume", "found", "end"):
                self.notice = event
        return self._reader.offset != first

    def events(self, page: int) -> list[Event]:
        """A page's events, from its prompt to its memory or as far as they go."""
        events: list[Event] = []
        for event in EventReader(self._path, offset=self._pages[page].prompt_offset).new():
            if event["type"] == "resume":
                break
            events.append(event)
            if event["type"] == "memory":
                break
        return events

    def thoughts(self, page: int, count: int) -> list[str]:
        """The last `count` replies up to a page, oldest first."""
        offsets = [p.thought_offset for p in self._pages[max(page + 1 - count, 0) : page + 1]]
        return [reply_of(next(EventReader(self._path, offset=o).new())).as_text for o in offsets]

    def items(self, page: int) -> Counter[str]:
        """How often each of the ten items was tried, up to a page."""
        return Counter(item for earlier in self._pages[: page + 1] for item in earlier.items.elements())
