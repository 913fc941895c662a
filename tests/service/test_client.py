"""The Python client, against a runner's own answers."""

import json
import shutil
import subprocess
import sys
import uuid
from concurrent.futures import wait
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.serving import free_port, until
from bubblet import AuthenticationError, Client, NotFoundError, Program, UnavailableError
from bubblet.client.errors import error_of
from bubblet.grading import submit_tests
from bubblet.model import Input, Limits
from bubblet.model.errors import HostError, InputError, LanguageError, SandboxError
from bubblet.model.submission import Submission
from bubblet.service.api.ceilings import Ceilings
from bubblet.service.api.schema import read_submission
from bubblet.service.backends.backend import Ending
from tests.conftest import need
from tests.service.programs import C_SUM, SLEEP, SUM


@pytest.fixture
def client(local):
    with Client(local.url, local.token) as connected:
        yield connected


def without_usage(report):
    return [replace(case, cpu_seconds=0, wall_seconds=0, memory_bytes=0) for case in report.cases]


def test_it_gives_the_report_that_a_runner_gives(api, runner):
    source = """import os, sys
data = sys.stdin.buffer.read()
open("out", "wb").write(data + open("shared", "rb").read())
sys.stdout.buffer.write(data + repr((sys.argv[1:], os.path.exists("d/own"))).encode())
sys.exit(data == b"stop")"""
    inputs = [b"\xff\r\n", Input("é", ["a b"], {"d/own": b"\0"}), "stop", "never"]
    options = {
        "files": {"shared": b"\xfe"},
        "collect": ["out", "missing"],
        "limits": Limits(cpu_seconds=2),
        "stop_when": lambda _, case: case.exit_code == 1,
    }

    with Client(api.url, api.token) as client:
        remote = client.run(source, inputs, **options)

    assert without_usage(remote) == without_usage(runner.run(source, inputs, **options))
    assert [case.outcome for case in remote.cases] == ["ok", "ok", "runtime_error", "skipped"]


def test_it_compiles_and_tests_as_grading_needs(client, runner):
    need(shutil.which("gcc"), "gcc")
    program = client.compile(C_SUM, language=client.language_of("SUM.C"))

    assert client.run(program, ["1 2"]).cases[0].stdout == b"3\n"
    assert isinstance(program, Program)
    with pytest.raises(InputError, match="compiled by a Client"):
        runner.run(program)
    with pytest.raises(InputError, match="compiled by a Runner"):
        client.run(runner.compile(SUM))
    assert b"error" in client.compile("int main(", language="c").compile.stderr
    assert submit_tests(client, "f = abs", "assert f(-1) == 1", entry_points=["f"]).result().ok
    assert (client.slots, client.languages()["python"]) == (2, None)


@pytest.mark.needs("namespaces")
def test_loopback_and_the_way_that_tests_were_run_cross_the_wire(api, runner):
    source = (
        "import socket as s; s.create_connection((server := s.create_server(('127.0.0.1', 0))).getsockname())"
    )
    solution, tests = "def grow(items): items.append(1)", "items = []; grow(items); assert items == [1]"

    with Client(api.url, api.token) as client:
        assert [client.run(source, loopback=on).ok for on in (True, False)] == [True, False]
        remote, local = (submit_tests(each, solution, tests).result() for each in (client, runner))

    assert (remote.cases[0].verdict, remote.cases[0].tests) == ("accepted", local.cases[0].tests)
    assert api.run(solution, tests={"source": tests}).json()["cases"][0]["tests"] == "separate"


def test_cancelling_a_future_cancels_the_run(client, local):
    future = client.submit(SLEEP)
    local.await_processes(True)

    assert future.cancel()

    assert wait([future], timeout=10).done
    until(lambda: local.get("/v1/runs").json()["runs"][0]["status"] == "cancelled", "the cancellation", 10)


def test_leaving_the_block_waits_unless_by_an_exception(local):
    with Client(local.url, local.token) as client:
        awaited = client.submit(f"import time; time.sleep(0.2); {SUM}", ["1 2"])
    with pytest.raises(KeyboardInterrupt), Client(local.url, local.token) as client:
        abandoned = client.submit(SLEEP)
        raise KeyboardInterrupt

    assert awaited.result(0).cases[0].stdout == b"3\n"
    assert abandoned.cancelled()


def test_errors_are_a_runners_errors(client, local):
    with pytest.raises(LanguageError, match="cobol"):
        client.run(SUM, language="cobol")
    with pytest.raises(InputError, match="ceiling"):
        client.run(SUM, limits=Limits(cpu_seconds=1000))
    with pytest.raises(InputError, match="must be a list"):
        client.run(SUM, "1 2")
    with pytest.raises(InputError, match="text or bytes"):
        client.run(SUM, [12])
    with pytest.raises(InputError, match="has its files already"):
        client.run(client.compile(SUM), files={"more": ""})
    with pytest.raises(AuthenticationError, match="unknown or was revoked"):
        Client(local.url, "wrong")
    with pytest.raises(InputError, match="must look like"):
        Client("127.0.0.1:1")
    with pytest.raises(UnavailableError, match="not available") as absent:
        Client(f"http://user:secret@127.0.0.1:{free_port()}")
    assert "secret" not in str(absent.value)


def test_its_own_errors_are_kinds_of_the_released_ones(client):
    with pytest.raises(NotFoundError):
        client._transport.ask("GET", f"/v1/runs/{uuid.uuid4()}")
    assert issubclass(AuthenticationError, InputError)
    assert issubclass(NotFoundError, SandboxError) and issubclass(UnavailableError, SandboxError)


@pytest.mark.parametrize("kind", [InputError, LanguageError, HostError, SandboxError])
def test_each_of_a_runners_errors_arrives_as_itself(kind):
    ending = Ending.failure(kind("the cause"))

    raised = error_of(ending.code, ending.error)

    assert (type(raised), str(raised)) == (kind, "the cause")


def test_it_needs_neither_linux_nor_the_server_extra(local):
    missing = ["fcntl", "resource", "ctypes", "pyseccomp", "fastapi", "pydantic", "nats", "bubblet.runner"]
    script = f"""import sys
sys.modules.update(dict.fromkeys({missing}))
from bubblet import Client
with Client({local.url.replace("//", f"//me:{local.token}@")!r}) as client:
    print(client.run("print(6 * 7)").cases[0].stdout)"""

    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)

    assert ran.stdout == "b'42\\n'\n", ran.stderr


contents = st.text() | st.binary()
words = st.text(st.characters(codec="utf-8", exclude_characters="\0/."), min_size=1, max_size=20)
files = st.dictionaries(words, contents, max_size=2)


@given(contents, st.lists(contents | st.builds(Input, contents, st.lists(words, max_size=2), files)), files)
def test_a_submission_crosses_the_wire_and_the_store_unchanged(source, inputs, files):
    sent = Submission.parse(source, inputs, files=files, limits=Limits(wall_seconds=1))

    received = read_submission(sent.encode(), Ceilings({}))

    assert Submission.from_json(json.loads(received.encode())) == received == sent
