"""Finding the file that starts a project, and the files that are compiled with it."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bubblet.model.errors import InputError, LanguageError
from bubblet.model.text import first_few
from bubblet.projects.notebooks import is_notebook, notebook_script
from bubblet.projects.sources import HEADERS, PYTHON, Source, extension, family_of, in_a_family, stem

LanguageOf = Callable[[str], str]

_STARTER = "_bubblet_start.py"
_MAIN_NAMES = ("main", "__main__")


@dataclass(frozen=True)
class Project:
    """A program's files. `sources` are those that the compiler is given, beginning with the entry point."""

    language: str
    files: Mapping[str, bytes]
    sources: tuple[str, ...]

    @property
    def entry(self) -> str:
        return self.sources[0]

    def arguments(self, *, silent_input: bool = False) -> dict[str, Any]:
        """The project as keyword arguments of `submit`. With `silent_input`, `input()` prints no prompt."""
        files, sources = dict(self.files), self.sources
        if extension(self.entry) in PYTHON.extensions or self.language == "python":
            root, module = self._python_start()
            if silent_input or root is not None:
                starter = (Path(__file__).parents[1] / "guest" / "start.py").read_text(encoding="utf-8")
                call = f"start({self.entry!r}, {root!r}, {module!r}, silent_input={silent_input})"
                files[_STARTER], sources = f"{starter}\n{call}\n".encode(), (_STARTER,)
        source = files.pop(sources[0])
        kin = (*family_of(self.entry).extensions, *HEADERS, extension(sources[0]))
        is_alone = not files or ("/" not in sources[0] and not any(extension(path) in kin for path in files))
        named = (
            {} if is_alone else {"sources": sources}
        )  # a lone source gets the name that its compiler likes
        return {"source": source, "language": self.language, "files": files, **named}

    def _python_start(self) -> tuple[str | None, str | None]:
        """The folder from which the entry's package is imported, and its name as a module of that."""
        folder = root = posixpath.dirname(self.entry)
        if not folder:
            return None, None
        imports = Source(self.entry, self.files[self.entry]).imports
        for _ in range(max((len(line) - len(line.lstrip(b".")) for line in imports), default=0)):
            root = posixpath.dirname(root)
        while root and f"{root}/__init__.py" in self.files:
            root = posixpath.dirname(root)
        module = posixpath.splitext(posixpath.relpath(self.entry, root or "."))[0].replace("/", ".")
        return root, module if root != folder else None


def is_source(name: str, language_of: LanguageOf) -> bool:
    """Whether a file of this name is a program, or part of one."""
    try:
        return is_notebook(name) or bool(language_of(name))
    except LanguageError:
        return False


