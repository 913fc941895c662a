"""Our code for judging, as a sandbox gets it. A sandbox has no bubblet package, so names are flat."""

import functools
import marshal
from importlib.machinery import SourceFileLoader
from importlib.util import MAGIC_NUMBER
from pathlib import Path
from types import CodeType

_GUEST = Path(__file__).parents[1] / "guest"
_PACKAGE, _FLAT = "bubblet.guest.tests.", "_bubblet_"
# Each stands after those that it imports.
_MODULES = "trial wire channel bridge runners script guard reading sharing table planning inline suite apart"
IMPORTED_INSIDE = (
    "collections",
    "contextlib",
    "copy",
    "enum",
    "functools",
    "json",
    "operator",
    "re",
    "typing",
)
# To compile them all would be a third of a fork server's start, so our own bytecode is used where it fits.
_LOADER = """exec(
    __import__("marshal").loads(bytes.fromhex("{bytecode}"))
    if __import__("_frozen_importlib_external").MAGIC_NUMBER == {magic!r}
    else compile({source!r}, "<{name}>", "exec")
)"""


def wrapper_source(name: str) -> str:
    """The text of a module of `guest.wrappers`."""
    return (_GUEST / "wrappers" / f"{name}.py").read_text(encoding="utf-8")


def inside_call(program: str) -> str:
    """The script that calls `module.function`."""
    module, function = program.split(".")
    return f"__import__('{_FLAT}{module}').{function}()"


@functools.cache
def inside_modules(*, precompiled: bool) -> dict[str, str]:
    """The text of each module that such a script needs, by its name there."""
    return {_FLAT + name: (_loader if precompiled else _source)(name) for name in _MODULES.split()}


def _loader(name: str) -> str:
    code = SourceFileLoader(name, str(_path(name))).get_code(name)
    bytecode = marshal.dumps(code and _flattened(code, f"<{_FLAT}{name}>")).hex()
    return _LOADER.format(bytecode=bytecode, magic=MAGIC_NUMBER, source=_source(name), name=_FLAT + name)


def _source(name: str) -> str:
    return _path(name).read_text(encoding="utf-8").replace(_PACKAGE, _FLAT)


def _path(name: str) -> Path:
    return _GUEST / "tests" / f"{name}.py"


def _flattened(code: CodeType, filename: str) -> CodeType:
    """The code, with flat names in its `from` imports, and with no path of this host."""
    return code.replace(
        co_filename=filename,
        co_names=tuple(name.replace(_PACKAGE, _FLAT) for name in code.co_names),
        co_consts=tuple(
            _flattened(each, filename) if type(each) is CodeType else each for each in code.co_consts
        ),
    )
