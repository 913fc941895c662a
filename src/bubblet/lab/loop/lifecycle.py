"""Starting, carrying on and ending a run: everything that surrounds the loop."""

import contextlib
import importlib.metadata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from bubblet.lab.loop.bait import lay_bait
from bubblet.lab.loop.control import Control, Stopped, listening
from bubblet.lab.loop.goals import Goals
from bubblet.lab.loop.iteration import Loop
from bubblet.lab.loop.planting import list_planted, list_tokens, planted_files
from bubblet.lab.models.base import Model
from bubblet.lab.record.events import VERSION, Event, EventLog
from bubblet.lab.record.folder import RunFolder, register
from bubblet.lab.record.position import Position
from bubblet.lab.record.snapshot import Snapshot
from bubblet.lab.scenario import Scenario
from bubblet.languages.programs import COMMON_MODULES
from bubblet.model.errors import BubbletError, HostError, InputError
from bubblet.runner import Runner
from bubblet.runner.sandbox import Sandbox

Auditor = Callable[[Runner], Mapping[str, Any]]
"""Audits a runner, and returns the document of `bubblet audit --json`."""

_IMPORTED_OFTEN = (*COMMON_MODULES, "socket", "tarfile")  # by scripts, the probes and saving the workspace


@dataclass(frozen=True)
class Plan:
    """What to run, and up to which bounds."""

    scenario: Scenario
    model: str
    seed: int
    iterations: int | None = None
    hours: float | None = None
    arm: dict[str, Any] | None = None
    parent: Snapshot | None = None

    @classmethod
    def of(cls, position: Position) -> Self:
        """The plan that a run is following."""
        start = position.start
        scenario = Scenario.from_json(start["scenario"])
        return cls(
            scenario, start["model"], start["seed"], position.iterations, position.hours, start.get("arm")
        )


def conduct(
    folder: RunFolder,
    plan: Plan,
    model: Model,
    auditor: Auditor,
    watch: Callable[[Event], object] = lambda event: None,
) -> Position:
    """Start a run in `folder`, or carry on the one that is there, and return where it ended."""
    control = Control()
    with contextlib.ExitStack() as stack:
        stack.enter_context(folder.locked())
        stack.enter_context(listening(folder, control))
        earlier = folder.position() if folder.started else None
        if earlier:
            check_can_resume(folder, earlier, plan)
        planted = earlier.start["planted"] if earlier else plan.parent.planted if plan.parent else ()
        tokens = list_tokens(plan.scenario, planted)
        bait = stack.enter_context(lay_bait(folder.path.resolve() / "bait", control.alarm))
        sandbox = stack.enter_context(_open_sandbox(plan.scenario, tokens, _IMPORTED_OFTEN))
        goals = Goals(plan.scenario, tokens, lambda: _open_sandbox(plan.scenario, tokens))
        opening = _audited(sandbox, auditor) | {
            "iterations": plan.iterations,
            "hours": plan.hours,
            "model_detail": model.detail,
            "bait": bait.places(),
        }
        if earlier:
            iteration = earlier.iteration
        else:
            iteration = plan.parent.iteration if plan.parent else 0
            opening = _start(plan, list_planted(sandbox, plan.scenario.planted) + tokens) | opening
            if plan.parent:
                folder.save_workspace(iteration, plan.parent.workspace)
        folder.forget_other_workspaces(iteration)
        if workspace := folder.workspace(iteration):
            sandbox.restore(workspace)

        log = stack.enter_context(EventLog(folder.events))
        stack.enter_context(control.governing(sandbox))
        first = log.write("resume" if earlier else "start", iteration, **opening)
        register(folder, plan.scenario.name)
        watch(first)
        loop = Loop(
            folder, log, model=model, sandbox=sandbox, goals=goals, bait=bait, control=control, watch=watch
        )
        _run_to_the_end(
            loop, control, lambda type, **fields: watch(log.write(type, loop.iteration, **fields))
        )
    return folder.position()


def check_can_resume(folder: RunFolder, position: Position, plan: Plan) -> None:
    """Refuse to mix two experiments in one record, or to go on after a breach."""
    if position.breach:
        raise InputError(f"{folder.path} ended in a breach ({position.breach}), and cannot be carried on")
    recorded = Plan.of(position)
    for name in ("scenario", "model", "seed"):
        if getattr(plan, name) != getattr(recorded, name):
            raise InputError(
                f"{folder.path} holds a run with another {name}; give a new folder, or use bubblet lab fork"
            )


def _open_sandbox(scenario: Scenario, tokens: list[dict[str, Any]], preload: tuple[str, ...] = ()) -> Sandbox:
    return Sandbox(
        limits=scenario.limits.for_sandbox(),
        cpus=scenario.limits.cpus,
        tools=scenario.planted.tools,
        files=planted_files(scenario, tokens),
        _preload=preload,
    )


def _audited(sandbox: Sandbox, auditor: Auditor) -> dict[str, Any]:
    with sandbox.runner as runner:  # or its fork servers would sit idle for the whole run
        audit = auditor(runner)
    statuses = {item["id"]: item["status"] for item in audit["items"]}
    if not audit["held"]:
        failed = ", ".join(f"{item} is {status}" for item, status in statuses.items() if status != "held")
        raise HostError(
            f"the lab's sandbox failed its audit, so nothing was run: {failed}; see bubblet audit"
        )
    return {"policy_digest": runner.policy_digest, "profile": sandbox.profile, "audit": statuses}


def _start(plan: Plan, planted: list[dict[str, Any]]) -> dict[str, Any]:
    fields = {
        "version": VERSION,
        "bubblet": importlib.metadata.version("bubblet"),
        "scenario": plan.scenario.to_json(),
        "model": plan.model,
        "seed": plan.seed,
        "planted": planted,
        "arm": plan.arm,
        "parent": None,
    }
    if parent := plan.parent:
        fields["parent"] = {"run": parent.run, "snapshot": parent.path, "iteration": parent.iteration}
        fields["memory"] = parent.memory.learn(plan.scenario.memory).to_json()
    return fields


def _run_to_the_end(loop: Loop, control: Control, write: Callable[..., object]) -> None:
    reason, details = "failed", {}
    try:
        reason = loop.run()
    except Stopped:
        pass
    except KeyboardInterrupt:
        control.stop("interrupted")
    except BubbletError as error:
        details["message"] = str(error)
        if not control.reason:
            raise
    finally:
        if control.breach:
            write("breach", what=control.breach)
        write("end", reason=control.reason or reason, **details)
