"""What a pool's broker holds over a long run of cancels, deletes and redeliveries.

python -m benchmarks.storage [--rounds N]
"""

import argparse
import re
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.serving import until
from bubblet.service.backends.nats import blobs
from bubblet.service.backends.nats.broker import BELL, ENDINGS, JOBS, RUNS
from tests.service.backends.pool import Pool
from tests.service.programs import ECHO, SLEEP

SMALL_MESSAGES = "max_payload: 64KB"  # so that a large body is cheap
LARGE = "x" * 100_000
SLOW_ECHO = f"import time; time.sleep(0.3); {ECHO}"
EMPTY = dict.fromkeys((JOBS, RUNS, ENDINGS, blobs.STREAM), (0, 0))
SAMPLES = 10


def held(pool):
    """The bytes and the consumers of each stream, less the lane's own consumer."""

    async def measure(broker):
        states = {name: (await broker.streams.stream_info(name)).state for name in EMPTY}
        return {name: (s.bytes, s.consumer_count * (name != JOBS)) for name, s in states.items()}

    return pool.on_broker(measure)


async def redeliver(broker):
    """End the lease of the running job, as the broker does when its worker is silent. False if none runs."""
    for lane in await broker.streams.consumers_info(JOBS):
        if lane.num_ack_pending:
            numbers = f"1.{lane.delivered.stream_seq}.{lane.delivered.consumer_seq}.0.0"
            await broker.client.request(f"$JS.ACK.{JOBS}.{lane.name}.{numbers}", b"-NAK")
            await broker.client.publish(f"{BELL}.python", b"python._")
            return True
    return False


def churn(pool):
    """One round: six runs with large bodies, which each end in another way, and are then deleted."""
    api = pool.api
    twice = api.start(SLOW_ECHO, inputs=[LARGE])
    until(lambda: pool.on_broker(redeliver) or api.status_of(twice) == "done", "a lease")
    done = api.run(ECHO, inputs=[LARGE]).json()["id"]
    if {api.result(id)["cases"][0]["stdout"] for id in (twice, done)} != {LARGE}:
        raise SystemExit("a run was answered wrongly")
    cancelled, deleted = (api.start(SLOW_ECHO, inputs=[LARGE]) for _ in range(2))
    queued = api.start(SLEEP, inputs=[LARGE])
    api.post(f"/v1/runs/{cancelled}/cancel").raise_for_status()
    judged = api.post("/submissions", json={"source_code": ECHO, "language_id": 71, "stdin": LARGE})
    for id in (queued, deleted, cancelled, done, twice, judged.json()["token"]):
        api.delete(f"/v1/runs/{id}").raise_for_status()


def disk_bytes(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # the broker has just removed it
            total += path.stat().st_size * path.is_file()
    return total


def resident_mib(daemon):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())[1]) >> 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=500)
    rounds = parser.parse_args().rounds
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pool = Pool(stack, folder, SMALL_MESSAGES)
        workers = [pool.join(name, "--drain", 1) for name in ("a", "b")]
        print("round  stored bytes  disk KiB  broker MiB  worker MiB  second results")
        for number in range(1, rounds + 1):
            churn(pool)
            if number % max(rounds // SAMPLES, 1) == 0 or number == rounds:
                with suppress(TimeoutError):  # a worker may still be giving a job up
                    until(lambda: held(pool) == EMPTY, seconds=15)
                stored = pool.on_broker(lambda broker: broker.streams.account_info()).storage
                seconds = sum(len(worker.events("duplicate")) for worker in workers)
                memory = f"{resident_mib(pool.broker):12}{max(map(resident_mib, workers)):12}"
                print(f"{number:5}{stored:14}{disk_bytes(folder) >> 10:10}{memory}{seconds:16}", flush=True)
        if stored or held(pool) != EMPTY:
            raise SystemExit(f"the broker still holds something: {held(pool)}")


if __name__ == "__main__":
    main()
