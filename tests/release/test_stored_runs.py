"""The release's store, pool streams and tokens open whole: nothing is lost, and what was queued runs."""

import asyncio
import json
import shutil

import pytest

from tests.conftest import need
from tests.release import streams
from tests.release.comparing import assert_holds
from tests.release.using import STORED, bearer, broker, bubblet, copy_of, document, service, until, worker

REPEATABLE = ("outcome", "stdout", "stdout_base64", "files_base64", "limits_hit", "verdict")


def stored(name):
    return json.loads((STORED / "service" / name).read_text())


@pytest.fixture(scope="module")
def pooled(tmp_path_factory, secrets):
    need(shutil.which("nats-server"), "nats-server")
    folder = copy_of("service", tmp_path_factory.mktemp("release"))
    with broker(folder) as pool:
        asyncio.run(streams.restore(pool, stored("pool.json")))
        with worker(pool), service("--pool", pool, "--tokens", folder / "tokens.json") as (_, http):
            until(lambda: http.get("/healthz").is_success)
            http.headers.update(bearer(secrets["owner"]))
            yield http


@pytest.fixture(
    params=[("embedded", "store-known.json"), ("pooled", "pool-known.json")], ids=["store", "pool"]
)
def opened(request):
    """A client of today's service, and what the release's service said of the same runs."""
    fixture, known = request.param
    return request.getfixturevalue(fixture), stored(known)


def test_every_run_is_listed_in_order(opened):
    http, known = opened
    assert [run["id"] for run in http.get("/v1/runs").json()["runs"]] == known["ids"]


def test_an_ended_run_reads_as_it_did(opened):
    http, known = opened
    for answer in [*(run["answer"] for run in known["done"]["runs"].values()), known["cancelled"]]:
        assert_holds(http.get(f"/v1/runs/{answer['id']}").json(), answer)


def test_a_queued_run_ends_as_the_same_request_did_then(opened):
    http, known = opened
    for name, run in known["queued"]["runs"].items():
        now = http.get(f"/v1/runs/{run['answer']['id']}?wait=true").json()
        then = known["done"]["runs"][name]["answer"]
        assert (now["status"], now.get("code")) == (then["status"], then.get("code")), name
        assert now["created_at"] == run["answer"]["created_at"]
        cases = [{key: case[key] for key in REPEATABLE if key in case} for case in then.get("cases", [])]
        assert_holds(now.get("cases", []), cases)


def test_a_retry_under_a_stored_key_finds_its_run(opened):
    http, known = opened
    for run in [*known["done"]["runs"].values(), *known["queued"]["runs"].values()]:
        key = {"Idempotency-Key": run["key"]}
        answer = http.post("/v1/runs?wait=false", json=run["request"], headers=key).json()
        assert answer.get("id") == run["answer"]["id"], (run["key"], answer)
        assert http.post("/v1/runs", json={"source": "another"}, headers=key).status_code == 409


def test_a_judge0_submission_keeps_its_own_fields(opened):
    http, known = opened
    done, queued = known["done"]["judge0"], known["queued"]["judge0"]
    assert_holds(http.get(f"/submissions/{done['token']}?fields=*").json(), done)

    http.get(f"/v1/runs/{queued['token']}?wait=true")
    now = http.get(f"/submissions/{queued['token']}?fields=*").json()
    assert_holds(now, {key: done[key] for key in ("status", "stdout", "source_code", "expected_output")})


def test_each_token_opens_what_it_did(opened, secrets):
    http, known = opened
    path = f"/v1/runs/{known['ids'][0]}"
    statuses = {name: http.get(path, headers=bearer(token)).status_code for name, token in secrets.items()}
    assert statuses == {"owner": 200, "other": 404, "revoked": 401}


def test_changing_the_tokens_file_keeps_its_other_tokens(tmp_path):
    tokens = ("--tokens", shutil.copy(STORED / "service" / "tokens.json", tmp_path))
    bubblet("token", "add", "new", *tokens)
    *kept, added = document("token", "list", *tokens)["tokens"]
    assert_holds(kept, stored("tokens-known.json")["list"]["tokens"])
    assert added["name"] == "new"
