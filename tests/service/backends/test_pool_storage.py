"""What the broker is left holding, and what happens when it has no room or loses its disk."""

import asyncio
import itertools
import os
import shutil
import signal
from contextlib import ExitStack

import pytest

from benchmarks.serving import until
from benchmarks.storage import EMPTY, LARGE, SMALL_MESSAGES, churn, held
from bubblet.service.backends.backend import Ending
from bubblet.service.backends.nats import blobs
from bubblet.service.backends.nats.intake import Intake
from tests.service.backends.pool import Pool
from tests.service.programs import ECHO


@pytest.fixture
def deploy(tmp_path):
    with ExitStack() as stack:
        yield lambda settings=SMALL_MESSAGES: Pool(stack, tmp_path, settings)


def test_storage_is_flat_through_cancels_deletes_and_redeliveries(deploy):
    pool = deploy()
    workers = [pool.join(name, "--drain", 1) for name in ("a", "b")]

    def churn_until_a_run_has_ended_twice():
        churn(pool)
        return any(worker.events("duplicate") for worker in workers)

    until(churn_until_a_run_has_ended_twice)

    until(lambda: held(pool) == EMPTY, "an empty broker", seconds=10)
    assert pool.on_broker(lambda broker: broker.streams.account_info()).storage == 0


def test_only_the_first_result_takes_up_room_even_after_a_broken_upload(deploy):
    async def race(broker):
        await broker.streams.publish(f"$O.{blobs.BUCKET}.C.t.result.broken", LARGE[:30_000].encode())
        endings = [Ending("done", letter * 100_000) for letter in (b"a", b"b", b"c")]
        firsts = await asyncio.gather(*(broker.conclude("t", ending) for ending in endings))
        uploaded = (await broker.streams.stream_info(blobs.STREAM)).state.last_seq
        assert not await broker.conclude("t", endings[0])
        assert (await broker.streams.stream_info(blobs.STREAM)).state.last_seq == uploaded
        kept = await broker.read_ending((await broker.find_ending("t"))[1])
        assert [kept] == list(itertools.compress(endings, firsts))

    pool = deploy()
    pool.on_broker(race)

    assert 100_000 < held(pool)[blobs.STREAM][0] < 110_000


def test_a_worker_that_missed_a_deletion_stores_nothing(deploy):
    pool = deploy()
    worker = pool.join("stalled")
    id = pool.api.start(f"import time; time.sleep(1); {ECHO}", inputs=[LARGE])
    until(lambda: pool.api.status_of(id) == "running", "the run")

    async def forget_quietly(broker):
        for stream in EMPTY:
            await broker.streams.purge_stream(stream)

    pool.on_broker(forget_quietly)

    worker.expect("duplicate")
    assert held(pool) == EMPTY


def test_the_librarys_object_store_reads_our_bodies_and_we_read_its(deploy):
    async def exchange(broker):
        store, body = await broker.streams.object_store(blobs.BUCKET), os.urandom(100_000)
        assert (await store.get(await broker.blobs.put("t.body", body, 30_000))).data == body
        await store.put("theirs", body)
        assert await broker.blobs.get("theirs") == body
        await broker.blobs.drop("theirs")
        await broker.blobs.drop_all("t")

    pool = deploy("")
    pool.on_broker(exchange)

    assert held(pool)[blobs.STREAM][0] == 0


def test_a_result_too_large_for_the_broker_fails_its_run_with_the_cause(deploy):
    pool = deploy("jetstream { max_file_store: 3MB }")
    pool.join("only")

    answer = pool.api.post("/v1/runs?timeout=30", json={"source": "print('x' * 5_000_000)"})

    assert (answer.status_code, answer.json()["status"]) == (507, "failed")
    assert answer.json()["code"] == "result_too_large"
    assert "4.8 MiB" in answer.json()["error"] and "insufficient resources" in answer.json()["error"]
    assert pool.api.run(ECHO, inputs=["x" * 5_000_000]).json()["code"] == "disk_full"
    assert held(pool)[blobs.STREAM] == (0, 0)
    assert pool.api.run(ECHO, inputs=["x" * 600_000]).json()["status"] == "done"


def test_a_stored_job_that_is_no_longer_valid_fails(deploy):
    pool = deploy()
    worker = pool.join("only")
    worker.process.send_signal(signal.SIGSTOP)
    id = pool.api.start(ECHO, collect=["down"])

    async def spoil(broker):
        intake = Intake(broker, ["python"])
        await intake.sweep()
        job = await intake.pull()
        await job.ack_sync()
        await broker.streams.publish(job.subject, job.data.replace(b"down", b"../up"))

    try:
        pool.on_broker(spoil)
    finally:
        worker.process.send_signal(signal.SIGCONT)

    assert pool.api.result(id)["code"] == "invalid_request"


def test_the_pool_comes_back_by_itself_after_the_broker_loses_its_disk(deploy, tmp_path):
    pool = deploy()
    pool.join("survivor")
    lost = pool.api.run(ECHO).json()["id"]

    pool.broker.kill()
    shutil.rmtree(tmp_path / "jetstream")
    pool.start_broker()

    until(lambda: len(pool.on_broker(lambda broker: broker.streams.streams_info())) >= 4, "the streams", 20)
    until(pool.names, "the worker", 20)
    assert pool.api.run(ECHO, inputs=[LARGE]).json()["cases"][0]["stdout"] == LARGE
    assert pool.api.get(f"/v1/runs/{lost}").status_code == 404
