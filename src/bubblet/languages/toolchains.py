"""Finding a language's programs on this host, and the files that they need without their surroundings."""

import ast
import glob
import os
import shutil
import site
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bubblet.engine.host.commands import ask, own_python
from bubblet.engine.policy.jobs import Runtime
from bubblet.engine.policy.mounts import beneath
from bubblet.languages import java
from bubblet.languages.builtin import Language
from bubblet.languages.placeholders import split_variables
from bubblet.model.errors import LanguageError

SYSTEM = {
    **dict.fromkeys(("/usr/bin", "/bin"), "a shell and the usual commands, for programs that start them"),
    **dict.fromkeys(("/usr/lib", "/usr/lib64", "/lib", "/lib64"), "the loader and shared libraries"),
    "/etc/alternatives": "Debian's links to cc, awk and BLAS",
    "/etc/ld.so.cache": "the loader's index of library names",
    "/usr/share/zoneinfo": "time zones",
    **dict.fromkeys(("/etc/services", "/etc/protocols"), "the standard names of ports and protocols"),
    "/etc/mime.types": "the standard types of files",
}
_FONT_SETTINGS = os.path.join(os.path.dirname(os.path.abspath(__file__)), "fonts.conf")
_DEBIAN_MATPLOTLIB = ("/usr/share/matplotlib", "/etc/matplotlibrc", "/usr/share/fonts")
_INSTALLED = ("bin", "lib", "lib64", "libexec")
_SYSTEM_PATH = ("/usr/bin", "/bin")
_FREE_THREADED_BYTES = 4 << 30  # such a Python reserves 1 GiB as it starts, and more for its threads

# It is asked unconfined, so none of its `.pth` files and packages may run. Only `site.main` would run them,
# in ways that change between versions. So that is never called, and this finds a venv in its place.
_QUIET_START = """import sys; del sys.path[0]; import os, site
folder, shares = os.path.dirname(os.path.abspath(sys.executable)), True
settings = [place + "/pyvenv.cfg" for place in (folder, os.path.dirname(folder))]
for path in list(filter(os.path.isfile, settings))[:1]:
    sys.prefix = sys.exec_prefix = os.path.dirname(folder)
    values = dict(b"".join(line.lower().split()).partition(b"=")[::2] for line in open(path, "rb"))
    shares = values.get(b"include-system-site-packages", b"true") == b"true"
site.PREFIXES = [sys.prefix] + [sys.base_prefix, sys.base_exec_prefix] * shares
site.ENABLE_USER_SITE = shares and site.check_enableusersite()
"""
# Evaluated by the interpreter in question, which may be any Python 3.
_PYTHON_FACTS = """{
    "executable": sys.executable, "version": list(sys.version_info[:2]), "kind": sys.implementation.name,
    "prefix": sys.prefix, "base": sys.base_prefix, "stdlib": os.path.dirname(os.__file__),
    "sites": site.getsitepackages(), "abi": sys.abiflags,
    "user": site.ENABLE_USER_SITE and [site.getuserbase(), site.getusersitepackages()],
}"""


class Toolchain(NamedTuple):
    """A language as this host has it."""

    language: Language
    programs: Mapping[str, str]  # the first word of a command, and where that program is
    runtime: Runtime
    warm: bool = False
    version: tuple[int, ...] = ()  # known only for Python and the JVM
    sized_variables: Mapping[str, str] = {}  # with placeholders, which each job fills


def find_toolchain(language: Language) -> Toolchain:
    """Find the programs on the operator's PATH, looking through a version manager's shims."""
    home = _ask(language, language.locate).strip() if language.locate else None
    paths, programs = SYSTEM | dict.fromkeys(language.own_files, f"sets {language.name} up"), {}
    for name in (*language.needs, *language.compile[:1], language.run[0]):
        if name.startswith("out/"):
            continue
        found = _which(language, os.path.join(home, "bin", name) if home else name)
        programs[name] = found
        paths |= installation(found, language.folders, f"the {language.name} toolchain")
    search = [os.path.dirname(program) for program in programs.values()]
    environment, sized = split_variables({"PATH": _path(search), **language.environment})
    runtime = Runtime(paths, environment, language.reserved_bytes)
    version = java.version_of(programs["java"]) if "java" in programs else ()
    return Toolchain(language, programs, runtime, version=version, sized_variables=sized)


