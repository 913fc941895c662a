"""The file of tokens. It holds each token's name and hash; the token itself is shown once and never kept."""

import fcntl
import hashlib
import json
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bubblet.model.errors import InputError
from bubblet.service.logs import log, timestamp

VERSION = 1
ANYONE = "_"  # owns the runs of a service without tokens; no token can have this name

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")  # also safe as part of a NATS subject

Entries = dict[str, dict[str, str]]


def read_tokens(path: Path) -> Entries:
    """Each token's `sha256` and `created_at`, by name."""
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > VERSION:
            raise InputError(f"{path} is in format {document['version']}; upgrade bubblet to read it")
        entries: Entries = document["tokens"]
        for name, entry in entries.items():
            if not (_NAME.fullmatch(name) and re.fullmatch("[0-9a-f]{64}", entry["sha256"])):
                raise InputError(f"{path}: the token {name!r} is damaged; remove it and add it again")
    except InputError:
        raise
    except OSError as error:
        hint = f"make a token with `bubblet token add NAME --tokens {path}`"
        raise InputError(f"cannot read {path}: {error.strerror}; {hint}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not a file that `bubblet token add` wrote: {error!r}") from error
    return entries


def add_token(path: Path, name: str) -> str:
    """Make a token and return it. Names ignore letter case."""
    name = name.lower()
    if not _NAME.fullmatch(name):
        raise InputError("a token's name is a letter or digit, then up to 63 letters, digits, '-' or '_'")
    token = f"bubblet_{secrets.token_urlsafe(32)}"
    with _editing(path) as entries:
        if name in entries:
            raise InputError(f"{path} already has a token named {name}; revoke it first")
        entries[name] = {"sha256": _hash(token), "created_at": timestamp(time.time())}
    return token


def revoke_token(path: Path, name: str) -> None:
    with _editing(path) as entries:
        if not entries.pop(name.lower(), None):
            raise InputError(f"{path} has no token named {name}")


@contextmanager
def _editing(path: Path) -> Iterator[Entries]:
    """Change the file whole or not at all, one editor at a time, keeping who may read it."""
    path = path.resolve()
    try:
        folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            entries = read_tokens(path) if path.exists() and path.stat().st_size else {}
            yield entries
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                print(json.dumps({"version": VERSION, "tokens": entries}, indent=2), file=draft, flush=True)
                with suppress(FileNotFoundError, PermissionError):
                    before = path.stat()
                    os.fchmod(draft.fileno(), before.st_mode)
                    os.fchown(draft.fileno(), before.st_uid, before.st_gid)
                os.fsync(draft.fileno())
            os.replace(draft.name, path)
        finally:
            os.close(folder)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _hash(token: str) -> str:
    """A token has 256 random bits, so a fast hash without salt gives nothing away."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    """The tokens in force. A change to the file counts from the next request."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._seen = self._state()
        self._owners = self._read()

    def _state(self) -> tuple[int, int, int] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_size

    def _read(self) -> dict[str, str]:
        return {entry["sha256"]: name for name, entry in read_tokens(self._path).items()}

    def owner_of(self, token: str) -> str | None:
        if (state := self._state()) != self._seen:
            self._seen = state
            try:
                self._owners = self._read()
            except InputError as error:
                self._owners = {}  # the edit may have been a revocation
                log("tokens", error=f"{error}; every token is refused until that is put right")
        return self._owners.get(_hash(token))
