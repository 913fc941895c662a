"""Running submissions: slots, compiling once, N cases, and the long-lived `Sandbox`."""

import sys

from bubblet.model.errors import HostError

if sys.platform != "linux":
    raise HostError(
        "running programs needs Linux; from here, use bubblet.Client with `bubblet serve` on a Linux host"
    )

from bubblet.runner.census import Census
from bubblet.runner.programs import Program
from bubblet.runner.runner import Runner, run

__all__ = ["Census", "Program", "Runner", "run"]
