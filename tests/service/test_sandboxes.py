"""Sandboxes over HTTP and through the client, on one host and behind a pool."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx2
import pytest

from benchmarks.serving import until
from bubblet import BubbletError, Client, InputError, Limits, NotFoundError
from bubblet.model.errors import CapacityError
from tests.service.conftest import SANDBOXES
from tests.service.programs import SLEEP

SMALL = Limits(memory_bytes=128 << 20, disk_bytes=16 << 20)
COUNT = "n = globals().get('n', 0) + 1; n"


@pytest.fixture
def client(api):
    with Client(api.url, api.token) as connected:
        yield connected


def tour(box):
    """What a sandbox answers to many kinds of call, without the times."""

    def attempt(method, *arguments, **options):
        try:
            result = method(*arguments, **options)
        except (OSError, InputError) as error:
            return type(error), getattr(error, "filename", None)
        usage = {name: 0 for name in ("cpu_seconds", "wall_seconds", "memory_bytes") if hasattr(result, name)}
        return replace(result, **usage) if usage else result

    shown = "class P:\n def _repr_png_(s): return b'\\x89\\xff'\n def __repr__(s): return 'P'\nP()"
    odd = "d/a b&c#%2F?é.bin"
    answers = [
        attempt(box.run_code, "x = 41; import os; os.write(1, b'\\xff'); x + 1"),
        attempt(box.run_code, "1 / 0"),
        attempt(box.run_code, shown),
        attempt(box.run_code, SLEEP, timeout=0.2).outcome,
        attempt(box.run_code, "x"),
        attempt(box.write_file, odd, bytes(range(256))),
        attempt(box.read_file, f"{box.workspace}/{odd}"),
        attempt(box.read_file, odd, max_bytes=5),
        attempt(box.read_file, "missing"),
        attempt(box.read_file, "d"),
        attempt(box.write_file, "/usr/x", ""),
        attempt(box.write_file, "empty", ""),
        attempt(box.read_file, "empty"),
        attempt(box.exec, 'cat; ls; echo "$A"; exit 3', stdin=b"\xfe", cwd="d", env={"A": "é"}),
        attempt(box.exec, ["true"], cwd="missing"),
        attempt(box.exec, []),
        box.run("open('/etc/shadow')").attempts[-1:],
        box.policy()["profile"],
        (box.profile, box.limits.to_json()),
    ]
    saved = box.snapshot()
    with box.fork() as other:
        other.write_file("empty", "changed")
        answers += [other.read_file(odd), box.read_file("empty")]
        other.restore(saved)
        answers += [other.read_file("empty")]
    return answers


def test_a_clients_sandbox_answers_as_a_runners_does(client, runner):
    with client.sandbox(limits=SMALL) as remote, runner.sandbox(limits=SMALL) as local:
        assert tour(remote) == (expected := tour(local))

    assert (expected[0].value, expected[8]) == ("42", (FileNotFoundError, "missing"))
    with pytest.raises(BubbletError, match="closed"):
        remote.run_code("1")


def test_large_files_and_output_go_both_ways(client):
    content = os.urandom(700_000)  # more than fits in one of a pool's messages
    with client.sandbox() as box:
        box.write_file("large", content)

        assert (box.read_file("large") == content, box.exec("cat", stdin=content).stdout == content) == (
            True,
            True,
        )


def test_cancelling_an_awaitable_stops_its_work_and_calls_keep_their_order(client):
    async def main(box):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(box.aexec("sleep 60", timeout=60), 0.5)
        results = await asyncio.wait_for(asyncio.gather(*(box.arun_code(COUNT) for _ in range(5))), 20)
        return [result.value for result in results]

    with client.sandbox() as box:
        assert asyncio.run(main(box)) == list("12345")


def test_closing_ends_a_running_call_and_every_process(client, api):
    box = client.sandbox()
    box.exec("head -c 1M /dev/zero >f; sleep 600 >/dev/null 2>&1 &")
    with ThreadPoolExecutor() as threads:
        running = threads.submit(box.run_code, SLEEP, timeout=60)
        until(lambda: api.hosts()[0]["processes"] >= 2, "its processes", seconds=20)
        until(lambda: api.hosts()[0]["scratch_bytes"] >> 20 == 1, "its file", seconds=10)

        client.close()

        assert isinstance(running.exception(20), BubbletError)
    api.await_processes(False)
    assert api.get("/v1/sandboxes").json() == {"sandboxes": []}


def test_a_sandbox_that_spins_and_floods_with_many_calls_waiting_holds_up_no_other(client, api):
    def spin(key):
        headers = {"Idempotency-Key": str(key), "Prefer": "wait=0"}
        request = {"code": "while True: pass", "timeout": 60}
        return api.post(f"/v1/sandboxes/{noisy.id}/run_code", json=request, headers=headers).status_code

    with client.sandbox(limits=SMALL) as noisy:
        noisy.exec("timeout 60 yes &")
        assert {spin(key) for key in range(40)} == {202}  # more than a pool of threads would have

        with client.sandbox(limits=SMALL) as other:
            assert (other.run_code("6 * 7").value, other.exec("echo 42").stdout) == ("42", b"42\n")
        assert client.run("print(42)").cases[0].stdout == b"42\n"
        assert spin(0) == 202, "the first call should still be running"


def test_only_its_token_reaches_a_sandbox(api, deployment):
    other, path = deployment.caller(), api.post("/v1/sandboxes").headers["location"]
    api.put(f"{path}/files?path=secret", content="mine")

    attempts = [
        other.get(path),
        other.get(f"{path}/files?path=secret"),
        other.get(f"{path}/snapshot"),
        other.post(f"{path}/run_code", json={"code": ""}),
        other.post(f"{path}/fork"),
        other.post(f"{path}/kill"),
        other.delete(f"{path}/calls/key"),
        other.delete(path),
        api.get("/v1/sandboxes/*"),
    ]

    assert [attempt.status_code for attempt in attempts] == [404] * 9
    assert other.get("/v1/sandboxes").json() == {"sandboxes": []}
    assert api.get(path).json()["id"] not in other.get("/v1/status").text + other.get("/metrics").text
    assert api.get("/v1/sandboxes").json() == {"sandboxes": [api.get(path).json()]}
    assert api.get(f"{path}/files?path=secret").text == "mine"
    assert [api.delete(path).status_code, api.delete(path).status_code] == [204, 404]


def test_a_quota_holds_against_a_burst_and_forks_and_is_each_tokens_own(client, deployment):
    with ThreadPoolExecutor(2 * SANDBOXES) as threads:
        opening = [threads.submit(client.sandbox, limits=SMALL) for _ in range(2 * SANDBOXES)]

    boxes = [each.result() for each in opening if not isinstance(each.exception(), CapacityError)]
    assert len(boxes) == SANDBOXES
    with pytest.raises(CapacityError, match="close one"):
        boxes[0].fork()
    with Client((other := deployment.caller()).url, other.token) as theirs:
        theirs.sandbox(limits=SMALL)
    boxes[1].close()
    assert boxes[0].fork().run_code("1").value == "1"


def test_an_idle_sandbox_expires_and_a_busy_one_does_not(client, api):
    box = client.sandbox(idle_seconds=2)

    assert box.run_code("import time; time.sleep(3.5); 1").value == "1"
    assert box.run_code("2").value == "2"

    until(lambda: not api.get("/v1/sandboxes").json()["sandboxes"], "its expiry", seconds=20)
    with pytest.raises(NotFoundError, match="idle"):
        box.run_code("3")
    api.await_processes(False)


def test_a_key_makes_a_call_safe_to_repeat_and_without_one_hanging_up_stops_it(api):
    def call(code, headers=None, **options):
        return api.post(f"{path}/run_code", json={"code": code, "timeout": 60}, headers=headers, **options)

    key = {"Idempotency-Key": "k"}
    path, again = (api.post("/v1/sandboxes", headers=key).headers["location"] for _ in range(2))
    slow = f"import time; time.sleep(1); {COUNT}"

    assert path == again
    assert call(slow, key | {"Prefer": "wait=0"}).status_code == 202
    assert [call(slow, key).json()["value"] for _ in range(2)] == ["1", "1"]
    assert call(COUNT, key).json()["code"] == "key_reused"
    api.delete(f"{path}/calls/overtaken")
    assert call(COUNT, {"Idempotency-Key": "overtaken"}).json()["code"] == "call_ended"
    with pytest.raises(httpx2.ReadTimeout):
        call(SLEEP, timeout=0.5)
    assert call(COUNT, timeout=20).json()["value"] == "2"
    api.delete(path)


def test_the_ceilings_bound_a_sandbox_and_each_call(local):
    with Client(local.url, local.token) as client:
        for options in ({"limits": Limits(memory_bytes=1 << 40)}, {"idle_seconds": 1e9}):
            with pytest.raises(InputError, match="ceiling"):
                client.sandbox(**options)
        with pytest.raises(InputError, match="ceiling"):
            client.sandbox().exec("true", timeout=10_000)
