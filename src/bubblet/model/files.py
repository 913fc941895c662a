"""The contents and names of what a caller hands over: sources, inputs and files."""

import os
from collections.abc import Iterable, Mapping

from bubblet.model.errors import InputError
from bubblet.model.text import format_size

LARGEST_CONTENT_BYTES = 1 << 30
MOST_FILES = 4096
DEEPEST = 32
_LONGEST_NAME_BYTES, LONGEST_PATH_BYTES = 255, 1024


def as_bytes(value: str | bytes, what: str, most_bytes: int = LARGEST_CONTENT_BYTES) -> bytes:
    """Bytes as they are, and text as UTF-8. What is plainly too large is refused before it is copied."""
    if not isinstance(value, str | bytes | bytearray | memoryview):
        raise InputError(f"{what} must be text or bytes, not {type(value).__name__}")
    if (value.nbytes if isinstance(value, memoryview) else len(value)) <= most_bytes:
        try:
            content = value.encode(errors="surrogateescape") if isinstance(value, str) else bytes(value)
        except UnicodeEncodeError as error:
            raise InputError(f"{what} is not valid text: {error}") from error
        if len(content) <= most_bytes:
            return content
    raise InputError(f"{what} is larger than {format_size(most_bytes)}")


def relative_path(path: str) -> str:
    """`path` in its plain form, if it names a file inside the working folder."""
    encoded = as_bytes(path, "a file's name")
    parts = [part for part in encoded.split(b"/") if part not in (b"", b".")]
    if not parts or encoded.startswith(b"/") or b".." in parts or b"\0" in encoded:
        raise InputError(f"{path!r} must be a relative path inside the working folder")
    if (
        len(parts) > DEEPEST
        or len(encoded) > LONGEST_PATH_BYTES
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
