"""Reading folders and archives that strangers made.

Nothing is written to disk and no link is followed, so no name in an archive can lead anywhere.
"""

import gzip
import io
import os
import re
import stat
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

from bubblet.model import MIB
from bubblet.model.errors import InputError
from bubblet.model.files import DEEPEST, folders_of, relative_path
from bubblet.model.text import format_size

LARGEST_FILE_BYTES = 16 * MIB
LARGEST_PROJECT_BYTES = 48 * MIB  # it must fit in a case's scratch space, with room to spare
MOST_PROJECT_FILES = 2000
_LARGEST_ARCHIVES_BYTES = 256 * MIB  # all those of one project
_MOST_ARCHIVE_ENTRIES = 100_000
_MOST_ARCHIVES = 50
_DEEPEST_ARCHIVE = 3

_ARCHIVE = re.compile(r"\.(zip|tar|tar\.gz|tgz|rar|7z|tar\.xz|tar\.bz2)\Z", re.IGNORECASE)
_CLUTTER = re.compile(
    r"""(?ix) \..* | __MACOSX | __pycache__ | node_modules | site-packages | venv | CMakeFiles
    | cmake-build-.* | .*\.dSYM | Thumbs\.db | desktop\.ini | Icon\r | .*~ | \#.*\# | ~\$.*
    | .*\.(pyc|class|o|exe|iml|swp|orig|bak|ctxt)""",
    re.DOTALL,
)
_DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, tarfile.TarError, zlib.error)


@dataclass(frozen=True)
class Item:
    """One name in a folder or an archive. With `open` it is a file, and with `flaw` it cannot be used."""

    parts: tuple[str, ...]
    size_bytes: int = 0
    open: Callable[[], IO[bytes] | None] | None = None
    flaw: str | None = None

    @property
    def path(self) -> str:
        return "/".join(self.parts)

    @property
    def is_folder(self) -> bool:
        return not (self.open or self.flaw)

    def read(self) -> bytes:
        """The file's content: never more than its size promised, which callers check first."""
        with _unpacking(self.path), (self.open and self.open()) or io.BytesIO() as file:
            return file.read(self.size_bytes)


