"""Rows kept in a nameless temporary file, so that a data set of any size is read only once."""

import marshal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from bubblet.model.errors import InputError
from bubblet.scoring.rows import Row

_HEADER_BYTES = 8


class Spool:
    def __init__(self) -> None:
        with _temporary_folder():
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (unbuffered, so it fails in `add`)
        self._end = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def add(self, row: Row) -> int:
        """Keep a row, and return the key that `get` takes."""
        try:
            content = marshal.dumps((row.place, dict(row.fields)))
        except ValueError as error:
            raise InputError(f"{row.place}: a row may hold only JSON values") from error
        unwritten = memoryview(len(content).to_bytes(_HEADER_BYTES, "big") + content)
        key, self._end = self._end, self._end + len(unwritten)
        with _temporary_folder():
            self._file.seek(key)
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
        return key

    def get(self, key: int) -> Row:
        """A row that was added."""
        return Row(*marshal.loads(self._file.read(self.size_bytes(key))))

    def size_bytes(self, key: int) -> int:
        self._file.seek(key)
        return int.from_bytes(self._file.read(_HEADER_BYTES), "big")

    def __iter__(self) -> Iterator[Row]:
        key = 0
        while key < self._end:
            row = self.get(key)
            key = self._file.tell()
            yield row


@contextmanager
def _temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot keep the rows in {tempfile.tempdir or 'a temporary folder'}: {error.strerror}."
            " Make room there or set TMPDIR, and run the same command again; no finished row is lost"
        ) from error
