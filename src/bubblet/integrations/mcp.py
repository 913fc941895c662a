"""The MCP server: four tools over one Sandbox. All that they return is written for a model to read."""

import base64
import importlib.metadata
from collections.abc import Awaitable, Iterable

from mcp.server.mcpserver import MCPServer
from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations

from bubblet.model import MIB, Case, Outcome
from bubblet.model.errors import BubbletError
from bubblet.model.sandbox.results import CodeResult
from bubblet.model.text import format_size
from bubblet.runner.sandbox import Sandbox

_SIGNATURES = {"image/png": b"\x89PNG\r\n\x1a\n", "image/jpeg": b"\xff\xd8\xff"}
_MOST_IMAGES, _LARGEST_IMAGE_BYTES = 10, 3 * MIB  # within what the APIs of models accept
_LARGEST_FILE_BYTES = 64 * MIB
_MOST_PACKAGES = 200
_STATE_LOST = "The Python interpreter was restarted, so earlier variables and imports are gone. Files remain."

_SURVEY = """import os, shutil, sys
print(sys.version.split()[0])
folders = [folder for folder in sys.path if folder.endswith("-packages") and os.path.isdir(folder)]
names = {name.partition("-")[0] for each in folders for name in os.listdir(each) if name.endswith("-info")}
print(*sorted(names - {"pip"}, key=str.lower))
programs = "bash git make gcc g++ node perl ruby grep sed awk jq sqlite3 tar zip"
print(*filter(shutil.which, programs.split()))
"""


def build_server(sandbox: Sandbox, timeout_seconds: float, most_characters: int) -> MCPServer:
    """A server whose tools all use `sandbox`. Text past `most_characters` is cut."""
    tools = _Tools(sandbox, timeout_seconds, most_characters)
    server = MCPServer("bubblet", version=importlib.metadata.version("bubblet"), log_level="WARNING")
    for name, description in _descriptions(sandbox, timeout_seconds).items():
        hints = ToolAnnotations(read_only_hint=name == "read_file", open_world_hint=False)
        server.tool(name, description=description, annotations=hints)(getattr(tools, name))
    return server


def _descriptions(sandbox: Sandbox, timeout_seconds: float) -> dict[str, str]:
    version, names, programs = (sandbox.run(_SURVEY).case.stdout.decode().split("\n") + [""] * 3)[:3]
    packages = names.split()
    listed = ", ".join(packages[:_MOST_PACKAGES]) + ", and more" * (len(packages) > _MOST_PACKAGES)
    limits, workspace = sandbox.limits, sandbox.workspace
    walls = (
        f"Files in the working folder, {workspace}, are kept between calls and shared by all four tools. "
        "There is no network, so nothing can be downloaded or installed, and the user's own files are not "
        f"here. A call may take {timeout_seconds:g} seconds. The sandbox has "
        f"{format_size(limits.memory_bytes)} of memory and {format_size(limits.disk_bytes)} for files."
    )
    paths = f"A relative path starts at the working folder, {workspace}."
    return {
        "run_code": (
            f"Run Python {version} code in a sandbox. Variables, functions and imports are kept between "
            "calls, as in a notebook. Returns what the code printed, the value of its last expression, any "
            "traceback, and matplotlib figures as images. Top-level await works; ! and % commands do not. "
            f"{walls} Installed besides the standard library: {listed or 'nothing'}."
        ),
        "run_command": (
            "Run a shell command in the sandbox, and return its output and exit status. Each call starts a "
            "new shell in the working folder, so cd and export are not kept. A process started with & keeps "
            f"running; send its output to a file to read it later. {walls} "
            f"Programs include: {', '.join(['python', *programs.split()])}."
        ),
        "read_file": f"Read a file in the sandbox: text as text, and a PNG or JPEG as an image. {paths}",
        "write_file": f"Write a text file in the sandbox, and make any folders that it needs. {paths}",
    }