def find_python(language: Language, python: str | None) -> Toolchain:
    """The interpreter `python`, or our own, with its standard library and site-packages."""
    if python is None:
        facts = eval(_PYTHON_FACTS, {"os": os, "site": site, "sys": sys}) | {"executable": own_python()}
    else:
        if os.path.isdir(python):
            python = os.path.join(python, "bin", "python")
        script = f"{_QUIET_START}os.write(1, ascii({_PYTHON_FACTS}).encode()); os._exit(0)"
        answer = _ask(language, [python, "-E", "-S", "-c", script])
        try:
            facts = ast.literal_eval(answer)
        except (ValueError, SyntaxError) as error:
            raise LanguageError(f"{python} is not a Python 3 interpreter") from error
    executable, folder = facts["executable"], os.path.dirname(facts["executable"])
    version = "{}.{}".format(*facts["version"])
    reason = "the Python interpreter"
    paths = SYSTEM | installation(executable, language.folders, reason)
    paths |= installation(f"{facts['base']}/bin/python{version}", (), reason)  # a venv may hold a copy
    for alias in (f"{folder}/python", f"{folder}/python3"):
        if os.path.realpath(alias) == os.path.realpath(executable):
            paths[alias] = reason
    libraries = f"{facts['base']}/lib"
    paths |= dict.fromkeys(glob.glob(f"{glob.escape(libraries)}/libpython{version}*.so*"), reason)
    paths |= {facts["stdlib"]: "Python's standard library", f"{facts['stdlib']}/sitecustomize.py": reason}
    paths[f"{facts['prefix']}/pyvenv.cfg"] = "tells Python that it is in a virtual environment"
    paths |= dict.fromkeys(facts["sites"], "Python's site-packages")
    paths[f"{facts['base']}/share/zoneinfo"] = "time zones"  # conda's Python looks only here
    paths[_FONT_SETTINGS] = "settings for Fontconfig, which plots use"
    if any(os.path.isdir(f"{site}/matplotlib") for site in facts["sites"] if site.startswith("/usr/lib/")):
        paths |= dict.fromkeys(_DEBIAN_MATPLOTLIB, "the data of Debian's matplotlib")
    fixed, sized = split_variables(language.environment)
    environment = {"PATH": _path([folder]), "FONTCONFIG_FILE": _FONT_SETTINGS, **fixed}
    if facts["user"] and os.path.isdir(facts["user"][1]):
        environment["PYTHONUSERBASE"] = facts["user"][0]
        paths[facts["user"][1]] = "Python's site-packages"
    if libraries in os.environ.get("LD_LIBRARY_PATH", "").split(":"):
        environment["LD_LIBRARY_PATH"] = libraries  # some builds cannot find their own libpython
    warm = facts["kind"] == "cpython" and facts["version"] >= [3, 11] and len(language.run) == 2 and not sized
    reserved_bytes = language.reserved_bytes + _FREE_THREADED_BYTES * ("t" in facts["abi"])
    runtime = Runtime(paths, environment, reserved_bytes)
    return Toolchain(language, {language.run[0]: executable}, runtime, warm, tuple(facts["version"]), sized)


def installation(program: str, folders: Sequence[str], reason: str) -> dict[str, str]:
    """The program, the parts of the folder that it was installed into, and `folders` of that or the host.

    A program that sits in a home folder, or in its `bin` or `.local/bin`, brings none of its neighbours.
    """
    real = os.path.realpath(program)
    folder = os.path.dirname(real)
    home = os.path.dirname(folder)
    wanted = [program, *(path for name in folders if name.startswith("/") for path in glob.glob(name))]
    if os.path.basename(folder) == "bin" and not _is_personal(home):
        inside = [name for name in folders if not name.startswith("/")]
        if not any(beneath(real, path) for path in SYSTEM):
            inside += (*_INSTALLED, *(["include"] if "/usr/include" in folders else []))
        wanted += (path for name in inside for path in sorted(glob.glob(f"{glob.escape(home)}/{name}")))
    return dict.fromkeys(wanted, reason)


def _is_personal(folder: str) -> bool:
    folder = folder.removesuffix("/.local")
    return (
        folder in ("/root", os.path.realpath(os.path.expanduser("~"))) or os.path.dirname(folder) == "/home"
    )


def _path(folders: list[str]) -> str:
    return ":".join(dict.fromkeys((*folders, *_SYSTEM_PATH)))


def _which(language: Language, name: str) -> str:
    found = shutil.which(name)
    if found is None:
        raise LanguageError(
            f"{language.name} needs {name}, which was not found; install it or put it on PATH"
        )
    return os.path.abspath(found)


def _ask(language: Language, command: Sequence[str]) -> str:
    """What one of the operator's own programs says about itself. No submission is involved."""
    program = _which(language, command[0])
    try:
        answer = ask([program, *command[1:]])
    except OSError as error:
        raise LanguageError(f"{language.name} needs {program}, which does not run: {error}") from error
    if answer.code:
        raise LanguageError(
            f"{language.name} needs {program}, which failed with status {answer.code}: {answer.complaint}"
        )
    return answer.output
