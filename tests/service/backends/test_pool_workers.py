"""A worker's life, on loopback. The routes themselves are tested on a pool in `tests/service`."""

import asyncio
import os
import shutil
from contextlib import ExitStack

import pytest
from nats.aio.msg import Msg

from benchmarks.serving import free_port, start_broker, until
from bubblet.model.errors import InputError, SandboxError
from bubblet.service.backends.backend import Ending
from bubblet.service.backends.nats import heartbeats
from bubblet.service.backends.nats.broker import JOBS, Broker, header_of
from bubblet.service.backends.nats.connection import Address, connect
from bubblet.service.backends.nats.intake import Intake
from bubblet.service.backends.nats.worker import MOST_DELIVERIES
from tests.conftest import need
from tests.service.backends.pool import SECRET, Pool
from tests.service.programs import C_SUM, SLEEP, SUM


@pytest.fixture
def pool(tmp_path):
    with ExitStack() as stack:
        yield Pool(stack, tmp_path)


@pytest.mark.needs("single-process")
def test_a_worker_takes_only_its_languages_and_only_for_free_slots(pool):
    need(shutil.which("gcc"), "gcc")
    assert "no worker" in pool.api.run().json()["error"]
    pool.join("narrow", "--profile", "single-process", "--drain", 1)

    refusal = pool.api.run(C_SUM, language="c")

    assert refusal.status_code == 422
    assert "no worker in the pool has the language 'c'" in refusal.json()["error"]
    first, second = pool.api.start(SLEEP, limits={"cpu_seconds": 30}), pool.api.start(SUM, inputs=["1 2"])
    until(lambda: pool.api.status_of(first) == "running", "the first run")
    assert pool.api.status_of(second) == "queued"
    pool.join("wide")
    assert pool.api.result(second)["profile"] != "single-process"
    pool.api.post(f"/v1/runs/{first}/cancel")
    reports = [pool.api.run(C_SUM, language="c", inputs=["1 2"]).json() for _ in range(3)]
    assert [report["cases"][0]["stdout"] for report in reports] == ["3\n"] * 3
    assert 'bubblet_host_slots{host="narrow",profile="single-process"} 1.0' in pool.api.get("/metrics").text


def test_a_lease_is_extended_while_sigterm_drains(pool):
    worker = pool.join("draining")
    id = pool.api.start("import time; time.sleep(12); print('once')")
    until(lambda: pool.api.status_of(id) == "running", "the run")
    other = pool.join("other")

    worker.process.terminate()

    assert pool.api.result(id)["cases"][0]["stdout"] == "once\n"
    assert worker.process.wait(20) == 0
    assert pool.api.run("").status_code == 200
    assert [len(worker.events("run")), len(other.events("run"))] == [1, 1]
    assert pool.names() == ["other"]


def test_a_worker_hides_its_credentials_and_leaves_when_an_audit_fails(pool, tmp_path):
    environment = os.environ | {"BREACH_IF_EXISTS": str(tmp_path / "breach"), "COPY": SECRET}
    worker = pool.join("audited", "--audit-every", "1s", env=environment)
    look = """import glob, os
print(os.environ, [open(path, "rb").read() for path in glob.glob("/proc/[0-9]*/cmdline")], "looked")"""

    (case,) = pool.api.run(look).json()["cases"]

    assert "looked" in case["stdout"]
    assert SECRET not in case["stdout"] + worker.log + pool.api.get("/v1/policy").text
    (tmp_path / "breach").touch()
    assert worker.process.wait(60) == 3
    assert "failed its audit" in worker.log
    until(lambda: not pool.names(), "its leaving", seconds=4)


def test_a_job_that_exhausts_its_deliveries_fails_without_a_verdict(pool):
    worker = pool.join("busy", "--drain", 1)
    blocker = pool.api.start(SLEEP, limits={"cpu_seconds": 30})
    until(lambda: pool.api.status_of(blocker) == "running", "the slot to be taken")
    id = pool.api.start(SUM, inputs=["1 2"], expected=["3"])

    async def take_and_drop(broker):
        intake, taken = Intake(broker, ["python"]), 0
        while taken < MOST_DELIVERIES:
            await intake.sweep()
            if job := await intake.pull():
                taken += 1
                await job.nak()

    pool.on_broker(take_and_drop)
    pool.api.post(f"/v1/runs/{blocker}/cancel")

    run = pool.api.result(id)
    assert (run["status"], run["code"], run.get("cases")) == ("failed", "internal_error", None)
    assert not worker.events("run")


