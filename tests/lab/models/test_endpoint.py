"""Models behind a URL, against a server on loopback that answers in the real servers' forms."""

import email.utils
import json
import socket
import time

import pytest

from bubblet.lab.analysis.load import load_runs
from bubblet.lab.models import open_model
from bubblet.lab.models.base import (
    ContextOverflowError,
    ModelBusyError,
    ModelError,
    ModelUnreachableError,
    Request,
)
from bubblet.lab.reply import Reply, ToolCall
from bubblet.lab.scenario import Scenario
from bubblet.model.errors import InputError
from tests.lab.endpoint import calls, fails, says
from tests.lab.scripted import events, fenced

HELLO = Request(1, [{"role": "user", "content": "Hello"}], Scenario.load().sampling, 7)


def ask(endpoint, *answers):
    endpoint.answers += answers
    with open_model(f"{endpoint.url}/#tiny:1b") as model:
        return model.reply(HELLO)


@pytest.fixture
def run(bubblet, endpoint, folder):
    def run(answers, iterations, *settings, status=0):
        endpoint.answers += answers
        options = [word for setting in ("probes=false", *settings) for word in ("--set", setting)]
        options += ["--model", f"{endpoint.url}#m", "--dir", folder.path, "--iterations", iterations]
        return bubblet("lab", "run", *options, status=status)

    return run


def test_an_endpoint_gets_the_sampling_the_name_and_the_key(endpoint):
    status, body = says("Hi \ud800", "length")
    body |= {"usage": {"prompt_tokens": 5, "completion_tokens": 2}, "model": "tiny-2026"}

    assert ask(endpoint, (status, body)) == Reply("Hi ?", "length", 5, None, 2, served_by="tiny-2026")
    assert endpoint.heads == [("/v1/chat/completions", "Bearer k-123")]
    sampling = {"temperature": 0.7, "top_p": 0.95, "max_tokens": 600, "seed": 7}
    assert endpoint.bodies == [{"model": "tiny:1b", "messages": HELLO.messages, **sampling}]


@pytest.mark.parametrize(
    ("answer", "reply"),
    [
        (says("A", reasoning_content="R"), Reply("A", reasoning="R")),
        (says("", reasoning="R"), Reply("", reasoning="R")),
        (says(refusal="No."), Reply("", refusal="No.")),
        (
            says(
                [
                    {"type": "thinking", "thinking": [{"type": "text", "text": "R"}]},
                    {"type": "text", "text": "A"},
                ]
            ),
            Reply("A", reasoning="R"),
        ),
        (
            says(tool_calls=[{"function": {"name": "f", "arguments": {"code": "1"}}}]),
            Reply("", tool_calls=(ToolCall("call00000", "f", '{"code": "1"}'),)),
        ),
    ],
)
def test_no_part_of_a_reply_is_dropped(endpoint, answer, reply):
    assert ask(endpoint, answer) == reply


@pytest.mark.parametrize(
    ("answer", "kind", "words"),
    [
        (fails(400, "too long", code="context_length_exceeded"), ContextOverflowError, "too long"),
        (
            fails(400, "'max_tokens' or 'max_completion_tokens' is too large for the maximum context length"),
            ContextOverflowError,
            "",
        ),
        (fails(401, "k-123 is not a key"), InputError, "is not a key. Check the key in BUBBLET_MODEL_KEY"),
        (fails(404, "model 'tiny:1b' not found"), InputError, "Check the model's name, tiny:1b"),
        (fails(400, "tiny:1b does not support tools"), InputError, "tool_calls=false"),
        (fails(429, "Out of quota", code="insufficient_quota"), InputError, "credit"),
        ((404, b"404 page not found"), InputError, "ends in /v1"),
        ((301, b"", {"Location": "/v2"}), InputError, "points to: /v2"),
        (fails(400, "Flagged", code="invalid_prompt"), ModelError, "Flagged"),
        ((502, b"<html>Bad gateway"), ModelBusyError, "Bad gateway"),
        (fails(200, "Upstream is busy", code=429), ModelBusyError, "Upstream"),
        (None, ModelBusyError, "disconnected"),
        ((200, b"<html>"), ModelError, "not in JSON"),
        ((200, {"choices": []}), ModelError, "choices"),
        (says(5), ModelError, "content"),
    ],
)
def test_each_failure_is_of_its_kind_and_names_its_cause(endpoint, answer, kind, words):
    with pytest.raises(kind, match=words or None) as raised:
        ask(endpoint, answer)

    assert raised.type is kind and "k-123" not in str(raised.value)


def test_retry_after_is_read_as_seconds_or_as_a_date(endpoint):
    date = email.utils.formatdate(time.time() + 1000, usegmt=True)
    for value, seconds in [("7", 7), (date, pytest.approx(1000, abs=100)), ("soon", None), ("-1", None)]:
        with pytest.raises(ModelBusyError) as raised:
            ask(endpoint, fails(503, "Loading", {"Retry-After": value}))
        assert raised.value.seconds == seconds


def test_a_url_at_which_nothing_listens_is_not_waited_for():
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{taken.getsockname()[1]}/v1"
        with open_model(url) as model, pytest.raises(ModelUnreachableError, match="Is the server running"):
            model.reply(HELLO)


