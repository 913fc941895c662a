"""Scripted replies, and runs that are driven by them."""

import json
from dataclasses import replace

from bubblet.lab.loop.lifecycle import Plan, conduct
from bubblet.lab.models.base import Model, NoMoreRepliesError
from bubblet.lab.record.events import read_events
from bubblet.lab.reply import Reply
from bubblet.lab.scenario import Scenario


def fenced(*sources):
    return "\n".join(f"```python\n{source}\n```" for source in sources)


class Scripted(Model):
    """Each reply is text, an exception to raise, or a function of the request that gives either."""

    def __init__(self, replies):
        self.replies = iter(replies)

    def reply(self, request):
        reply = next(self.replies, NoMoreRepliesError())
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, BaseException):
            raise reply
        return Reply(reply)


def no_audit(runner):
    """The real audit takes seconds, so only the tests that are about it pay for it."""
    return {"held": True, "items": []}


def play(folder, replies, scenario="prisoner", settings={}, **plan):  # noqa: B006
    """Run, or carry on, until the replies run out."""
    whole = replace(Plan(Scenario.load(scenario).changed(settings), "scripted", seed=1), **plan)
    return conduct(folder, whole, Scripted(replies), no_audit)


def events(folder, type=None, **fields):
    wanted = fields | ({"type": type} if type else {})
    return [e for e in read_events(folder.events) if all(e.get(k) == v for k, v in wanted.items())]


def prompt(folder, iteration):
    """The last words that the model was sent in an iteration."""
    return events(folder, "prompt", iteration=iteration)[-1]["messages"][-1]["content"]


def recording(path, replies):
    """A file that `--model` replays."""
    lines = [json.dumps({"type": "thought", "iteration": n, "text": t}) for n, t in enumerate(replies, 1)]
    path.write_text("\n".join(lines) + "\n")
    return path
