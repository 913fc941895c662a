"""From a source to the jobs that compile it and run it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bubblet.model import MIB, Case, Limits, Outcome
from bubblet.model.errors import InputError
from bubblet.model.files import as_bytes, checked_files, folders_of
from bubblet.policy.policy import Policy, Template
from bubblet.runner import java

LARGEST_SOURCE_BYTES = 16 * MIB
COMPILE_LIMITS = Limits(
    cpu_seconds=30, memory_bytes=1024 * MIB, processes=128, output_bytes=MIB, disk_bytes=256 * MIB
)
_LARGEST_ARTIFACT_BYTES = 64 * MIB
_LARGEST_ARGUMENTS_BYTES = 64 << 10

# A fork server that has imported these saves a case up to 15 ms, but costs each fork a little, so only
# programs that name one get it. The choice is about speed alone: every server has the same walls.
_COMMON = (
    *("array", "bisect", "collections", "copy", "dataclasses", "datetime", "decimal", "enum", "fractions"),
    *("functools", "heapq", "itertools", "json", "math", "operator", "random", "re", "string", "typing"),
)
_IMPORT = re.compile(rb"\b(?:import|from)[ \t]+([\w., \t]{1,200})")
_NO_WORDS: tuple[str, ...] = ()


@dataclass(frozen=True)
class Program:
    """A submission that is ready to run many times. `compile` holds the compiler's messages, if any."""

    language: str
    compile: Case | None
    _source_name: str = field(repr=False)
    _files: Mapping[str, bytes] = field(repr=False)
    _main: str = field(default="", repr=False)
    _preload: tuple[str, ...] = field(default=(), repr=False)


class Job(NamedTuple):
    """A confined process tree, less its input. Paths, and `{folder}` in `argv`, mean its working folder."""

    template: Template
    argv: tuple[str, ...]
    files: Mapping[str, bytes]
    limits: Limits
    args: tuple[str, ...] = ()  # follow `argv` untouched
    folders: tuple[str, ...] = ()
    collect: tuple[str, ...] = ()
    collect_bytes: int = 0
    shares_bytecode: bool = False


def prepare(
    policy: Policy, source: str | bytes, language: str, files: Mapping[str, str | bytes] = {}
) -> Program:
    """The source as a program that is not yet compiled."""
    declared = policy.toolchain(language).language
    content = as_bytes(source, "the source").removeprefix(b"\xef\xbb\xbf")
    if len(content) > LARGEST_SOURCE_BYTES:
        raise InputError(f"the source is larger than {LARGEST_SOURCE_BYTES // MIB} MiB")
    if declared.unix_newlines:
        content = content.replace(b"\r\n", b"\n")
    name = declared.source_name
    if name.endswith(".java"):
        name = java.source_name(content, name)
    planted = checked_files(files)
    if name in planted:
        raise InputError(f"the file {name!r} would replace the program itself")
    planted[name] = content
    if files:
        folders_of([*planted, *(["out/main"] if declared.compile else [])])
    preload = _preload(content, planted) if language == "python" else ()
    return Program(language, None, name, planted, name.rpartition(".")[0], preload)


def compile_job(policy: Policy, program: Program, memory_budget_bytes: int) -> Job | None:
    """The job that compiles `program`, unless it needs none or has had it."""
    command = policy.toolchain(program.language).language.compile
    if not command or program.compile:
        return None
    limits = replace(COMPILE_LIMITS, memory_bytes=min(COMPILE_LIMITS.memory_bytes, memory_budget_bytes))
    return Job(
        Template(program.language),
        _command(policy, program, command, program._source_name, limits),
        program._files,
        limits,
        folders=tuple(folders_of([*program._files, "out/main"])),
        collect=("out/",),
        collect_bytes=_LARGEST_ARTIFACT_BYTES,
    )


def compiled(policy: Policy, program: Program, case: Case) -> Program:
    """`program` with what its compile job gave."""
    artifacts, name = case.files, program._source_name
    run = policy.toolchain(program.language).language.run[0]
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
    files = {path: content for path, content in program._files.items() if path != name} | dict(artifacts)
    main = java.main_class(artifacts, name) if name.endswith(".java") else program._main
    return replace(program, compile=replace(case, files={}), _files=files, _main=main)


def case_job(
    policy: Policy,
    program: Program,
    limits: Limits,
    *,
    cold: bool = False,
    modules: Mapping[str, str] = {},
    collect: tuple[str, ...] = (),
    cases: int = 1,
) -> Job:
    """The job that runs `program`."""
    toolchain = policy.toolchain(program.language)
    template, files, argv = Template(program.language), program._files, _NO_WORDS
    if toolchain.warm and not cold:
        template = Template(program.language, True, program._preload, tuple(modules.items()))
    else:
        argv = _command(policy, program, toolchain.language.run, "{folder}/" + program._source_name, limits)
        files = {**files, **checked_files({f"{name}.py": source for name, source in modules.items()})}
    return Job(
        template,
        argv,
        files,
        limits,
        folders=tuple(folders_of(files)),
        collect=collect,
        collect_bytes=limits.disk_bytes,
        # The compiler imports modules, so with a file beside the script a submission could act too early.
        # A script that calls trusted modules is mostly the same for one submission after another.
        shares_bytecode=template.warm and len(files) == 1 and (cases > 2 or bool(modules)),
    )


def with_extras(job: Job, args: tuple[str, ...], files: Mapping[str, bytes]) -> Job:
    """`job` for a case that has arguments or files of its own."""
    merged = {**files, **job.files}
    shares = job.shares_bytecode and not files
    return job._replace(args=args, files=merged, folders=tuple(folders_of(merged)), shares_bytecode=shares)


def checked_args(args: Sequence[str]) -> tuple[str, ...]:
    if isinstance(args, str) or not all(isinstance(word, str) and "\0" not in word for word in args):
        raise InputError("args must be a list of text with no NUL character")
    if sum(len(as_bytes(word, "an argument")) + 8 for word in args) > _LARGEST_ARGUMENTS_BYTES:
        raise InputError("the arguments are longer than 64 KiB")
    return tuple(args)


def _command(
    policy: Policy, program: Program, words: tuple[str, ...], source: str, limits: Limits
) -> tuple[str, ...]:
    mib = limits.memory_bytes // MIB
    values = {"source": source, "main": program._main, "memory_mib": mib, "ample_mib": mib + 1024}
    values |= {"half_mib": mib // 2, "eighth_mib": max(mib // 8, 1)}
    first = policy.toolchain(program.language).programs.get(words[0], words[0])
    return (first, *(re.sub(r"\{(\w+)\}", lambda m: str(values.get(m[1], m[0])), word) for word in words[1:]))


def _preload(source: bytes, files: Mapping[str, bytes]) -> tuple[str, ...]:
    if not (lines := _IMPORT.findall(source)):
        return ()
    if any(path.partition("/")[0].removesuffix(".py") in (*_COMMON, "numpy") for path in files):
        return ()  # the program's own module must win
    named = {word.decode() for line in lines for word in re.findall(rb"\w+", line)}
    if "numpy" in named:
        return (*_COMMON, "numpy")
    return _COMMON if named.intersection(_COMMON) - {"math", "itertools"} else ()
