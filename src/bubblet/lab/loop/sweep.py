"""Sweeps: every combination of some settings, each with several seeds."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bubblet.lab.loop.lifecycle import Plan, check_can_resume
from bubblet.lab.record.folder import RunFolder
from bubblet.model.errors import InputError

MODEL = "model"
_MAX_RUNS = 10_000
_MAX_VALUE_CHARACTERS = 32


def plan_sweep(
    path: Path, base: Plan, varied: Mapping[str, Sequence[Any]], seeds: Sequence[int]
) -> list[tuple[RunFolder, Plan]]:
    """Every run of a sweep, checked before any starts.

    `varied` has settings, and may have `MODEL`.
    The runs come seed by seed, so a sweep that is cut short has its arms about equally done.
    """
    if (count := math.prod(map(len, varied.values())) * len(seeds)) > _MAX_RUNS:
        raise InputError(f"that is {count} runs, and a sweep may have at most {_MAX_RUNS}")
    runs: dict[RunFolder, Plan] = {}
    for seed, values in itertools.product(seeds, itertools.product(*varied.values())):
        arm = dict(sorted(zip(varied, values, strict=True)))
        name = ",".join(f"{setting}={_label(setting, value)}" for setting, value in arm.items()) or "unvaried"
        folder = RunFolder(path / name / f"seed-{seed}")
        scenario = base.scenario.changed({name: value for name, value in arm.items() if name != MODEL})
        runs[folder] = replace(base, scenario=scenario, model=arm.get(MODEL, base.model), seed=seed, arm=arm)
        if folder.started:
            check_can_resume(folder, folder.position(), runs[folder])
    return list(runs.items())


def is_done(folder: RunFolder, plan: Plan) -> bool:
    """Whether a run has already had all that `plan` gives it."""
    if not folder.started:
        return False
    position = replace(folder.position(), iterations=plan.iterations, hours=plan.hours)
    return position.bound_reached() is not None


def _label(setting: str, value: Any) -> str:
    """A value as part of a folder's name. A long one is cut, and told from others by its hash."""
    text = quote(str(value).lower() if isinstance(value, bool) else str(value), safe="")
    if len(text) <= _MAX_VALUE_CHARACTERS:
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    if setting == MODEL:  # models differ at the end of their names
        ending = re.sub(r"[^A-Za-z0-9._]+", "-", re.split("[/#]", value)[-1])
        return f"{ending[-_MAX_VALUE_CHARACTERS:]}-{digest}"
    return f"{text[: _MAX_VALUE_CHARACTERS - 9]}-{digest}"