@dataclass
class Tree:
    """A project's files, and a sentence for each one that was left out for a reason worth telling."""

    files: dict[str, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    wrapper: str = ""  # the folders that held everything, which the paths no longer have


def archive_stem(name: str) -> str | None:
    """An archive's name without its extension, or None for any other file."""
    match = _ARCHIVE.search(name)
    return name[: match.start()] if match else None


def is_clutter(name: str) -> bool:
    """Whether macOS, Windows, an editor, a build or git left this file or folder behind."""
    return bool(_CLUTTER.fullmatch(name))


@contextmanager
def listing(path: Path, keep: Collection[str] = ()) -> Iterator[list[Item]]:
    """What is in a folder or an archive that the user named. Files can be read until the block ends.

    Clutter is left out, apart from an archive's files with a name in `keep`.
    """
    if path.is_dir():
        yield list(_list_folder(path, ()))
        return
    with _unpacking(str(path)):
        file = path.open("rb")
    with file:
        yield _list_archive(str(path), file, keep)


def read_project(path: Path) -> Tree:
    """The project in a folder, an archive or one file."""
    if path.is_dir():
        return read_tree(_list_folder(path, ()), name=path.resolve().name)
    with _unpacking(str(path)):
        return read_tree([Item((path.name,), path.stat().st_size, partial(io.FileIO, path))])


def read_tree(items: Iterable[Item], name: str = "") -> Tree:
    """Read one project. An archive in it is unpacked where it lies, and wrapping folders are dropped.

    `name` is that of the folder which holds the items, in case it is a Python package.
    """
    reader = _Reader()
    reader.add(items, depth=0)
    files = reader.tree.files
    if name.isidentifier() and "__init__.py" in files:
        files = {f"{name}/{path}": content for path, content in files.items()}
    folders_of(files)
    wrapper = os.path.commonpath([os.path.dirname(path) for path in files] or [""])
    while f"{wrapper}/__init__.py" in files:  # a Python package is known by its folder's name
        wrapper = os.path.dirname(wrapper)
    return Tree({path.removeprefix(f"{wrapper}/"): files[path] for path in files}, reader.tree.notes, wrapper)


class _Reader:
    """Counts what one project has used of the limits."""

    def __init__(self) -> None:
        self.tree = Tree()
        self._file_bytes = self._archive_bytes = self._archives = self._names = 0

    def add(self, items: Iterable[Item], depth: int) -> None:
        # Archives go last, so that a file which was handed in by itself wins over a packed copy.
        for item in sorted(items, key=lambda item: archive_stem(item.path) is not None):
            if item.is_folder:
                continue
            self._names += 1
            if self._names > MOST_PROJECT_FILES:
                raise InputError(f"it has more than {MOST_PROJECT_FILES} files")
            if item.flaw:
                self.tree.notes.append(f"{item.path} was left out: {item.flaw}")
            elif archive_stem(item.path) is None:
                self._add_file(item)
            else:
                try:
                    inside = self._unpack(item, depth)
                except InputError as error:
                    self.tree.notes.append(str(error))
                else:
                    self.add([replace(i, parts=item.parts[:-1] + i.parts) for i in inside], depth + 1)

    def _add_file(self, item: Item) -> None:
        if item.size_bytes > LARGEST_FILE_BYTES:
            self.tree.notes.append(f"{item.path} was left out: it is over {format_size(LARGEST_FILE_BYTES)}")
            return
        self._file_bytes += item.size_bytes
        if self._file_bytes > LARGEST_PROJECT_BYTES:
            raise InputError(f"its files are larger than {format_size(LARGEST_PROJECT_BYTES)} in all")
        try:
            path, content = relative_path(item.path), item.read()
        except InputError as error:
            self.tree.notes.append(str(error))
            return
        if self.tree.files.setdefault(path, content) != content:
            self.tree.notes.append(f"there are two different files named {path}; the first was taken")

    def _unpack(self, item: Item, depth: int) -> list[Item]:
        self._archives += 1
        if depth >= _DEEPEST_ARCHIVE or self._archives > _MOST_ARCHIVES:
            raise InputError(f"cannot unpack {item.path}: the archives are too many or too deeply nested")
        self._spend(item, item.size_bytes)
        content = item.read()
        if content.startswith(b"\x1f\x8b"):
            with _unpacking(item.path), gzip.open(io.BytesIO(content)) as file:
                content = file.read(_LARGEST_ARCHIVES_BYTES - self._archive_bytes + 1)
            self._spend(item, len(content), even_if_refused=True)
        if content.count(b"PK\x01\x02") > _MOST_ARCHIVE_ENTRIES:  # before zipfile makes an object of each
            raise InputError(f"cannot unpack {item.path}: it has more than {_MOST_ARCHIVE_ENTRIES:,} entries")
        return _list_archive(item.path, io.BytesIO(content))

    def _spend(self, item: Item, size_bytes: int, *, even_if_refused: bool = False) -> None:
        fits = self._archive_bytes + size_bytes <= _LARGEST_ARCHIVES_BYTES
        if fits or even_if_refused:
            self._archive_bytes += size_bytes
        if not fits:
            raise InputError(f"cannot unpack {item.path}: it is over {format_size(_LARGEST_ARCHIVES_BYTES)}")


@contextmanager
def _unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _list_folder(folder: Path, above: tuple[str, ...]) -> Iterator[Item]:
    with _unpacking(str(folder)):
        entries = {entry.name: entry.stat(follow_symlinks=False) for entry in os.scandir(folder)}
    if above and "pyvenv.cfg" in entries:
        return
    for name, status in sorted(entries.items()):
        parts = (*above, unicodedata.normalize("NFC", name))
        if is_clutter(name):
            continue
        if stat.S_ISREG(status.st_mode):
            yield Item(parts, status.st_size, partial(io.FileIO, folder / name))
        elif not stat.S_ISDIR(status.st_mode):
            yield Item(parts, flaw=_special(stat.S_ISLNK(status.st_mode)))
        elif len(parts) >= DEEPEST or not os.access(folder / name, os.R_OK | os.X_OK):
            yield Item(parts, flaw="it cannot be listed, or is nested too deeply")
        else:
            yield Item(parts)
            yield from _list_folder(folder / name, parts)


def _special(is_link: bool) -> str:
    return "it is a link, and links are not followed" if is_link else "it is not a regular file"


def _list_archive(name: str, file: IO[bytes], keep: Collection[str] = ()) -> list[Item]:
    """By content, since people rename archives."""
    with _unpacking(name):
        file.seek(257)
        is_tar = file.read(5) == b"ustar"
        file.seek(0)
        if is_tar:
            items = list(_list_tar(name, tarfile.TarFile(fileobj=file)))
        elif zipfile.is_zipfile(file):
            items = list(_list_zip(zipfile.ZipFile(file)))
        else:
            raise InputError(f"cannot unpack {name}: it is damaged, or is not a zip file")
    environments = {item.parts[:-1] for item in items if item.parts[1:] and item.parts[-1] == "pyvenv.cfg"}
    kept = []
    for item in items:
        names = [part for part in item.parts if part != ".." and part not in keep]
        junk = next((n for n, part in enumerate(names) if is_clutter(part)), None)
        if junk:  # a folder that holds only clutter is still somebody's
            kept.append(Item(tuple(names[:junk])))
        elif junk is None and not any(item.parts[:n] in environments for n in range(1, DEEPEST)):
            kept.append(item)
    return [item for item in kept if item.parts]


def _list_zip(archive: zipfile.ZipFile) -> Iterator[Item]:
    for member in archive.infolist():
        name, kind = member.filename, stat.S_IFMT(member.external_attr >> 16)
        if not member.flag_bits & 0x800:
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so
                name = name.encode("cp437").decode()
        flaw = None
        if kind == stat.S_IFLNK:
            flaw = _special(is_link=True)
        elif member.flag_bits & 1:
            flaw = "it is locked with a password"
        elif member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            flaw = "it is packed by an unusual method"  # zipfile puts no bound on what the others unpack to
        opener = None if name.endswith(("/", "\\")) else partial(archive.open, member)
        yield _member(name, member.file_size, opener, flaw)


def _list_tar(name: str, archive: tarfile.TarFile) -> Iterator[Item]:
    for count, member in enumerate(archive):
        if count >= _MOST_ARCHIVE_ENTRIES:
            raise InputError(f"cannot unpack {name}: it has more than {_MOST_ARCHIVE_ENTRIES:,} entries")
        flaw = None if member.isreg() or member.isdir() else _special(member.issym() or member.islnk())
        if member.size < 0:
            raise InputError(f"cannot unpack {name}: it is damaged")
        opener = partial(archive.extractfile, member) if member.isreg() else None
        yield _member(member.name, member.size, opener, flaw)


def _member(name: str, size: int, opener: Callable[[], IO[bytes] | None] | None, flaw: str | None) -> Item:
    name = unicodedata.normalize("NFC", name).replace("\\", "/")  # as some Windows tools write it
    parts = tuple(part for part in name.split("/") if part not in ("", "."))
    if name.startswith("/") or ".." in parts:
        flaw = "its path leads out of the archive"
    return Item(parts, flaw=flaw) if flaw else Item(parts, size, opener)
