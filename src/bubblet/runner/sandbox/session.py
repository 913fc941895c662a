"""The thread that takes a Sandbox's calls in turn, and supervises its job between them."""

import contextlib
import os
import threading
from collections import deque
from concurrent.futures import Future, InvalidStateError
from typing import Any

from bubblet.engine.supervise.watch import Watch
from bubblet.model import Limits
from bubblet.model.errors import BubbletError, SandboxError
from bubblet.model.sandbox.calls import CodeCall, CommandCall, ReadCall, WriteCall
from bubblet.model.sandbox.results import CodeResult
from bubblet.runner.pipes import close_end, open_pipe
from bubblet.runner.sandbox.calls import Calls, RefusedError
from bubblet.runner.sandbox.workspace import Workspace

_Call = CodeCall | CommandCall | ReadCall | WriteCall


class Session:
    """Safe to share between threads. Its own thread starts with the first call."""

    def __init__(self, workspace: Workspace, limits: Limits) -> None:
        self._workspace = workspace
        self._calls = Calls(workspace, limits, self._on_watch)
        self._queue: deque[tuple[_Call, Future[Any]]] = deque()
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._alarm: int | None = None  # wakes the thread while it watches a job
        self._killed = False
        self.has_had_a_fault = False

    def submit(self, call: _Call) -> Future[Any]:
        future: Future[Any] = Future()
        with self._changed:
            if self._calls.closing:
                raise BubbletError("this sandbox is closed")
            if not self._thread:
                thread = threading.Thread(target=self._serve, name="bubblet-sandbox", daemon=True)
                thread.start()
                self._thread = thread
            self._queue.append((call, future))
            self._wake()
        return future

    def pause(self, paused: bool) -> None:
        self._calls.paused = paused
        self._wake()

    def kill(self) -> None:
        """Stop the call that is running."""
        self._killed = True

    def close(self) -> None:
        """Return once every process is dead, and every call has its answer."""
        with self._changed:
            self._calls.closing = True
            self._wake()
        if self._thread:
            self._thread.join()

    def is_own_thread(self) -> bool:
        return threading.current_thread() is self._thread

    def _serve(self) -> None:
        calls = self._calls

        def has_work() -> bool:
            return bool(self._queue or calls.closing)

        while not calls.closing:
            try:
                calls.idle(has_work)
            except Exception as fault:  # nobody waits to hear of it. The next call starts a new job
                self._abandon(fault)
            with self._changed:
                self._changed.wait_for(has_work)
            if not calls.closing:
                self._perform(*self._queue.popleft())
        try:
            calls.end_job()
        except Exception as fault:
            self._abandon(fault)
        while self._queue:
            settle(self._queue.popleft()[1], error=BubbletError("this sandbox is closed"))

    def _perform(self, call: _Call, future: Future[Any]) -> None:
        self._killed, result, error = False, None, None
        try:
            if not future.cancelled():
                result = self._calls.perform(call, lambda: self._killed or future.cancelled())
        except RefusedError as refusal:
            error = refusal.args[0]
        except Exception as fault:
            error = self._abandon(fault)
        if settle(future, result, error) and isinstance(result, CodeResult):
            self._calls.acknowledge_loss()

    def _abandon(self, fault: Exception) -> Exception:
        """Give the job up after a fault of our own. Returns what to raise for it."""
        self.has_had_a_fault = self._workspace.is_marked = True
        try:
            self._calls.abandon_job(fault)
        except Exception as error:
            fault = error
        return SandboxError(f"could not run a call: {fault}") if isinstance(fault, OSError) else fault

    def _on_watch(self, watch: Watch) -> None:
        bell, alarm = open_pipe()
        os.set_blocking(alarm, False)

        def close() -> None:
            with self._changed:
                self._alarm = None
            close_end(bell)
            close_end(alarm)

        watch.on_close(close)
        watch.add(bell, lambda _: os.read(bell, 4096))
        self._alarm = alarm

    def _wake(self) -> None:
        with self._changed, contextlib.suppress(BlockingIOError):
            self._changed.notify()
            if self._alarm is not None:
                os.write(self._alarm, b"!")


def settle(future: Future[Any], result: object = None, error: BaseException | None = None) -> bool:
    """Give a pending future its end. False if it had been cancelled."""
    with contextlib.suppress(InvalidStateError):
        if future.set_running_or_notify_cancel():
            future.set_exception(error) if error else future.set_result(result)
            return True
    return False
