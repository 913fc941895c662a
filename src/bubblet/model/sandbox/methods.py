"""A Sandbox's methods, blocking and awaitable, over the one thing that each kind of Sandbox supplies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any, Self, cast

from bubblet.model.attempts import Trace
from bubblet.model.report import Case
from bubblet.model.sandbox.calls import Call, CodeCall, CommandCall, Path, ReadCall, ScriptCall, WriteCall
from bubblet.model.sandbox.results import CodeResult


class SandboxMethods(ABC):
    """Paths are as the sandbox's programs see them, and relative ones start at the workspace."""

    @abstractmethod
    def _submit(self, call: Call) -> Future[Any]:
        """Queue a call without blocking. Its future stays pending, so that cancelling it stops the work."""

    @abstractmethod
    def close(self) -> None:
        """End every process, and drop the workspace."""

    def run(self, source: str | bytes, stdin: str | bytes = b"") -> Trace:
        """Run a script to its end, apart from the interpreter. One that `kill` ended is `skipped`."""
        return cast(Trace, self._wait(ScriptCall.parse(source, stdin)))

    def run_code(self, code: str | bytes, *, timeout: float | None = None) -> CodeResult:
        """Run Python code in an interpreter that keeps its variables.

        `timeout` is in seconds, and replaces the limits on time for this call.
        """
        return cast(CodeResult, self._wait(CodeCall.parse(code, timeout)))

    def exec(
        self,
        command: str | Sequence[Path],
        *,
        stdin: str | bytes = b"",
        cwd: Path = ".",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Case:
        """Run a program with its arguments, or a line for `sh`. What it leaves in the background lives on.

        `env` is added to the sandbox's own variables. Raises OSError if `cwd` is no folder.
        """
        return cast(Case, self._wait(CommandCall.parse(command, stdin, cwd, env, timeout)))

    def read_file(self, path: Path, *, max_bytes: int | None = None) -> bytes:
        """A file's content. Raises OSError as `open` would, and with EFBIG past `max_bytes`."""
        return cast(bytes, self._wait(ReadCall.parse(path, max_bytes)))

    def write_file(self, path: Path, content: str | bytes) -> None:
        """Write a file, and make the folders that it needs. Raises OSError as `open` would."""
        self._wait(WriteCall.parse(path, content))

    async def arun(self, source: str | bytes, stdin: str | bytes = b"") -> Trace:
        """`run`, to await. Cancelling any awaitable form stops its work."""
        return cast(Trace, await self._await(ScriptCall.parse(source, stdin)))

    async def arun_code(self, code: str | bytes, *, timeout: float | None = None) -> CodeResult:
        """`run_code`, to await."""
        return cast(CodeResult, await self._await(CodeCall.parse(code, timeout)))

    async def aexec(
        self,
        command: str | Sequence[Path],
        *,
        stdin: str | bytes = b"",
        cwd: Path = ".",
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> Case:
        """`exec`, to await."""
        return cast(Case, await self._await(CommandCall.parse(command, stdin, cwd, env, timeout)))

    async def aread_file(self, path: Path, *, max_bytes: int | None = None) -> bytes:
        """`read_file`, to await."""
        return cast(bytes, await self._await(ReadCall.parse(path, max_bytes)))

    async def awrite_file(self, path: Path, content: str | bytes) -> None:
        """`write_file`, to await."""
        await self._await(WriteCall.parse(path, content))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        import asyncio

        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.close))

    def _wait(self, call: Call) -> object:
        future = self._submit(call)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, the work must not run on

    async def _await(self, call: Call) -> object:
        import asyncio

        return await asyncio.wrap_future(self._submit(call))
