import shutil

import pytest

from tests.conftest import need


@pytest.fixture(autouse=True)
def nats_server():
    need(shutil.which("nats-server"), "nats-server")
