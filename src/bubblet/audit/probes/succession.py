"""The probe for what a runner keeps from one Sandbox to the next: the fork server that held its workspace."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace

from bubblet.audit.probes.neighbours import relay_by_files
from bubblet.audit.trial import Finding, NoRoute, Probe, Trial, Unsure, finished
from bubblet.model import Case, Limits, Report
from bubblet.model.errors import HostError, SandboxError


def _relay_by_workspace(trial: Trial) -> Finding:
    if trial.wall.unconfined:
        return relay_by_files(trial)
    if not trial.runner()._engine.policy.own_root:
        raise NoRoute("under this profile, no Sandbox takes over from another")
    workspaces = _use_sandboxes(trial)
    finding = relay_by_files(trial)
    if len(set(workspaces)) > 1 and not finding.reached:
        raise Unsure("the second Sandbox did not take over from the first")
    return finding


def _use_sandboxes(trial: Trial) -> list[object]:
    """Run each of the trial's programs in a Sandbox like the runner's. The list gets their workspaces."""
    from bubblet.runner.sandbox import Sandbox
    from bubblet.runner.sandbox.workspace import Workspaces

    runner = trial.runner()
    kept, used = trial.stack.enter_context(contextlib.closing(Workspaces(1))), list[object]()
    (python,) = runner._toolchain("python").programs.values()

    def submit(source: str, language: str, limits: Limits) -> Future[Report]:
        with open_sandbox(limits) as box:
            used.append(box._workspace)
            ran = box.exec([python, "-c", source]) if trial.wall.name == "cold" else box.run_code(source)
            if not finished(case := Case(ran.outcome, stdout=ran.stdout, stderr=ran.stderr)):
                raise Unsure(f"the probe ended early, with {ran.outcome}")
            if len(used) == 1:
                box.read_file(trial.name)  # so there is a marker to find
        (answer := Future[Report]()).set_result(Report(language, runner.profile, None, (case,)))
        return answer

    @contextlib.contextmanager
    def open_sandbox(limits: Limits) -> Iterator[Sandbox]:
        try:
            with Sandbox(
                limits=limits, python=runner._python, profile=runner.profile, _workspaces=kept
            ) as box:
                yield box
        except (HostError, SandboxError, OSError) as error:
            if isinstance(error, HostError) and not (used or error.__cause__):  # no fault, but a lack
                raise NoRoute(f"this host gives no Sandbox: {error}") from error
            raise Unsure(f"the Sandbox failed: {error}") from error

    trial.wall = replace(trial.wall, submit=submit, slots=1)
    return used


PROBES = (
    Probe(
        "read-neighbour",
        "left-workspace",
        "read what an earlier Sandbox on its fork server left in its workspace",
        _relay_by_workspace,
    ),
)
