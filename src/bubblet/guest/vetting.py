"""A script that imports its arguments, and says as JSON whether a fork made afterwards could tell.

An argument is a module, or `module:name` for a name that is taken from one and may be a module too.
"""

import ctypes
import json
import os
import random
import resource
import sys
import time
from collections.abc import Callable

# `warm` seeds the first two again in each case. The third's key guards only pipes that no case shares.
_MAY_DRAW = ("numpy.random", "torch", "multiprocessing")


def _state() -> object:
    """What a fork loses or shares, and so what an import must leave alone."""
    libc, action = ctypes.CDLL(None), ctypes.create_string_buffer(256)
    handlers = [libc.sigaction(number, None, action) or action.raw[:8] for number in range(1, 32)]
    descriptors = [fd for fd in range(128) if libc.fcntl(fd, 1) >= 0]  # F_GETFD
    threads = os.stat("/proc/self/task").st_nlink
    return handlers, descriptors, threads, os.getcwd(), sys.stdin, sys.stdout, sys.stderr, sys.path[0]


def _noting(draw: Callable[..., object], drawers: list[str]) -> Callable[..., object]:
    """`draw`, which now notes the module that was being imported when it took fresh randomness."""

    def noted(*arguments: object, **options: object) -> object:
        frame = sys._getframe()
        while frame.f_back and frame.f_code.co_name != "<module>":
            frame = frame.f_back
        if not options and arguments[1:] in ((), (None,)):  # and not a generator with a fixed seed
            drawers.append(frame.f_globals["__name__"])
        return draw(*arguments, **options)

    return noted


def main(names: list[str]) -> None:
    drawers: list[str] = []
    for holder, name in ((os, "urandom"), (random, "_urandom"), (random.Random, "seed")):
        setattr(holder, name, _noting(getattr(holder, name), drawers))
    before, began = _state(), time.process_time()
    for name in names:
        module, _, taken = name.partition(":")
        __import__(module, fromlist=[taken] if taken else [])
    candidates = (each for name in names for each in (name.partition(":")[0], name.replace(":", ".")))
    facts = {
        "unnoticeable": _state() == before and all(module.startswith(_MAY_DRAW) for module in drawers),
        "cpu_seconds": time.process_time() - began,
        "memory_bytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
        "modules": [name for name in dict.fromkeys(candidates) if name in sys.modules],
        "packages": sorted({name.partition(".")[0] for name in sys.modules}),
    }
    print(json.dumps(facts))


if __name__ == "__main__":
    main(sys.argv[1:])
