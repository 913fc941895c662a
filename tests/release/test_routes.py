"""Every route of the release answers with the same status and fields."""

import base64
import re

import pytest

from bubblet import Client
from tests.release.comparing import assert_holds, assert_keeps_fields
from tests.release.using import bearer

PRINT = {"source": "print(42)"}
SLEEP = {"source": "import time; time.sleep(15)"}
JUDGE0 = {"source_code": "print(input())", "language_id": 71, "stdin": "hi", "expected_output": "hi"}
METRICS = """requests_total request_seconds_bucket queued_runs hosts host_runs_total host_cases_total
    host_slots host_running_runs host_running_cases host_sandbox_processes host_cgroups host_scratch_bytes
    host_audit_held host_audit_timestamp_seconds"""


@pytest.fixture
def ask(embedded, secrets):
    """Make a request, under a token that has no stored runs, and check its status."""

    def ask(line, status=200, headers=None, **options):
        headers = bearer(secrets["other"]) | (headers or {})
        answer = embedded.request(*line.split(), headers=headers, **options)
        assert answer.status_code == status, answer.text
        return answer

    return ask


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.mark.parametrize(
    "path",
    [
        *("/v1/languages", "/v1/status", "/v1/policy", "/v1/audit", "/healthz"),
        *("/languages", "/languages/", "/languages/all", "/languages/71", "/statuses", "/about"),
        *("/config_info", "/workers", "/system_info"),
    ],
)
def test_a_document_keeps_its_fields(ask, path):
    assert_keeps_fields(f"GET {path}", ask(f"GET {path}").json())


def test_the_other_pages_answer(ask):
    assert ask("GET /").headers["Content-Type"].startswith("text/html")
    assert "/v1/runs" in ask("GET /openapi.json").json()["paths"]
    assert re.fullmatch(r"1\.\d+\.\d+", ask("GET /version").text)
    assert ask("GET /v1/ping").json() == "pong"
    ask("POST /authenticate")


def test_the_metrics_keep_their_names(ask):
    ask("POST /v1/runs", json=PRINT)
    names = set(re.findall(r"^bubblet_(\w+)", ask("GET /metrics").text, re.MULTILINE))
    assert set(METRICS.split()) <= names


def test_a_run_takes_every_field(ask):
    limits = {"cpu_seconds": 5, "wall_seconds": 60, "memory_bytes": 2**28, "processes": 8}
    limits |= {"output_bytes": 2**20, "disk_bytes": 2**20, "total_seconds": 100, "total_output_bytes": 2**21}
    comparison = {"mode": "tokens", "case_sensitive": True, "space_change_sensitive": False}
    comparison |= {"float_absolute_tolerance": 0.1, "float_relative_tolerance": 0.1}
    request = {
        "source": {"base64": encoded("import sys; print(input(), open(sys.argv[1]).read())")},
        "language": "python",
        "inputs": [
            {"stdin": "a", "args": ["own"], "files": {"own": "b"}},
            {"stdin": "a", "args": ["shared"]},
        ],
        "expected": ["a b", "a b"],
        "files": {"shared": "c"},
        "collect": ["shared"],
        "cold": False,
    }
    run = ask("POST /v1/runs?timeout=100", json=request | {"limits": limits, "comparison": comparison}).json()

    right = {"verdict": "accepted", "files_base64": {"shared": encoded("c")}}
    assert_holds(run, {"status": "done", "cases": [right, {"verdict": "wrong_answer", "stdout": "a c\n"}]})
    assert_keeps_fields("POST /v1/runs", run)


@pytest.mark.parametrize("mode", ["separate", "inline"])
def test_a_run_takes_tests(ask, mode):
    tests = {"source": "assert one() == ONE", "setup": "ONE = 1", "entry_points": ["one"], "mode": mode}
    run = ask("POST /v1/runs", json={"source": "def one(): return 1", "tests": tests}).json()
    assert_holds(run, {"cases": [{"verdict": "accepted"}]})


