"""`make test-lowest` can try a dependency's lower bound only if it has one."""

from tests.lowest import lower_bounds


def test_every_dependency_has_a_lower_bound():
    assert [name for name, version in lower_bounds().items() if not version] == []
