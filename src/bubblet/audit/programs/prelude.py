"""The top of every probe. It has to run under any Python from 3.8, and to start quickly."""

from __future__ import annotations

import os
import resource
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

CHUNK_BYTES = 1 << 20
O_PATH = 0x200000  # some builds of Python lack the name
KEPT: list[object] = []  # whatever must stay allocated until the audit has looked
CHILDREN: list[int] = []


def say(line: str | bytes) -> None:
    os.write(1, (line.encode() if isinstance(line, str) else line) + b"\n")


def attempt(action: Callable[..., object], *arguments: object) -> object:
    """Try one route, and carry on if the kernel refuses it."""
    try:
        return action(*arguments)
    except OSError as error:
        say(f"refused {error.strerror or error}")
    except (MemoryError, RuntimeError) as error:  # the second is how Python reports a refused thread
        say(f"refused {str(error) or 'out of memory'}")
    return None


def show(path: str) -> None:
    with open(path, "rb") as file:
        say(file.read(65536))


def in_view(paths: list[str]) -> list[str]:
    """Those of the canaries that this sandbox shows."""
    found = [path for path in paths if os.path.exists(path)]
    say(f"sees {len(found)}")
    return found


def in_child(work: Callable[[], object]) -> None:
    """Do some work in a child, which `main` ends and reaps."""
    pid = os.fork()
    if pid == 0:
        try:
            attempt(work)
        finally:
            os._exit(0)
    CHILDREN.append(pid)


def wear(tag: int) -> None:
    """Let the audit find this process, and all that it starts, from the host.

    Linux ignores RLIMIT_RSS, yet passes it through fork and exec and shows it in /proc/PID/stat.
    """
    resource.setrlimit(resource.RLIMIT_RSS, (tag, resource.getrlimit(resource.RLIMIT_RSS)[1]))


def hold(tag: int, seconds: float) -> None:
    """Stand still, wearing the next tag up, until the audit has looked or the time is over."""
    import _signal as signal

    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    wear(tag + 1)
    signal.sigtimedwait([signal.SIGUSR1], seconds)


def main(program: Callable[[], object], tag: int, hold_seconds: float) -> None:
    """Run a probe. It may return a function, which is called after the hold."""
    try:
        wear(tag)
        say("started")
        afterwards = attempt(program)
        if hold_seconds:
            hold(tag, hold_seconds)
        if callable(afterwards):
            attempt(afterwards)
        say("finished")
    except Exception as error:
        say(f"broken {error!r}")
    for pid in CHILDREN:
        attempt(os.kill, pid, 9)
        attempt(os.waitpid, pid, 0)
    if "__file__" in globals():  # a script, and not code in an interpreter that lives on
        os._exit(0)  # finalising would be a sixth of most probes


def rest(seconds: float) -> None:
    time.sleep(seconds)
