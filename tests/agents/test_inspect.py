"""The provider, under Inspect's own conformance checks and a few that they lack.

Inspect takes seconds to import. Every worker collects these tests, so only the one that runs them imports it.
"""

import asyncio
import re
from importlib import import_module, metadata

import pytest

from bubblet import InputError
from tests.agents.conftest import open_sandbox
from tests.confinement.conftest import eventually, named, new_name
from tests.conftest import need_profile

NEED_A_SECOND_USER = ("test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user")
NAMES_A_WEB_ADDRESS = "test_read_file_nonsense_name"  # no test here names a place outside, even as a path
_SOURCE = metadata.distribution("inspect-ai").locate_file("inspect_ai/util/_sandbox/self_check.py")
EVERY_CHECK = set(re.findall(r"(?m)^async def (test_\w+)", _SOURCE.read_text()))
CHECKS = sorted(EVERY_CHECK - {*NEED_A_SECOND_USER, NAMES_A_WEB_ADDRESS})


@pytest.fixture(scope="module")
def provider():
    return import_module("bubblet.integrations.inspect")


@pytest.fixture(scope="module")
def util():
    return import_module("inspect_ai.util")


@pytest.fixture(scope="module")
def self_check():
    checks = import_module("inspect_ai.util._sandbox.self_check")
    assert set(checks.__all__) == EVERY_CHECK
    return checks


@pytest.fixture(scope="module")
def environment(provider):
    made = asyncio.run(provider.BubbletEnvironment.sample_init("task", None, {}))
    yield made["default"]
    asyncio.run(provider.BubbletEnvironment.sample_cleanup("task", None, made, False))


@pytest.mark.parametrize("check", CHECKS)
def test_inspects_own_check_passes(environment, self_check, check):
    if check.endswith(("_absolute", "_is_directory")):  # these use /tmp and /etc
        need_profile("namespaces")
    asyncio.run(getattr(self_check, check)(environment))


@pytest.mark.parametrize("check", NEED_A_SECOND_USER)
def test_a_second_user_is_refused_by_name(environment, self_check, util, check):
    with pytest.raises(
        util.SandboxUserUnsupportedError, match="one user 'bubblet', who cannot become 'root'"
    ):
        asyncio.run(getattr(self_check, check)(environment))


def test_a_missing_file_with_an_odd_name_is_named(environment):
    with pytest.raises(FileNotFoundError, match="%C5%82"):
        asyncio.run(environment.read_file("scheme:/folder/a%C5%82b"))


def test_a_timeout_kills_children_that_were_seen_alive(environment):
    name = new_name()
    line = f"ln -s $(command -v sleep) {name}; ./{name} 99 & setsid ./{name} 99 & echo partial; wait"

    async def time_out():
        running = asyncio.create_task(environment.exec(["sh", "-c", line], timeout=4))
        await asyncio.to_thread(eventually, lambda: len(named(name)) == 2)
        await running

    with pytest.raises(TimeoutError) as raised:
        asyncio.run(time_out())
    assert (named(name), raised.value.truncated_output) == ([], "partial\n")


def test_what_a_model_gets_wrong_is_told_to_it(environment, util):
    with pytest.raises(util.OutputLimitExceededError, match="10 MiB"):
        asyncio.run(environment.exec(["head", "-c", "11000000", "/dev/zero"]))
    assert "NUL" in asyncio.run(environment.exec(["echo", "\0"])).stderr
    assert asyncio.run(environment.exec(["absent"])).returncode == 127


def test_the_login_shell_of_inspects_tools_says_nothing_of_its_own(provider, profile):
    with open_sandbox(profile) as box:
        result = asyncio.run(
            provider.BubbletEnvironment(box).exec(["bash", "--login", "-c", "python3 -"], "print(1)")
        )

    assert (result.stdout, result.stderr) == ("1\n", "")


def test_settings_come_from_a_toml_file_as_people_save_it(provider, tmp_path):
    path = tmp_path / "Bubblet.TOML"
    path.write_bytes(b'\xef\xbb\xbfpython = "env/"\r\n\r\n[limits]\r\nprocesses = 9\r\n')

    settings = provider.read_settings(str(path))

    assert (settings["python"], settings["limits"].processes) == (tmp_path / "env", 9)
    assert settings["limits"].memory_bytes == 1 << 30


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("compose.yaml", "", "runs no images"),
        ("a.toml", "image = 'x'", "unknown setting 'image'"),
        ("a.toml", "limits = 1", "limits cannot be 1"),
        ("a.toml", "version = 2", "version 1"),
        ("a.toml", "[limits]\nmemory = 1", "unknown limit 'memory'"),
        ("a.toml", "=", "line 1"),
    ],
)
def test_wrong_settings_are_refused_by_name(provider, tmp_path, name, text, words):
    (tmp_path / name).write_text(text)

    with pytest.raises(InputError, match=words):
        provider.read_settings(str(tmp_path / name))
