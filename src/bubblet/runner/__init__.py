"""The slots, and three uses of the engine: a batch of cases, two joined programs, a Sandbox."""

from bubblet.model.program import Program
from bubblet.runner.census import Census
from bubblet.runner.runner import Runner, run

__all__ = ["Census", "Program", "Runner", "run"]
