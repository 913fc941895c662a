"""A runner's Sandboxes: each within its memory budget, and the next ones started ahead."""

import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from bubblet.model import Limits
from bubblet.model.errors import BubbletError
from bubblet.model.sandbox.calls import CodeCall
from bubblet.runner.sandbox.sandbox import Sandbox
from bubblet.runner.sandbox.session import settle
from bubblet.runner.sandbox.workspace import Workspaces
from bubblet.runner.slots import Budget

_IDLE_FOR_A_SPARE = 4  # workspaces, of about 10 MiB each


class Spares:
    """Keeps spares with the settings that were last asked for. No code but ours has run in a spare.

    There is one at first, and one more each time that a caller finds none ready, up to `most`.
    """

    def __init__(self, budget: Budget, most: int) -> None:
        self._budget, self._most, self._wanted = budget, most, 1
        self._workspaces = Workspaces(_IDLE_FOR_A_SPARE * most)
        self._open: weakref.WeakSet[Sandbox] = weakref.WeakSet()
        self._settings: Mapping[str, Any] = {}
        self._spares: deque[Future[Sandbox]] = deque()
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._closed = False

    def open(self, settings: Mapping[str, Any], open_another: Callable[[], Sandbox]) -> Sandbox:
        limits: Limits = settings["limits"]
        settings = {**settings, "_workspaces": self._workspaces}
        with ExitStack() as on_failure:
            share = on_failure.enter_context(ExitStack())
            share.enter_context(self._budget.kept(limits.memory_bytes + limits.disk_bytes))
            sandbox = on_failure.enter_context(self._take(settings) or Sandbox(**settings))
            sandbox._parts.afterwards.enter_context(share.pop_all())
            sandbox._room_for_script = functools.partial(self._budget.taken, limits.memory_bytes)
            sandbox._open_another = open_another
            with self._lock:
                if self._closed:
                    raise BubbletError("this runner is closed")
                self._open.add(sandbox)
                while settings == self._settings and len(self._spares) < self._wanted:
                    spare: Future[Sandbox] = Future()
                    self._in_background(functools.partial(_prepare, settings, spare))
                    self._spares.append(spare)
            on_failure.pop_all()
        return sandbox

    def close(self) -> None:
        with self._lock:
            self._closed = True
            sandboxes, spares, self._spares = list(self._open), self._spares, deque()
        with ExitStack() as closing:
            for thread in self._threads:
                closing.callback(thread.join)
            closing.callback(_discard, spares)
            for sandbox in sandboxes:
                closing.callback(sandbox.close)
            closing.callback(self._workspaces.close)  # first, so that none is renewed in vain

    def _take(self, settings: Mapping[str, Any]) -> Sandbox | None:
        """The oldest spare, if the spares have these settings. Otherwise they are closed."""
        with self._lock:
            if settings != self._settings:
                if self._spares:
                    self._in_background(functools.partial(_discard, self._spares))
                self._settings, self._spares, self._wanted = settings, deque(), 1
                return None
            spare = self._spares.popleft() if self._spares else None
            if not (spare and spare.done()):
                self._wanted = min(self._wanted + 1, self._most)
        if not spare or spare.exception():  # whoever needs a Sandbox will meet that error for itself
            return None
        if spare.result()._session.has_had_a_fault:  # as when a host short of memory has killed its server
            _discard([spare])
            return None
        return spare.result()

    def _in_background(self, work: Callable[[], None]) -> None:
        thread = threading.Thread(target=work, name="bubblet-spare")
        thread.start()
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]


def _prepare(settings: Mapping[str, Any], spare: Future[Sandbox]) -> None:
    try:
        sandbox = Sandbox(**settings)
    except Exception as error:
        settle(spare, error=error)
        return
    with suppress(BubbletError, RuntimeError):  # then its first real call starts the interpreter
        sandbox._session.submit(CodeCall(b"", None))
    settle(spare, sandbox)


def _discard(spares: Iterable[Future[Sandbox]]) -> None:
    with ExitStack() as closing:
        for spare in spares:
            if not spare.exception():
                closing.enter_context(spare.result())
