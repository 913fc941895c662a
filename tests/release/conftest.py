import json

import pytest

from tests.release.using import STORED, bearer, copy_of, service


@pytest.fixture(scope="package")
def secrets():
    """The tokens whose hashes are in the stored tokens file. They open nothing else."""
    return json.loads((STORED / "service" / "tokens-known.json").read_text())["secrets"]


@pytest.fixture(scope="package")
def embedded(tmp_path_factory, secrets):
    """A client of a service that was started on the release's store and tokens."""
    folder = copy_of("service", tmp_path_factory.mktemp("release"))
    with service("--data", folder / "store", "--tokens", folder / "tokens.json", "--slots", 2) as (_, http):
        http.headers.update(bearer(secrets["owner"]))
        yield http


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """A copy of the release's lab files, as the working folder."""
    monkeypatch.setenv("BUBBLET_LAB", str(tmp_path / "home"))
    monkeypatch.chdir(copy_of("lab", tmp_path))
    return tmp_path / "lab"
