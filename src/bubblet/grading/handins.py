"""What there is to grade: programs named by path, a class's uploads, or the jury's own submissions."""

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bubblet.grading.classes import Upload
from bubblet.grading.expectations import JurySubmission
from bubblet.grading.grades import Student
from bubblet.judging.files import accessing, files_under
from bubblet.model.errors import InputError
from bubblet.model.text import format_size
from bubblet.projects.trees import LARGEST_FILE_BYTES, Tree, archive_stem, read_project, read_tree

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class HandIn:
    """One thing to grade. It is read only when its turn comes, so that a class need not fit in memory."""

    program: str
    read: Callable[[], Tree]
    student: Student | None = None
    jury: JurySubmission | None = None


def from_paths(given: Iterable[StrPath], *, projects: bool) -> list[HandIn]:
    """A folder is one project if `projects` is set, and otherwise holds a program in each file."""
    found: list[HandIn] = []
    for path in (os.fspath(each) for each in given):
        if not os.path.isdir(path):
            found.append(HandIn(path, partial(_read_file, Path(path), named=True)))
        elif projects:
            found.append(HandIn(path, partial(read_project, Path(path))))
        else:
            found += [HandIn(str(f), partial(_read_file, f, named=False)) for f in files_under(Path(path))]
    return found


def from_upload(upload: Upload) -> HandIn:
    def read() -> Tree:
        tree = read_tree(upload.items)
        return replace(tree, notes=upload.notes + tree.notes)

    return HandIn(upload.program, read, upload.student)


def from_jury(submission: JurySubmission) -> HandIn:
    return HandIn(submission.name, lambda: Tree(dict(submission.files)), jury=submission)


def _read_file(path: Path, *, named: bool) -> Tree:
    with accessing("the file"):
        # An unpacked archive can hold a link to the answers, or to any file that a compiler would then quote.
        status = os.stat(path, follow_symlinks=named)
        if stat.S_ISLNK(status.st_mode):
            raise InputError("it is a link, and links inside a folder are not followed")
        if not stat.S_ISREG(status.st_mode):
            raise InputError("it is neither a regular file nor a folder that can be listed")
        if archive_stem(path.name) is not None:
            return read_project(path)
        if status.st_size > LARGEST_FILE_BYTES:
            raise InputError(f"it is larger than {format_size(LARGEST_FILE_BYTES)}")
        return Tree({path.name: path.read_bytes()})
