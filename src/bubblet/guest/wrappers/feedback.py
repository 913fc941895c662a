"""Runs a Python checker on a host that may let it write no file. Its message then goes to standard error."""

from __future__ import annotations

import builtins
import io
import os
import sys
from typing import Any


def run_checker(source: bytes) -> None:
    """Run `source` as the main program, with files in the feedback folder diverted."""
    folder = os.path.abspath(sys.argv[3])
    real_open = open

    def diverted_open(file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        try:
            return real_open(file, mode, *args, **kwargs)
        except OSError:
            where, name = os.path.split(os.path.abspath(file))
            if where != folder or name.startswith("score"):  # a score that is lost must be an error
                raise
        return real_open(os.dup(2) if name == "judgemessage.txt" else os.devnull, mode, *args, **kwargs)

    builtins.open = io.open = diverted_open
    exec(compile(source, "checker.py", "exec", dont_inherit=True), vars(sys.modules["__main__"]))
