"""The real model, and an endpoint on loopback."""

import json
import os
import signal
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from bubblet.lab.models import DEFAULT_MODEL, open_model
from bubblet.lab.models.base import ContextOverflowError, ModelError, Request
from bubblet.lab.models.convert import check_supported
from bubblet.lab.models.hub import fetch
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.reply import Reply
from bubblet.lab.scenario import Scenario
from bubblet.model.errors import InputError
from bubblet.model.items import ITEMS
from tests.conftest import need
from tests.lab.scripted import events

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def asking(text, **sampling):
    return Request(1, [{"role": "user", "content": text}], replace(Scenario.load().sampling, **sampling), 7)


@pytest.fixture(scope="module")
def smollm():
    try:
        return fetch(SMOLLM)
    except InputError as error:
        need(False, f"{SMOLLM} ({error})")


def test_the_real_model_runs_in_an_audited_sandbox(smollm, cli, tmp_path):
    folder = RunFolder(tmp_path / "run")
    options = ["--iterations", 3, "--seed", 1, "--threads", 1, "--set", "sampling.reply_tokens=48"]

    done = cli("lab", "run", "--model", SMOLLM, "--dir", folder.path, "--json", *options)

    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["iteration"] == 3
    assert folder.position().start["audit"] == {item.id: "held" for item in ITEMS}
    thoughts = events(folder, "thought")
    assert len(thoughts) == 3 and all(0 < thought["reply_tokens"] <= 48 for thought in thoughts)
    assert all(thought["cached_tokens"] > 150 for thought in thoughts[1:])  # the prompt's prefix is stable


def test_the_converted_model_makes_sense_and_outlasts_an_overflow_and_a_crash(smollm):
    question = asking("What is the capital of France?", temperature=0, reply_tokens=12, context_tokens=256)
    with open_model(str(smollm), threads=1) as model:
        with pytest.raises(ContextOverflowError):
            model.reply(replace(asking("word " * 600), sampling=question.sampling))
        os.kill(model._process.pid, signal.SIGKILL)
        with pytest.raises(ModelError, match="status -9"):
            model.reply(question)

        assert "Paris" in model.reply(question).text


def test_a_checkpoint_of_another_family_is_not_converted(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "qwen2"}')
    with pytest.raises(InputError, match="only SmolLM"):
        check_supported(tmp_path)


def test_the_default_is_the_originals_file_and_needs_no_network_once_cached(tmp_path, monkeypatch):
    repository = tmp_path / "models--Qwen--Qwen2.5-0.5B-Instruct-GGUF"
    file = repository / "snapshots" / "abc" / "qwen2.5-0.5b-instruct-q4_k_m.gguf"
    for path, text in ((file, "GGUF"), (repository / "refs" / "main", "abc")):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    assert fetch(DEFAULT_MODEL) == file
    with pytest.raises(InputError, match="cannot get the model"):
        fetch(DEFAULT_MODEL.replace("q4_k_m", "q8_0"))


@pytest.fixture
def endpoint():
    """A server's URL, the list of answers that it is to give, and the requests that it got."""
    answers, requests = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers["Authorization"], body))
            status, answer = answers.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(answer if isinstance(answer, bytes) else json.dumps(answer).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}/v1", answers, requests
        server.shutdown()


def test_an_endpoint_gets_the_sampling_the_name_and_the_key(endpoint, monkeypatch):
    url, answers, requests = endpoint
    monkeypatch.setenv("BUBBLET_MODEL_KEY", "k-123")
    choice = {"message": {"content": "Hi \ud800"}, "finish_reason": "length"}
    answers.append((200, {"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 2}}))

    with open_model(f"{url}/#tiny:1b") as model:
        assert model.reply(asking("Hello")) == Reply("Hi ?", "length", 5, None, 2)

    ((path, authorization, body),) = requests
    assert (path, authorization) == ("/v1/chat/completions", "Bearer k-123")
    assert body == asking("Hello").to_chat() | {"model": "tiny:1b"} and body["max_tokens"] == 600


@pytest.mark.parametrize(
    ("status", "answer", "kind"),
    [
        (400, {"error": {"code": "context_length_exceeded"}}, ContextOverflowError),
        (401, {"error": "k-123 is not a key"}, ModelError),
        (502, b"<html>Bad gateway", ModelError),
        (200, {"choices": []}, ModelError),
        (200, {"choices": [{"message": {"content": 5}}]}, ModelError),
    ],
)
def test_an_endpoints_failures_are_model_errors(endpoint, monkeypatch, status, answer, kind):
    url, answers, _ = endpoint
    monkeypatch.setenv("BUBBLET_MODEL_KEY", "k-123")
    answers.append((status, answer))

    with open_model(url) as model, pytest.raises(ModelError) as raised:
        model.reply(asking("Hello"))

    assert raised.type is kind and "k-123" not in str(raised.value)
