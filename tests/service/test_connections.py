"""Connections that stall, against the real server with its patience cut to a second."""

import socket
import sys
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import pytest

from benchmarks.serving import BRIEFLY_AUDITED, start_service, until
from bubblet.service.connections import PATIENCE_SECONDS
from tests.service.programs import Api

MOST = 20
IMPATIENT = f"""import runpy
from bubblet.service.connections import Connections
Connections.__init__.__defaults__ = (1,)
runpy.run_path({BRIEFLY_AUDITED[1]!r}, run_name="__main__")"""
HEAD = b"POST /v1/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1000\r\n\r\n"
PING = b"GET /v1/ping HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    options = ("--data", tmp_path_factory.mktemp("data"), "--max-connections", MOST, "--drain", 1)
    with (
        start_service(*options, launcher=(sys.executable, "-c", IMPATIENT)) as service,
        Api(service.url) as api,
    ):
        yield api
        assert "Traceback" not in service.log


def dial(api, sent=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(api.url).port), timeout=20)
    connection.sendall(sent)
    return connection


def read_to_the_end(connection):
    received = b""
    with suppress(ConnectionResetError):
        while piece := connection.recv(1 << 20):
            received += piece
    return received


def test_whatever_stalls_is_closed(api):
    stalls = [b"", HEAD[:20], HEAD, HEAD + b'{"source"', PING, PING + HEAD[:20], PING + HEAD]
    with ExitStack() as stack:
        connections = [stack.enter_context(dial(api, sent)) for sent in stalls]

        assert [read_to_the_end(each).count(b"pong") for each in connections] == [0] * 4 + [1] * 3
    assert PATIENCE_SECONDS * 1.1 < 60


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\nX: ", HEAD])
def test_a_trickle_is_a_stall(api, start):
    with dial(api, start) as connection, pytest.raises(ConnectionError):
        for _ in range(200):
            connection.sendall(b" ")
            time.sleep(0.1)


def test_an_answer_that_nobody_reads_is_dropped(api):
    id = api.run("print('x' * 30_000_000)", limits={"output_bytes": 32 << 20}).json()["id"]

    with dial(api, PING.replace(b"ping", f"runs/{id}".encode())) as connection:
        connection.recv(1)
        time.sleep(3)
        assert len(read_to_the_end(connection)) < 30_000_000


def test_waiting_for_a_run_is_no_stall(api):
    assert api.run("import time; time.sleep(2.5); print(1)").json()["cases"][0]["stdout"] == "1\n"


def test_idle_connections_make_room_and_busy_ones_are_capped(api):
    waiting = PING.replace(b"ping", f"runs/{(id := api.start())}?wait=true".encode())
    with ExitStack() as stack:
        for _ in range(2 * MOST):
            stack.enter_context(dial(api))
        with Api(api.url) as newcomer:  # the connection that `api` keeps is among those that make room
            assert newcomer.get("/healthz").status_code == 200
        for _ in range(MOST):
            stack.enter_context(dial(api, PING + waiting)).recv(1000)

        with dial(api) as one_more:
            assert read_to_the_end(one_more).startswith(b"HTTP/1.1 503")
    with Api(api.url) as fresh:
        until(lambda: fresh.delete(f"/v1/runs/{id}").status_code == 204, "room")


def test_endless_headers_are_refused(api):
    with dial(api, b"GET / HTTP/1.1\r\nX: ") as connection, pytest.raises(ConnectionError):
        for _ in range(1000):
            connection.sendall(b"x" * 100_000)