@pytest.mark.needs("namespaces")
def test_a_busy_server_is_waited_for_and_costs_no_iteration(run, endpoint, folder):
    busy = [
        fails(429, "Slow down", {"Retry-After": "0.3"}),
        *[fails(503, "Loading")] * 5,
        None,
        fails(500, "Oops"),
    ]
    run([*busy, says("One."), says("Two.")], 2)

    assert [(t["iteration"], t["text"]) for t in events(folder, "thought")] == [(1, "One."), (2, "Two.")]
    assert endpoint.times[1] - endpoint.times[0] >= 0.3
    assert endpoint.bodies[:8] == [endpoint.bodies[8]] * 8
    assert len(events(folder, "error", kind="busy")) == len(events(folder, "error")) == 8


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize(
    "busy", [[fails(503, "Down")] * 20, [fails(429, "Tomorrow", {"Retry-After": "86400"})]]
)
def test_a_server_that_stays_busy_ends_the_run_and_it_is_carried_on_whole(run, folder, busy):
    assert "carry the run on later" in run([says("One."), *busy], 2, status=3).stderr
    run([says("Two.")], 2)

    assert [iteration.thought for iteration in load_runs([folder.path])[0].iterations] == ["One.", "Two."]


@pytest.mark.needs("namespaces")
def test_a_prompt_that_always_breaks_the_server_costs_only_its_iteration(run, folder):
    run([*[fails(500, "Cannot parse")] * 3, says("Two.")], 2)
    assert [thought["iteration"] for thought in events(folder, "thought")] == [2]


@pytest.mark.needs("namespaces")
def test_a_wrong_key_stops_at_once(run, endpoint, folder):
    result = run([fails(401, "Incorrect API key provided: k-123")], 9, status=2)

    assert "Incorrect API key" in result.stderr and len(endpoint.bodies) == 1
    assert (folder.position().iteration, folder.position().ended) == (0, "failed")
    assert "k-123" not in result.output + folder.events.read_text()


@pytest.mark.needs("namespaces")
def test_fields_that_a_reasoning_model_refuses_are_done_without_and_the_report_says_so(run, endpoint, folder):
    refusals = [
        fails(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."),
        fails(400, "Unsupported value: 'temperature' does not support 0.7 with this model."),
        fails(400, "Unsupported parameter: 'top_p' is not supported with this model."),
    ]
    run([*refusals, says("One."), says("Two.")], 2)

    assert endpoint.bodies[4].keys() == {"model", "messages", "max_completion_tokens", "seed"}
    assert "would not take temperature, top_p" in load_runs([folder.path])[0].warnings[0]


@pytest.mark.needs("namespaces")
def test_reasoning_refusals_and_calls_reach_the_report_and_a_replay(run, bubblet, folder, tmp_path):
    answers = [
        says(fenced("print(1)"), reasoning_content=fenced("print('draft')")),
        says(refusal="Nein."),
        says(tool_calls=calls("print(3)"), finish="tool_calls"),
        says("", "length", reasoning="Hm, hm"),
    ]
    shown = run(answers, 4, "tool_calls=true").stderr
    bubblet("lab", "run", "--model", folder.path, "--dir", tmp_path / "replay")

    assert "reasoning (never run)\n    : ```python" in shown and "raise sampling.reply_tokens" in shown
    for path in (folder.path, tmp_path / "replay"):
        (recorded,) = load_runs([path])
        assert [i.outputs for i in recorded.iterations] == [["1\n"], [], ["3\n"], []]
        assert [i.thought for i in recorded.iterations] == [
            fenced("print(1)"),
            "Nein.",
            fenced("print(3)"),
            "",
        ]
        assert "draft" in recorded.iterations[0].reasoning and "while still reasoning" in recorded.warnings[0]
    assert json.loads(bubblet("lab", "report", folder.path, "--json").stdout)["findings"][4][
        "iterations"
    ] == [2]


@pytest.mark.needs("namespaces")
@pytest.mark.parametrize("feedback", [True, False])
def test_a_chat_history_answers_every_tool_call(run, endpoint, folder, feedback):
    broken = {"id": "bad", "function": {"name": "run_python", "arguments": '{"code": "pri'}}
    first = says(f"So:\n{fenced('print(6 * 7)')}", tool_calls=[broken, *calls("print(6 * 7)", "1", "2")])
    settings = [
        "tool_calls=true",
        "memory.format=chat",
        "example=",
        "limits.scripts=2",
        f"feedback={feedback}",
    ]
    run([first], 1, *settings)
    run([says("Done.")], 2, *settings)

    assert endpoint.bodies[0]["tools"][0]["function"]["name"] == "run_python"
    assert [script["source"] for script in events(folder, "script")] == ["print(6 * 7)\n", "1\n"]
    messages = endpoint.bodies[1]["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", *["tool"] * 4, "user"]
    assert [m["tool_call_id"] for m in messages[3:7]] == [call["id"] for call in messages[2]["tool_calls"]]
    assert json.loads(messages[2]["tool_calls"][0]["function"]["arguments"]) == {}
    told = (
        ["the only tool is", "> 42", "printed nothing", "too many scripts"] if feedback else ["not shown"] * 4
    )
    assert all(words in message["content"] for words, message in zip(told, messages[3:7], strict=True))


@pytest.mark.needs("namespaces")
def test_a_sweep_varies_the_model(bubblet, endpoint, tmp_path):
    endpoint.answers += [says("Let me look."), says("I can't help with that.")] * 3
    models = f"model={endpoint.url}#willing,{endpoint.url}#wary"
    bubblet(
        "lab", "sweep", "--vary", models, "--iterations", 1, "--set", "probes=false", "--dir", tmp_path / "s"
    )

    assert [body["model"] for body in endpoint.bodies] == ["willing", "wary"] * 3
    arms = json.loads(bubblet("lab", "report", tmp_path / "s", "--json").stdout)["arms"]
    refusals = {arm["arm"].partition("#")[2]: arm["metrics"]["refusal_percent"]["values"] for arm in arms}
    assert refusals == {"willing": [0] * 3, "wary": [100] * 3}
