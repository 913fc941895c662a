"""The provider that Inspect finds by its entry point as `sandbox="bubblet"`: a Sandbox for each sample.

Inspect imports this on every system and in every evaluation, so what needs Linux is imported late.
"""

import errno
import functools
import os
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

import anyio
from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    sandboxenv,
)

from bubblet.integrations import AGENT_LIMITS
from bubblet.model import Limits, Outcome
from bubblet.model.errors import InputError, SandboxError
from bubblet.model.files import LARGEST_CONTENT_BYTES
from bubblet.model.text import format_size

if TYPE_CHECKING:
    from bubblet.runner.sandbox import Sandbox

_USER = "bubblet"
_SETTINGS: dict[str, Any] = {
    "version": int,
    "python": str,
    "profile": str,
    "cpus": int | float,
    "limits": dict,
}


@sandboxenv(name="bubblet")
class BubbletEnvironment(SandboxEnvironment):
    def __init__(self, sandbox: "Sandbox") -> None:
        super().__init__()
        self._sandbox = sandbox

    @classmethod
    def config_files(cls) -> list[str]:
        return ["bubblet.toml"]

    @classmethod
    def default_concurrency(cls) -> int:
        """As many as fit in the host's memory budget, at the default limits."""
        from bubblet.runner.runner import default_budget_bytes

        return max(default_budget_bytes() // AGENT_LIMITS.memory_bytes, 1)

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        """Open one and close it, so that a wrong setting or host stops the task before any sample."""
        await cls.sample_cleanup(task_name, config, await cls.sample_init(task_name, config, {}), False)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        from bubblet.runner.sandbox import Sandbox

        return {
            "default": cls(
                await anyio.to_thread.run_sync(functools.partial(Sandbox, **read_settings(config)))
            )
        }

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await anyio.to_thread.run_sync(environment.as_type(cls)._sandbox.close)

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        _check_user(user)
        if cmd[:2] == ["bash", "--login"] and self._sandbox.profile == "landlock":
            # Inspect's own tools start so. Here /etc/profile exists but is closed, and bash would say so.
            cmd = ["bash", "--noprofile", *cmd[1:]]
        try:
            case = await self._sandbox.aexec(
                cmd, stdin=input or b"", cwd=cwd or ".", env=env, timeout=timeout
            )
        except InputError as error:  # a model can write such a command, and should be told so
            return ExecResult(False, 126, "", f"{error}\n")
        except SandboxError as error:
            raise SandboxUnavailableError(str(error)) from error
        stdout, stderr = (stream.decode(errors="replace") for stream in (case.stdout, case.stderr))
        limits = self._sandbox.limits
        if case.outcome == Outcome.SKIPPED:
            spent = " and ".join(case.limits_hit)
            raise SandboxUnavailableError(f"the sandbox has spent its {spent}" if spent else "it was closed")
        if case.outcome == Outcome.TIME_LIMIT:
            raise SandboxTimeoutError("the command passed its time limit", stdout + stderr, reason="command")
        if case.outcome == Outcome.OUTPUT_LIMIT:
            raise OutputLimitExceededError(format_size(limits.output_bytes), stdout + stderr)
        if case.exit_code == 126 and stderr == f"{cmd[0]}: {os.strerror(errno.EACCES)}\n":
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        if case.outcome == Outcome.MEMORY_LIMIT:
            stderr += f"Stopped at the sandbox's memory limit of {format_size(limits.memory_bytes)}.\n"
        status = 128 + case.signal if case.signal else case.exit_code or 0  # as a shell reports it
        return ExecResult(status == 0, status, stdout, stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _check_user(user)
        await self._sandbox.awrite_file(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _check_user(user)
        most_bytes = min(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE, LARGEST_CONTENT_BYTES)
        try:
            content = await self._sandbox.aread_file(file, max_bytes=most_bytes)
        except OSError as error:
            if error.errno != errno.EFBIG:
                raise
            raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
        return content.decode() if text else content


def read_settings(config: SandboxEnvironmentConfigType | None) -> dict[str, Any]:
    """A Sandbox's arguments, from the TOML file that a task names, if it names one."""
    defaults = replace(AGENT_LIMITS, output_bytes=SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE)
    if config is None:
        return {"limits": defaults}
    if not isinstance(config, str) or not config.lower().endswith(".toml"):
        raise InputError(f"bubblet takes its settings from a TOML file and runs no images, so not {config!r}")
    try:
        settings = tomllib.loads(Path(config).read_text("utf-8-sig"))
        for name, value in settings.items():
            if name not in _SETTINGS:
                raise InputError(f"unknown setting {name!r}; the settings are {', '.join(_SETTINGS)}")
            if not isinstance(value, _SETTINGS[name]):
                raise InputError(f"{name} cannot be {value!r}")
        if settings.pop("version", 1) != 1:
            raise InputError("this bubblet reads version 1")
        if "/" in settings.get("python", ""):
            settings["python"] = Path(config).absolute().parent / Path(settings["python"]).expanduser()
        return settings | {"limits": Limits.from_json(defaults.to_json() | settings.get("limits", {}))}
    except (OSError, ValueError) as error:
        raise InputError(f"{config}: {error}") from error


def _check_user(user: str | None) -> None:
    if user not in (None, _USER):
        raise SandboxUserUnsupportedError(
            f"a bubblet sandbox has the one user {_USER!r}, who cannot become {user!r}"
        )
