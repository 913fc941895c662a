"""Bytes as requests carry them: base64, and zip archives."""

import base64
import io
import zipfile
import zlib

from bubblet.model.errors import InputError
from bubblet.model.text import format_size


def decode_base64(text: str) -> bytes:
    """Line breaks are allowed, as the `base64` command writes them. Other stray characters are an error."""
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError as error:
        raise InputError(f"not base64: {error}") from error


def unzip(archive: bytes, *, most_files: int, most_bytes: int) -> dict[str, bytes]:
    """An archive's files, in memory. A link becomes a plain file that holds its target's name."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            entries = [entry for entry in opened.infolist() if not entry.is_dir()]
            if len(entries) > most_files or sum(entry.file_size for entry in entries) > most_bytes:
                raise InputError(f"it may hold up to {most_files} files and {format_size(most_bytes)}")
            # zipfile holds only these two methods to the size that is asked for.
            if any(e.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for e in entries):
                raise InputError("its files must be stored or deflated")
            return {entry.filename: opened.open(entry).read(entry.file_size + 1) for entry in entries}
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError, EOFError, IndexError) as error:
        raise InputError(f"cannot read the zip archive: {error}") from error
