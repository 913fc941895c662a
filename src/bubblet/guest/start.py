"""Starts a Python project whose entry point lies in a package, or whose prompts are not to be printed.

This file's text is the submitted program. It runs under any Python 3 that a runner may be given.
"""

from __future__ import annotations


def start(entry: str, root: str | None, module: str | None, *, silent_input: bool) -> None:
    """Run the file `entry` as `__main__`, with modules found beside it and from `root`."""
    import builtins
    import os
    import sys

    path = os.path.abspath(entry)
    folders = [os.path.dirname(path)]
    if root is not None:
        folders.insert(0 if module else 1, os.path.abspath(root))
    sys.path[:0], sys.argv[0] = folders, path
    if silent_input:
        read = builtins.input
        builtins.input = lambda prompt="", /: read()
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__, main.__package__ = path, module and module.rpartition(".")[0]
    try:
        with open(path, "rb") as file:
            code = compile(file.read(), path, "exec", dont_inherit=True)
        exec(code, vars(main))
    except Exception as error:
        frames = error.__traceback__ and error.__traceback__.tb_next  # without this function's own
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        sys.exit(1)
