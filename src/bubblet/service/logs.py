"""Structured logs: a JSON object a line on standard error, in ASCII, so that no text can forge a line."""

import json
import logging
from datetime import UTC, datetime

_LOGGER = "bubblet"


def timestamp(seconds: float) -> str:
    """A moment as `2025-01-31T12:00:00.000Z`."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def log(event: str, *, traceback: bool = False, **fields: object) -> None:
    """Log an event, with the exception being handled if `traceback` is set."""
    logging.getLogger(_LOGGER).info(event, exc_info=traceback, extra={"fields": fields})


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {"time": timestamp(record.created)}
        if record.name == _LOGGER:
            line |= {"event": record.msg, **record.__dict__["fields"]}
        else:
            line |= {"event": "warning", "from": record.name, "message": record.getMessage()}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_to_standard_error() -> None:
    """Send our events, and the warnings of the libraries beneath us, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.getLogger().addHandler(handler)
    logging.getLogger(_LOGGER).setLevel(logging.INFO)
