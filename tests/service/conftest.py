"""Services for the tests. `api` runs a test twice: on one host, and behind a pool."""

import shutil
from contextlib import ExitStack

import pytest

from benchmarks.serving import free_port, start_broker, until
from bubblet.service.tokens import add_token
from tests.conftest import need
from tests.service.forked import start_service, start_worker
from tests.service.programs import Api

QUEUE = 24
SANDBOXES = 3


class Deployment:
    def __init__(self, stack, folder, pooled):
        self.tokens_file = folder / "tokens.json"
        self._stack, self._callers = stack, 0
        add_token(self.tokens_file, "first")
        options = ["--tokens", self.tokens_file, "--queue", QUEUE, "--max-body", "32M", "--drain", 1]
        options += ["--sandboxes", SANDBOXES]
        if pooled:
            need(shutil.which("nats-server"), "nats-server")
            pool = f"nats://127.0.0.1:{(port := free_port())}"
            stack.enter_context(start_broker(folder, port))
            stack.enter_context(start_worker(pool, "--slots", 2, "--drain", 1)).expect("joined")
            options += ["--pool", pool]
        else:
            options += ["--data", folder / "data", "--slots", 2]
        self.service = stack.enter_context(start_service(*options))
        until(self.caller().hosts, "a host")

    def caller(self):
        """A client with a token, and so a queue and a list of runs, of its own."""
        self._callers += 1
        token = add_token(self.tokens_file, f"caller-{self._callers}")
        return self._stack.enter_context(Api(self.service.url, token))


def _deploy(folders, pooled):
    with ExitStack() as stack:
        deployment = Deployment(stack, folders.mktemp("service"), pooled)
        yield deployment
        assert "Traceback" not in deployment.service.log


@pytest.fixture(scope="package")
def embedded(tmp_path_factory):
    yield from _deploy(tmp_path_factory, pooled=False)


@pytest.fixture(scope="package")
def pooled(tmp_path_factory):
    yield from _deploy(tmp_path_factory, pooled=True)


@pytest.fixture(params=["embedded", "pooled"])
def deployment(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def api(deployment):
    return deployment.caller()


@pytest.fixture
def local(embedded):
    """As `api`, for what does not depend on the backend."""
    return embedded.caller()
