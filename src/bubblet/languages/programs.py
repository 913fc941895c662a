"""From a source to the jobs that compile it and run it."""

import re
import sys
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace

from bubblet.engine.policy.jobs import Job, Template
from bubblet.languages import java
from bubblet.languages.placeholders import filled, sizes_for
from bubblet.languages.toolchains import Toolchain
from bubblet.model import MIB, Case, Input, Limits, Outcome
from bubblet.model.errors import InputError
from bubblet.model.files import as_bytes, checked_files, folders_of
from bubblet.model.program import Program
from bubblet.model.submission import LARGEST_SOURCE_BYTES

COMPILE_LIMITS = Limits(
    cpu_seconds=30, memory_bytes=1024 * MIB, processes=128, output_bytes=MIB, disk_bytes=256 * MIB
)
LARGEST_ARTIFACT_BYTES = 64 * MIB

# A fork server that has imported these saves a case up to 15 ms, but costs each fork a little, so only
# programs that name one get it. The choice is about speed alone: every server has the same walls.
COMMON_MODULES = (
    *("array", "bisect", "collections", "copy", "dataclasses", "datetime", "decimal", "enum", "fractions"),
    *("functools", "heapq", "itertools", "json", "math", "operator", "random", "re", "string", "typing"),
)
_MODULE_FILE = re.compile(r"(\w+)(?:/__init__)?\.(?:pyc?|(?:[^/]*\.)?so)")
_IMPORT = re.compile(rb"\b(?:import|from)[ \t]+([\w., \t]{1,200})")


def prepare(
    toolchain: Toolchain, source: str | bytes, files: Mapping[str, bytes] = {}, sources: Sequence[str] = ()
) -> Program:
    """The source as a program that is not yet compiled. `files` and `sources` have been checked."""
    language, planted = toolchain.language, dict(files)

    def plant(path: str, content: bytes) -> str:
        content = content.removeprefix(b"\xef\xbb\xbf")
        if language.unix_newlines:
            content = content.replace(b"\r\n", b"\n")
        if path.endswith(".java"):
            folder, slash, name = path.rpartition("/")
            demanded = folder + slash + java.source_name(content, name)
            path = path if sources and demanded in planted else demanded
        planted[path := _free_name(path, planted)] = content
        return path

    name = plant(
        sources[0] if sources else language.source_name, as_bytes(source, "the source", LARGEST_SOURCE_BYTES)
    )
    others = [plant(path, planted.pop(path)) for path in sources[1:]]
    if files or sources:
        folders_of([*planted, *(["out/main"] if language.compile else [])])
    preload = _preload(planted[name]) if language.name == "python" else ()
    main, paths = name.rpartition(".")[0], (name, *others) if sources else ()
    return Program(language.name, None, name, planted, main, preload, paths, _shadows(planted))


def making_room(program: Program, extras: Sequence[Mapping[str, object]]) -> Program:
    """`program`, such that each of `extras` can be planted beside it. Raises InputError if none can be."""
    name = program._source_name
    if name in program._files and not program._sources and any(name in files for files in extras):
        others = {path: content for path, content in program._files.items() if path != name}
        free = _free_name(name, {*others, *(path for files in extras for path in files)})
        program = replace(program, _source_name=free, _files={**others, free: program._files[name]})
    for files in extras:
        if clash := files.keys() & program._files.keys():
            raise InputError(f"the input's file {min(clash)!r} would replace one of the program's")
        folders_of([*files, *program._files])
    return replace(program, _shadows=True) if any(map(_shadows, extras)) else program


def _shadows(paths: Iterable[str]) -> bool:
    """Whether Python would import one of these in place of a module that a fork server may already have."""
    names = {found[1] for found in map(_MODULE_FILE.fullmatch, paths) if found}
    return "numpy" in names or not names.isdisjoint(sys.stdlib_module_names)


def _free_name(name: str, taken: Container[str]) -> str:
    """The program gives way to a file of its name, such as the main.py that it is there to test."""
    if name in taken and name.endswith(".java"):
        raise InputError(f"the file {name!r} would replace the program itself")
    while name in taken:
        name = f"_{name}"
    return name


def compile_job(toolchain: Toolchain, program: Program, memory_budget_bytes: int) -> Job:
    """The job that compiles `program` into out/."""
    command = toolchain.language.compile
    limits = replace(COMPILE_LIMITS, memory_bytes=min(COMPILE_LIMITS.memory_bytes, memory_budget_bytes))
    # A compiler would take a name such as -x.c or @x.c for an option.
    paths = [path if path[0].isalnum() else f"./{path}" for path in program._sources]
    argv = _command(toolchain, program, command, paths or [program._source_name], limits)
    folders, variables = tuple(folders_of([*program._files, "out/main"])), own_variables(toolchain, limits)
    return Job(
        Template(toolchain.runtime), argv, program._files, limits, folders=folders, variables=variables
    )


