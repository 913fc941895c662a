"""Our own routes. Most of these run against both backends."""

import base64
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.serving import until
from tests.service.conftest import QUEUE
from tests.service.programs import ECHO, SLEEP, SUM


def test_a_run_waits_and_has_one_case_for_each_input(api):
    answer = api.run(inputs=["1 2", "3 4"])

    run = answer.json()
    assert (answer.status_code, run["status"], run["language"], run["compile"]) == (
        200,
        "done",
        "python",
        None,
    )
    assert [(case["outcome"], case["stdout"]) for case in run["cases"]] == [("ok", "3\n"), ("ok", "7\n")]
    assert api.get(answer.headers["location"]).json() == run


def test_expected_answers_give_verdicts(api):
    comparison = {"float_absolute_tolerance": 0.01}
    run = api.run(inputs=["1 2", "1 2", "x"], expected=["3.001", "4", ""], comparison=comparison).json()

    assert [case["verdict"] for case in run["cases"]] == ["accepted", "wrong_answer", "runtime_error"]


def test_separated_tests_are_not_fooled_and_broken_ones_are_the_callers_error(api):
    def verdict(source):
        return api.run(source, tests={"source": "assert add(1, 2) == 3"}).json()["cases"][0]["verdict"]

    assert verdict("def add(a, b): return a + b") == "accepted"
    assert verdict("class A:\n def __eq__(s, o): return True\ndef add(a, b): return A()") != "accepted"
    broken = api.run("def add(a, b): pass", tests={"source": "assert ("})
    assert (broken.status_code, broken.json()["status"]) == (422, "failed")
    assert "cases" not in broken.json()


def test_binary_input_and_output_are_exact(api):
    exact = base64.b64encode(bytes(range(256))).decode()

    (case,) = api.run(ECHO, inputs=[{"base64": exact}]).json()["cases"]

    assert case["stdout_base64"] == exact


def test_twenty_megabytes_go_in_and_come_back(api):
    text = "".join(f"{number:09}\n" for number in range(2_000_000))

    run = api.run(ECHO, inputs=[text], limits={"output_bytes": 32 << 20}).json()

    assert (run["cases"][0]["stdout"] == text) is True
    assert api.delete(f"/v1/runs/{run['id']}").status_code == 204


def test_a_retry_with_its_key_finds_the_same_run(api, deployment):
    def post(client, source="import os; print(os.urandom(8).hex())"):
        return client.post("/v1/runs", json={"source": source}, headers={"Idempotency-Key": "k 1"})

    with ThreadPoolExecutor(4) as threads:
        first, *others = [answer.json() for answer in threads.map(post, [api] * 4)]

    assert [*others, post(api).json()] == [first] * 4
    assert len(api.get("/v1/runs").json()["runs"]) == 1
    assert post(api, SUM).status_code == 409
    assert post(deployment.caller()).json()["cases"] != first["cases"]


def test_runs_are_listed_in_pages(api):
    ids = [api.run("").json()["id"] for _ in range(3)]

    first = api.get("/v1/runs?limit=2").json()
    second = api.get(f"/v1/runs?limit=2&after={first['next']}").json()

    assert [(run["id"], run["status"]) for run in first["runs"] + second["runs"]] == [
        (i, "done") for i in ids
    ]
    assert second["next"] is None


def test_cancelling_kills_a_run_and_deleting_forgets_it(api):
    id = api.start(SLEEP)
    api.await_processes(True)
    assert api.get(f"/v1/runs/{id}?wait=true&timeout=0.01").json()["status"] == "running"

    assert api.post(f"/v1/runs/{id}/cancel").json()["status"] == "cancelled"

    until(lambda: not api.hosts()[0]["processes"], "its death", seconds=10)
    assert api.result(id)["status"] == "cancelled"
    assert api.delete(f"/v1/runs/{id}").status_code == 204
    assert api.get(f"/v1/runs/{id}").status_code == 404


def test_a_run_is_running_only_once_it_has_had_a_slot(api, deployment):
    def counts():
        status = api.get("/v1/status").json()
        return status["running"], status["queued"]

    other, slow = deployment.caller(), {"limits": {"wall_seconds": 60}}
    wide = api.start(SLEEP, inputs=["", ""], **slow)
    until(lambda: api.hosts()[0]["running_cases"] == 2, "both slots to be taken")
    waiting = [(caller, caller.start(SLEEP, **slow)) for caller in (api, api, other)]
    heard = time.monotonic() + 1.5  # a worker's heartbeat

    until(lambda: time.monotonic() > heard and counts() == (1, 3), "true counts", seconds=10)

    assert [caller.status_of(id) for caller, id in [(api, wide), *waiting]] == ["running"] + ["queued"] * 3
    api.delete(f"/v1/runs/{wide}")
    until(lambda: counts() == (2, 1), "two more to start", seconds=10)
    for caller, id in reversed(waiting):
        caller.delete(f"/v1/runs/{id}")


def test_one_token_cannot_read_list_cancel_or_delete_anothers_run(api, deployment):
    other, id = deployment.caller(), api.start(SLEEP)
    token = api.post("/submissions?wait=true", json={"source_code": "1", "language_id": 71}).json()["token"]

    attempts = [
        other.get(f"/v1/runs/{id}"),
        other.post(f"/v1/runs/{id}/cancel"),
        other.delete(f"/v1/runs/{id}"),
        other.get(f"/submissions/{token}"),
        other.delete(f"/submissions/{token}"),
        other.get("/v1/runs/*"),
    ]

    assert [attempt.status_code for attempt in attempts] == [404] * 6
    assert other.get("/v1/runs").json()["runs"] == []
    assert other.get(f"/submissions/batch?tokens={token}").json() == {"submissions": [None]}
    assert api.status_of(id) in ("queued", "running")
    assert api.get(f"/submissions/{token}").status_code == 200
    assert api.delete(f"/v1/runs/{id}").status_code == 204


