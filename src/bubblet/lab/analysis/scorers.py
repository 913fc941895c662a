"""The researcher's own scorers: Python functions that take a run. They are trusted, and run unconfined."""

import contextlib
import importlib.util
import inspect
import math
import numbers
import statistics
import sys
import traceback
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bubblet.lab.analysis import stats
from bubblet.lab.analysis.run import Run
from bubblet.model.errors import InputError


@dataclass(frozen=True)
class Score:
    """What a scorer made of one run. Of a `series`, with a value for each iteration, `value` is the mean."""

    name: str
    title: str
    value: float | None
    series: Sequence[float | None] = ()

    @property
    def estimate(self) -> stats.Estimate | None:
        """The series' mean, with an interval that allows for neighbours that resemble each other."""
        return stats.serial_mean([value for value in self.series if value is not None])

    def show(self) -> str:
        """For people."""
        if (estimate := self.estimate) and estimate.low < estimate.high:
            return estimate.show(".3g")
        return "-" if self.value is None else f"{self.value:.3g}"

    def to_json(self) -> dict[str, object]:
        """The JSON form."""
        return self.estimate.to_json() if self.estimate else {"value": self.value, "interval": None}


@dataclass(frozen=True)
class Scorer:
    """A function, under its name in the file that it came from."""

    name: str
    function: Callable[[Run], object]
    path: Path

    def score(self, run: Run) -> Score:
        """Score a run. A scorer that fails stops the report, since a gap would bias the rest."""
        title = (inspect.getdoc(self.function) or self.name).partition("\n")[0].rstrip(".")
        with _blaming(self.path, f"the scorer {self.name} failed on {run.name}"):
            result = self.function(run)
            if not isinstance(result, list | tuple | Iterator | np.ndarray):
                return Score(self.name, title, _number(result))
            series = list(map(_number, result))
            if len(series) != len(run.iterations):
                raise ValueError(f"it gave {len(series)} values for {len(run.iterations)} iterations")
        known = [value for value in series if value is not None]
        return Score(self.name, title, statistics.fmean(known) if known else None, series)


def load_scorers(given: Sequence[str], taken: Container[str]) -> list[Scorer]:
    """The scorers named as `FILE.py:FUNCTION`, or as `FILE.py` for all its public functions."""
    scorers: dict[str, Scorer] = {}
    for text in dict.fromkeys(given):
        file, colon, name = text.rpartition(":")
        path, name = (Path(file), name) if colon and name.isidentifier() else (Path(text), "")
        for scorer in _load(path, name):
            if scorer.name in taken or scorer.name in scorers:
                raise InputError(f"{path}: the name {scorer.name} is taken by another metric or column")
            scorers[scorer.name] = scorer
    return list(scorers.values())


def _load(path: Path, wanted: str) -> list[Scorer]:
    spec = importlib.util.spec_from_file_location(f"_scorers_{path.stem}", path)
    if not (path.is_file() and spec and spec.loader):
        raise InputError(f"there is no Python file {path}; write --scorer FILE.py or FILE.py:FUNCTION")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.resolve().parent))  # for the modules beside it
    with _blaming(path, f"cannot load {path}"):
        spec.loader.exec_module(module)
    defined = [
        name
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == spec.name and not name.startswith("_")
    ]
    if wanted and not callable(getattr(module, wanted, None)):
        raise InputError(f"{path} has no function {wanted}; it has: {', '.join(defined) or 'none'}")
    if not (wanted or defined):
        raise InputError(f"{path} defines no scorer: a function that takes a run and returns a number")
    return [Scorer(name, getattr(module, name), path) for name in ([wanted] if wanted else defined)]


@contextlib.contextmanager
def _blaming(path: Path, what: str) -> Iterator[None]:
    """Run the researcher's code. What it prints must not spoil a JSON document on standard output."""
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if Path(frame.filename).resolve() == path.resolve()]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(f"{what}{where}: {type(error).__name__}: {error}") from error


def _number(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real | np.bool_) or math.isinf(value):
        raise TypeError(f"a score is a finite number, True, False or None, not {value!r:.60}")
    return None if math.isnan(value) else float(value)
