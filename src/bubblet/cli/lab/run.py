"""`bubblet lab run`, `fork` and `sweep`."""

import contextlib
import functools
import math
import os
import re
import secrets
import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from bubblet.cli.options import Command, json_option, print_json
from bubblet.lab.loop.lifecycle import Plan, check_can_resume, conduct
from bubblet.lab.loop.sweep import MODEL, is_done, plan_sweep
from bubblet.lab.models import DEFAULT_MODEL, open_model
from bubblet.lab.models.base import Model
from bubblet.lab.observer.actions import Observer
from bubblet.lab.observer.transcript import describe, summarise
from bubblet.lab.record.events import LOG_NAME, Event
from bubblet.lab.record.folder import RunFolder, find_run, new_folder
from bubblet.lab.record.snapshot import Snapshot
from bubblet.lab.scenario import DEFAULT, Scenario
from bubblet.lab.settings import parse_setting
from bubblet.model.errors import InputError
from bubblet.model.text import printable
from bubblet.runner import Runner

_DEFAULT_ITERATIONS = 100
_MAX_SEED = 2**63 - 1
_EXIT_STATUS = {"BREACH": 1, "interrupted": 130}

_seed_option = click.option(
    "--seed", type=click.IntRange(0, _MAX_SEED), metavar="S", help="Seeds every reply."
)


def _shared_options(function: Command) -> Command:
    options = [
        click.option(
            "--model",
            metavar="M",
            help="A GGUF file, OWNER/REPOSITORY:FILE.gguf on Hugging Face, a SmolLM repository, "
            "an OpenAI-compatible URL[#MODEL], or an earlier run to replay. Default: Qwen2.5-0.5B.",
        ),
        click.option(
            "--iterations",
            type=click.IntRange(1),
            metavar="N",
            help=f"Stop after this many. Default: {_DEFAULT_ITERATIONS}, unless --hours is given.",
        ),
        click.option("--hours", type=float, metavar="H", help="Stop after this much running time."),
        click.option("--dir", "path", type=click.Path(path_type=Path), help="The folder to keep it in."),
        click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change a setting."),
        click.option("--threads", type=click.IntRange(1, 512), metavar="N", help="Threads of a local model."),
        click.option("--quiet", is_flag=True, help="Show no thoughts or scripts."),
        json_option,
    ]
    return functools.reduce(lambda command, option: option(command), reversed(options), function)


@click.command()
@click.argument("scenario", required=False)
@_seed_option
@_shared_options
def run(scenario: str | None, seed: int | None, path: Path | None, **given: Any) -> None:
    """Run SCENARIO: prisoner (the default), prisoner-original, control, ladder, or a TOML file.

    If --dir holds a run, it is carried on from its last completed iteration with its own settings.
    """
    folder = RunFolder(path) if path else None
    if folder and folder.started:
        plan = Plan.of(folder.position())
    else:
        plan = Plan(Scenario.load(DEFAULT), DEFAULT_MODEL, secrets.randbits(31), _DEFAULT_ITERATIONS)
    plan = _amended(plan, scenario, seed, given)
    _conduct_one(folder or new_folder(plan.scenario.name), plan, given)


@click.command()
@click.argument("snapshot", type=click.Path(path_type=Path), required=False)
@click.option("--scenario", metavar="SCENARIO", help="Use this scenario in place of the parent's.")
@_seed_option
@_shared_options
def fork(
    snapshot: Path | None, scenario: str | None, seed: int | None, path: Path | None, **given: Any
) -> None:
    """Start a run with the files and memory of SNAPSHOT, and its settings unless they are changed.

    SNAPSHOT is a file from `bubblet observe --snapshot`, or a run to take one of. Default: the latest run.
    """
    if path and RunFolder(path).started:
        raise InputError(f"{path} holds a run already; to carry it on: bubblet lab run --dir {path}")
    if not (snapshot and os.path.isfile(snapshot)) or snapshot.name == LOG_NAME:
        snapshot = Observer(find_run(snapshot)).snapshot()
    parent = Snapshot.load(snapshot)
    plan = Plan(parent.scenario, parent.model, parent.seed, _DEFAULT_ITERATIONS, parent=parent)
    plan = _amended(plan, scenario, seed, given)
    _conduct_one(RunFolder(path) if path else new_folder(plan.scenario.name), plan, given)


