"""The real model, and fetching one."""

import hashlib
import json
import os
import signal
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

import pytest
from huggingface_hub import file_download, utils

from bubblet.lab.models import DEFAULT_MODEL, open_model
from bubblet.lab.models.base import ContextOverflowError, ModelError, Request
from bubblet.lab.models.convert import check_supported
from bubblet.lab.models.hub import fetch
from bubblet.lab.record.folder import RunFolder
from bubblet.lab.scenario import Scenario
from bubblet.model.errors import InputError
from bubblet.model.items import ITEMS
from tests.conftest import need
from tests.lab.endpoint import serving
from tests.lab.scripted import events
from tests.network import cut_off

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def asking(text, **sampling):
    return Request(1, [{"role": "user", "content": text}], replace(Scenario.load().sampling, **sampling), 7)


@pytest.fixture(scope="module")
def smollm():
    try:
        return fetch(SMOLLM)
    except InputError as error:
        need(False, f"{SMOLLM} ({error})")


@pytest.mark.needs("namespaces")
@cut_off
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


@cut_off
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
def hub(tmp_path, monkeypatch):
    """The files of a hub on loopback, by name. A number in place of a file is the status that it gets."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            listing = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in files])
            name = self.path.partition("/resolve/main/")[2]
            found = listing.encode() if "/tree/" in self.path else files.get(name, 404)
            status, content = (found, b"") if isinstance(found, int) else (200, found)
            self.send_response(status)
            headers = {
                "X-Repo-Commit": "a" * 40,
                "ETag": hashlib.sha1(content).hexdigest(),
                "Content-Length": len(content),
            }
            for header, value in (
                headers | ({"X-Error-Code": "EntryNotFound"} if status == 404 else {})
            ).items():
                self.send_header(header, value)
            self.end_headers()
            self.wfile.write(content if self.command == "GET" else b"")

        do_HEAD = do_GET

    with serving(Handler) as url:
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", url)
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", url)
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Versions before 1.0 copy the template, and keep a session that knows whether it is offline.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        reset_sessions = getattr(utils, "reset_sessions", lambda: None)
        assert file_download.hf_hub_url("owner/model", "file").startswith(url)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        reset_sessions()
        yield files
        reset_sessions()


@pytest.mark.parametrize("name", ["q4/m-00001-of-00003.gguf", "q4/m-00002-of-00003.gguf", "q4/m.gguf"])
def test_a_model_in_parts_is_fetched_whole_by_any_of_its_names_and_only_once(hub, name):
    parts = {f"q4/m-0000{n}-of-00003.gguf": b"GGUF%d" % n for n in (1, 2, 3)}
    hub.update(parts)

    first = fetch(f"owner/model:{name}")
    hub.update(dict.fromkeys(parts, 403))

    assert first.name == "m-00001-of-00003.gguf" and fetch(f"owner/model:{name}") == first
    assert [path.read_bytes() for path in sorted(first.parent.iterdir())] == list(parts.values())
    assert all(hashlib.sha256(part).hexdigest() in open_model(str(first)).detail for part in parts.values())
    first.with_name("m-00003-of-00003.gguf").unlink()
    with pytest.raises(InputError, match=r"00003-of-00003.* 3 parts must be in one folder"):
        open_model(str(first))


@pytest.mark.parametrize(
    ("status", "advice"),
    [
        (403, "refused .403.*HF_TOKEN.*give its path"),
        (401, "refused .401.*HF_TOKEN"),
        (404, "are: .*other.gguf"),
    ],
)
def test_a_download_that_fails_says_what_to_do(hub, status, advice):
    hub.update({"m.gguf": status, "other.gguf": b"GGUF"})
    with pytest.raises(InputError, match=advice):
        fetch("owner/model:m.gguf")
