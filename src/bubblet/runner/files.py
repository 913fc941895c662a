"""Files on their way into a case's working folder, and out of it once the case is dead."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from bubblet.errors import InputError
from bubblet.runner.descriptors import Descriptors

MOST_FILES = 4096
_DEEPEST = 32
_LONGEST_NAME_BYTES, _LONGEST_PATH_BYTES = 255, 1024
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def as_bytes(value: str | bytes, what: str) -> bytes:
    """Bytes as they are, and text as UTF-8."""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise InputError(f"{what} must be text or bytes, not {type(value).__name__}")
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise InputError(f"{what} is not valid text: {error}") from error


def relative_path(path: str) -> str:
    """`path` in its plain form, if it names a file inside the working folder."""
    encoded = as_bytes(path, "a file's name")
    parts = [part for part in encoded.split(b"/") if part not in (b"", b".")]
    if not parts or encoded.startswith(b"/") or b".." in parts or b"\0" in encoded:
        raise InputError(f"{path!r} must be a relative path inside the working folder")
    if (
        len(parts) > _DEEPEST
        or len(encoded) > _LONGEST_PATH_BYTES
        or max(map(len, parts)) > _LONGEST_NAME_BYTES
    ):
        raise InputError(f"the path {path[:60]!r}... is too long or deep")
    return os.fsdecode(b"/".join(parts))


def checked_files(files: Mapping[str, str | bytes]) -> dict[str, bytes]:
    if len(files) > MOST_FILES:
        raise InputError(f"{len(files)} files are too many; the most is {MOST_FILES}")
    return {relative_path(path): as_bytes(content, f"the file {path!r}") for path, content in files.items()}


def folders_of(paths: Iterable[str]) -> list[str]:
    """The folders that the relative `paths` need, parents first."""
    names = set(paths)
    folders = sorted(
        {path[:index] for path in names if "/" in path for index, c in enumerate(path) if c == "/"}
    )
    if clash := names.intersection(folders):
        raise InputError(f"{min(clash)!r} is given as both a file and a folder")
    return folders


def collect(scratch: int, paths: Iterable[str], most_bytes: int) -> tuple[dict[str, bytes], bool]:
    """The regular files at `paths` in the working folder, and whether they all fitted in `most_bytes`.

    A path that ends in a slash stands for all that is beneath it. Links are never followed, and what is
    missing or is not a regular file is left out. Every process of the case must be dead.
    """
    found: dict[str, bytes] = {}
    for wanted in paths:
        with Descriptors() as opened, suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            *parents, name = f"work/{wanted}".split("/")
            folder = scratch
            for parent in parents:
                folder = opened.add(os.open(parent, _FOLDER, dir_fd=folder))
            entries = [(wanted, folder, name)] if name else _beneath(wanted, folder)
            for path, holder, entry in entries:
                status = os.stat(entry, dir_fd=holder, follow_symlinks=False)
                if not stat.S_ISREG(status.st_mode) or path in found:
                    continue
                most_bytes -= status.st_size
                if most_bytes < 0 or len(found) == MOST_FILES:
                    return found, False
                with open(
                    os.open(entry, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=holder), "rb"
                ) as file:
                    found[path] = file.read(status.st_size)
    return found, True


def _beneath(prefix: str, folder: int) -> Iterator[tuple[str, int, str]]:
    for name in sorted(os.listdir(folder)):
        if not stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            yield prefix + name, folder, name
        elif prefix.count("/") < _DEEPEST and len(prefix) < _LONGEST_PATH_BYTES:
            with Descriptors() as opened:
                yield from _beneath(f"{prefix}{name}/", opened.add(os.open(name, _FOLDER, dir_fd=folder)))
