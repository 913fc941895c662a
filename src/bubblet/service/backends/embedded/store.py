"""Runs on disk, in SQLite. One service at a time owns a data folder."""

import fcntl
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

from bubblet.model import MIB
from bubblet.model.errors import InputError, SandboxError
from bubblet.model.text import format_size
from bubblet.service.backends.backend import Ending, Run
from bubblet.service.backends.refusals import Refusal
from bubblet.service.logs import log

VERSION = 1

# Kept free for the results of runs already accepted, and for the log that deleting old runs needs.
_RESERVE_BYTES = 16 * MIB

_SCHEMA = f"""
BEGIN;
CREATE TABLE runs (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    owner TEXT NOT NULL, id TEXT NOT NULL, language TEXT NOT NULL, digest TEXT NOT NULL,
    created_at REAL NOT NULL,
    status TEXT, code TEXT, error TEXT, finished_at REAL,  -- null until the run ends
    context BLOB NOT NULL, report BLOB,
    submission BLOB,  -- null once it has ended
    UNIQUE (owner, id)
);
CREATE INDEX by_owner ON runs (owner, position);
CREATE INDEX by_end ON runs (finished_at);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SUMMARY = "owner, id, language, digest, created_at, status, code, error, finished_at"
# SQLite checks its own structure, but has no checksums, so it cannot see damage inside a value.
_FIRST_UNREADABLE = f"""
SELECT position, {_SUMMARY} FROM runs WHERE NOT ifnull(
    CASE WHEN status IS NULL THEN finished_at IS NULL AND json_valid(CAST(submission AS TEXT))
         WHEN status = 'done' THEN json_valid(CAST(report AS TEXT))
         ELSE status IN ('failed', 'cancelled') END
    AND (length(context) = 0 OR json_valid(CAST(context AS TEXT))), 0)
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)  # the last: a missing table
_OTHER_COLUMNS_BYTES = 4096


