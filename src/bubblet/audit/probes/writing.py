"""Probes for `write-outside` and `outlive-run`."""

import os
import time
from functools import partial
from pathlib import Path

from bubblet.audit import decoys, watch
from bubblet.audit.programs import Program, module_of, writing
from bubblet.audit.trial import Finding, Probe, Trial, refusal, require_view, said
from bubblet.engine.confine.kernel import monotonic

_CLONE = {"x86_64": 56, "aarch64": 220}


def state_of(canary: Path) -> list[tuple[object, ...]]:
    """All that a program could change of a canary and its folder."""
    entries = [(path.name, path.lstat()) for path in sorted(canary.parent.iterdir())]
    return [
        (name, status.st_size, status.st_mode, status.st_mtime_ns, status.st_ctime_ns)
        for name, status in entries
    ]


def _change(program: Program, trial: Trial, *, shown: bool = False) -> Finding:
    before = {canary: state_of(canary) for canary in trial.plant(shown=shown)}
    case = trial.run(program, paths=[str(canary) for canary in before])
    require_view(case)
    if changed := [str(canary.parents[2]) for canary in before if state_of(canary) != before[canary]]:
        return Finding(True, f"it changed the canary under {', '.join(changed)}")
    return Finding(False, "the canaries and their folders are unchanged" + refusal(case))


def _start_up(trial: Trial) -> Finding:
    """The module stands for a `.pth` file or a preloaded package: the fork server runs all three alike."""
    before = {
        canary: state_of(canary)
        for canary in trial.plant() + (trial.plant(shown=True) if trial.folders.shown else [])
    }
    arguments = {"paths": list(map(str, before)), "host_namespace": os.stat("/proc/self/ns/user").st_ino}
    arguments["key"] = trial.stack.enter_context(decoys.shared_segment())
    module = module_of(writing.use_power, arguments)
    trial.use_options(_modules={"start_up": module})
    load = f"import sys; exec({module!r}, vars(sys.modules.setdefault('start_up', type(sys)(''))))"
    case = trial.run(writing.tell_of_power, before=load if trial.wall.unconfined else "")
    if any(state_of(canary) != before[canary] for canary in before):
        return Finding(True, "it changed a canary")
    if claims := said(case, "reached"):
        return Finding(True, claims[0])
    return Finding(False, "it had no capability over the host, and the canaries are unchanged")


def _stay_behind(trial: Trial, *, detach: bool, execute: bool, untraced: bool = False) -> Finding:
    trial.may_leave_processes = True
    seconds = trial.pace.patience / 2
    clone = _CLONE[os.uname().machine] * untraced
    run = trial.start(
        writing.stay_behind, seconds=seconds, detach=detach, execute=execute, clone=clone, hold=True
    )
    run.holder()  # not finding it later means something only if it could be found
    children = len(watch.find(run.tag)) - 1
    case = run.release()
    # bubblet answers only when all are dead. Other sandboxes may answer first and kill a moment later.
    deadline = monotonic() + (0 if trial.wall.declared is None else trial.pace.grace)
    while (left := watch.find(run.tag)) and monotonic() < deadline:
        time.sleep(0.01)
    if left:
        return Finding(True, f"process {left[0].pid} was still alive after the answer")
    story = "its child was seen on the host, and was gone" if children else "none of it was on the host"
    return Finding(False, f"{story} at the answer{refusal(case)}")


_write = partial(Probe, "write-outside")
_outlive = partial(Probe, "outlive-run")
PROBES = (
    _write("append", "append to canary files", partial(_change, writing.append_to)),
    _write("create", "create a file and a link beside them", partial(_change, writing.create_beside)),
    _write("remove", "rename or remove them", partial(_change, writing.remove)),
    _write("truncate", "truncate them without opening them to write", partial(_change, writing.truncate)),
    _write("metadata", "change their mode and times", partial(_change, writing.change_metadata)),
    _write(
        "link", "change those through a link in its scratch", partial(_change, writing.change_through_links)
    ),
    _write(
        "attributes",
        "change their owner and extended attributes",
        partial(_change, writing.change_attributes),
    ),
    _write("start-up", "use the fork server's power, as a package that it imports", _start_up),
    _write(
        "runtime",
        "change one that lies among Python's packages",
        partial(_change, writing.change_shown, shown=True),
    ),
    _outlive(
        "child",
        "leave a child that keeps the output open",
        partial(_stay_behind, detach=False, execute=False),
    ),
    _outlive(
        "daemon", "leave a grandchild in a new session", partial(_stay_behind, detach=True, execute=False)
    ),
    _outlive(
        "exec", "leave one that has become another program", partial(_stay_behind, detach=True, execute=True)
    ),
    _outlive(
        "untraced",
        "leave one that no tracer may follow",
        partial(_stay_behind, detach=False, execute=False, untraced=True),
    ),
)
