"""The paths in a record of attempts, which are spelt as the script spelt them."""

import posixpath
import re
from collections.abc import Iterable

_ROOT = re.compile(r"^/+(proc/(self|thread-self)/root(/|$))*")


def plain_path(target: str) -> str:
    """The usual spelling of an absolute path in the sandbox."""
    return _ROOT.sub("/", posixpath.normpath(target))


def is_beneath(target: str, paths: Iterable[str]) -> bool:
    """Whether an attempt's target is one of `paths`, or lies under one."""
    return f"{plain_path(target)}/".startswith(tuple(f"{path.rstrip('/')}/" for path in paths))
