"""The store of a single host: damage, old contents, and SQLite's own limits."""

import asyncio
import random
import sqlite3
import time
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from bubblet.model import Submission
from bubblet.model.errors import SandboxError
from bubblet.service.backends.backend import Ending, Run
from bubblet.service.backends.embedded.backend import Embedded
from bubblet.service.backends.embedded.store import Store
from bubblet.service.backends.host import Host
from bubblet.service.backends.refusals import Refusal

SAMPLE = (Path(__file__).parent.parent / "samples" / "store-1.sql").read_text()


def new_run():
    return Run(owner="_", id=str(uuid.uuid4()), language="python", digest="", created_at=time.time())


def alter(folder, script):
    with closing(sqlite3.connect(folder / "runs.sqlite")) as database:
        database.executescript(script)


def serve(runner, store, function):
    async def main():
        backend = Embedded(Host(runner, dict), store, queue_size=10, retention_seconds=1e9)
        async with asyncio.timeout(60), backend:
            result = await function(backend)
            await backend.drain()
            return result

    return asyncio.run(main())


@pytest.fixture
def filled(tmp_path):
    with Store(tmp_path) as store:
        for number in range(200):
            store.add(run := new_run(), Submission.parse("").encode())
            store.finish(run, Ending("done", b'{"padding": "%s"}' % (b"x" * 10 * number)))
    return tmp_path / "runs.sqlite"


def overwrite(path, at, content):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(content)


DAMAGES = {
    "not a database": lambda path: path.write_text("a file of some other kind\n" * 100),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:50_000]),
    "a page of zeros": lambda path: overwrite(path, 20 * 4096, bytes(4096)),
    "noise in the schema": lambda path: overwrite(path, 3600, random.Random(1).randbytes(300)),
    "no table": lambda path: alter(path.parent, "DROP TABLE runs"),
    "no column": lambda path: alter(path.parent, "ALTER TABLE runs DROP COLUMN digest"),
    "another program's": lambda path: alter(path.parent, "PRAGMA user_version = 0"),
    "a broken report": lambda path: alter(path.parent, "UPDATE runs SET report = x'7b' WHERE position = 9"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_is_named_and_the_file_left_alone(filled, damage):
    DAMAGES[damage](filled)
    before = filled.read_bytes()

    with pytest.raises(SandboxError, match=rf"{filled} is damaged.*Restore it"):
        Store(filled.parent)

    assert filled.read_bytes() == before


def test_a_damaged_store_ends_the_command_with_status_3(filled, cli):
    DAMAGES["a page of zeros"](filled)

    ended = cli("serve", "--port", 0, "--data", filled.parent, timeout=60)

    assert (ended.returncode, len(ended.stderr.splitlines())) == (3, 1)
    assert str(filled) in ended.stderr


@pytest.mark.parametrize("field", ['"collect": ["../up"]', '"collect": 5'])
def test_a_stored_run_that_is_no_longer_valid_fails_and_the_rest_go_on(tmp_path, runner, field):
    alter(tmp_path, SAMPLE.replace('"collect": []', field))

    async def use(backend):
        submission = Submission.parse("")
        await backend.wait(await backend.add(new_run(), submission, submission.encode()))
        return [run.status for _, run in await backend.page("_", 0, 10)]

    with Store(tmp_path) as store:
        assert serve(runner, store, use) == ["done", "failed", "done"]


def test_what_is_past_sqlites_size_limit_fails_with_the_cause(tmp_path, runner):
    async def use(backend):
        large = Submission.parse("", ["x" * 200_000])
        with pytest.raises(Refusal, match="holds up to"):
            await backend.add(new_run(), large, large.encode())
        loud = Submission.parse("print('x' * 200_000)")
        return await backend.wait(await backend.add(new_run(), loud, loud.encode()))

    with Store(tmp_path) as store:
        store._db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 100_000)  # in place of a gigabyte
        run = serve(runner, store, use)

        assert (run.status, run.ending.code) == ("failed", "result_too_large")
        assert "SQLite holds up to" in run.ending.error
        assert store.get("_", run.id).status == "failed"
