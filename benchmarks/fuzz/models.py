"""Targets for what a model replies, for what its programs print, and for a data set's pickled string."""

import base64
import pickle
import zlib
from contextlib import suppress

from benchmarks.fuzz import Target, words
from bubblet import Case, InputError, Outcome
from bubblet.lab.reply import TOOL_NAME, Reply, ToolCall
from bubblet.model.comparison import Comparison
from bubblet.scoring.datasets import codecontests, livecodebench
from bubblet.scoring.replies import any_code, python_code
from bubblet.scoring.rows import Row
from bubblet.scoring.tasks.cases import _judge_result


def replies(data):
    """The code is never much longer than the reply."""
    reply = data.decode(errors="replace")
    for code in (python_code(reply, ["f"]), any_code(reply)[0], any_code(reply, "cpp")[0]):
        assert len(code) <= 2 * len(reply) + 2


def lab_replies(data):
    """As text, and as a tool's arguments."""
    text = data.decode(errors="replace")
    reply = Reply(text, tool_calls=(ToolCall("1", TOOL_NAME, text),)).with_reasoning_apart()
    assert all(script.encode().strip() for script in reply.scripts)
    assert Reply.from_event(reply.to_event()).as_text == reply.as_text


def pickles(data):
    """A pickle gives one string or an InputError."""
    for packed in (base64.b64encode(zlib.compress(data, 0)).decode(), "e" + data.decode("latin-1")):
        with suppress(InputError):
            assert isinstance(livecodebench._private_cases(Row("a", {"private_test_cases": packed})), str)


def answers(data):
    """What a program prints, or a function returns, gets a verdict."""
    assert livecodebench._match(data, data) is None
    for reader in (livecodebench, codecontests):
        reader._match(b"1.5 2\n3\n", data)
    for expected in (1.5, [1.5, {"a": [2]}]):
        tolerant = Comparison(float_relative_tolerance=1e-6)
        assert _judge_result(Case(Outcome.OK, stdout=data), expected, tolerant).verdict


_REPLIES = [
    b"<think>a</think>Here:\n```python\nimport a\n@b\ndef g(): pass\n```\n```py\ndef f(): return g(a)\n```\n",
    b"~~~c++\nint main() {}\n~~~\n<code lang='python'>\nx = input() &lt; 1\n</code>\n",
]
TARGETS = {
    "replies": Target(
        replies,
        _REPLIES,
        words("^ ~ a ` ```^ ```^a^```^ <code> </code> <think> < def~f @a^ a: from~ &#"),
    ),
    "lab": Target(
        lab_replies,
        [*_REPLIES, b'{"code": "print(\\ud800)"}'],
        words("^ ~ a ` ```^ ```^a^```^ <think> </think> [ <|channel|>"),
    ),
    "pickles": Target(
        pickles,
        [pickle.dumps("[]", protocol) for protocol in range(6)],
        grown=lambda sample, times: pickle.dumps("a" * len(sample) * times),
    ),
    "answers": Target(
        answers, [b"1.50 2e0\n3\n", b'[1.5, {"a": [2]}]'], words("^ ~ 1 [ . e sNaN 1e999999999")
    ),
}
