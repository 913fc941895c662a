"""A pool across network namespaces, while its parts fail."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx2
import pytest

from benchmarks.serving import BRIEFLY_AUDITED, start_broker, start_service, start_worker, until
from bubblet.service.backends.nats.intake import LEASE_SECONDS
from bubblet.service.tokens import add_token
from tests.conftest import need
from tests.network import HUB, can_make_networks, in_own_network
from tests.service.programs import Api

# The second line differs each time that it runs, so a result that was replaced would show.
PROGRAM = "import os; print(int(input()) * 3); print(os.urandom(8).hex())"
# More than one worker has slots for, so the worker that is cut off after 400 runs is sure to be at one.
SLOW = range(370, 373)


class Pool:
    """A broker on the hub, and a machine each for two front ends and three workers."""

    def __init__(self, network, folder):
        self._keep, self._folder = network.stack.enter_context, folder
        (folder / "credentials").write_text("pool:pass:word\r\n")
        url, token = f"nats://{HUB}:4222", add_token(folder / "tokens", "trainer")
        signed = ("--pool-credentials", folder / "credentials", "--drain", 1)
        self.machines = [network.machine() for _ in range(5)]
        launchers = [(*machine.prefix, *BRIEFLY_AUDITED) for machine in self.machines]
        self.workers = [
            self._keep(start_worker(url, *signed, "--slots", 2, launcher=each)) for each in launchers[:3]
        ]
        self.start_broker()
        options = ("--pool", url, *signed, "--tokens", folder / "tokens")
        self.services = [
            self._keep(start_service("--host", machine.address, *options, launcher=launcher))
            for machine, launcher in zip(self.machines[3:], launchers[3:], strict=True)
        ]
        self.fronts = [self._keep(Api(service.url, token)) for service in self.services]
        until(lambda: all(len(front.hosts()) == 3 for front in self.fronts), "three workers")

    def start_broker(self):
        self.broker = self._keep(
            start_broker(self._folder, 4222, "--user", "pool", "--pass", "pass:word", host=HUB)
        )

    def run(self, number):
        """Retry at alternate front ends, as a client behind a load balancer would."""
        source = PROGRAM + "; import time; time.sleep(3)" * (number in SLOW)
        request = {
            "json": {"source": source, "inputs": [str(number)]},
            "headers": {"Idempotency-Key": str(number)},
        }
        deadline = time.monotonic() + 200
        for attempt in count(number):
            with suppress(httpx2.TransportError):
                answer = self.fronts[attempt % 2].post("/v1/runs?timeout=5", **request)
                if answer.status_code not in (202, 503):
                    return answer.json()
            assert time.monotonic() < deadline, f"run {number} never ended"
            time.sleep(0.1)
        return None

    def listed(self, after=0):
        page = self.fronts[0].get("/v1/runs", params={"limit": 1000, "after": after}).json()
        return page["runs"] + (self.listed(page["next"]) if page["next"] else [])


@pytest.mark.timeout(900)
def test_two_thousand_runs_get_one_right_result_each_through_a_kill_a_partition_and_a_restart(tmp_path):
    need(can_make_networks(), "root, to make network namespaces")

    def scenario(network):
        pool = Pool(network, tmp_path)
        killed, cut_off, _ = pool.workers
        threads = ThreadPoolExecutor(32)
        network.stack.callback(threads.shutdown, cancel_futures=True)
        futures = [threads.submit(pool.run, number) for number in range(1700)]
        done = []
        for future in futures:
            future.add_done_callback(done.append)

        def after(finished):
            until(lambda: len(done) >= finished, f"{finished} runs", 400)

        after(200)
        killed.kill()
        after(400)
        pool.machines[1].unplug()
        lease_over = time.monotonic() + LEASE_SECONDS + 2
        after(800)
        pool.broker.kill()
        pool.start_broker()
        after(1700)
        time.sleep(max(0, lease_over - time.monotonic()))
        before_return = len(cut_off.events("run"))
        pool.machines[1].plug_in()
        until(lambda: len(pool.fronts[0].hosts()) == 2, "the worker's return")
        futures += [threads.submit(pool.run, number) for number in range(1700, 2000)]
        runs = [future.result() for future in futures]

        assert [run["cases"][0]["stdout"].split()[0] for run in runs] == [str(3 * n) for n in range(2000)]
        assert sorted(run["id"] for run in pool.listed()) == sorted(run["id"] for run in runs)
        assert len(cut_off.events("run")) > before_return
        until(lambda: pool.fronts[1].get("/v1/status").json()["queued"] == 0, "an empty queue")
        executed = [event["id"] for worker in pool.workers for event in worker.events("run")]
        repeated = [run for run in runs if executed.count(run["id"]) > 1]
        assert repeated, "the faults should have made some run happen twice"
        for run in repeated + runs[::40]:
            assert [front.get(f"/v1/runs/{run['id']}").json() for front in pool.fronts] == [run, run]

    in_own_network(scenario)
