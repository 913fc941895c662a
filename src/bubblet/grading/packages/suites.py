"""Finding a teacher's unit tests, and the files that go with them."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from bubblet.judging.files import files_under, read_bytes
from bubblet.model.errors import InputError
from bubblet.projects.trees import is_clutter

_TEST_FILES: dict[Literal["python", "java"], tuple[str, bytes]] = {
    "python": (r"test_.*\.py|.*_test\.py", rb"\bdef test|\bTestCase\b"),
    "java": (r".*Tests?\.java|Test.*\.java", rb"\bjunit\."),
}
# Programs that solve the problem. Beside the tests, they would be what is tested.
_NOT_FOR_TESTS = ("submissions", "solution", "solutions", "starter", "venv", "target", "build", "out")


def find_tests(
    folder: Path, is_own: Callable[[Path], bool]
) -> tuple[Literal["python", "java"], dict[str, bytes]] | None:
    """The language of the tests in `folder` and all their files, if it has any."""
    paths = {
        name: path
        for path in filter(is_own, files_under(folder, follow_links=True))
        if (name := path.relative_to(folder).as_posix()).partition("/")[0].lower() not in _NOT_FOR_TESTS
        and not any(map(is_clutter, name.split("/")))
        and not name.lower().startswith("problem.y")
    }
    found = [
        language
        for language, (name, mark) in _TEST_FILES.items()
        if any(re.fullmatch(name, path.name) and re.search(mark, read_bytes(path)) for path in paths.values())
    ]
    if len(found) > 1:
        raise InputError(f"{folder} holds tests in both Python and Java; make a problem of each")
    return (found[0], {name: read_bytes(path) for name, path in paths.items()}) if found else None
