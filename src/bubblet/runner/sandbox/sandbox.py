"""`Sandbox`: the way in."""

import functools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any

from bubblet.engine.policy import profiles
from bubblet.engine.policy.jobs import Enclosure
from bubblet.model import Limits
from bubblet.model.errors import BubbletError, HostError
from bubblet.model.files import as_bytes
from bubblet.model.sandbox.calls import Call, ScriptCall
from bubblet.model.sandbox.methods import SandboxMethods
from bubblet.runner.capacity import fit_slots
from bubblet.runner.census import Census, take_census
from bubblet.runner.policy import describe_policy
from bubblet.runner.runner import Runner
from bubblet.runner.sandbox.scripts import Scripts
from bubblet.runner.sandbox.session import Session, settle
from bubblet.runner.sandbox.workspace import Wanted, Workspaces


class Sandbox(SandboxMethods):
    """A workspace that lasts and holds `limits.disk_bytes`, with an interpreter, commands and scripts in it.

    `tools` names programs or Python packages to offer where the host has them, `files` are planted read-only
    at absolute paths, `cpus` caps how many cores it gets, and `profile` is the only profile to accept.
    Safe to share between threads: calls take turns.
    """

    def __init__(
        self,
        *,
        limits: Limits | None = None,
        python: str | os.PathLike[str] | None = None,
        cpus: float | None = None,
        tools: Sequence[str] = (),
        files: Mapping[str, str | bytes] = {},
        profile: str | None = None,
        _workspaces: Workspaces | None = None,  # a runner's
        _preload: tuple[str, ...] = (),  # standard modules. It opens later, and its scripts start sooner
    ) -> None:
        self._limits, self._python = limits or Limits(), python
        if profile in profiles.PROFILES and profiles.PROFILES[profile].scratch is profiles.READ_ONLY_FOLDER:
            raise HostError(f"a Sandbox needs files and processes, which the {profile} profile cannot bound")
        planted = {path: as_bytes(content, f"the file {path!r}") for path, content in files.items()}
        fit_slots(1, exactly=True)
        workspaces = _workspaces or Workspaces(0)
        self._workspace = workspaces.take(
            Wanted(python, profile, cpus, tuple(tools), planted, self._limits.disk_bytes, _preload)
        )
        self.tools = self._workspace.tools
        self._scripts = Scripts(self._workspace, self._limits)
        self._session = Session(self._workspace, self._limits)
        self._parts = _Parts(
            functools.partial(workspaces.give_back, self._workspace), self._scripts, self._session
        )
        weakref.finalize(self, self._parts.close_unawaited)
        # A runner replaces these two, so that its Sandboxes stay inside its memory budget.
        self._room_for_script: Callable[[], AbstractContextManager[object]] = nullcontext
        self._open_another: Callable[[], Sandbox] = functools.partial(
            Sandbox,
            limits=limits,
            python=python,
            cpus=cpus,
            tools=self.tools,
            files=planted,
            profile=self.profile,
        )
        self._has_session = False

    @property
    def limits(self) -> Limits:
        return self._limits

    @property
    def profile(self) -> str:
        """The name of the profile in force."""
        return self._workspace.engine.policy.profile.name

    @property
    def workspace(self) -> str:
        """The workspace's path, as programs in the sandbox see it."""
        return self._workspace.path

    @functools.cached_property
    def runner(self) -> Runner:
        """A runner with this sandbox's mounts and filters, and no workspace, for auditing its policy."""
        return _AuditedRunner(
            self._workspace.enclosure._replace(workspace_bytes=0), self._python, self.profile
        )

    def policy(self) -> dict[str, Any]:
        """What a script can reach, as JSON."""
        return describe_policy(self._workspace.engine, self._workspace.catalog, self._limits)

    def pause(self) -> None:
        """Freeze what is running and whatever starts later. The wall clock stops too."""
        self._scripts.paused = True
        self._session.pause(True)

    def resume(self) -> None:
        self._scripts.paused = False
        self._session.pause(False)

    def kill(self) -> None:
        """End the running script or call, paused or not. One that has not started yet is not affected."""
        self._scripts.killed = True
        self._session.kill()

    def snapshot(self) -> bytes:
        """The workspace as a tar file, with links kept as links. Waits for a running script."""
        self._parts.check_process()
        return self._scripts.snapshot()

    def restore(self, tar: bytes) -> None:
        """Replace the workspace's files with a snapshot's."""
        self._parts.check_process()
        self._scripts.restore(tar)

    def fork(self) -> "Sandbox":
        """A new Sandbox with the same settings and a copy of the files, but no variables or processes."""
        tar = self.snapshot()
        with ExitStack() as on_failure:
            other = on_failure.enter_context(self._open_another())
            other.restore(tar)
            on_failure.pop_all()
        return other

    def close(self) -> None:
        """End every process, and drop the workspace."""
        self._parts.close()
        if "runner" in vars(self):
            self.runner.close()

    def _census(self) -> Census:
        """What it has on the host now."""
        with self._parts._lock:
            return Census(0, 0, 0, 0) if self._parts._closed else take_census(self._workspace.engine)

    def _submit(self, call: Call) -> Future[Any]:
        self._parts.check_process()
        if not isinstance(call, ScriptCall):
            self._has_session = True
            return self._session.submit(call)
        future: Future[Any] = Future()
        threading.Thread(
            target=self._run_script, args=(call, future), name="bubblet-script", daemon=True
        ).start()
        return future

    def _run_script(self, call: ScriptCall, future: Future[Any]) -> None:
        try:
            with self._room_for_script() if self._has_session else nullcontext():
                trace = self._scripts.run(call, future.cancelled)
        except Exception as error:
            settle(future, error=error)
        else:
            settle(future, trace)


class _Parts:
    """What must be closed, apart from the Sandbox so that one that is forgotten can still be collected."""

    def __init__(self, give_back: Callable[[], None], scripts: Scripts, session: Session) -> None:
        self.afterwards = ExitStack()
        self._give_back, self._scripts, self._session = give_back, scripts, session
        self._pid, self._lock, self._closed = os.getpid(), threading.Lock(), False

    def check_process(self) -> None:
        if os.getpid() != self._pid:
            raise BubbletError("a sandbox cannot cross a fork of this process; make one in each process")

    def close(self) -> None:
        if os.getpid() != self._pid:  # a fork of ours must not tidy away what is still in use
            return
        if self._session.is_own_thread():  # from a callback: it cannot wait for itself
            self.close_unawaited()
            return
        with self._lock, self.afterwards:
            if not self._closed:
                self._closed = True
                self._scripts.close()
                self._session.close()
                self._give_back()

    def close_unawaited(self) -> None:
        """Close from a thread of its own, since the collector may call this under any lock."""
        if self._closed:
            return
        if threading.main_thread().is_alive():
            threading.Thread(target=self.close).start()
        else:  # Python is exiting
            self.close()


class _AuditedRunner(Runner):
    def __init__(self, enclosure: Enclosure, python: str | os.PathLike[str] | None, profile: str) -> None:
        self._enclosure = enclosure
        super().__init__(python=python, profile=profile)
