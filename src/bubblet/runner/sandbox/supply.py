"""A runner's Sandboxes: each within its memory budget, and the next one started ahead."""

import functools
import threading
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from bubblet.model import Limits
from bubblet.model.errors import BubbletError
from bubblet.model.sandbox.calls import CodeCall
from bubblet.runner.sandbox.sandbox import Sandbox
from bubblet.runner.sandbox.session import settle
from bubblet.runner.slots import Budget


class Supply:
    """Keeps one spare with the settings that were last asked for. No code but ours has run in a spare."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._open: weakref.WeakSet[Sandbox] = weakref.WeakSet()
        self._spare: tuple[Mapping[str, Any], Future[Sandbox]] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def open(self, settings: Mapping[str, Any], open_another: Callable[[], Sandbox]) -> Sandbox:
        limits: Limits = settings["limits"]
        with ExitStack() as on_failure:
            share = on_failure.enter_context(ExitStack())
            share.enter_context(self._budget.kept(limits.memory_bytes + limits.disk_bytes))
            sandbox = on_failure.enter_context(self._take_spare(settings) or Sandbox(**settings))
            sandbox._parts.afterwards.enter_context(share.pop_all())
            sandbox._room_for_script = functools.partial(self._budget.taken, limits.memory_bytes)
            sandbox._open_another = open_another
            with self._lock:
                if self._closed:
                    raise BubbletError("this runner is closed")
                self._open.add(sandbox)
                if not self._spare:
                    spare: Future[Sandbox] = Future()
                    threading.Thread(target=_prepare, args=(settings, spare), name="bubblet-spare").start()
                    self._spare = settings, spare
            on_failure.pop_all()
        return sandbox

    def close(self) -> None:
        with self._lock:
            self._closed = True
            sandboxes = list(self._open)
        with ExitStack() as closing:
            closing.callback(self._take_spare, {})
            for sandbox in sandboxes:
                closing.callback(sandbox.close)

    def _take_spare(self, settings: Mapping[str, Any]) -> Sandbox | None:
        """The spare, if it has these settings. Any other is closed."""
        with self._lock:
            spare, self._spare = self._spare, None
        if not spare or spare[1].exception():  # whoever needs a Sandbox will meet that error for itself
            return None
        if spare[0] == settings:
            return spare[1].result()
        spare[1].result().close()
        return None


def _prepare(settings: Mapping[str, Any], spare: Future[Sandbox]) -> None:
    try:
        sandbox = Sandbox(**settings)
    except Exception as error:
        settle(spare, error=error)
        return
    with suppress(BubbletError, RuntimeError):  # then its first real call starts the interpreter
        sandbox._session.submit(CodeCall(b"", None))
    settle(spare, sandbox)
