"""A Sandbox under each profile that offers one."""

import pytest

from bubblet import Limits, Sandbox
from bubblet.engine.policy.profiles import PROFILES
from tests.conftest import need_profile

MIB = 1 << 20
OFFERING = [name for name in PROFILES if name != "single-process"]
AMPLE = {"cpu_seconds": 60, "memory_bytes": 256 * MIB, "disk_bytes": 8 * MIB}


def open_sandbox(profile=None, **limits):
    if profile:
        need_profile(profile)
    return Sandbox(profile=profile, limits=Limits(**AMPLE | limits))


@pytest.fixture(scope="module", params=OFFERING)
def profile(request):
    return request.param


@pytest.fixture(scope="module")
def box(profile):
    """Shared by a module's tests, under each profile."""
    with open_sandbox(profile) as made:
        yield made


@pytest.fixture(scope="module")
def any_box():
    """Shared by a module's tests of what no profile affects."""
    with open_sandbox() as made:
        yield made


def value(box, code):
    result = box.run_code(code)
    assert result.outcome == "ok", result
    return result.value


def sleeper(box, name):
    """The path of a program that sleeps, and that `named` finds by this name."""
    assert box.exec(f"ln -s $(command -v sleep) {name}").exit_code == 0
    return f"./{name}"
