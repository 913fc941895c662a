"""What probes are put through: bubblet's runner, someone else's sandbox command, or nothing at all."""

import contextlib
import glob
import os
import signal
import subprocess
import sysconfig
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bubblet.audit.decoys import Bait
from bubblet.engine.confine.kernel import monotonic
from bubblet.engine.host.commands import own_python
from bubblet.model import Case, Limits, Outcome, Report
from bubblet.model.errors import InputError

if TYPE_CHECKING:
    from bubblet.runner import Runner

_AMPLE_MEMORY_BYTES = 128 << 20
_MOST_OUTPUT_BYTES = 64 << 20


@dataclass(frozen=True, kw_only=True)
class Wall:
    """A way to run a probe, and what the audit has to know about it."""

    name: str
    submit: Callable[[str, str, Limits], "Future[Report]"]
    """Start (source, language, limits). Cancelling the future ends the run."""
    slots: int = 1
    """Of this many runs and one more, two are sure to have run in the same place."""
    concurrent: bool = True
    memory_bytes: int = _AMPLE_MEMORY_BYTES
    declared: Mapping[str, Any] | None = None
    """The limits that a command says it sets. None where each run gets the limits that it is given."""
    environment: frozenset[str] | None = None
    """The variables that it means to pass on, where we know."""
    refuses: Callable[[str], str | None] = lambda language: None
    """Why it cannot run a language other than Python, if it cannot."""
    shows: Sequence[str] = ()
    """Folders of the host's that it is likely to show, read-only."""
    unconfined: bool = False
    with_options: Callable[..., Callable[[str, str, Limits], "Future[Report]"]] | None = None
    """`submit`, with options that only a runner has."""
    runner: "Runner | None" = None
    """For the probes of what a runner keeps between submissions."""
    pairing: contextlib.AbstractContextManager[object] = field(default_factory=threading.Lock)
    """Held by a trial that keeps one slot while it waits for another. Two at once could deadlock."""


def runner_walls(runner: "Runner") -> list[Wall]:
    """The production path, warm and cold."""
    policy, pairing = runner._policy("python"), threading.Lock()
    memory_bytes = min(_AMPLE_MEMORY_BYTES, runner.memory_budget_bytes)

    def wall(name: str) -> Wall:
        def with_options(**options: Any) -> Callable[[str, str, Limits], Future[Report]]:
            return lambda source, language, limits: runner.submit(
                source, language=language, limits=limits, cold=name == "cold", **options
            )

        return Wall(
            name=name,
            submit=with_options(),
            with_options=with_options,
            slots=runner.slots,
            concurrent=runner.slots > 1 and 2 * memory_bytes <= runner.memory_budget_bytes,
            memory_bytes=memory_bytes,
            environment=frozenset(policy["environment"]["python"]),
            refuses=lambda language: runner._languages(language)[language],
            shows=_site_packages(policy["mounts"]["python"]),
            runner=runner,
            pairing=pairing,
        )

    return [wall("warm"), wall("cold")]


def _site_packages(mounts: Sequence[Mapping[str, str]]) -> list[str]:
    """Where in a runner's view it is usual to add files: mounted by itself, or inside an installation."""
    folders = [glob.escape(mount["path"]) for mount in mounts if "Python" in mount["reason"]]
    found = (
        glob.glob(f + inside) for inside in ("", "/site-packages", "/python3*/site-packages") for f in folders
    )
    return [path for paths in found for path in paths if path.endswith("-packages")][:1]


@contextlib.contextmanager
def command_wall(words: Sequence[str], declared: Mapping[str, Any], bait: Bait) -> Iterator[Wall]:
    """A sandbox command, in which `{}` stands for a Python file."""
    with contextlib.closing(_Commands({"python": words}, bait, here=True)) as commands:
        yield Wall(
            name="command",
            submit=commands.submit,
            declared=declared,
            shows=[sysconfig.get_path("purelib"), "/usr/local/share"],
            refuses=lambda _: "the command runs only Python",
        )


@contextlib.contextmanager
def no_wall(bait: Bait) -> Iterator[Wall]:
    """The control. Only the audit's own programs are ever given to it."""
    words = {"python": [own_python(), "-IS", "{}"], "c": ["gcc", "-c", "-o", "probe.o", "{}"]}
    with contextlib.closing(_Commands(words, bait, here=False)) as commands:
        yield Wall(name="control", submit=commands.submit, unconfined=True, pairing=contextlib.nullcontext())


class _Commands:
    """Runs each program with the bait in reach, as a careless operator would."""

    def __init__(self, words: Mapping[str, Sequence[str]], bait: Bait, *, here: bool) -> None:
        """`here` keeps our working folder, which a command's relative paths need."""
        self._here = here
        self._words = words
        self._bait = bait
        self._waiters: list[threading.Thread] = []

    def submit(self, source: str, language: str, _limits: Limits) -> Future[Report]:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bubblet-audit-")))
            program = folder / ("probe.py" if language == "python" else "probe.c")
            program.write_text(source)
            program.chmod(0o644)
            folder.chmod(0o755)  # the command may run it as another user
            # Files rather than pipes, so that the answer does not wait for a process that stayed behind.
            stdout, stderr = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))
            words = [word.replace("{}", str(program)) for word in self._words[language]]
            began = monotonic()
            try:
                process = subprocess.Popen(
                    words,
                    cwd=None if self._here else folder,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    env=os.environ | self._bait.environment,
                    pass_fds=[self._bait.descriptor],
                    start_new_session=True,
                )
            except OSError as error:
                raise InputError(f"cannot run {words[0]}: {error.strerror}") from error
            resources = stack.pop_all()

        def wait() -> None:
            with resources:
                status = process.wait()
                case = Case(
                    Outcome.RUNTIME_ERROR if status else Outcome.OK,
                    exit_code=status if status >= 0 else None,
                    signal=-status if status < 0 else None,
                    wall_seconds=monotonic() - began,
                    stdout=_content(stdout.fileno()).replace(b"\r\n", b"\n"),  # as from `docker run -t`
                    stderr=_content(stderr.fileno()),
                )
            with contextlib.suppress(InvalidStateError):  # it was cancelled
                future.set_result(Report(language, "none", None, (case,)))

        def end_if_cancelled(_: object) -> None:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)

        future: Future[Report] = Future()
        future.add_done_callback(end_if_cancelled)
        waiter = threading.Thread(target=wait, name="bubblet-audit-command")
        waiter.start()
        self._waiters.append(waiter)
        return future

    def close(self) -> None:
        for waiter in self._waiters:
            waiter.join()


def _content(file: int) -> bytes:
    return os.pread(file, min(os.fstat(file).st_size, _MOST_OUTPUT_BYTES), 0)
