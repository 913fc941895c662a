"""Targets for what a student hands in."""

import gzip
import io
import json
import tarfile
import zipfile
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from benchmarks.fuzz import Target, words
from bubblet import InputError, LanguageError
from bubblet.grading.classes import find_students
from bubblet.grading.prompts import prompt_pattern, without_prompts
from bubblet.languages import java
from bubblet.languages.builtin import BUILT_IN
from bubblet.languages.imports import leading_imports
from bubblet.model.files import relative_path
from bubblet.projects import trees
from bubblet.projects.entry import find_project
from bubblet.projects.notebooks import notebook_script
from bubblet.service.api.bodies import unzip

_EXTENSIONS = {extension: language.name for language in BUILT_IN for extension in language.extensions}


def _language_of(name):
    if language := _EXTENSIONS.get(PurePosixPath(name).suffix.lower()):
        return language
    raise LanguageError(name)


def _read(items):
    """A tree or an InputError, and no path that leaves the working folder."""
    with suppress(InputError):
        files = trees.read_tree(items).files
        assert all(relative_path(path) == path for path in files)
        find_project(files, _language_of).arguments(silent_input=True)


def archives(data):
    _read([trees.Item(("a.zip",), len(data), partial(io.BytesIO, data))])
    with suppress(InputError):
        unzip(data, most_bytes=1 << 20)


def _zipped(names, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name in dict.fromkeys(zipfile.ZipInfo(name).filename for name in names):
            archive.writestr(name or "a", "print(1)")
    return buffer.getvalue()


def _tarred(names, format=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w", format=format) as archive:
        for name in names:
            (member := tarfile.TarInfo(name)).size = 8
            archive.addfile(member, io.BytesIO(b"print(1)"))
    return buffer.getvalue().rstrip(b"\0") + bytes(504)


def _with_more_files(sample, times):
    return (_zipped if sample.startswith(b"PK") else _tarred)([f"a/{number}.py" for number in range(times)])


def names(data):
    """Each line is the name of a file in a class's download."""
    download = _zipped(line[:60_000] for line in data.decode(errors="replace").split("\n"))
    with suppress(InputError):
        items = trees._list_archive("class.zip", io.BytesIO(download))
        for upload in find_students(items, "class.zip", _language_of)[0]:
            _read(upload.items)


def _with_more_names(piece, times):
    return b"".join(piece.replace(b"7", b"%d" % number) for number in range(times))


def notebooks(data):
    """As a whole notebook, and as one cell."""
    with suppress(InputError):
        notebook_script("a.ipynb", data)
    cell = {"cell_type": "code", "source": data.decode(errors="replace")}
    notebook_script("a.ipynb", json.dumps({"cells": [cell]}).encode()).decode()


def sources(data):
    """As two of a project's files, in each language whose sources are read."""
    for extension in (".py", ".c", ".java", ".cs"):
        with suppress(InputError):
            files = {f"p/a{extension}": data, f"p/b_test{extension}": data}
            assert find_project(files, _language_of).arguments()["source"]
    assert "/" not in java.source_name(data, "Main.java")
    assert java.main_class({"out/A.class": data}, "Main.java") in ("A", "Main")
    leading_imports(data)


def prompts(data):
    """A source, and after a NUL what it prints. Taking out prompts never takes out a bare number."""
    source, _, output = data.partition(b"\0")
    if pattern := prompt_pattern([source]):
        list(without_prompts(pattern, output or source))
        assert not list(without_prompts(pattern, b"12 -3.5\n"))


_FILES = ("a/main.py", "a/é.txt", "b.zip")
TARGETS = {
    "archives": Target(
        archives,
        [
            *(_zipped(_FILES), _zipped(_FILES, zipfile.ZIP_DEFLATED), _tarred(_FILES[1:2])),
            *(_tarred(["a" * 120], tarfile.GNU_FORMAT), gzip.compress(_tarred(_FILES))),
        ],
        grown=_with_more_files,
    ),
    "names": Target(
        names,
        [
            b"Ann Lee_7_assignsubmission_file_/a.py\nBo_17_assignsubmission_file_b.c\n",
            b"ann_late_7_17_main-1.py\nbo_17_27_text.html\n",
            b"hw_ann7_attempt_2020-01-02-03-04-05_a.java\n",
            b"class/ann7/src/__init__.py\nclass/bo7/main.py.txt\nclass/7.ipynb\n",
        ],
        words("/ ^ _ 7 a -1 (1) .py .zip .. \\ _assignsubmission_ __init__.py"),
        _with_more_names,
    ),
    "notebooks": Target(
        notebooks,
        [
            b'{"metadata": {"kernelspec": {"language": "python"}},'
            b'"cells": [{"cell_type": "code", "source": ["a"]}]}',
            b"%%time\n!pip install a\nx = (1\n % 2)\n%time display('a')\nx?\n",
        ],
        words("""^ ~ a % ! ? ( ) ' " ''' \\ # . %time~"""),
    ),
    "sources": Target(
        sources,
        [
            b'"""a"""\nfrom . import b\nimport numpy as n\nif b: input()\n',
            b'#include "b.h"\nint main() { /* a */ puts("b"); }\n',
            b"import org.junit.Test; public class A { static void main(String[] a) {} }\n",
        ],
        words("""^ ~ a . ; ( " ' \\ /* import~ main( static~ input("""),
    ),
    "prompts": Target(
        prompts,
        [
            b'n = input(f"Number {i}: ")\n\0Number 1: 2\n',
            b'printf("Enter %d: ", i); fflush(stdout); scanf("%d", &n);\0Enter 1: 2',
            b'System.out.println("Type " + i + ":"); int n = in.nextInt();\0Type 1:\n2',
        ],
        words("""^ ~ a ; " \\ { % input( print( "a:~" int~ cin"""),
    ),
}
