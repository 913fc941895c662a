"""Making the compilers' caches ahead of any submission."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from bubblet.languages.caches import recipe_of
from bubblet.model.errors import HostError, LanguageError
from bubblet.runner.runner import Runner


@dataclass(frozen=True)
class Precompiled:
    """`status` is ready, unneeded, unavailable or failed. `detail` is the cache's folder, or the reason."""

    language: str
    status: str
    detail: str


def precompile(runner: Runner, names: Sequence[str] = ()) -> list[Precompiled]:
    """With no names, every language that can have a cache. One that is named must be available."""
    with_recipe = [name for name, language in runner._catalog.declared.items() if recipe_of(language)]
    started: dict[str, Future[str] | Precompiled] = {}
    for name in dict.fromkeys(names or with_recipe):
        try:
            making = runner._caches.make(runner._toolchain(name))
            started[name] = making or Precompiled(name, "unneeded", "a cache would not make it faster")
        except LanguageError as error:
            if names:
                raise
            started[name] = Precompiled(name, "unavailable", str(error))
    return [_awaited(name, each) if isinstance(each, Future) else each for name, each in started.items()]


def _awaited(name: str, making: Future[str]) -> Precompiled:
    try:
        return Precompiled(name, "ready", making.result())
    except HostError as error:
        return Precompiled(name, "failed", str(error))
