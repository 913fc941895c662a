"""A sandbox in a pool, while the pool's parts come and go."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks.serving import until
from bubblet import Client, NotFoundError
from tests.service.backends.pool import Pool
from tests.service.programs import SLEEP


def test_any_front_end_reaches_it_until_its_worker_is_lost(tmp_path):
    with ExitStack() as stack:
        pool, threads = Pool(stack, tmp_path), stack.enter_context(ThreadPoolExecutor())
        workers = {name: pool.join(name, "--drain", 1) for name in ("a", "b")}
        second = pool.add_front_end("--sandboxes", 2)
        client = stack.enter_context(Client(pool.api.url))
        boxes = {
            second.get(f"/v1/sandboxes/{box.id}").json()["host"]: box
            for box in (client.sandbox(), client.sandbox())
        }
        doomed, survivor = boxes["a"], boxes["b"]

        survivor.run_code("x = 41")
        assert (
            second.post(f"/v1/sandboxes/{survivor.id}/run_code", json={"code": "x"}).json()["value"] == "41"
        )
        assert second.post("/v1/sandboxes").json()["code"] == "too_many_sandboxes"
        survivor.write_file("large", content := os.urandom(1 << 20))
        assert survivor.read_file("large") == content
        assert pool.on_broker(lambda broker: broker.streams.account_info()).storage == 0

        once = threads.submit(survivor.run_code, "import time; time.sleep(1); x += 1; x")
        running = threads.submit(doomed.run_code, SLEEP, timeout=60)
        until(lambda: all(host["processes"] for host in second.hosts()), "both calls")
        pool.broker.kill()
        workers["a"].kill()
        pool.start_broker()

        assert (once.result(60).value, survivor.run_code("x").value) == ("42", "42")
        with pytest.raises(NotFoundError, match="the sandbox is lost: its worker, a, has stopped"):
            running.result(60)
        until(lambda: second.post(f"/v1/sandboxes/{doomed.id}/kill").status_code == 410, "the other to agree")
        assert [each["host"] for each in second.get("/v1/sandboxes").json()["sandboxes"]] == ["b"]
        workers["b"].process.terminate()
        assert workers["b"].process.wait(30) == 0
        with pytest.raises(NotFoundError, match="its worker, b,"):
            survivor.run_code("x")
        assert "Traceback" not in workers["b"].log
