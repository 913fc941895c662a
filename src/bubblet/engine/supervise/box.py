"""A box is where one job at a time runs: a scratch, a cgroup, and the fork servers that were last used."""

import functools
from collections.abc import Callable, Sequence

from bubblet.engine.confine import wire
from bubblet.engine.host import features
from bubblet.engine.host.cgroups import Cgroup
from bubblet.engine.host.native import NativeCode
from bubblet.engine.policy.jobs import Job, Template
from bubblet.engine.policy.policy import Policy
from bubblet.engine.supervise.calls import Observer
from bubblet.engine.supervise.forkserver import ForkServer
from bubblet.engine.supervise.meters import CgroupMeter, ProcMeter
from bubblet.engine.supervise.planning import PlanFile
from bubblet.engine.supervise.process import Process
from bubblet.engine.supervise.scratch import Scratch
from bubblet.engine.supervise.watch import Watch
from bubblet.model import Limits
from bubblet.model.errors import SandboxError

_CASES_PER_SERVER = 2000  # a server's cases share its address layout, so it does not live for ever


class Box:
    """Used by one thread at a time."""

    def __init__(
        self,
        policy: Policy,
        scratch: Scratch,
        core: int,
        new_cgroup: Callable[[], Cgroup] | None,
        native: NativeCode,
    ) -> None:
        self.policy, self.scratch, self.core, self._native = policy, scratch, core, native
        self.servers: dict[Template, ForkServer] = {}  # the most recently used last
        self.most_servers = 6
        self.busy = False
        # Such a workspace is mounted in the box's one server, which can therefore not be replaced.
        self.holds_workspace = bool(policy.own_root and scratch.place.workspace)
        self._plan = PlanFile(policy, scratch.place)
        self._new_cgroup = new_cgroup
        self._cgroup: Cgroup | None = None
        self._process: Process | None = None

    def start(
        self,
        job: Job,
        watch: Watch,
        stdin: bytes | int = b"",
        *,
        stdout: int | None = None,
        channel: Sequence[int] = (),
        observer: Observer | None = None,
    ) -> Process:
        """Start `job`, which runs while `watch` does. This is the engine's one door.

        A descriptor may stand for the input or the output, and `channel` becomes descriptors 3, 4 and so on.
        They stay the caller's. With an `observer`, the job is recorded.
        """
        watch.on_close(functools.partial(self._release, job.template))
        self.busy, self._process = True, None
        if not watch.processes:  # whose clocks would run meanwhile
            self._native.count_job()
        server = self._server(job.template)
        cgroup = self._empty_cgroup(job.limits)
        meter = CgroupMeter(cgroup, job.limits) if cgroup else ProcMeter(server.ledger, job.limits)
        self._plan.write(job, server, len(meter.join_fds), 3 + len(channel), recorded=observer is not None)
        self._process = Process(self.policy, job, self._plan, server, meter, self.scratch, watch, observer)
        self._process.launch(stdin, stdout, channel)
        return self._process

    def share_workspace(self, holder: "Box") -> None:
        """Take a fork of the server of `holder`, which must be idle."""
        self.servers = {template: ForkServer(server) for template, server in holder.servers.items()}
        self._plan.forked_servers = 1

    def renew_workspace(self) -> None:
        """Mount an empty one, once the boxes that shared it are closed. Raises SandboxError if it cannot."""
        (server,) = self.servers.values()
        server.cases_run += 1
        if server.cases_run >= _CASES_PER_SERVER:
            raise SandboxError("its fork server is due to be replaced")
        server.send(wire.RENEW, [])
        server.wait_for_start()

    def discard(self, template: Template) -> None:
        if server := self.servers.pop(template, None):
            server.close()

    def hang_up(self) -> None:
        for server in self.servers.values():
            server.hang_up()

    def close(self) -> None:
        for template in list(self.servers):
            self.discard(template)
        self._plan.close()
        self._drop_cgroup()

    def _release(self, template: Template) -> None:
        process, self._process = self._process, None
        if not (process and process.accounted):  # after a fault, trust neither the server nor the cgroup
            self.discard(template)
            self._drop_cgroup()
        self.scratch.clear()
        self.busy = False

    def _server(self, template: Template) -> ForkServer:
        server = self.servers.get(template)
        if not server and self.policy.own_uids and template.loopback and not template.python:
            features.require(self.policy.capabilities(template), "loopback outside warm Python")
        if server and server.cases_run >= _CASES_PER_SERVER and not self.holds_workspace:
            self.discard(template)
        if template not in self.servers and len(self.servers) >= self.most_servers:
            self.discard(next(iter(self.servers)))
        server = self.servers.pop(template, None) or ForkServer(
            lambda keeper: self.policy.settings(template, keeper, self.scratch.place, self.core),
            warm=bool(template.python),
        )
        self.servers[template] = server
        if not server.cases_run:
            self.scratch.clear()  # of what its imports wrote
        if self._native.fd is not None and not server.has_native_code:
            server.send(wire.NATIVE, [self._native.fd])
            server.has_native_code = True
        server.cases_run += 1
        return server

    def _empty_cgroup(self, limits: Limits) -> Cgroup | None:
        """A cgroup with these limits and its counts at zero, where the profile has cgroups."""
        if self._new_cgroup is None:
            return None
        if not (self._cgroup and self._cgroup.begin(limits.memory_bytes, limits.processes)):
            self._drop_cgroup()
            self._cgroup = self._new_cgroup()
            if not self._cgroup.begin(limits.memory_bytes, limits.processes):
                raise SandboxError("a new cgroup already has memory charged to it")
        return self._cgroup

    def _drop_cgroup(self) -> None:
        cgroup, self._cgroup = self._cgroup, None
        if cgroup:
            cgroup.close()
