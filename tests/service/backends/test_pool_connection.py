"""Which brokers are trusted with credentials and submissions, tried on real ones."""

import asyncio
import shutil
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import nats
import pytest

from benchmarks.serving import free_port, start_broker, start_service
from bubblet.model import Submission
from bubblet.model.errors import InputError
from bubblet.service.backends.backend import Run
from bubblet.service.backends.nats.connection import Address, _admits_strangers, connect
from bubblet.service.backends.nats.front_end import FrontEnd
from bubblet.service.backends.refusals import Refusal
from tests.conftest import need
from tests.network import HUB, can_make_networks, in_own_network

SECRET = "canary-of-the-broker"
SIGNED = ("--user", "pool", "--pass", SECRET)


def sign_in(url):
    async def main():
        async with asyncio.timeout(20), connect(Address.parse(url)) as client:
            await client.flush()

    asyncio.run(main())


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """An authority of the tests' own, and its certificates for `localhost` and for `elsewhere`."""
    need(shutil.which("openssl"), "openssl")
    folder = tmp_path_factory.mktemp("certificates")

    def make(name, extensions):
        command = f"""openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2
            -subj /CN={name} -keyout {name}.key -out {name}.pem {extensions}"""
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    make("authority", "-addext keyUsage=keyCertSign")
    for name in ("localhost", "elsewhere"):
        leaf = f"-addext subjectAltName=DNS:{name} -addext basicConstraints=CA:FALSE"
        make(name, f"-CA authority.pem -CAkey authority.key {leaf}")
    return folder


@pytest.fixture
def tls(certificates, monkeypatch):
    """The broker's options for serving the certificate of that name, whose authority is trusted."""
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "authority.pem"))
    return lambda name: (
        *("--tls", "--tlscert", certificates / f"{name}.pem", "--tlskey", certificates / f"{name}.key"),
    )


def test_tls_needs_the_right_name_from_a_known_authority(tmp_path, tls, monkeypatch):
    url = f"tls://pool:{SECRET}@localhost:{(port := free_port())}"
    with start_broker(tmp_path, port, *SIGNED, *tls("elsewhere")):  # noqa: SIM117
        with pytest.raises(InputError, match=r"cannot be trusted \(Hostname mismatch"):
            sign_in(url)
    with start_broker(tmp_path, port, *SIGNED, *tls("localhost")):
        sign_in(url)
        monkeypatch.delenv("SSL_CERT_FILE")
        with pytest.raises(InputError, match=r"cannot be trusted.*SSL_CERT_FILE"):
            sign_in(url)


def test_a_broker_without_tls_is_sent_nothing(tmp_path):
    """A relay repeats the real broker's greeting, and keeps whatever comes back."""

    def overhear(relay, port):
        with relay.accept()[0] as caller, socket.create_connection(("127.0.0.1", port)) as broker:
            caller.sendall(broker.makefile("rb").readline())
            caller.settimeout(20)
            return caller.recv(4096)

    with (
        start_broker(tmp_path, port := free_port(), *SIGNED),
        socket.create_server(("127.0.0.1", 0)) as relay,
        ThreadPoolExecutor() as threads,
    ):
        overheard = threads.submit(overhear, relay, port)
        with pytest.raises(InputError, match="offers no TLS"):
            sign_in(f"tls://pool:{SECRET}@127.0.0.1:{relay.getsockname()[1]}")
        assert overheard.result() == b""


def test_a_broker_that_comes_back_without_tls_stops_the_service(tmp_path, tls):
    url = f"tls://pool:{SECRET}@localhost:{(port := free_port())}"
    with (
        start_broker(tmp_path, port, *SIGNED, *tls("localhost")) as first,
        start_service("--pool", url) as service,
    ):
        service.expect("listening")
        first.kill()
        with start_broker(tmp_path, port, *SIGNED, "-DV") as second:
            assert service.process.wait(60) == 2
            assert "CONNECT" not in second.log
        assert "offers no TLS" in service.log
        assert SECRET not in service.log and "Traceback" not in service.log


def test_a_broker_that_hangs_up_on_a_stranger_has_not_let_it_in():
    answers = [b"", b"-ERR 'Authorization Violation'\r\n"]

    async def answer(reader, writer):
        writer.write(b'INFO {"auth_required": true}\r\n')
        await reader.readuntil(b"PING\r\n")
        writer.write(answers.pop(0))
        writer.close()

    async def main():
        async with asyncio.timeout(60), await asyncio.start_server(answer, "127.0.0.1", 0) as server:
            return await _admits_strangers(f"nats://127.0.0.1:{server.sockets[0].getsockname()[1]}")

    assert (asyncio.run(main()), answers) == (False, [])


@pytest.mark.timeout(60)
def test_a_wait_ends_when_the_connection_has_closed_for_good(tmp_path):
    """Every try then fails at once, so a wait that went on would never let another task run."""

    async def main(url):
        client = await nats.connect(url)
        async with FrontEnd(client, queue_size=1, retention_seconds=60) as front:
            run = Run(owner="_", id="id", language="python", digest="", created_at=0)
            waiting = asyncio.create_task(front.wait(await front.add(run, Submission.parse(""), b"{}")))
            await front.get("_", "id")  # by the time of its answer, the wait has subscribed
            await client.close()
            await waiting

    with start_broker(tmp_path, port := free_port()), pytest.raises(Refusal, match="cannot be reached"):
        asyncio.run(main(f"nats://127.0.0.1:{port}"))


def test_off_loopback_a_broker_must_turn_a_stranger_away(tmp_path):
    need(can_make_networks(), "root, to make network namespaces")
    users = f'{{user: pool, password: "{SECRET}"}}, {{user: guest, password: guest}}'
    (tmp_path / "guests.conf").write_text(f"authorization {{ users: [{users}] }}\nno_auth_user: guest\n")
    url = f"nats://pool:{SECRET}@{HUB}"

    def scenario(_):
        for options in ((), ("-c", tmp_path / "guests.conf")):
            with (
                start_broker(tmp_path, 4222, *options, host=HUB),
                pytest.raises(InputError, match="anyone in"),
            ):
                sign_in(url)
        with (
            start_broker(tmp_path, 4222, *SIGNED, host=HUB) as locked,
            start_service("--pool", url) as service,
        ):
            service.expect("listening")
            locked.kill()
            with start_broker(tmp_path, 4222, host=HUB):
                assert service.process.wait(60) == 2
            assert "lets anyone in" in service.log

    in_own_network(scenario)
