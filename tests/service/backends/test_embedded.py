"""Starting, stopping, being killed, and the store."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx2
import pytest

from benchmarks import serving
from benchmarks.serving import BRIEFLY_AUDITED, BUBBLET, descendants, free_port, survivors, until
from bubblet import Client
from bubblet.model.errors import InputError
from bubblet.service.backends.embedded.store import Store
from tests.conftest import need
from tests.service.forked import start_service
from tests.service.programs import SLEEP, SUM, Api

SAMPLES = Path(__file__).parent.parent / "samples"
LEAVES_A_CHILD = f"import os, time\nif not os.fork(): os.setsid(); time.sleep(60)\ntime.sleep(0.02)\n{SUM}"


def test_the_whole_audit_comes_before_the_first_request_and_holds_with_no_native_code(tmp_path, monkeypatch):
    monkeypatch.setenv("BUBBLET_NATIVE", "0")  # every other whole audit has it
    with serving.start_service("--data", tmp_path, launcher=BUBBLET) as service, Api(service.url) as api:
        assert [item["status"] for item in api.get("/v1/audit").json()["items"]] == ["held"] * 10


def test_a_host_that_fails_its_audit_does_not_serve(tmp_path):
    with start_service("--data", tmp_path, env=os.environ | {"BREACH_IF_EXISTS": "/"}) as service:
        assert service.process.wait(120) == 3
        assert "read-credentials (breached)" in service.log
        assert not service.events("listening")


def test_files_that_a_submission_could_read_are_refused(runner):
    from bubblet.service.backends.host import Host

    with pytest.raises(InputError, match="submissions can see"):
        Host(runner, dict).require_hidden([Path(sysconfig.get_path("stdlib")) / "tokens"])


def test_twenty_kills_under_load_lose_no_accepted_run_and_leave_no_process(tmp_path):
    port, accepted, stop, dice = free_port(), {}, threading.Event(), random.Random(5)

    def load(api):
        while not stop.wait(0.02):
            number = dice.randrange(10**9)
            request = {"source": LEAVES_A_CHILD, "inputs": [f"{number} 1"] * 2}
            with suppress(httpx2.TransportError):
                if (answer := api.post("/v1/runs?wait=false", json=request)).status_code != 429:
                    accepted[answer.json()["id"]] = f"{number + 1}\n"

    resumed = 0
    with Api(f"http://127.0.0.1:{port}") as api, ThreadPoolExecutor() as threads:
        loading = threads.submit(load, api)
        try:
            for _ in range(20):
                with start_service("--data", tmp_path, "--slots", 2, "--queue", 8, port=port) as service:
                    service.expect("listening")
                    goal = len(accepted) + dice.randrange(3, 10)
                    until(lambda goal=goal: len(accepted) >= goal or loading.done(), "load")
                    api.await_processes(True)
                    processes = descendants(service.process.pid)
                    service.kill()
                    until(lambda left=processes: not survivors(left), "every process to die", seconds=10)
                    resumed += len(service.events("resumed"))
        finally:
            stop.set()
        loading.result()
        with start_service("--data", tmp_path, port=port) as service:
            service.expect("listening")
            outputs = {id: [case["stdout"] for case in api.result(id)["cases"]] for id in accepted}

    assert outputs == {id: [answer] * 2 for id, answer in accepted.items()}
    assert resumed >= 10, "the kills should have interrupted runs"


def test_sigterm_finishes_what_it_can_and_keeps_the_rest(tmp_path):
    gate = "import time; time.sleep(1); print('finished')"
    with start_service("--data", tmp_path, "--drain", 60, "--slots", 2) as service, Api(service.url) as api:
        brief, long = api.start(gate), api.start(SLEEP)

        service.process.terminate()
        service.expect("draining")

        assert [api.run().status_code, api.get("/healthz").status_code] == [503, 503]
        assert api.post("/run_code", json={"code": "", "language": "python"}).status_code == 504
        assert api.result(brief)["cases"][0]["stdout"] == "finished\n"
        with ThreadPoolExecutor() as threads:
            waiting = threads.submit(api.result, long)
            assert api.get(f"/v1/runs/{long}?wait=true&timeout=0.3").json()["status"] == "running"
            service.process.terminate()
            assert waiting.result()["code"] == "unavailable"
        assert service.process.wait(30) == 0
    with Store(tmp_path) as store:
        assert [run.id for run, _ in store.unfinished()] == [long]


def test_the_client_rides_out_a_restart_with_one_run(tmp_path):
    with start_service("--data", tmp_path, port=(port := free_port())) as first, Client(first.url) as client:
        future = client.submit(f"import time; time.sleep(0.5); {SUM}", ["1 2"])
        with Api(first.url) as api:
            until(lambda: api.get("/v1/runs").json()["runs"], "the run")
        first.kill()
        with start_service("--data", tmp_path, port=port) as second, Api(second.url) as api:
            assert future.result().cases[0].stdout == b"3\n"
            assert len(api.get("/v1/runs").json()["runs"]) == 1


def test_a_store_of_format_1_is_taken_up_and_old_runs_expire(tmp_path):
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        database.executescript((SAMPLES / "store-1.sql").read_text())
    with Store(tmp_path) as store:
        ended, waiting = (run for _, run in store.page("_", 0, 10))
        assert json.loads(store.get("_", ended.id).ending.report)["cases"][0]["stdout"] == "3\n"

    with start_service("--data", tmp_path, "--retention", "2s") as service, Api(service.url) as api:
        assert api.result(waiting.id)["cases"][0]["stdout"] == "7\n"
        until(lambda: not api.get("/v1/runs").json()["runs"], "both to expire")


def test_a_store_is_refused_if_it_is_in_use_or_newer(tmp_path):
    with Store(tmp_path), pytest.raises(InputError, match="another service"):
        Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / "runs.sqlite")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match="format 2"):
        Store(tmp_path)


def test_a_full_disk_is_a_clear_refusal_and_loses_no_result(tmp_path):
    need(shutil.which("unshare") and not subprocess.run(["unshare", "-m", "true"]).returncode, "to mount")
    small_disk = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs -o size=24m tmpfs "$0" && exec "$@"', tmp_path)
    with (
        serving.start_service("--data", tmp_path, launcher=(*small_disk, *BRIEFLY_AUDITED)) as service,
        Api(service.url) as api,
    ):
        ballast = Path(f"/proc/{service.process.pid}/root{tmp_path}/ballast")
        id = api.start("import time; time.sleep(1); print('x' * 1_000_000)")
        with suppress(OSError):
            ballast.write_bytes(bytes(24 << 20))

        refusal = api.run()

        assert (refusal.status_code, refusal.json()["code"]) == (507, "disk_full")
        assert len(api.result(id)["cases"][0]["stdout"]) == 1_000_001
        service.expect("unsaved")
        ballast.unlink()
        assert api.run(inputs=["1 2"]).status_code == 200
        service.process.terminate()
        assert service.process.wait(20) == 0, "the draining should end once the result is stored"
