from stats import mean


def test_negative():
    assert mean([-3, -5]) == -4
