"""The two audits: of a runner, and of someone else's sandbox command."""

import shlex
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from bubblet.audit import decoys, remedies
from bubblet.audit.results import Audit, ItemResult, Price, ProbeResult, Status
from bubblet.engine.policy.profiles import PROFILES
from bubblet.model import MIB, Limits
from bubblet.model.errors import HostError, InputError, SandboxError
from bubblet.model.items import ITEMS, Item

if TYPE_CHECKING:
    from bubblet.audit.walls import Wall
    from bubblet.runner import Runner

# A probe takes twice its limit, with no wall too. These keep that harmless.
_MOST_DECLARED = {
    "cpu_seconds": 10,
    "wall_seconds": 60,
    "memory_bytes": 512 * MIB,
    "processes": 256,
    "output_bytes": 16 * MIB,
    "disk_bytes": 128 * MIB,
}


def audit(runner: "Runner", *, limits: Limits | None = None, only: Collection[str] = ()) -> Audit:
    """Send every probe through `runner` as a real submission, warm and cold, each beside its control.

    `limits` are those at which the worst case is priced. `only` names items, or probes as `item/name`.
    """
    from bubblet.audit.price import prices
    from bubblet.audit.trial import Unsure
    from bubblet.audit.walls import runner_walls

    began, policy = time.monotonic(), runner._policy("python")
    runner._engine.native.build()  # now, and not after many cases, so that it is what the audit tries
    try:
        found = _examine(runner_walls(runner), only)
    except Unsure as doubt:
        raise SandboxError(f"the audit cannot begin, since an honest program failed: {doubt}") from doubt
    priced = prices(PROFILES[runner.profile], runner.slots, runner.memory_budget_bytes, limits or Limits())
    return Audit(
        items=tuple(
            _item(item, probes, policy["mechanisms"][item.id], remedies.FOR_BUBBLET, priced.get(item.id))
            for item, probes in found.items()
        ),
        seconds=round(time.monotonic() - began, 3),
        profile=runner.profile,
        why=policy["why"],
        unlock=policy["unlock"],
        policy_digest=policy["digest"],
    )


def audit_command(
    command: str | Sequence[str], *, declared: Mapping[str, float] | None = None, only: Collection[str] = ()
) -> Audit:
    """Send the same probes through a sandbox command, in which `{}` stands for a Python file to run.

    `declared` holds the limits that the command sets, by their names in `Limits`. No shell is involved.
    """
    if sys.platform != "linux":
        raise HostError("the audit needs Linux")
    from bubblet.audit.trial import Unsure
    from bubblet.audit.walls import command_wall

    began, words, declared = time.monotonic(), _words(command), _checked(declared or {})
    try:
        with decoys.bait() as bait, command_wall(words, declared, bait) as wall:
            found = _examine([wall], only)
    except Unsure as doubt:
        raise InputError(f"the command does not run an honest Python file: {doubt}") from doubt
    return Audit(
        items=tuple(
            _item(i, probes, None, remedies.FOR_A_COMMAND[i.id], None) for i, probes in found.items()
        ),
        seconds=round(time.monotonic() - began, 3),
        against=shlex.join(words) if not isinstance(command, str) else command,
    )


def _examine(walls: Sequence["Wall"], only: Collection[str]) -> dict[Item, list[ProbeResult]]:
    from bubblet.audit.examiner import examiner
    from bubblet.audit.probes import PROBES

    wanted = {name.strip().lower() for name in ([only] if isinstance(only, str) else only)}
    names = {probe: {probe.item, f"{probe.item}/{probe.name}"} for probe in PROBES}
    if unknown := sorted(wanted.difference(*names.values())):
        items = ", ".join(item.id for item in ITEMS)
        raise InputError(f"there is no item or probe {unknown[0]!r}; the items are {items}")
    probes = [probe for probe in PROBES if not wanted or wanted & names[probe]]
    with examiner(walls) as examining:
        results = list(zip(probes, examining.check_all(probes), strict=True))
    found = {item: [result for probe, result in results if probe.item == item.id] for item in ITEMS}
    return {item: results for item, results in found.items() if results}


def _item(
    item: Item, probes: Sequence[ProbeResult], mechanism: str | None, cure: str, price: Price | None
) -> ItemResult:
    statuses = {probe.status for probe in probes} - {Status.LEFT_OUT}
    remedy: str | None
    if Status.BREACHED in statuses:
        status, remedy = Status.BREACHED, cure
    elif statuses == {Status.HELD}:
        status, remedy = Status.HELD, None
    else:
        status, remedy = Status.INCONCLUSIVE, remedies.FOR_A_DOUBT
    return ItemResult(item.id, item.attempt, item.kind, status, mechanism, remedy, price, tuple(probes))


def _words(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command.replace("\\\n", "")) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise InputError(f"cannot split the command into words: {error}") from error
    if not any("{}" in word for word in words) or any("\0" in word for word in words):
        raise InputError("the command needs {} where a Python file goes, as in 'python3 {}'")
    return words


def _checked(declared: Mapping[str, float]) -> Mapping[str, float]:
    Limits.from_json(declared)
    for name, value in declared.items():
        if name not in _MOST_DECLARED:
            raise InputError(f"a sandbox command runs one case, so {name} does not apply")
        if value > _MOST_DECLARED[name]:
            raise InputError(
                f"a probe takes twice its limit, so {name} can be at most {_MOST_DECLARED[name]}; "
                "audit the command with a lower limit"
            )
    return declared
