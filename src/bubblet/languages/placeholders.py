"""The sizes that a language's commands and variables may name, so that its runtime fits a job's limits.

`{memory_mib}` is the memory limit. `{eighth_mib}`, `{half_mib}` and `{seven_eighths_mib}` are those parts of
it, and `{ample_mib}` is a gibibyte more. `{heap_mib}` is the largest heap to give this host's JVM.
`{stack_mib}` is 256, or less where the operator limits address space.
`{main_stack_kib}` is how much of the main stack a runtime can count on.
"""

import re
import resource
from collections.abc import Mapping
from typing import NamedTuple

from bubblet.engine.policy.rlimits import affordable_stack
from bubblet.languages import java
from bubblet.model import MIB, Limits

_THREAD_STACK_BYTES = 256 * MIB  # for a runtime that is told the size


class Sizes(NamedTuple):
    memory_mib: int
    eighth_mib: int
    half_mib: int
    seven_eighths_mib: int
    ample_mib: int
    heap_mib: int
    stack_mib: int
    main_stack_kib: int


def sizes_for(limits: Limits, version: tuple[int, ...]) -> Sizes:
    """`version` is the toolchain's."""
    mib, stack = limits.memory_bytes // MIB, affordable_stack(_THREAD_STACK_BYTES)
    return Sizes(
        memory_mib=mib,
        eighth_mib=max(mib // 8, 1),
        half_mib=mib // 2,
        seven_eighths_mib=mib * 7 // 8,
        ample_mib=mib + 1024,
        heap_mib=java.heap_mib(version, mib),
        stack_mib=stack // MIB,
        main_stack_kib=_main_stack_kib(stack),
    )


def filled(text: str, values: Mapping[str, object]) -> str:
    """Braces around any other word stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda match: str(values.get(match[1], match[0])), text)


def split_variables(environment: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """Those that are the same for every job, and those that name a size."""
    sized = {
        name: text for name, text in environment.items() if any(f"{{{s}}}" in text for s in Sizes._fields)
    }
    return {name: text for name, text in environment.items() if name not in sized}, sized


def _main_stack_kib(affordable_bytes: int) -> int:
    """A runtime that checks its own depth must stop well short of the real stack's end."""
    hard = resource.getrlimit(resource.RLIMIT_STACK)[1]
    real = affordable_bytes if hard == resource.RLIM_INFINITY else min(affordable_bytes, hard)
    return min(real * 3 // 4 // 1024, 65500)
