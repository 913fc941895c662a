"""Runs a Python checker with its feedback sent to standard error, since some hosts let it write no file."""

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
        if not isinstance(file, int) and os.path.dirname(os.path.abspath(file)) == folder:
            file = os.dup(2) if os.path.basename(file) == "judgemessage.txt" else os.devnull
        return real_open(file, mode, *args, **kwargs)

    builtins.open = io.open = diverted_open
    exec(compile(source, "checker.py", "exec", dont_inherit=True), vars(sys.modules["__main__"]))