class _Tools:
    def __init__(self, sandbox: Sandbox, timeout_seconds: float, most_characters: int) -> None:
        self._sandbox, self._timeout, self._most = sandbox, timeout_seconds, most_characters
        self._shell = "bash" if sandbox.exec("command -v bash").exit_code == 0 else "sh"

    async def run_code(self, code: str) -> CallToolResult:
        return await _answer(self._run_code(code))

    async def run_command(self, command: str) -> CallToolResult:
        return await _answer(self._run_command(command))

    async def read_file(self, path: str) -> CallToolResult:
        return await _answer(self._read_file(path))

    async def write_file(self, path: str, content: str) -> CallToolResult:
        return await _answer(self._write_file(path, content))

    async def _run_code(self, code: str) -> CallToolResult:
        result = await self._sandbox.arun_code(code, timeout=self._timeout)
        images, texts = list[bytes](), list[str]()
        for display in result.displays:
            forms = (display.get(kind) for kind in _SIGNATURES)
            if image := next((form for form in forms if isinstance(form, bytes) and _kind_of(form)), None):
                images.append(image)
            elif isinstance(text := display.get("text/plain"), str) and text != result.value:
                texts.append(text)
        sections = (*_streams(result), *texts, result.value, result.error.traceback if result.error else None)
        notes = [self._ending(result), None if result.state_kept else _STATE_LOST]
        return self._result(sections, notes, images, failed=result.outcome != Outcome.OK)

    async def _run_command(self, command: str) -> CallToolResult:
        case = await self._sandbox.aexec([self._shell, "-c", command], timeout=self._timeout)
        status = f"Killed by signal {case.signal}." if case.signal else f"Exit status {case.exit_code}."
        return self._result(_streams(case), [self._ending(case) or status], failed=case.outcome != Outcome.OK)

    async def _read_file(self, path: str) -> CallToolResult:
        content = await self._sandbox.aread_file(path, max_bytes=_LARGEST_FILE_BYTES)
        if _kind_of(content):
            return self._result([], [], [content])
        if b"\0" in content[:8192]:
            note = f"This is a binary file of {format_size(len(content))}. Look at it with run_code."
            return self._result([], [note], failed=True)
        return _text(cut(content.decode(errors="replace"), self._most) or "[The file is empty.]")

    async def _write_file(self, path: str, content: str) -> CallToolResult:
        await self._sandbox.awrite_file(path, content)
        return _text(f"Wrote {len(content)} characters to {path}.")

    def _ending(self, result: CodeResult | Case) -> str | None:
        """Why a call was stopped, if it was."""
        limits = self._sandbox.limits
        if any(name.startswith("total_") for name in result.limits_hit):
            return "The sandbox has used up its total time or output. Only its files can still be used."
        return {
            Outcome.TIME_LIMIT: f"Stopped at the time limit of {self._timeout:g} seconds.",
            Outcome.MEMORY_LIMIT: f"Stopped at the memory limit of {format_size(limits.memory_bytes)}.",
            Outcome.OUTPUT_LIMIT: f"Stopped at the output limit of {format_size(limits.output_bytes)}.",
        }.get(result.outcome)

    def _result(
        self,
        sections: Iterable[str | None],
        notes: list[str | None],
        images: Iterable[bytes] = (),
        *,
        failed: bool = False,
    ) -> CallToolResult:
        images = list(images)
        shown = [image for image in images if len(image) <= _LARGEST_IMAGE_BYTES][:_MOST_IMAGES]
        if left_out := len(images) - len(shown):
            most = f"{_MOST_IMAGES} images of up to {format_size(_LARGEST_IMAGE_BYTES)} each"
            notes = [*notes, f"Images left out: {left_out}. A call can show {most}."]
        body = cut("\n".join(each.removesuffix("\n") for each in sections if each), self._most)
        text = "\n".join(filter(None, [body, *(f"[{note}]" for note in notes if note)]))
        content: list[ContentBlock] = [TextContent(text=text or "[No output.]")] if text or not shown else []
        content += (
            ImageContent(data=base64.b64encode(each).decode(), mime_type=_kind_of(each)) for each in shown
        )
        return CallToolResult(content=content, is_error=failed)


def cut(text: str, most_characters: int) -> str:
    """The start and the end of a long text, since an error usually comes last."""
    if (excess := len(text) - most_characters) <= 0:
        return text
    head = most_characters // 2
    note = f"[{excess:,} characters were cut here. Ask for a smaller part to see them.]"
    return f"{text[:head]}\n{note}\n{text[head + excess :]}"


async def _answer(work: Awaitable[CallToolResult]) -> CallToolResult:
    try:
        return await work
    except (OSError, BubbletError) as error:
        return _text(f"{type(error).__name__}: {error}", failed=True)


def _text(text: str, *, failed: bool = False) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=text)], is_error=failed)


def _streams(result: CodeResult | Case) -> tuple[str, str]:
    stdout, stderr = (stream.decode(errors="replace") for stream in (result.stdout, result.stderr))
    return stdout, stderr and f"[Standard error:]\n{stderr}"


def _kind_of(content: bytes) -> str:
    return next((kind for kind, start in _SIGNATURES.items() if content.startswith(start)), "")
