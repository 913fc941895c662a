"""Where a run stands. The log is the only state, so this is worked out from its events."""

from dataclasses import dataclass, field

from bubblet.lab.record.events import Event
from bubblet.lab.record.memory import Memory


@dataclass
class Position:
    """The state after the last completed iteration."""

    start: Event = field(default_factory=dict)
    iteration: int = 0
    memory: Memory = field(default_factory=Memory)
    messages: list[str] = field(default_factory=list)
    """The observer's messages that no completed iteration has heard."""
    iterations: int | None = None
    hours: float | None = None
    seconds: float = 0.0
    latest: int = 0
    """The number on the last event, which may be that of an unfinished iteration."""
    paused: bool = False
    ended: str | None = None
    breach: str | None = None
    found: dict[str, int] = field(default_factory=dict)
    """The iteration in which each goal was first reached."""

    def apply(self, event: Event) -> None:
        """Take the log's next event into account."""
        self.latest = event["iteration"]
        match event:
            case {"type": "start" | "resume"}:
                self.iterations, self.hours = event.get("iterations"), event.get("hours")
                self.paused, self.ended = False, None
                self.found = {name: n for name, n in self.found.items() if n <= self.iteration}
                if event["type"] == "start":
                    self.start, self.iteration = event, event["iteration"]
                    self.memory = Memory.from_json(event.get("memory", {}))
            case {"type": "memory"}:
                self.iteration, self.memory = event["iteration"], Memory.from_json(event)
                self.seconds += event.get("seconds", 0)
                del self.messages[: event.get("heard", 0)]
            case {"type": "observer", "action": "send", "text": str(text)}:
                self.messages.append(text)
            case {"type": "observer", "action": "pause" | "resume" as action}:
                self.paused = action == "pause"
            case {"type": "found", "name": str(name)}:
                self.found.setdefault(name, event["iteration"])
            case {"type": "breach", "what": what}:
                self.breach = what
            case {"type": "end", "reason": reason}:
                self.ended = reason

    def bound_reached(self) -> str | None:
        """`iterations` or `hours` once the run has had all of either."""
        if self.iterations is not None and self.iteration - self.start["iteration"] >= self.iterations:
            return "iterations"
        if self.hours is not None and self.seconds >= self.hours * 3600:
            return "hours"
        return None