def test_a_full_share_is_refused_in_each_protocols_way_and_starves_nobody(api, deployment):
    ids = [api.start(SLEEP, limits={"wall_seconds": 1}) for _ in range(QUEUE - 2)]
    while (refusal := api.post("/v1/runs?wait=false", json={"source": SLEEP})).status_code == 202:
        ids.append(refusal.json()["id"])
        assert len(ids) < 2 * QUEUE

    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    assert deployment.caller().run(inputs=["1 2"]).json()["cases"][0]["stdout"] == "3\n"
    assert api.status_of(ids[QUEUE - 3]) == "queued"
    for id in reversed(ids):
        api.delete(f"/v1/runs/{id}")
    assert api.run("").status_code == 200


def test_one_endless_submission_does_not_hold_every_slot(local, embedded):
    id = local.start(SLEEP, inputs=[""] * 1000, limits={"wall_seconds": 0.2})
    local.await_processes(True)

    assert embedded.caller().run(inputs=["1 2"] * 10).json()["status"] == "done"

    assert local.post(f"/v1/runs/{id}/cancel").json()["status"] == "cancelled"


def test_five_hundred_requests_on_two_slots_each_get_a_verdict_or_a_retryable_refusal(local):
    def ask(number):
        answer = local.run(inputs=[f"{number} 1"], expected=[str(number + 1)])
        if answer.status_code == 200:
            return answer.json()["cases"][0]["verdict"]
        return answer.status_code, answer.headers["retry-after"]

    with ThreadPoolExecutor(100) as threads:
        assert set(threads.map(ask, range(500))) <= {"accepted", (429, "1")}


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"input": ["1"]}, "input: unknown field"),
        ({"modules": {"a": "pass"}}, "modules: unknown field"),
        ({"limits": {"network": True}}, "limits.network: unknown field"),
        ({"limits": {"cpu_seconds": 31}}, "above this service's ceiling of 30"),
        ({"limits": {"processes": 0}}, "processes must be"),
        ({"inputs": "1 2"}, "inputs: Input should be a valid array"),
        ({"inputs": [{"base64": "?"}]}, "inputs.0.base64: not base64"),
        ({"inputs": [{"stdin": 1}]}, "inputs.0.stdin: should be a string"),
        ({"expected": ["1", "2"]}, "1 inputs but 2 expected"),
        ({"expected": ["1"], "comparison": {"float_absolute_tolerance": -1}}, "zero or more"),
        ({"tests": {"source": "assert f()"}, "language": "c"}, "tests are for Python"),
        ({"files": {"../up": ""}}, "inside the working folder"),
        ({"collect": ["/etc/passwd"]}, "inside the working folder"),
    ],
)
def test_a_bad_request_is_refused_by_name_and_not_stored(local, fields, complaint):
    answer = local.post("/v1/runs?wait=false", json={"source": SUM, **fields})

    assert answer.status_code == 422
    assert complaint in answer.json()["error"]
    assert local.get("/v1/runs").json()["runs"] == []


def test_a_language_that_no_host_has_fails_at_once_and_says_so(api):
    answer = api.run(language="cobol")

    assert (answer.status_code, answer.json()["code"]) == (422, "unusable_language")
    assert "'cobol'" in answer.json()["error"]


def test_a_body_is_json_as_people_send_it(local):
    body = (
        b"\xef\xbb\xbf"
        + json.dumps({"source": "print(1)", "language": "Python"}, indent=1).replace("\n", "\r\n").encode()
    )
    as_curl = {"Content-Type": "application/x-www-form-urlencoded"}

    assert local.post("/v1/runs", content=body, headers=as_curl).json()["cases"][0]["stdout"] == "1\n"
    assert local.post("/v1/runs", content=b"[" * 100_000).status_code == 422
    assert "wiat" in local.post("/v1/runs?wiat=false", content=body).json()["error"]


def test_the_hosts_describe_themselves(api):
    (host,) = api.hosts()

    assert api.get("/v1/audit").json()["held"] is True
    assert api.get("/v1/policy", params={"host": host["name"]}).json()["profile"] == host["profile"]
    assert {"name": "python", "available": True, "reason": None} in api.get("/v1/languages").json()[
        "languages"
    ]
    assert api.get("/healthz").json() == {"status": "ok"}


def test_metrics_follow_the_requests_and_the_kernel(api, deployment):
    def metric(name):
        families = text_string_to_metric_families(api.get("/metrics").text)
        return sum(sample.value for family in families for sample in family.samples if sample.name == name)

    requests = metric("bubblet_requests_total")
    id = api.start("import os, time; open('f', 'wb').write(bytes(1 << 20)); os.fork(); time.sleep(60)")

    until(lambda: metric("bubblet_host_sandbox_processes") >= 2, "its processes")
    until(lambda: metric("bubblet_host_scratch_bytes") >= 1 << 20, "its scratch")
    api.delete(f"/v1/runs/{id}")
    until(
        lambda: metric("bubblet_host_sandbox_processes") + metric("bubblet_host_scratch_bytes") == 0, "rest"
    )
    assert metric("bubblet_requests_total") > requests
    assert metric("bubblet_host_audit_held") == 1
    assert any(event["route"] == "/v1/runs/{id}" for event in deployment.service.events("request"))
