"""Judge0's fixed vocabulary: language ids, statuses and limits."""

from collections.abc import Mapping
from typing import Any, NamedTuple

VERSION = "1.13.1"  # its Python client refuses any version that it does not know
BATCH_SIZE = 20
EXTRACT_KIB = 10_240


class Language(NamedTuple):
    name: str
    title: str
    source_file: str
    dialect: str = ""

    @property
    def full_name(self) -> str:
        return f"{self.name}:{self.dialect}" if self.dialect else self.name


# Judge0 has an id for each compiler version, and gives the compiler no options. All the ids of a language
# lead to this host's one toolchain, in the dialect that was that version's default.
LANGUAGES = {
    id: language
    for language, ids in {
        Language("bash", "Bash", "script.sh"): (46,),
        Language("c", "C (GCC)", "main.c"): (48, 49, 50, 75, 103, 110),
        Language("cpp", "C++ (GCC)", "main.cpp", "gnu++14"): (52, 53, 54, 76),
        Language("cpp", "C++ (GCC)", "main.cpp", "gnu++17"): (105,),
        Language("csharp", "C# (Mono)", "Main.cs"): (51,),
        Language("go", "Go", "main.go"): (60, 107),
        Language("haskell", "Haskell (GHC)", "main.hs"): (61,),
        Language("java", "Java", "Main.java"): (62, 91),
        Language("javascript", "JavaScript (Node.js)", "script.js"): (63, 93, 97, 102),
        Language("kotlin", "Kotlin", "Main.kt"): (78, 111),
        Language("lua", "Lua", "script.lua"): (64,),
        Language("ocaml", "OCaml", "main.ml"): (65,),
        Language("pascal", "Pascal (FPC)", "main.pas"): (67,),
        Language("perl", "Perl", "script.pl"): (85,),
        Language("php", "PHP", "script.php"): (68, 98),
        Language("python", "Python (3)", "script.py"): (71, 92, 100, 109, 113),
        Language("ruby", "Ruby", "script.rb"): (72,),
        Language("rust", "Rust", "main.rs", "2015"): (73, 108),
        Language("typescript", "TypeScript", "script.ts"): (74, 94, 101),
    }.items()
    for id in ids
}

STATUSES = {
    1: "In Queue",
    2: "Processing",
    3: "Accepted",
    4: "Wrong Answer",
    5: "Time Limit Exceeded",
    6: "Compilation Error",
    7: "Runtime Error (SIGSEGV)",
    8: "Runtime Error (SIGXFSZ)",
    9: "Runtime Error (SIGFPE)",
    10: "Runtime Error (SIGABRT)",
    11: "Runtime Error (NZEC)",
    12: "Runtime Error (Other)",
    13: "Internal Error",
    14: "Exec Format Error",
}


class Range(NamedTuple):
    """A numeric field. Where it sets one of our limits, `scale` turns its unit into ours."""

    least: float
    default: float
    most: float
    limit: str | None = None
    scale: int = 1


def ranges(ceilings: Mapping[str, Any]) -> dict[str, Range]:
    """Judge0's numeric fields with its defaults, under this service's ceilings."""

    def under(limit: str, least: float, default: float, scale: int = 1) -> Range:
        most = type(default)(ceilings[limit] / scale)
        return Range(min(least, most), min(default, most), most, limit, scale)

    return {
        "cpu_time_limit": under("cpu_seconds", 0, 5.0),
        "cpu_extra_time": Range(0, 1.0, 5.0),
        "wall_time_limit": under("wall_seconds", 1, 10.0),
        "memory_limit": under("memory_bytes", 2048, 128_000, 1024),
        "stack_limit": Range(0, 64_000, 128_000),
        "max_processes_and_or_threads": under("processes", 1, 60),
        "max_file_size": under("output_bytes", 0, 1024, 1024),
        "number_of_runs": Range(1, 1, 20),
    }


def configuration(ceilings: Mapping[str, Any], queue_size: int) -> dict[str, Any]:
    """The document of `/config_info`. The Python client needs every key."""
    on = (
        "wait_result",
        "command_line_arguments",
        "submission_delete",
        "additional_files",
        "batched_submissions",
    )
    off = ("network", "per_process_and_thread_time_limit", "per_process_and_thread_memory_limit")
    numbers = ranges(ceilings)
    return {
        **{f"enable_{name}": True for name in on},
        **{f"{prefix}enable_{name}": False for name in off for prefix in ("", "allow_")},
        **{name: field.default for name, field in numbers.items()},
        **{f"max_{name}": field.most for name, field in numbers.items()},
        "enable_compiler_options": False,
        "allowed_languages_for_compile_options": [],
        "enable_callbacks": False,
        "callbacks_max_tries": 0,
        "callbacks_timeout": 0.0,
        "maintenance_mode": False,
        "redirect_stderr_to_stdout": False,
        "use_docs_as_homepage": False,
        "submission_cache_duration": 0.0,
        "max_extract_size": EXTRACT_KIB,
        "max_queue_size": queue_size,
        "max_submission_batch_size": BATCH_SIZE,
    }
