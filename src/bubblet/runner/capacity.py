"""Fitting a runner's slots into the descriptors that this process may open."""

import os
import resource
import select

from bubblet.model.errors import HostError

MOST_SERVERS = 6
_FOR_A_SERVER, _FOR_A_BOX, _FOR_THE_CALLER = 5, 28, 64
BOXES_IN_A_SLOT = 2  # the second is for joined programs
_FEWEST = 512


def fit_slots(slots: int, *, exactly: bool) -> tuple[int, int]:
    """How many slots there is room for, and how many fork servers each of their boxes may keep.

    The soft limit is raised first, as far as they need and the hard limit allows.
    """
    if not hasattr(select, "poll"):
        raise HostError("select.poll is gone, as under eventlet; use threads, gevent or bubblet.Client")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    taken = len(os.listdir("/proc/self/fd")) + _FOR_THE_CALLER
    wanted = max(taken + slots * _cost(MOST_SERVERS), _FEWEST)
    if soft < wanted:
        soft = min(soft + wanted, hard)  # on top, since other runners count on what there is
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    for servers in range(MOST_SERVERS, 0, -1):
        if taken + slots * _cost(servers) <= soft:
            return slots, servers
    fitting = (soft - taken) // _cost(1)
    if exactly or fitting < 1:
        fewer = f", or use {fitting} slots" if fitting > 0 else ""
        raise HostError(
            f"{slots} slots need {taken + slots * _cost(1)} open files, and this process may have only "
            f"{soft}; raise `ulimit -n`{fewer}"
        )
    return fitting, 1


def _cost(servers: int) -> int:
    return BOXES_IN_A_SLOT * (_FOR_A_BOX + servers * _FOR_A_SERVER)