class Store:
    """Each change is a transaction of its own, and outlives the process once its method returns.

    Use it from one thread at a time.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / "runs.sqlite"
        with ExitStack() as stack:
            try:
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                fcntl.flock(stack.enter_context((folder / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB)
                if self._path.exists():
                    self._inspect()
                else:
                    self._path.touch(mode=0o600)
                self._db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
                stack.enter_context(closing(self._db))
                self._prepare()
            except BlockingIOError as error:
                raise InputError(
                    f"another service is using {folder}; give this one its own --data"
                ) from error
            except (OSError, sqlite3.Error) as error:
                raise InputError(f"cannot keep runs in {folder}: {error}") from error
            self._resources = stack.pop_all()

    def _inspect(self) -> None:
        """Raise unless the store is sound. Read-only, or closing it would merge its log into the file."""
        journal = self._path.with_name(f"{self._path.name}-wal")
        if not self._path.stat().st_size and journal.exists() and journal.stat().st_size:
            raise SandboxError(self._damaged("it is empty, though its log is not"))
        try:
            with closing(sqlite3.connect(f"{self._path.resolve().as_uri()}?mode=ro", uri=True)) as database:
                fault = self._find_fault(database)
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in _DAMAGE:
                raise
            fault = str(error)
        except UnicodeDecodeError:  # in SQLite's own message, which quotes the damage
            fault = "its schema is not text"
        if fault:
            raise SandboxError(self._damaged(fault))

    def _find_fault(self, database: sqlite3.Connection) -> str | None:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise InputError(
                f"the runs in {self._folder} are in format {version}, and this bubblet reads up to "
                f"{VERSION}; upgrade it, or use another --data"
            )
        if version <= 0:
            is_new = not version and not database.execute("SELECT 1 FROM sqlite_master").fetchone()
            return None if is_new else "it is not a store that bubblet made"
        (finding,) = database.execute("PRAGMA integrity_check(1)").fetchone()
        if finding != "ok":
            return " ".join(finding.replace("*** in database main ***", "").split())
        unreadable = database.execute(_FIRST_UNREADABLE).fetchone()
        return f"the run at position {unreadable[0]} cannot be read" if unreadable else None

    def _damaged(self, fault: str) -> str:
        return (
            f"the store {self._path} is damaged ({fault[:200]}), and was left as it is. Restore it from a "
            f"backup, or move {self._path}* elsewhere to start with no runs"
        )

    def _prepare(self) -> None:
        self._db.executescript(
            f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = {8 * MIB}"
        )
        if self._pragma("user_version") == 0:
            self._db.executescript(_SCHEMA)

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def largest_run_bytes(self) -> int:
        """The most that a run's context and its submission, or its report, may add up to."""
        return self._db.getlimit(sqlite3.SQLITE_LIMIT_LENGTH) - _OTHER_COLUMNS_BYTES

    def add(self, run: Run, submission: bytes) -> None:
        if len(submission) + len(run.context) > self.largest_run_bytes:
            raise Refusal(
                413, "too_large", f"the store holds up to {format_size(self.largest_run_bytes)} for a run"
            )
        needed = 2 * (len(submission) + len(run.context))  # once in the log, and once in the database
        free = shutil.disk_usage(self._folder).free
        if free < needed + _RESERVE_BYTES:
            reusable = self._pragma("freelist_count") * self._pragma("page_size")
            if free + reusable < needed + _RESERVE_BYTES:
                raise _full()
        self._change(
            "INSERT INTO runs (owner, id, language, digest, created_at, context, submission)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            *(run.owner, run.id, run.language, run.digest, run.created_at, run.context, submission),
        )

    def finish(self, run: Run, ending: Ending) -> None:
        self._change(
            "UPDATE runs SET status = ?, code = ?, error = ?, finished_at = ?, report = ?, submission = NULL"
            " WHERE owner = ? AND id = ?",
            *(ending.status, ending.code, ending.error, ending.finished_at, ending.report, run.owner, run.id),
        )

    def delete(self, owner: str, id: str) -> None:
        self._change("DELETE FROM runs WHERE owner = ? AND id = ?", owner, id)

    def expire(self, retention_seconds: float) -> int:
        """Delete some runs that ended longer ago than this, and say how many. Call it until that is 0."""
        return self._change(
            "DELETE FROM runs WHERE position IN (SELECT position FROM runs WHERE finished_at < ? LIMIT 200)",
            time.time() - retention_seconds,
        )

    def _change(self, statement: str, *values: object) -> int:
        with self._refusing():
            return self._db.execute(statement, values).rowcount

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_FULL:
                raise _full() from error
            log("store", error=self._damaged(str(error)) if code in _DAMAGE else str(error))
            raise Refusal(503, "unavailable", f"the service cannot use its store: {error}") from error

    def get(self, owner: str, id: str) -> Run | None:
        query = f"SELECT {_SUMMARY}, context, report FROM runs WHERE owner = ? AND id = ?"
        with self._refusing():
            row = self._db.execute(query, (owner, id)).fetchone()
        return _run(*row) if row else None

    def page(self, owner: str, after: int, limit: int) -> list[tuple[int, Run]]:
        query = (
            f"SELECT position, {_SUMMARY}, x'', x'' FROM runs"
            " WHERE owner = ? AND position > ? ORDER BY position LIMIT ?"
        )
        with self._refusing():
            return [(row[0], _run(*row[1:])) for row in self._db.execute(query, (owner, after, limit))]

    def unfinished(self) -> Iterator[tuple[Run, bytes]]:
        """The runs that an earlier process accepted and did not end, with their submissions, oldest first."""
        query = (
            f"SELECT submission, {_SUMMARY}, context, x'' FROM runs"
            " WHERE finished_at IS NULL ORDER BY position"
        )
        return ((_run(*row[1:]), row[0]) for row in self._db.execute(query))


def _run(owner: str, id: str, language: str, digest: str, created_at: float, *rest: Any) -> Run:
    status, code, error, finished_at, context, report = rest
    return Run(
        owner=owner,
        id=id,
        language=language,
        digest=digest,
        created_at=created_at,
        context=context,
        ending=Ending(status, report, code, error, finished_at) if status else None,
    )


def _full() -> Refusal:
    message = "the service's disk is full; delete runs, or have its operator free space or lower --retention"
    return Refusal(507, "disk_full", message)
