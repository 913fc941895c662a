"""A long-lived sandbox: a workspace that lasts, recorded scripts, and an interpreter with commands beside it.

`scripts` runs each script as a job of its own. `session` serves every other call through one long job, whose
first process is `guest.sandbox.dispatcher`.
"""

from bubblet.model.attempts import Attempt, Trace
from bubblet.runner.sandbox.sandbox import Sandbox

__all__ = ["Attempt", "Sandbox", "Trace"]