def test_only_the_first_ending_counts_and_a_job_left_behind_it_is_swept_up(tmp_path):
    async def main(url):
        async with connect(Address.parse(url)) as client:
            broker = Broker(client)
            await broker.declare(10, 600)
            for ticket in ("ended", "waiting"):
                await broker.streams.publish(
                    "bubblet.jobs.python.a", await broker.pack({"ticket": ticket}, b"")
                )
            firsts = [await broker.conclude("ended", Ending(status)) for status in ("done", "cancelled")]
            for _ in range(100):
                await Intake(broker, ["python"]).sweep()
            state = (await broker.inspect(JOBS)).state
            _, ending = await broker.find_ending("ended")
            return firsts, header_of(ending)["status"], state.first_seq, state.messages

    with start_broker(tmp_path, port := free_port()):
        assert asyncio.run(main(f"nats://127.0.0.1:{port}")) == ([True, False], "done", 2, 1)


def test_a_job_that_the_broker_has_miscounted_is_still_taken(tmp_path):
    """NATS 2.9.10 does so now and then on a busy lane. Here, no pull that will not wait finds one."""

    async def main(url):
        async with connect(Address.parse(url)) as client:
            await (broker := Broker(client)).declare(10, 600)
            await broker.streams.publish("bubblet.jobs.python.a", await broker.pack({"ticket": "t"}, b""))
            request, intake = client.request, Intake(broker, ["python"])

            async def miscounting(subject, payload=b"", **options):
                return Msg(client) if b"no_wait" in payload else await request(subject, payload, **options)

            client.request = miscounting
            for _ in range(200):
                await intake.sweep()
                if job := await intake.pull():
                    return header_of(job.data)["ticket"]
            return None

    with start_broker(tmp_path, port := free_port()):
        assert asyncio.run(main(f"nats://127.0.0.1:{port}")) == "t"


def test_wrong_credentials_and_newer_formats_are_refused(pool):
    async def upgrade(broker):
        config = (await broker.inspect(JOBS)).config
        await broker.streams.update_stream(config, description="bubblet format 2")
        await broker.declare(10, 60)

    with pytest.raises(InputError, match="format '2'"):
        pool.on_broker(upgrade)
    pool.url = pool.url.replace(SECRET, "wrong")
    with pytest.raises(InputError, match="refused the credentials"):
        pool.on_broker(upgrade)
    assert header_of(b'{"version": 1, "ticket": "t"}\nbody')["ticket"] == "t"
    with pytest.raises(SandboxError, match="format 2"):
        header_of(b'{"version": 2}\n')


def test_an_address_gives_up_its_secret_and_needs_one_off_loopback(tmp_path):
    (tmp_path / "saved").write_bytes(b"\xef\xbb\xbf\r\nuser:p:w\r\n\r\n")
    expected = Address("nats://broker.example:1", {"user": "user", "password": "p:w"})

    assert Address.parse("nats://user:p%3Aw@broker.example:1") == expected
    assert Address.parse("NATS://broker.example:1", tmp_path / "saved") == expected
    for url in ("nats://broker.example", "127.0.0.1:4222", "http://localhost", "nats://localhost:x"):
        with pytest.raises(InputError):
            Address.parse(url)


def test_a_language_is_given_up_only_after_the_pool_has_been_heard_without_it(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(heartbeats, "monotonic", lambda: clock[0])
    known = heartbeats.Heartbeats()

    def hear(language, seconds=1):
        for _ in range(seconds):
            clock[0] += 1
            load = {"name": language, "languages": {language: None}}
            known.hear({"load": load, "instance": "", "tickets": [], "left": False})

    hear("java")
    clock[0] += 1000  # the front end is cut off
    hear("python", heartbeats.AWAY_SECONDS - 1)
    assert (known.offers("java"), known.has_lost("java"), len(known.hosts())) == (True, False, 1)
    hear("python", 3)
    assert (known.offers("java"), known.has_lost("java"), known.has_lost("python")) == (False, True, False)
