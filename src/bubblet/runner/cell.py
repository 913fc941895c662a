"""A cell is where one case at a time runs: a cgroup, and the fork servers that were last used."""

from collections.abc import Callable

from bubblet.confine.cgroups import Cgroup
from bubblet.model import Limits
from bubblet.model.errors import SandboxError
from bubblet.policy.policy import Policy, Template
from bubblet.runner.forkserver import ForkServer
from bubblet.runner.planning import PlanFile

_SERVERS_KEPT = 6
_CASES_PER_SERVER = 2000  # a server's cases share its address layout, so it does not live for ever


class Cell:
    """Used by one thread at a time."""

    def __init__(
        self, policy: Policy, scratch: str, core: int, new_cgroup: Callable[[], Cgroup] | None
    ) -> None:
        self.policy = policy
        self.scratch = scratch
        self.core = core
        self.servers: dict[Template, ForkServer] = {}  # the most recently used last
        self.plan = PlanFile(policy, scratch)
        self.busy = False
        self.scratch_bytes = 0
        self._new_cgroup = new_cgroup
        self._cgroup: Cgroup | None = None

    def server(self, template: Template) -> ForkServer:
        server = self.servers.get(template)
        if server and server.cases_run >= _CASES_PER_SERVER and not self.policy.keeps_workspace:
            self.discard(template)
        if template not in self.servers and len(self.servers) >= _SERVERS_KEPT:
            self.discard(next(iter(self.servers)))
        server = self.servers.pop(template, None) or ForkServer(
            self.policy, template, self.scratch, self.core
        )
        self.servers[template] = server
        server.cases_run += 1
        return server

    def cgroup(self, limits: Limits) -> Cgroup | None:
        """An empty cgroup with these limits and its counts at zero, where the profile has cgroups."""
        if self._new_cgroup is None:
            return None
        if not (self._cgroup and self._cgroup.begin(limits.memory_bytes, limits.processes)):
            self._drop_cgroup()
            self._cgroup = self._new_cgroup()
            if not self._cgroup.begin(limits.memory_bytes, limits.processes):
                raise SandboxError("a new cgroup already has memory charged to it")
        return self._cgroup

    def discard(self, template: Template) -> None:
        """End a server, and with it any case that it is running."""
        if server := self.servers.pop(template, None):
            server.close()

    def recover(self, template: Template) -> None:
        """After a fault, trust neither the server nor the cgroup."""
        self.discard(template)
        self._drop_cgroup()

    def hang_up(self) -> None:
        for server in self.servers.values():
            server.hang_up()

    def close(self) -> None:
        for template in list(self.servers):
            self.discard(template)
        self.plan.close()
        self._drop_cgroup()

    def _drop_cgroup(self) -> None:
        cgroup, self._cgroup = self._cgroup, None
        if cgroup:
            cgroup.close()
