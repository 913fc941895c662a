import json

import pytest

from bubblet.grading import submit_tests
from bubblet.runner import Runner
from tests.conftest import need_profile


@pytest.fixture(scope="session")
def narrow_runner():
    """The weakest profile: no threads, no processes and no writable file."""
    need_profile("single-process")
    with Runner(slots=2, profile="single-process") as narrow:
        yield narrow


@pytest.fixture
def trial(runner):
    """Run tests against a solution, and return the judged case."""
    return lambda source, tests, **options: submit_tests(runner, source, tests, **options).result().cases[0]


@pytest.fixture
def tree(tmp_path):
    """Write files by relative path, and return their folder. A list is written as JSON Lines."""

    def write(files):
        for name, content in files.items():
            if isinstance(content, list):
                content = "".join(json.dumps(row) + "\n" for row in content)
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write
