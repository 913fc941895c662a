"""Chaining futures, and keeping a runner busy from a stream of any length."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from bubblet.model.errors import InputError

A = TypeVar("A")
B = TypeVar("B")

# Results that may wait behind a slow one: enough to keep every slot busy while it runs into its time limit.
_BACKLOG = 8192
_PROMPT_SECONDS = 0.1


def ready(value: A) -> Future[A]:
    """A future that is already done."""
    future: Future[A] = Future()
    future.set_result(value)
    return future


def then(
    first: Future[A], step: Callable[[A], B | Future[B]], *, recover: Callable[[InputError], B] | None = None
) -> Future[B]:
    """The future of `step(first.result())`, where `step` may return one too. Cancelling stops the work.

    If `first` raises an `InputError`, `recover` may give a result in its place, or raise a better one.
    """
    outer: Future[B] = Future()
    awaited: list[Future[Any]] = []

    def apply_step(done: Future[A]) -> B | Future[B]:
        refusal = done.exception()
        return recover(refusal) if recover and isinstance(refusal, InputError) else step(done.result())

    def follow(inner: Future[Any], apply: Callable[[Future[Any]], Any]) -> None:
        awaited[:] = [inner]
        if outer.cancelled():
            inner.cancel()
        inner.add_done_callback(lambda done: settle(done, apply))

    def settle(inner: Future[Any], apply: Callable[[Future[Any]], Any]) -> None:
        awaited.clear()  # or a waiting result would keep the whole report that it came from
        if inner.cancelled():
            outer.cancel()
            return
        with suppress(InvalidStateError):  # cancelled meanwhile
            try:
                value = apply(inner)
            except Exception as error:
                outer.set_exception(error)
            else:
                follow(value, Future.result) if isinstance(value, Future) else outer.set_result(value)

    outer.add_done_callback(lambda done: _pass_on_cancellation(done, awaited))
    follow(first, apply_step)
    return outer


def watched(common: Future[A]) -> Future[A]:
    """The result of a future that others wait for too. Cancelling this one leaves theirs alone."""
    own: Future[A] = Future()

    def follow(done: Future[A]) -> None:
        with suppress(InvalidStateError):  # cancelled meanwhile
            if done.cancelled():
                own.cancel()
            elif failure := done.exception():
                own.set_exception(failure)
            else:
                own.set_result(done.result())

    common.add_done_callback(follow)
    return own


def driven(steps: Generator[Future[Any], Any, A]) -> Future[A]:
    """The future of what a generator returns. It yields futures, and is sent the result of each.

    Cancelling stops the work. A failure of the first step to start is raised here.
    """
    outer: Future[A] = Future()
    awaited: list[Future[Any]] = []

    def advance(done: Future[Any] | None) -> None:
        while not (done and done.cancelled()):
            try:
                failure = done and done.exception()
                inner = steps.throw(failure) if failure else steps.send(done and done.result())
            except Exception as ending:
                if done is None and not isinstance(ending, StopIteration):
                    raise
                with suppress(InvalidStateError):  # cancelled meanwhile
                    is_result = isinstance(ending, StopIteration)
                    outer.set_result(ending.value) if is_result else outer.set_exception(ending)  # type: ignore[attr-defined]
                awaited.clear()
                return
            awaited[:] = [inner]
            if outer.cancelled():
                inner.cancel()
            if not inner.done():
                inner.add_done_callback(advance)
                return
            done = inner
        outer.cancel()

    outer.add_done_callback(lambda done: _pass_on_cancellation(done, awaited))
    advance(None)
    return outer


def _pass_on_cancellation(done: Future[Any], awaited: list[Future[Any]]) -> None:
    if done.cancelled():
        done.set_running_or_notify_cancel()
        for inner in awaited[:]:
            inner.cancel()


def in_order(futures: Iterable[Future[A]], slots: int) -> Generator[A, None, None]:
    """Each result in turn. `futures` is drawn on only as slots need work; closing cancels the rest."""
    waiting: deque[Future[A]] = deque()
    endings: SimpleQueue[None] = SimpleQueue()
    running, ended, batch = 0, itertools.count(1), 2 * slots

    def count_ending(_: Future[A]) -> None:
        if next(ended) % batch == 0:  # waking this thread for each would cost more than its work
            endings.put(None)

    try:
        for future in futures:
            waiting.append(future)
            future.add_done_callback(count_ending)
            running += 1
            while True:
                if running >= 2 * batch:
                    with suppress(Empty):  # slow results are passed on without waiting for their batch
                        endings.get(timeout=_PROMPT_SECONDS)
                        running -= batch
                while waiting and (waiting[0].done() or len(waiting) >= _BACKLOG):
                    yield waiting[0].result()
                    waiting.popleft()
                if running < 2 * batch:
                    break
        while waiting:
            yield waiting[0].result()
            waiting.popleft()
    finally:
        for future in reversed(waiting):
            future.cancel()
