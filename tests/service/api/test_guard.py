"""Who may ask, from where, and how much."""

import http.client
import json
import stat
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from bubblet.model.errors import InputError
from bubblet.service.addresses import parse_origin
from bubblet.service.api.guard import Access
from bubblet.service.tokens import Tokens, add_token, revoke_token
from tests.service.forked import start_service
from tests.service.programs import Api

SAMPLES = Path(__file__).parent.parent / "samples"


@pytest.fixture(scope="module")
def without_tokens(tmp_path_factory):
    options = ("--data", tmp_path_factory.mktemp("data"), "--cpu", 0.2, "--max-body", "1K")
    with start_service(*options) as service, Api(service.url) as api:
        yield api


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.example:1", "Origin": "http://rebound.example:1"}, 403),
        ({"Host": "127.0.0.1.example"}, 403),
        ({"Origin": "https://elsewhere.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_other_web_pages_are_kept_out(without_tokens, headers, status):
    for path in ("/v1/runs", "/run_code"):
        body = {"source": ""} if path == "/v1/runs" else {"code": "", "language": "python"}
        assert without_tokens.post(path, json=body, headers=headers).status_code == status


def test_the_operators_ceiling_is_the_most_that_any_route_gives(without_tokens):
    spin = "while True: pass"
    (case,) = without_tokens.run(spin).json()["cases"]
    fused = without_tokens.post("/run_code", json={"code": spin, "language": "python", "run_timeout": 1e9})
    judged = without_tokens.post(
        "/submissions", json={"source_code": spin, "language_id": 71, "cpu_time_limit": 1}
    )

    assert case["outcome"] == "time_limit"
    assert case["cpu_seconds"] < 2
    assert without_tokens.run(spin, limits={"cpu_seconds": 0.3}).status_code == 422
    assert fused.json()["run_result"]["cpu_time"] < 2
    assert judged.json() == {"cpu_time_limit": ["must be less than or equal to 0.2"]}


def test_a_large_body_is_refused_before_it_is_sent_or_as_it_streams(without_tokens):
    connection = http.client.HTTPConnection(urlsplit(without_tokens.url).netloc, timeout=30)
    connection.request("POST", "/v1/runs", headers={"Content-Length": str(1 << 40)})
    answer = connection.getresponse()

    assert (answer.status, json.load(answer)["code"]) == (413, "too_large")
    connection.close()
    assert without_tokens.post("/v1/runs", content=iter([b" " * 600] * 2)).status_code == 413


def test_another_address_needs_tokens(cli, tmp_path):
    refused = cli("serve", "--host", "0.0.0.0", "--data", tmp_path)

    assert refused.returncode == 2
    assert "bubblet token add" in refused.stderr


def test_a_token_is_taken_in_each_clients_way_and_never_logged(local, embedded):
    with Api(local.url) as bare:
        assert [bare.get(path).status_code for path in ("/v1/runs", "/languages", "/metrics")] == [401] * 3
        assert bare.get("/v1/runs", auth=("x", "wrong")).status_code == 401
        assert bare.get("/healthz").status_code == 200
        ways = [
            {"auth": ("anyone", local.token)},
            {"auth": (local.token, "")},
            {"headers": {"X-Auth-Token": local.token}},
            {"params": {"X-Auth-Token": local.token}},
        ]
        assert [bare.get("/languages", **way).status_code for way in ways] == [200] * 4
    assert local.token not in embedded.service.log


def test_a_token_made_by_the_command_works_until_it_is_revoked(cli, embedded):
    file = ("--tokens", embedded.tokens_file)
    token = cli("token", "add", "Trainer", *file).stdout.strip()

    with Api(embedded.service.url, token) as api:
        assert api.get("/v1/runs").status_code == 200
        assert token not in embedded.tokens_file.read_text()
        assert stat.S_IMODE(embedded.tokens_file.stat().st_mode) == 0o600
        assert "trainer" in cli("token", "list", *file).stdout
        assert cli("token", "revoke", "trainer", *file).returncode == 0
        assert api.get("/v1/runs").status_code == 401


def test_a_damaged_file_of_tokens_admits_nobody_and_is_not_overwritten(tmp_path):
    path = tmp_path / "tokens"
    token, tokens = add_token(path, "a"), Tokens(path)
    assert tokens.owner_of(token) == "a"

    path.write_text("{")

    assert tokens.owner_of(token) is None
    with pytest.raises(InputError, match="is not a file that"):
        revoke_token(path, "a")
    assert path.read_text() == "{"


@pytest.mark.parametrize("name", ["", "_", "a.b", "a b", "*", "x" * 65, "a\n", "TAKEN"])
def test_a_bad_name_for_a_token_is_refused(tmp_path, name):
    add_token(tmp_path / "tokens", "taken")

    with pytest.raises(InputError):
        add_token(tmp_path / "tokens", name)


def test_tokens_of_format_1_are_read_and_a_newer_format_is_refused(tmp_path):
    assert Tokens(SAMPLES / "tokens-1.json").owner_of("sample") == "sample"
    (tmp_path / "tokens").write_text('{"version": 2}')
    with pytest.raises(InputError, match="format 2"):
        Tokens(tmp_path / "tokens")


def test_a_listed_origin_may_call_and_no_other(tmp_path, without_tokens):
    listed, other = "https://editor.example", "https://editor.example.evil.example"
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-auth-token"}
    token = add_token(tmp_path / "tokens", "editor")
    options = ("--data", tmp_path / "data", "--tokens", tmp_path / "tokens")

    def call(api, method, origin):
        headers = {"Origin": origin, "Sec-Fetch-Site": "cross-site", **asking}
        answer = api.request(method, "/languages", headers=headers)
        return answer.status_code, answer.headers.get("access-control-allow-origin")

    with (
        start_service(*options, "--allow-origin", "HTTPS://Editor.example:443/") as service,
        Api(service.url) as bare,
        Api(service.url, token) as signed,
    ):
        assert [call(bare, "OPTIONS", listed), call(bare, "GET", listed)] == [(200, listed), (401, listed)]
        assert [call(signed, "GET", listed), call(signed, "GET", other)] == [(200, listed), (403, None)]
        assert call(bare, "OPTIONS", other) == (400, None)
    assert call(without_tokens, "OPTIONS", listed) == (403, None)


@pytest.mark.parametrize("origin", ["editor.example", "https://a.example/path", "https://*.example", "null"])
def test_what_is_no_origin_is_refused(origin):
    with pytest.raises(InputError, match="not an origin"):
        parse_origin(origin)


def test_every_origin_needs_tokens():
    with pytest.raises(InputError, match="needs --tokens"):
        Access(None, 1, ("*",))
