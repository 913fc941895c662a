"""The policy as JSON, rendered from the grants, filters and environment that the engine applies."""

from _blake2 import blake2b  # hashlib would load OpenSSL, which takes longer than a case
from collections.abc import Callable, Mapping
from typing import Any

from bubblet.engine.opening import Engine
from bubblet.engine.policy import mounts
from bubblet.engine.policy.jobs import Place
from bubblet.engine.policy.policy import FIRST_UID, NAMESPACE_UID, Policy
from bubblet.engine.policy.rlimits import open_files
from bubblet.languages.catalog import Catalog
from bubblet.languages.programs import own_variables
from bubblet.languages.toolchains import Toolchain
from bubblet.model import Limits
from bubblet.model.items import ITEMS

_ACCESS = {"read-file": "read", "device": "write"}
_LANDLOCK_HOLDS = ("read-credentials", "write-outside", "read-neighbour")
_ALWAYS = {
    "read-credentials": "no inherited variable or descriptor",
    "fill-disk": "output is capped",
    "spin-cpu": "a wall clock",
    "read-neighbour": "a fork server that reads no submission",
}


def digest_of(policy: Policy, catalog: Catalog) -> str:
    """Changes with the profile, a filter, a language's declaration or what Python can see."""
    enclosure = policy.enclosure and (sorted(policy.enclosure.paths), sorted(policy.enclosure.planted))
    python = catalog.python.runtime
    declared = (
        (policy.profile.name, policy.profile.open_files, policy.user_namespace, policy.landlock_abi),
        policy.programs(),
        [vars(language) for language in catalog.declared.values()],
        (sorted(python.paths), python.environment, mounts.DEVICES, enclosure),
    )
    return blake2b(ascii(declared).encode(), digest_size=8).hexdigest()


def describe_policy(
    engine: Engine,
    catalog: Catalog,
    limits: Limits,
    *only: str,
    with_cache: Callable[[Toolchain], Toolchain] = lambda same: same,
) -> dict[str, Any]:
    """The reachable set. It looks for every language's toolchain, unless `only` names some."""
    policy, place = engine.policy, engine.boxes[0].scratch.place
    found = catalog.usable(policy, *only)
    toolchains = {name: each for name, each in found.items() if isinstance(each, Toolchain)}
    return {
        "digest": digest_of(policy, catalog),
        "profile": policy.profile.name,
        "mechanisms": {item.id: _mechanisms(policy, item.id) for item in ITEMS},
        "identity": _identity(policy),
        "landlock_abi": policy.landlock_abi,
        "open_files": open_files(policy.profile),
        "environment": {
            name: policy.environment(each.runtime, place) | dict(own_variables(each, limits))
            for name, each in toolchains.items()
        },
        "mounts": {name: _mounts(policy, with_cache(each), place) for name, each in toolchains.items()},
        "syscalls": _syscalls(policy),
        "limits": limits.to_json(),
    }


def _mechanisms(policy: Policy, item: str) -> str:
    texts = [mechanism.holds.get(item) for mechanism in policy.profile.mechanisms]
    landlock = "Landlock" if policy.landlock_abi and item in _LANDLOCK_HOLDS else None
    return "; ".join(filter(None, (*texts, landlock, _ALWAYS.get(item))))


def _identity(policy: Policy) -> str:
    if policy.own_uids:
        who = f"a uid and gid of each sandbox's own, from {FIRST_UID}"
    elif policy.user_namespace:
        who = f"the operator's uid, seen as {NAMESPACE_UID} in a user namespace of each sandbox's own"
    else:
        who = "the operator's uid"
    return f"{who}; no capabilities, and no way to gain any"


def _mounts(policy: Policy, toolchain: Toolchain, place: Place) -> list[Mapping[str, str]]:
    grants = policy.grants(policy.view(toolchain.runtime), place)
    return [grant._replace(access=_ACCESS.get(grant.access, grant.access))._asdict() for grant in grants]


def _syscalls(policy: Policy) -> list[dict[str, Any]]:
    filters = policy.filters()
    filters["record"] = tuple(group for group in filters["record"] if group not in filters["case"])
    with_loopback = policy.filters(loopback=True)["allow-list"]
    filters["loopback"] = tuple(group for group in with_loopback if group not in filters["allow-list"])
    return [
        {
            "filter": name,
            "action": group.action,
            "reason": group.reason,
            "calls": [
                f"{call}({', '.join(map(str, tests))})" if tests else call for call, tests in group.rules
            ],
        }
        for name, groups in filters.items()
        for group in groups
    ]
