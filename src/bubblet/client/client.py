"""The client of `bubblet serve`. It needs no Linux and no extra."""

import os
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePath
from typing import Self

from bubblet.client.errors import error_of
from bubblet.client.sandbox import RemoteSandbox
from bubblet.client.transport import MOST_REQUESTS, Transport
from bubblet.model import Case, Input, Limits, Outcome, Report
from bubblet.model.errors import InputError, LanguageError
from bubblet.model.program import Program
from bubblet.model.submission import Submission
from bubblet.model.tests import Mode, Tests

StopWhen = Callable[[int, Case], bool]

# The service answers within a second even if the run goes on, which is how soon a cancellation is noticed.
_WAIT = {"wait": "true", "timeout": "1"}


@dataclass(frozen=True, kw_only=True)
class RemoteProgram(Program):
    """A program that `Client.compile` has checked. The service compiles it again for each submission."""

    source: str | bytes = field(repr=False)
    files: Mapping[str, str | bytes] = field(repr=False)
    sources: Sequence[str] = field(repr=False)


class Client:
    """Runs submissions on a service, with the methods of `Runner`. Safe across threads.

    `token` defaults to the credentials in `url`, and then to `$BUBBLET_TOKEN`. A full queue is waited out. A
    service that goes away is tried again for `retry_seconds`, under an idempotency key, so a restart neither
    loses nor doubles a run.

    Leaving a `with` block waits for what was submitted. Leaving it by an exception, or `close`, cancels it.
    """

    def __init__(self, url: str, token: str | None = None, *, retry_seconds: float = 60) -> None:
        self._transport = Transport(url, token, retry_seconds)
        self.url = self._transport.url
        self._unfinished: set[Future[Report]] = set()
        self._sandboxes: set[RemoteSandbox] = set()
        self._lock = threading.Lock()
        self._closed = False
        try:
            status = self._transport.ask("GET", "/v1/status", patience=0)
        except BaseException:
            self._transport.close()
            raise
        self.slots: int = max(status["slots"], 1)
        self._extensions: dict[str, str] = {
            key: name for host in status["hosts"] for key, name in host["extensions"].items()
        }
        self._threads = ThreadPoolExecutor(min(2 * self.slots + 2, MOST_REQUESTS), "bubblet-client")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            if kind is None:
                with self._lock:
                    unfinished = list(self._unfinished)
                wait(unfinished)
        finally:
            self.close()

    def close(self) -> None:
        """Cancel what is unfinished, close its sandboxes, and disconnect."""
        with self._lock:
            self._closed = True
            unfinished = list(self._unfinished)
        for future in unfinished:
            future.cancel()
        for box in list(self._sandboxes):
            box.close()
        self._threads.shutdown()
        self._transport.close()

    def submit(
        self,
        source: str | bytes | Program,
        inputs: Sequence[str | bytes | Input] = ("",),
        *,
        language: str = "python",
        limits: Limits | None = None,
        cold: bool = False,
        loopback: bool = False,
        files: Mapping[str, str | bytes] = {},
        sources: Sequence[str] = (),
        collect: Sequence[str] = (),
        stop_when: StopWhen | None = None,
    ) -> Future[Report]:
        """As `Runner.submit`. `stop_when` gives the same report, but saves no work: it is applied here."""
        if isinstance(source, RemoteProgram):
            if files or sources:
                raise InputError("a compiled program has its files already; give further ones in each Input")
            language, files, sources, source = source.language, source.files, source.sources, source.source
        elif isinstance(source, Program):
            raise InputError("this program was compiled by a Runner; give a Client its source")
        submission = Submission.parse(
            source,
            inputs,
            language=language,
            limits=limits,
            cold=cold,
            loopback=loopback,
            files=files,
            sources=sources,
            collect=collect,
        )
        return self._enqueue(submission, stop_when)

    def run(
        self,
        source: str | bytes | Program,
        inputs: Sequence[str | bytes | Input] = ("",),
        *,
        language: str = "python",
        limits: Limits | None = None,
        cold: bool = False,
        loopback: bool = False,
        files: Mapping[str, str | bytes] = {},
        sources: Sequence[str] = (),
        collect: Sequence[str] = (),
        stop_when: StopWhen | None = None,
    ) -> Report:
        """`submit`, and wait for the report."""
        future = self.submit(
            source,
            inputs,
            language=language,
            limits=limits,
            cold=cold,
            loopback=loopback,
            files=files,
            sources=sources,
            collect=collect,
            stop_when=stop_when,
        )
        try:
            return future.result()
        finally:
            future.cancel()  # if the wait was interrupted

    def submit_tests(
        self,
        source: str,
        tests: str,
        *,
        setup: str = "",
        entry_points: Sequence[str] | None = None,
        mode: Mode = "auto",
        limits: Limits | None = None,
    ) -> Future[Report]:
        """As `bubblet.grading.submit_tests`."""
        plan = Tests(tests, setup, entry_points, mode)
        solution = source.encode(errors="surrogatepass")  # a model's broken text is a verdict, not an error
        return self._enqueue(Submission.parse(solution, limits=limits, tests=plan), None)

    def compile(
        self,
        source: str | bytes,
        *,
        language: str = "python",
        files: Mapping[str, str | bytes] = {},
        sources: Sequence[str] = (),
    ) -> Program:
        """Compile without running, to learn what the compiler says."""
        report = self.run(source, (), language=language, files=files, sources=sources)
        return RemoteProgram(
            report.language, report.compile, "", {}, source=source, files=dict(files), sources=tuple(sources)
        )

    def sandbox(
        self, *, limits: Limits | None = None, cpus: float | None = None, idle_seconds: float | None = None
    ) -> RemoteSandbox:
        """As `Runner.sandbox`. The service closes it after `idle_seconds` unused, or at its own limit."""
        if self._closed:
            raise InputError("this client is closed")
        request = {"limits": limits and asdict(limits), "cpus": cpus, "idle_seconds": idle_seconds}
        facts = self._transport.ask(
            "POST", "/v1/sandboxes", json=request, headers={"Idempotency-Key": uuid.uuid4().hex}
        )
        return RemoteSandbox(self._transport, facts, self._sandboxes)

    def languages(self) -> dict[str, str | None]:
        """Each language, with None if the service can run it and otherwise the reason."""
        return {
            item["name"]: item["reason"] for item in self._transport.ask("GET", "/v1/languages")["languages"]
        }

    def language_of(self, filename: str | os.PathLike[str]) -> str:
        """The language of a file, by its extension in any letter case."""
        if language := self._extensions.get(PurePath(filename).suffix.lower()):
            return language
        known = " ".join(self._extensions)
        raise LanguageError(f"cannot tell the language of {filename}; the service knows {known}")

    def _enqueue(self, submission: Submission, stop_when: StopWhen | None) -> Future[Report]:
        body = submission.encode()
        future: Future[Report] = Future()  # it stays pending, so that it can be cancelled while it runs
        with self._lock:
            if self._closed:
                raise InputError("this client is closed")
            self._unfinished.add(future)
            self._threads.submit(self._see_through, future, body, stop_when)
        future.add_done_callback(self._forget)
        return future

    def _forget(self, future: Future[Report]) -> None:
        with self._lock:
            self._unfinished.discard(future)
        if future.cancelled():
            future.set_running_or_notify_cancel()

    def _see_through(self, future: Future[Report], body: bytes, stop_when: StopWhen | None) -> None:
        with suppress(InvalidStateError):  # cancelled at the last moment
            try:
                if report := self._obtain(body, future.cancelled):
                    future.set_result(_stopped(report, stop_when) if stop_when else report)
            except Exception as error:
                future.set_exception(error)

    def _obtain(self, body: bytes, cancelled: Callable[[], bool]) -> Report | None:
        if cancelled():
            return None
        headers = {"Idempotency-Key": uuid.uuid4().hex, "Content-Type": "application/json"}
        run = self._transport.ask("POST", "/v1/runs", cancelled, params=_WAIT, content=body, headers=headers)
        while run["status"] in ("queued", "running"):
            path = f"/v1/runs/{run['id']}"
            if cancelled():
                self._transport.ask("POST", f"{path}/cancel", cancelled)
                return None
            run = self._transport.ask("GET", path, cancelled, params=_WAIT)
        if run["status"] == "done":
            return Report.from_json(run)
        raise error_of(run.get("code", ""), run.get("error", "the run was cancelled on the service"))


def _stopped(report: Report, stop_when: StopWhen) -> Report:
    for index, case in enumerate(report.cases):
        if case.outcome != Outcome.COMPILE_ERROR and stop_when(index, case):
            rest = (Case(Outcome.SKIPPED),) * (len(report.cases) - index - 1)
            return replace(report, cases=report.cases[: index + 1] + rest)
    return report