def as_scripts(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """`files` with a script for each notebook that was not exported, and Notepad's `.txt` taken off code."""
    found = dict(files)
    has_code = any(map(in_a_family, files))
    for path, content in files.items():
        base = posixpath.splitext(path)[0]
        if is_notebook(path) and f"{base}.py" not in files:
            try:
                found[f"{base}.py"] = notebook_script(path, found.pop(path))
            except InputError:
                if not has_code:
                    raise
        elif extension(path) == ".txt" and in_a_family(base) and not has_code:
            found[base] = content
    return found


def language_in(files: Mapping[str, bytes], language_of: LanguageOf) -> str:
    """The language of most of the sources, for files that may not have an entry point yet."""
    counts = Counter(_languages(as_scripts(files), language_of, None).values())
    return "cpp" if {"c", "cpp"} <= counts.keys() else counts.most_common(1)[0][0]


def find_project(
    files: Mapping[str, bytes],
    language_of: LanguageOf,
    *,
    language: str | None = None,
    entry: str | None = None,
    preferred: Collection[str] = (),
) -> Project:
    """The program in `files`. An entry point among `preferred` wins. Raises InputError if there is doubt."""
    files = {path: content for path, content in as_scripts(files).items() if not _is_built(path, files)}
    languages = _languages(files, language_of, language)
    sources = [Source(path, files[path]) for path in languages]
    first = _named(sources, entry) if entry else _entry_point(sources, preferred)
    paths = (first.path, *_compiled_with(first, sources, files))
    found = {languages[path] for path in paths}
    return Project(language or ("cpp" if found == {"c", "cpp"} else languages[first.path]), files, paths)


def _is_built(path: str, files: Mapping[str, bytes]) -> bool:
    """`out/` is where compilers write, ours and an editor's alike."""
    return path.partition("/")[0] == "out" and len(files) > 1


def _languages(files: Mapping[str, bytes], language_of: LanguageOf, wanted: str | None) -> dict[str, str]:
    """The language of each file that may be a source of the program."""
    found = {}
    for path in files:
        with suppress(LanguageError):
            found[path] = language_of(path)
    if wanted:
        base = wanted.partition(":")[0]
        matching = {
            path: name for path, name in found.items() if name == base or (name, base) == ("c", "cpp")
        }
        found = matching or found or dict.fromkeys(files if len(files) == 1 else (), wanted)
    if found:
        # A script beside a project in a language of projects is there to build it or run it.
        return {path: name for path, name in found.items() if in_a_family(path)} or found
    if not files:
        raise InputError("there are no files in it")
    raise InputError(f"no file is in a known language: {first_few(sorted(files))}")


def _named(sources: list[Source], entry: str) -> Source:
    ending = "/" + re.sub(r"(?i)\.ipynb$", ".py", posixpath.normpath(entry)).casefold()
    found = [source for source in sources if f"/{source.path}".casefold().endswith(ending)] or (
        sources if len(sources) == 1 else []
    )
    if not found:
        raise InputError(f"there is no {entry} among {first_few(sorted(source.path for source in sources))}")
    return _only(_shallowest(found))


def _entry_point(sources: list[Source], preferred: Collection[str]) -> Source:
    if len(sources) == 1:
        return sources[0]
    candidates = [source for source in sources if not source.is_support] or sources
    starting = [s for s in candidates if s.starts or (s.family is PYTHON and _is_main(s))]
    if not starting:
        raise InputError(
            f"none of {first_few(sorted(source.path for source in candidates))} starts a program"
        )
    used = {word for source in candidates for word in source.uses}

    def is_root(source: Source) -> bool:
        return source.family.name == "c" or stem(source.path) not in {*used, "__init__"}

    starting = [s for s in starting if s.path in preferred and (_is_main(s) or is_root(s))] or starting
    if named := list(filter(_is_main, starting)):
        return _only(_shallowest(named))
    return _only(list(filter(is_root, starting)) or starting)


def _is_main(source: Source) -> bool:
    return stem(source.path).lower() in _MAIN_NAMES


def _shallowest(sources: list[Source]) -> list[Source]:
    depth = min(source.path.count("/") for source in sources)
    return [source for source in sources if source.path.count("/") == depth]


def _only(sources: list[Source]) -> Source:
    if len(sources) > 1:
        paths = first_few(sorted(source.path for source in sources))
        raise InputError(f"the entry point is ambiguous: {paths} could each start it; name one with --entry")
    return sources[0]


def _compiled_with(first: Source, sources: list[Source], files: Mapping[str, bytes]) -> list[str]:
    """The rest of its family, less other programs, tests, and what the preprocessor pastes in anyway."""
    if not first.family.compiled_together:
        return []
    others = [s for s in sources if s.family is first.family and s is not first and not s.is_support]
    parts = [source for source in others if not source.starts]
    if first.family.name == "c":
        headers = [Source(path, files[path]) for path in files if extension(path) in HEADERS]
        pasted = {name for source in (first, *parts, *headers) for name in source.includes}
        parts = [source for source in parts if posixpath.basename(source.path) not in pasted]
    elif first.family.name == "go":  # a folder is a package
        parts = [
            source for source in parts if posixpath.dirname(source.path) == posixpath.dirname(first.path)
        ]
    else:  # a class may have a main of its own, and still be needed
        used = {word for source in (first, *parts) for word in source.uses}
        waiting = {stem(s.path): s for s in others if s.starts and stem(s.path) != stem(first.path)}
        while needed := [waiting.pop(name) for name in sorted(used & waiting.keys())]:
            parts += needed
            used = {word for source in needed for word in source.uses}
    return [source.path for source in parts]
