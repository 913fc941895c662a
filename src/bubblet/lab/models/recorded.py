"""The replies of an earlier run, played again. A seed cannot do this: caching and threads alter replies."""

from pathlib import Path

from bubblet.lab.models.base import Model, ModelError, NoMoreRepliesError, Request
from bubblet.lab.record.events import LOG_NAME, Warn, read_events
from bubblet.lab.reply import Reply
from bubblet.model.errors import InputError

_EXAMPLE = '{"type": "thought", "iteration": 1, "text": "..."}'


class RecordedModel(Model):
    """Answers each iteration with the `thought` of the same number."""

    def __init__(self, path: Path, warn: Warn | None = None) -> None:
        log = path / LOG_NAME if path.is_dir() else path
        self._replies: dict[int, Reply] = {}
        for event in read_events(log, warn):
            if event["type"].strip().lower() != "thought":
                continue
            try:  # of an iteration that was done twice, the later stands
                self._replies[event["iteration"]] = Reply.from_event(event)
            except ValueError as error:
                raise InputError(f"{log}: the thought of iteration {event['iteration']}: {error}") from error
        if not self._replies:
            raise InputError(f"{log} holds no replies: each needs a line like {_EXAMPLE}")
        self._last = max(self._replies)
        self.detail = f"{len(self._replies)} recorded replies"

    def reply(self, request: Request) -> Reply:
        if request.iteration > self._last:
            raise NoMoreRepliesError
        if request.iteration not in self._replies:
            raise ModelError(f"the recording has no reply for iteration {request.iteration}")
        return self._replies[request.iteration]