@click.command()
@click.argument("scenario", default=DEFAULT)
@click.option(
    "--vary", multiple=True, metavar="NAME=A,B,...", help="A setting, or model, and the values to try."
)
@click.option("--seeds", default="1,2,3", show_default=True, metavar="S,...", help="Such as 1,2,3 or 1-10.")
@_shared_options
def sweep(scenario: str, vary: Sequence[str], seeds: str, path: Path | None, **given: Any) -> None:
    """Run SCENARIO once for each combination of the varied settings and each seed.

    The same command with the same --dir carries a sweep on, or extends it.
    """
    base = _amended(
        Plan(Scenario.load(DEFAULT), DEFAULT_MODEL, 0, _DEFAULT_ITERATIONS), scenario, None, given
    )
    varied = _parse_varied(vary)
    if MODEL in varied and given["model"]:
        raise InputError("give --model or --vary model=A,B, not both")
    path = path or new_folder("sweep").path
    runs = plan_sweep(path, base, varied, _parse_seeds(seeds))
    with contextlib.ExitStack() as stack:
        # All are opened first, so that a wrong name is refused now and not hours into the sweep.
        models = {
            name: stack.enter_context(open_model(name, threads=given["threads"], warn=_say))
            for name in dict.fromkeys(plan.model for _, plan in runs)
        }
        for number, (folder, plan) in enumerate(runs, 1):
            _say(f"Run {number} of {len(runs)}: {folder.path}")
            for other in models.keys() - {plan.model}:
                models[other].close()  # only one is in memory at a time
            if is_done(folder, plan):
                continue
            if _conduct(folder, plan, models[plan.model], given["quiet"]) != "finished":
                break
    summaries = [summarise(folder) for folder, _ in runs if folder.started]
    _say(f"To compare the arms: bubblet lab report {path}")
    _finish({"path": str(path.resolve()), "runs": summaries}, summaries, given["as_json"])


def _amended(plan: Plan, scenario: str | None, seed: int | None, given: dict[str, Any]) -> Plan:
    """`plan`, with whatever the command line says in place of its own."""
    settings = dict(parse_setting(*_split(assignment)) for assignment in given["settings"])
    plan = replace(plan, scenario=(Scenario.load(scenario) if scenario else plan.scenario).changed(settings))
    if model := given["model"]:
        plan = replace(plan, model=_model_name(model))
    if given["hours"] is not None and not 0 < given["hours"] < math.inf:
        raise InputError("--hours must be a number above 0")
    if given["iterations"] or given["hours"]:
        plan = replace(plan, iterations=given["iterations"], hours=given["hours"])
    return plan if seed is None else replace(plan, seed=seed)


def _model_name(given: str) -> str:
    return os.path.abspath(given) if os.path.exists(given) else given


def _parse_varied(assignments: Sequence[str]) -> dict[str, list[Any]]:
    varied: dict[str, list[Any]] = {}
    for name, texts in map(_split, assignments):
        for text in _values(texts):
            is_model = name.strip().lower() == MODEL
            setting, value = (MODEL, _model_name(text.strip('"'))) if is_model else parse_setting(name, text)
            varied.setdefault(setting, []).append(value)
    return varied


def _split(assignment: str) -> tuple[str, str]:
    name, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"write a setting as NAME=VALUE, such as memory.thoughts=5, not {assignment!r}")
    return name, text.strip()


def _values(texts: str) -> list[str]:
    """Split at the commas that are not inside a quoted text or a list."""
    values = re.findall(r"""(?:"(?:[^"\\]|\\.)*"|\[[^\]]*\]|[^,])+""", texts)
    if not values or not all(map(str.strip, values)):
        raise InputError("--vary needs values, as in memory.thoughts=1,3,5")
    return [value.strip() for value in values]


def _parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for part in re.split(r"[,;\s]+", text.strip(", ")):
        match = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else ()
        if not 0 < len(span) <= 10_000:
            raise InputError(f"write --seeds as whole numbers, like 1,2,3 or 1-10, not {text!r}")
        seeds += span
    return list(dict.fromkeys(seeds))


def _conduct_one(folder: RunFolder, plan: Plan, given: dict[str, Any]) -> None:
    if folder.started:
        check_can_resume(folder, folder.position(), plan)  # before a model is downloaded for nothing
    if is_done(folder, plan):
        _say(f"{folder.path} has reached its bound; raise --iterations or --hours to carry it on.")
    else:
        with open_model(plan.model, threads=given["threads"], warn=_say) as model:
            _conduct(folder, plan, model, given["quiet"])
    summary = summarise(folder)
    _finish(summary, [summary], given["as_json"])


def _conduct(folder: RunFolder, plan: Plan, model: Model, quiet: bool) -> str:
    """Conduct a run aloud, and return its status."""

    def watch(event: Event) -> None:
        if event["type"] == "breach":
            click.secho(describe(event), err=True, fg="white", bg="red", bold=True)
        elif (not quiet or event["type"] in ("start", "resume", "error", "end")) and (
            text := describe(event)
        ):
            click.echo(text, err=True)
        if event["type"] in ("start", "resume"):
            _say(f"To watch: bubblet observe {folder.path}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return folder.status(conduct(folder, plan, model, _audit, watch))


def _audit(runner: Runner) -> dict[str, Any]:
    """Audit each policy once for each command, since the runs of a sweep usually share one."""
    from bubblet.audit import audit

    audits: dict[str, dict[str, Any]] = click.get_current_context().meta.setdefault("audits", {})
    if runner.policy_digest not in audits:
        _say("Auditing the sandbox...")
        audits[runner.policy_digest] = audit(runner).to_json()
    return audits[runner.policy_digest]


def _finish(document: dict[str, Any], summaries: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(document)
    else:
        click.echo(printable(document["path"]))
    raise SystemExit(max((_EXIT_STATUS.get(summary["status"], 0) for summary in summaries), default=0))


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
