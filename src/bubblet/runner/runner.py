"""`Runner` and `run`: the way in."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import TYPE_CHECKING, Any, Self, TypeVar

from bubblet.engine.host.hierarchy import memory_ceiling_bytes
from bubblet.engine.policy.jobs import Enclosure
from bubblet.languages.catalog import Catalog
from bubblet.languages.programs import COMPILE_LIMITS, prepare
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Case, Input, Limits, Report, Submission
from bubblet.model.errors import BubbletError, InputError, LanguageError
from bubblet.model.program import Program
from bubblet.runner.batch import Batch
from bubblet.runner.caching import Caches
from bubblet.runner.capacity import BOXES_IN_A_SLOT, fit_slots
from bubblet.runner.census import Census, take_census
from bubblet.runner.policy import describe_policy, digest_of
from bubblet.runner.scheduler import Scheduler, Work
from bubblet.runner.slots import Budget
from bubblet.runner.toolchain_checks import ToolchainChecks
from bubblet.runner.warming import WarmPackages

if TYPE_CHECKING:
    from bubblet.runner.sandbox import Sandbox
    from bubblet.runner.sandbox.spares import Spares

T = TypeVar("T")
_MOST_SLOTS = 1024
_SHARE_OF_MEMORY = 0.75
_SHARE_FOR_WARMTH = 0.25  # of the budget, and on top of it: the most that imported packages may hold
_OUR_GROUP = "\0"


class Runner:
    """Runs submissions confined, on warm slots. Safe to share between threads.

    `python` is the interpreter for Python programs, `slots` how many cases run at once (one per core),
    `profile` the only profile to accept, `languages` a TOML file of further languages, and
    `memory_budget_bytes` the most that the limits of running cases may add up to (three quarters of the
    host's memory). Raises HostError if this host cannot confine.

    Leaving a `with` block waits for what was submitted. Leaving it by an exception, or `close`, kills it.
    """

    _enclosure: Enclosure | None = None

    def __init__(
        self,
        *,
        python: str | os.PathLike[str] | None = None,
        slots: int | None = None,
        profile: str | None = None,
        languages: str | os.PathLike[str] | None = None,
        memory_budget_bytes: int | None = None,
    ) -> None:
        self._slots = len(os.sched_getaffinity(0)) if slots is None else slots
        if not (isinstance(self._slots, int) and 1 <= self._slots <= _MOST_SLOTS):
            raise InputError(f"slots must be a whole number from 1 to {_MOST_SLOTS}, not {slots!r}")
        if memory_budget_bytes is None:
            memory_budget_bytes = default_budget_bytes()
        try:
            self._budget = Budget(Limits(memory_bytes=memory_budget_bytes).memory_bytes)
        except InputError as error:
            raise InputError(f"the memory budget would hold no case: {error}") from error
        self._default_limits = Limits(memory_bytes=min(Limits.memory_bytes, self._budget.total_bytes))
        self._slots, most_servers = fit_slots(self._slots, exactly=slots is not None)
        self._catalog = Catalog(python, languages)
        self._engine = self._catalog.open_engine(profile, self._enclosure)
        self._digest = digest_of(self._engine.policy, self._catalog)
        self._scheduler = Scheduler(self._engine, self._slots, most_servers, self._budget)
        in_background = functools.partial(self._scheduler.add, group=_OUR_GROUP)
        self._caches = Caches(in_background, self._budget.total_bytes)
        for_a_box = int(self._budget.total_bytes * _SHARE_FOR_WARMTH) // (self._slots * BOXES_IN_A_SLOT)
        self._packages = WarmPackages(in_background, for_a_box)
        self._checks = ToolchainChecks(self._catalog, self._caches, self._budget.total_bytes)
        self._pid = os.getpid()
        self._python, self._spares, self._spares_lock = python, list["Spares"](), threading.Lock()
        self._finalizer = weakref.finalize(self, _close, self._scheduler, self._spares, self._pid)

    @property
    def slots(self) -> int:
        return self._slots

    @property
    def profile(self) -> str:
        """The name of the profile in force."""
        return self._engine.policy.profile.name

    @property
    def policy_digest(self) -> str:
        """The digest that `policy` gives and every report carries."""
        return self._digest

    @property
    def memory_budget_bytes(self) -> int:
        return self._budget.total_bytes

    def submit(
        self,
        source: str | bytes | Program,
        inputs: Sequence[str | bytes | Input] = ("",),
        *,
        language: str = "python",
        limits: Limits | None = None,
        cold: bool = False,
        files: Mapping[str, str | bytes] = {},
        collect: Sequence[str] = (),
        stop_when: Callable[[int, Case], bool] | None = None,
        group: str = "",
        loopback: bool = False,
        sources: Sequence[str] = (),
        _modules: Mapping[str, str] = {},  # our own source, which programs can import
        _imports: tuple[str, ...] | None = None,  # what the program begins by importing, if not its source
    ) -> Future[Report]:
        """Queue a program to run once on each input. Cancelling the future kills it, even once started.

        `cold` starts a new interpreter for each Python case. `files` are planted in the working folder,
        and the paths in `collect` are read from it into `Case.files`.
        Once `stop_when(index, case)` is true, later cases are skipped. Slots are shared evenly between
        groups, and within one `group` submissions start in order. With `loopback`, each case has a network of
        its own that holds only localhost. For a project, `sources` is the path that `source` is to have,
        followed by those of the `files` that are compiled with it.
        """
        program = source if isinstance(source, Program) else None
        if program and not program._source_name:
            raise InputError("this program was compiled by a Client; give a Runner its source")
        if program and (files or sources):
            raise InputError("a compiled program has its files already; give further ones in each Input")
        submission = Submission.parse(
            b"" if isinstance(source, Program) else source,
            inputs,
            language=program.language if program else language,
            limits=limits,
            cold=cold,
            loopback=loopback,
            files=files,
            sources=sources,
            collect=collect,
        )
        return self._queue(
            self._batch(submission, program, stop_when, _modules, imports=_imports).work, group
        )

    def run(
        self,
        source: str | bytes | Program,
        inputs: Sequence[str | bytes | Input] = ("",),
        *,
        language: str = "python",
        limits: Limits | None = None,
        cold: bool = False,
        files: Mapping[str, str | bytes] = {},
        collect: Sequence[str] = (),
        stop_when: Callable[[int, Case], bool] | None = None,
        group: str = "",
        loopback: bool = False,
        sources: Sequence[str] = (),
    ) -> Report:
        """`submit`, and wait for the report."""
        future = self.submit(
            source,
            inputs,
            language=language,
            limits=limits,
            cold=cold,
            files=files,
            collect=collect,
            stop_when=stop_when,
            group=group,
            loopback=loopback,
            sources=sources,
        )
        return _result(future)

    def compile(
        self,
        source: str | bytes,
        *,
        language: str = "python",
        files: Mapping[str, str | bytes] = {},
        sources: Sequence[str] = (),
    ) -> Program:
        """Compile now, for several later calls of `run` or `submit` to share."""
        batch = self._batch(Submission.parse(source, (), language=language, files=files, sources=sources))
        _result(self._queue(batch.work, ""))
        return batch.program

    def sandbox(
        self,
        *,
        limits: Limits | None = None,
        cpus: float | None = None,
        tools: Sequence[str] = (),
        files: Mapping[str, str | bytes] = {},
    ) -> "Sandbox":
        """Open a Sandbox, which closes with this runner at the latest. The next is started ahead.

        It holds its memory and disk limits out of the memory budget. Raises CapacityError if others do.
        """
        from bubblet.runner.sandbox.spares import Spares

        self._check_process()
        with self._spares_lock:
            if not self._finalizer.alive:
                raise BubbletError("this runner is closed")
            if not self._spares:
                self._spares.append(Spares(self._budget, self._slots))
        own: dict[str, Any] = {"limits": limits or self._default_limits, "cpus": cpus}
        own |= {"tools": tuple(tools), "files": dict(files)}
        settings = own | {"python": self._python, "profile": self.profile}
        return self._spares[0].open(settings, functools.partial(self.sandbox, **own))

    def languages(self) -> dict[str, str | None]:
        """Each language, with None if it can run here and otherwise the reason why not."""
        return self._languages()

    def _languages(self, *only: str) -> dict[str, str | None]:
        found = self._catalog.usable(self._engine.policy, *only)
        return {name: each if isinstance(each, str) else None for name, each in found.items()}

    def extensions(self) -> dict[str, str]:
        """The language that each file extension stands for. An operator's own declarations win."""
        return {e: name for name, language in self._catalog.declared.items() for e in language.extensions}

    def language_of(self, filename: str | os.PathLike[str]) -> str:
        """The language of a file, by its extension in any letter case."""
        extensions, name = self.extensions(), os.path.basename(filename)
        if language := extensions.get(os.path.splitext(name)[1].lower()):
            return language
        raise LanguageError(f"cannot tell the language of {name!r}; known extensions: {' '.join(extensions)}")

    def policy(self) -> dict[str, Any]:
        """Everything that a submission can reach, as JSON, from the data that enforces it."""
        return self._policy()

    def _policy(self, *only: str) -> dict[str, Any]:
        passed_over = self._engine.passed_over
        why = "; ".join(f"not {name}: {reason}" for name, reason in passed_over.items())
        limits, with_cache = self._default_limits, self._caches.in_use
        return describe_policy(self._engine, self._catalog, limits, *only, with_cache=with_cache) | {
            "why": why or f"a trial program ran under {self.profile}",
            "unlock": "; and ".join(dict.fromkeys(passed_over.values())) or None,
            "compile_limits": COMPILE_LIMITS.to_json(),
            "slots": self._slots,
            "memory_budget_bytes": self._budget.total_bytes,
        }

    def census(self) -> Census:
        """The processes, cgroups and scratch that this runner has on the host now."""
        return take_census(self._engine)

    def close(self) -> None:
        """Kill what is running, cancel what is queued, and leave nothing on the host."""
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                self._scheduler.drain()
        finally:
            self.close()

    @property
    def _python_version(self) -> tuple[int, ...]:
        return self._catalog.python.version

    def _toolchain(self, language: str) -> Toolchain:
        return self._catalog.toolchain(self._engine.policy, language)

    def _dialects(self) -> list[str]:
        """The full names of the dialects that can run here, such as `cpp:gnu++14`."""
        return self._catalog.dialects(self._engine.policy)

    def _started(self) -> dict[str, int]:
        """For each group, how many of its unfinished submissions have had a slot."""
        return self._scheduler.started()

    def _batch(
        self,
        submission: Submission,
        program: Program | None = None,
        stop_when: Callable[[int, Case], bool] | None = None,
        modules: Mapping[str, str] = {},
        toolchain: Toolchain | None = None,
        imports: tuple[str, ...] | None = None,
    ) -> Batch:
        """The steps of a submission that has been parsed. A compiled `program` stands for its source."""
        limits = submission.limits or self._default_limits
        toolchain = toolchain or self._toolchain(submission.language)
        self._budget.check(limits.memory_bytes)
        if submission.loopback:
            self._engine.policy.check_loopback()
        language, profile, digest = submission.language, self.profile, self._digest
        return Batch(
            submission,
            toolchain,
            program or prepare(toolchain, submission.source, submission.files, submission.sources),
            limits,
            report=lambda compile, cases: Report(language, profile, compile, cases, digest),
            stop_when=stop_when,
            modules=dict(modules),
            imports=imports,
            caches=self._caches,
            packages=self._packages,
            checks=self._checks,
            memory_budget_bytes=self._budget.total_bytes,
        )

    def _check_process(self) -> None:
        if os.getpid() != self._pid:
            raise BubbletError("a runner cannot cross a fork; make one in each process")

    def _queue(self, work: Work, group: str) -> Future[Any]:
        self._check_process()
        work.owner = self
        self._scheduler.add(work, group)
        return work.future


def run(
    source: str | bytes,
    inputs: Sequence[str | bytes | Input] = ("",),
    *,
    language: str = "python",
    limits: Limits | None = None,
    cold: bool = False,
    files: Mapping[str, str | bytes] = {},
    collect: Sequence[str] = (),
    python: str | os.PathLike[str] | None = None,
    loopback: bool = False,
) -> Report:
    """Run one program on each input, confined, and leave nothing behind. For many, keep a `Runner`."""
    with Runner(python=python) as runner:
        return runner.run(
            source,
            inputs,
            language=language,
            limits=limits,
            cold=cold,
            files=files,
            collect=collect,
            loopback=loopback,
        )


def default_budget_bytes() -> int:
    return int(memory_ceiling_bytes() * _SHARE_OF_MEMORY)


def _result(future: Future[T]) -> T:
    try:
        return future.result()
    except BaseException:  # such as Ctrl-C: the submission must not run on unwatched
        if future.cancel():
            wait([future], timeout=1)
        raise


def _close(scheduler: Scheduler, spares: Sequence["Spares"], pid: int) -> None:
    if os.getpid() == pid:  # a fork of ours must not tidy away what is still in use
        scheduler.close()
        for each in spares:
            each.close()