def compiled(toolchain: Toolchain, program: Program, case: Case) -> Program:
    """`program` with what its compile job gave."""
    artifacts, name = case.files, program._source_name
    run = toolchain.language.run[0]
    if (
        case.outcome == Outcome.OK
        and run.startswith("out/")
        and not artifacts.get(run, b"").startswith((b"\x7fELF", b"#!"))
    ):
        case = replace(
            case, outcome=Outcome.RUNTIME_ERROR, stderr=case.stderr + b"the compiler made no executable\n"
        )
    if case.outcome == Outcome.RUNTIME_ERROR:
        case = replace(case, outcome=Outcome.COMPILE_ERROR)
    sources = {name, *program._sources}
    files = {path: c for path, c in program._files.items() if path not in sources} | dict(artifacts)
    main = java.main_class(artifacts, name) if name.endswith(".java") else program._main
    return replace(program, compile=replace(case, files={}), _files=files, _main=main)


def case_job(
    toolchain: Toolchain,
    program: Program,
    limits: Limits,
    *,
    cold: bool = False,
    loopback: bool = False,
    modules: Mapping[str, str] = {},
    cases: int = 1,
) -> Job:
    """The job that runs `program`."""
    template, files = Template(toolchain.runtime, loopback=loopback), program._files
    argv = _command(toolchain, program, toolchain.language.run, ["{folder}/" + program._source_name], limits)
    # A warm interpreter imports from the top of the working folder, and Python from the script's own.
    if warm := toolchain.warm and not (cold or program._shadows or "/" in program._source_name):
        template = Template(toolchain.runtime, argv[0], program._preload, tuple(modules.items()), loopback)
    else:
        files = {**files, **checked_files({f"{name}.py": source for name, source in modules.items()})}
    return Job(
        template,
        argv[warm:],
        files,
        limits,
        folders=tuple(folders_of(files)),
        variables=own_variables(toolchain, limits),
        loopback=loopback,
        # The compiler imports modules, so with a file beside the script a submission could act too early.
        # A script that calls trusted modules is mostly the same for one submission after another.
        shares_bytecode=warm and len(files) == 1 and (cases > 2 or bool(modules)),
    )


def with_input(job: Job, item: bytes | Input) -> tuple[Job, bytes]:
    """`job` with a checked input's arguments and files, and its standard input."""
    if isinstance(item, bytes):
        return job, item
    if item.args or item.files:
        files = {**checked_files(item.files), **job.files}
        shares = job.shares_bytecode and not item.files
        folders = tuple(folders_of(files))
        job = job._replace(args=tuple(item.args), files=files, folders=folders, shares_bytecode=shares)
    return job, as_bytes(item.stdin, "an input")


def own_variables(toolchain: Toolchain, limits: Limits) -> tuple[tuple[str, str], ...]:
    """The variables that depend on a job's limits, and so are not its runtime's."""
    return tuple(
        (name, filled(text, sizes_for(limits, toolchain.version)._asdict()))
        for name, text in toolchain.sized_variables.items()
    )


def _command(
    toolchain: Toolchain, program: Program, words: tuple[str, ...], sources: Sequence[str], limits: Limits
) -> tuple[str, ...]:
    values = {"source": sources[0], "main": program._main, **sizes_for(limits, toolchain.version)._asdict()}
    argv = [toolchain.programs.get(words[0], words[0])]
    for word in words[1:]:
        if word in ("{source}", "{includes}"):
            argv += sources if word == "{source}" else _include_options(program)
        else:
            argv.append(filled(word, values))
    return tuple(argv)


def _include_options(program: Program) -> list[str]:
    """A project's headers are found wherever they lie, but never in place of one in angle brackets."""
    headers = [path for path in program._files if path.endswith((".h", ".hh", ".hpp", ".hxx"))]
    folders = [".", *(f"./{folder}" for folder in folders_of(headers))] if program._sources else []
    return [option + folder for folder in folders for option in ("-iquote", "-idirafter")]


def _preload(source: bytes) -> tuple[str, ...]:
    named = {word.decode() for line in _IMPORT.findall(source) for word in re.findall(rb"\w+", line)}
    if "numpy" in named:
        return (*COMMON_MODULES, "numpy")
    return COMMON_MODULES if named.intersection(COMMON_MODULES) - {"math", "itertools"} else ()