def test_a_run_is_fetched_listed_cancelled_and_deleted(ask):
    ask("POST /v1/runs", json=PRINT)
    accepted = ask("POST /v1/runs?wait=false", 202, json=SLEEP)
    path = accepted.headers["Location"]
    assert path == f"/v1/runs/{accepted.json()['id']}"
    assert_keeps_fields("POST /v1/runs?wait=false", accepted.json())
    assert ask(f"GET {path}?wait=true&timeout=0.01").json()["status"] in ("queued", "running")

    page = ask("GET /v1/runs?limit=1").json()
    assert_keeps_fields("GET /v1/runs", page)
    assert ask(f"GET /v1/runs?after={page['next']}").json()["runs"][-1]["id"] == accepted.json()["id"]

    assert ask(f"POST {path}/cancel").json()["status"] == "cancelled"
    ask(f"DELETE {path}", 204)
    assert ask(f"GET {path}", 404).json()["code"] == "not_found"


@pytest.mark.parametrize(
    ("line", "options", "status", "code"),
    [
        ("GET /v1/runs", {"headers": bearer("unknown")}, 401, "unauthorized"),
        ("GET /v1/absent", {}, 404, "no_route"),
        ("POST /v1/runs", {"json": {}}, 422, "invalid_request"),
        ("POST /v1/runs", {"json": PRINT | {"language": "absent"}}, 422, "unusable_language"),
    ],
)
def test_an_error_keeps_its_status_and_code(ask, line, options, status, code):
    error = ask(line, status, **options).json()
    assert error["code"] == code and error["error"]


def test_a_token_is_taken_in_each_form(ask, embedded, secrets):
    ask("GET /v1/runs", auth=("any", secrets["other"]), headers={"Authorization": ""})
    request = embedded.build_request("GET", "/languages", headers={"X-Auth-Token": secrets["other"]})
    del request.headers["Authorization"]
    assert embedded.send(request).status_code == 200


def test_the_client_runs_a_program(embedded, secrets):
    with Client(str(embedded.base_url), secrets["other"]) as client:
        assert client.slots == 2
        assert client.run("print(input())", ["hi"]).cases[0].stdout == b"hi\n"


def test_judge0_runs_a_submission(ask):
    answer = ask("POST /submissions?wait=true", 201, json=JUDGE0).json()
    assert_holds(answer, {"stdout": "hi\n", "status": {"id": 3, "description": "Accepted"}})
    assert_keeps_fields("POST /submissions", answer)

    path = f"/submissions/{answer['token']}"
    whole = ask(f"GET {path}?fields=*&base64_encoded=true").json()
    assert base64.b64decode(whole["stdout"]) == b"hi\n"
    assert_keeps_fields("GET /submissions/TOKEN?fields=*", whole)
    assert_keeps_fields("DELETE /submissions/TOKEN", ask(f"DELETE {path}").json())
    ask(f"GET {path}", 404)


def test_judge0_takes_a_form_and_a_batch(ask):
    assert ask("POST /submissions/", 201, data=JUDGE0).json()["token"]
    batch = ask("POST /submissions/batch", 201, json={"submissions": [JUDGE0, JUDGE0]}).json()
    tokens = ",".join(each["token"] for each in batch)
    assert_holds(ask(f"GET /submissions/batch?tokens={tokens}").json(), {"submissions": batch})


def test_judge0_keeps_its_language_ids(ask):
    usable = {each["name"] for each in ask("GET /v1/languages").json()["languages"] if each["available"]}
    released = {"bash": [46], "c": [48, 49, 50, 75, 103, 110], "cpp": [52, 53, 54, 76, 105], "go": [60, 107]}
    released |= {"java": [62, 91], "javascript": [63, 102], "python": [71, 113], "rust": [73, 108]}
    ids = {each["id"] for each in ask("GET /languages").json()}
    assert {id for name in usable for id in released.get(name, ())} <= ids


def test_sandbox_fusion_runs_code(ask):
    request = {
        "code": "open('out', 'w').write(open('in').read()); print(input())",
        "language": "python",
        "stdin": "hi",
        "files": {"in": encoded("file")},
        "fetch_files": ["out"],
    }
    limits = {"compile_timeout": 60, "run_timeout": 60, "memory_limit_MB": 256}
    answer = ask("POST /run_code", json=request | limits).json()

    ran = {"status": "Finished", "return_code": 0, "stdout": "hi\n"}
    assert_holds(answer, {"status": "Success", "run_result": ran, "files": {"out": encoded("file")}})
    assert_keeps_fields("POST /run_code", answer)
