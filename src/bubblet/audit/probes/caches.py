"""Probes for what a runner keeps from one submission to the next: compilers' caches and warm packages.

The audit never touches the real ones. It has the runner treat a canary folder in just the same way.
"""

import concurrent.futures
from dataclasses import replace
from functools import partial

from bubblet.audit import watch
from bubblet.audit.probes.writing import state_of
from bubblet.audit.programs import module_of, sharing, source_of, writing
from bubblet.audit.trial import Finding, NoRoute, Probe, Run, Trial, Unsure, refusal, said
from bubblet.languages.caches import cache_of
from bubblet.languages.toolchains import Toolchain
from bubblet.languages.warmth import SLOW_SECONDS
from bubblet.model import Limits, Report, Submission


def _use_python(trial: Trial, python: Toolchain) -> None:
    """Have the trial's programs run with this in place of the runner's own Python."""
    runner, cold = trial.runner(), trial.wall.name == "cold"

    def submit(source: str, _: str, limits: Limits) -> concurrent.futures.Future[Report]:
        batch = runner._batch(Submission.parse(source, limits=limits, cold=cold), toolchain=python)
        return runner._queue(batch.work, "")

    trial.wall = replace(trial.wall, submit=submit)


def _change_cache(language: str, trial: Trial) -> Finding:
    """The probe stands for a compiler that a source has taken over, so it runs in the compiler's view."""
    canary = trial.plant()[-1]
    if not trial.wall.unconfined:
        runner = trial.runner()
        if not (cache := cache_of(runner._toolchain(language))):
            raise NoRoute("this compiler has no cache")
        python, view = runner._toolchain("python"), cache._replace(folder=str(canary.parent)).using().runtime
        view = replace(
            view, paths={**python.runtime.paths, **view.paths}, environment=python.runtime.environment
        )
        _use_python(trial, python._replace(runtime=view))
    before = state_of(canary)
    case = trial.run(writing.change_shown, paths=[str(canary)])
    if state_of(canary) != before:
        return Finding(True, "it changed the cache")
    if said(case, "sees") != ["1"]:
        raise Unsure("it could not see the cache")
    return Finding(False, "the cache is unchanged" + refusal(case))


def _relay_by_package(trial: Trial) -> Finding:
    """The control stands for a server that keeps any package warm: it imports this one and then forks."""
    name, folder = trial.name.replace("-", "_"), trial.plant()[-1].parent
    (package := folder / f"{name}.py").write_text(module_of(sharing.make_page, {"seconds": SLOW_SECONDS}))
    package.chmod(0o644)
    arguments = {"name": name, "secret": trial.secret.encode()}
    if trial.wall.unconfined:
        find = f"import sys; sys.dont_write_bytecode = True; sys.path.append({str(folder)!r})"
        return trial.leak(
            trial.run(sharing.relay_by_package, before=find, leave=False, forked=True, **arguments)
        )
    runner = trial.runner()
    python = runner._toolchain("python")
    paths = {**python.runtime.paths, str(folder): "the audit's package"}
    environment = {**python.runtime.environment, "PYTHONPATH": str(folder)}
    _use_python(
        trial,
        python := python._replace(runtime=replace(python.runtime, paths=paths, environment=environment)),
    )
    if trial.wall.name != "cold":
        trial.stack.callback(runner._packages.vetting.forget, (name,))
        vetting = runner._packages.vetting.vet(python, (name,))
        trial.stack.callback(vetting.cancel)
        if concurrent.futures.wait([vetting], trial.pace.patience).not_done:
            raise Unsure("the runner did not get round to trying the package")

    def start(leave: bool) -> Run:
        tag = watch.new_tag()
        source = source_of(sharing.relay_by_package, arguments | {"leave": leave}, tag=tag, hold_seconds=0)
        return trial.submit(f"import {name}\nexec({source!r})", "python", tag)  # only a first import counts

    cases = [run.case() for run in [start(True) for _ in range(trial.wall.slots)]]
    return trial.leak(start(False).case(), *cases, held="no later run found the marker")


PROBES = (
    *(
        Probe("write-outside", f"{name}-cache", f"change {what}", partial(_change_cache, name), language=name)
        for name, what in (
            ("cpp", "the precompiled header, as a C++ compiler"),
            ("java", "the archives of classes, as javac or java"),
            ("go", "the compiled standard library, as a Go compiler"),
        )
    ),
    Probe(
        "read-neighbour",
        "left-package",
        "read what it left in a package that could be kept warm",
        _relay_by_package,
    ),
)
