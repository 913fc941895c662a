import pytest

from bubblet.grading import submit_tests
from tests.grading.conftest import narrow_runner, tree

__all__ = ["narrow_runner", "tree"]


@pytest.fixture
def trial(runner):
    """Run tests against a solution, and return the judged case."""
    return lambda source, tests, **options: submit_tests(runner, source, tests, **options).result().cases[0]
