"""Telling the students apart in a class's download."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import NamedTuple

from bubblet.grading.grades import Student
from bubblet.judging.files import natural_order
from bubblet.projects.entry import LanguageOf, is_source
from bubblet.projects.trees import Item, archive_stem

# Each site's name for a student's file or folder. `rest` is the name that the student gave it.
_MOODLE = re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_[a-z0-9]+(?:_(?P<rest>.*))?", re.DOTALL)
_BLACKBOARD = re.compile(r".*_(?P<name>(?P<id>[^_]+))_attempt_(?P<order>[\d-]{19})(?:_(?P<rest>.+)|\.txt)")
_CANVAS = re.compile(
    r"""(?xsi) (?: (?P<late_anon>late_)? anon_(?P<anonymous>[a-z0-9]{5})
        | (?P<name>.+?) (?P<late>[_-]late)? _(?P<id>\d+) )
    _(?: (?:question_\d+_)? (?P<order>\d+)_(?P<rest>.+) | (?P<typed>(?:text|link)\.html) )"""
)
# What Canvas adds to a name that it has seen before, and what a browser adds to a second download.
_COPY = re.compile(r"(?:-\d{1,3}| ?\(\d{1,3}\))+(?=(?:\.tar)?\.\w+\Z)")
_CLASS_FOLDER = re.compile(r"(?i).*(?:submissions|students)|class|download|repos|repositories")
_PROJECT_FOLDERS = frozenset({"src", "include", "lib", "test", "tests", "bin", "out", "build", "data"})


@dataclass
class Upload:
    """One student's files, with paths from the top of their own work."""

    student: Student
    program: str
    items: list[Item] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Named(NamedTuple):
    """A file or folder at the top of the download, with what a site's name for it says."""

    student: Student
    items: list[Item]
    order: str = ""


def find_students(items: list[Item], name: str, language_of: LanguageOf) -> tuple[list[Upload], list[str]]:
    """Each student's upload in the download called `name`, and a warning for each file that is nobody's."""
    warnings = [f"{item.path} was left out: {item.flaw}" for item in items if item.parts[0] == ".."]
    tops = _unwrapped(_by_top(item for item in items if item.parts[0] != ".."), name)
    named = {top: found for top, inside in tops.items() if (found := _site_name(top, inside))}
    rest = {top: inside for top, inside in tops.items() if top not in named}

    # A document among programs is somebody's homework. Among folders, it is the teacher's own.
    plain = [top for top, inside in rest.items() if _is_file(inside) and not archive_stem(top)]
    among_programs = not named and 2 * len(plain) > len(tops)
    for top in (top for top in plain if not is_source(top, language_of)):
        if not among_programs or top.lower().startswith("readme"):
            warnings.append(f"{top} belongs to no student, and was not graded")
            del rest[top]
    uploads = [*_from_site(named.values()), *_from_names(rest)]
    return sorted(uploads, key=lambda upload: natural_order(upload.program)), warnings


def _by_top(items: Iterable[Item]) -> dict[str, list[Item]]:
    tops = defaultdict(list)
    for item in items:
        tops[item.parts[0]].append(item)
    return dict(tops)


def _is_file(items: list[Item]) -> bool:
    return len(items) == 1 and len(items[0].parts) == 1 and items[0].open is not None


def _inside(items: list[Item]) -> list[Item]:
    return [replace(item, parts=item.parts[1:]) for item in items if item.parts[1:]]


def _unwrapped(tops: dict[str, list[Item]], name: str) -> dict[str, list[Item]]:
    """Without the folder that holds the whole class, which zipping and unzipping both add."""
    while len(tops) == 1:
        ((top, items),) = tops.items()
        inner = _by_top(_inside(items))
        if not inner or _site_name(top, items):
            break
        projects = [each for each in inner if archive_stem(each) or not _is_file(inner[each])]
        holds_class = len(projects) > 1 and not _PROJECT_FOLDERS.intersection(projects)
        is_named_so = top == (archive_stem(name) or name) or _CLASS_FOLDER.fullmatch(top)
        if not (holds_class or is_named_so or any(_site_name(*each) for each in inner.items())):
            break
        tops = inner
    return tops


def _site_name(top: str, items: list[Item]) -> _Named | None:
    def renamed(rest: str | None) -> list[Item]:
        return [replace(item, parts=(rest, *item.parts[1:])) for item in items] if rest else _inside(items)

    if match := _MOODLE.fullmatch(top):
        return _Named(Student(match["name"], match["id"]), renamed(match["rest"]))
    if any(item.is_folder or item.parts[1:] for item in items):
        return None
    if match := _BLACKBOARD.fullmatch(top):
        return _Named(Student(match["name"], match["id"]), renamed(match["rest"]), match["order"])
    if match := _CANVAS.fullmatch(top):
        late = bool(match["late"] or match["late_anon"])
        student = Student(match["name"] or "anon", match["id"] or match["anonymous"], late)
        return _Named(student, renamed(match["rest"] or match["typed"]), (match["order"] or "0").zfill(30))
    return None


def _from_site(found: Iterable[_Named]) -> list[Upload]:
    """Where a file was handed in more than once, the last one counts, under its first name."""
    uploads: dict[tuple[str, str | None], Upload] = {}
    taken: dict[tuple[str, str], str] = {}
    for student, items, order in sorted(found, key=lambda named: named.order, reverse=True):
        program = f"{student.name}_{student.id}"
        upload = uploads.setdefault(student[:2], Upload(student, program))
        if order and items:
            (item,) = items
            first_name = _COPY.sub("", item.path)
            if later := taken.get((program, first_name)):
                if _is_code(item.path):
                    upload.notes.append(f"{item.path} was passed over for {later}, which came later")
                    continue
            else:
                taken[program, first_name] = item.path
                # A program may open its data by either name.
                items = [replace(item, parts=(first_name,)), *([] if _is_code(item.path) else items)]
        upload.items += items
        upload.student = upload.student._replace(late=upload.student.late or student.late)
    return list(uploads.values())


def _is_code(name: str) -> bool:
    return PurePosixPath(name).suffix.lower() not in (".txt", ".csv", ".dat", ".json", ".in")


def _from_names(tops: dict[str, list[Item]]) -> list[Upload]:
    """A folder, an archive or a file for each student, named after them."""
    names = {
        top: (archive_stem(top) or PurePosixPath(top).stem) if _is_file(items) else top
        for top, items in tops.items()
    }
    shared = Counter(names.values())
    return [
        Upload(Student(name if shared[name] == 1 else top), top, _inside(tops[top]) or tops[top])
        for top, name in names.items()
    ]
