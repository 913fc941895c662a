"""`bubblet mcp`, through the official client."""

import asyncio
import base64
import sys

import pytest

from tests.confinement.conftest import eventually, named, new_name, take_name

PNG = b"\x89PNG\r\n\x1a\n"


def test_a_conversation(tmp_path):
    from mcp import Client, StdioServerParameters  # slow, and only one worker needs it

    name = new_name()
    arguments = ["-m", "bubblet", "mcp", "--characters", "1000", "--memory", "64M", "--timeout", "100"]

    async def converse(client):
        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            parts = (getattr(part, "text", None) or base64.b64decode(part.data) for part in result.content)
            return result.is_error, *parts

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert {name: tool.input_schema["required"] for name, tool in tools.items()} == {
            "run_code": ["code"],
            "run_command": ["command"],
            "read_file": ["path"],
            "write_file": ["path", "content"],
        }
        for words in ("are kept between calls", "no network", "pytest", "64 MiB"):
            assert words in tools["run_code"].description

        assert await call("run_code", code="x = 41") == (False, "[No output.]")
        assert await call("run_code", code="print('é'); x + 1") == (False, "é\n42")
        failed, text = await call("run_code", code="1 / 0")
        assert failed and text.endswith("ZeroDivisionError: division by zero")
        _, text = await call("run_code", code="print('a' * 5000, 'end')")
        assert "4,004 characters were cut" in text and text.endswith("end") and len(text) < 1100
        image = f"class Image:\n def _repr_png_(self): return {PNG}\ndisplay(*[Image()] * 11)"
        _, note, *images = await call("run_code", code=image)
        assert "Images left out: 1" in note and images == [PNG] * 10

        for content in ('{"a": 1}', "null", "a\r\n"):
            await call("write_file", path="in/file", content=content)
            assert await call("read_file", path="in/file") == (False, content)
        await call("run_code", code=f"open('plot', 'wb').write({PNG}); open('data', 'wb').write(bytes(9))")
        assert await call("read_file", path="plot") == (False, PNG)
        assert "binary file of 9 B" in (await call("read_file", path="data"))[1]
        (tmp_path / "canary").write_text("secret")
        failed, text = await call("read_file", path=str(tmp_path / "canary"))
        assert failed and "Errno" in text and "secret" not in text
        assert await call("run_command", command="ls in; echo oh >&2; exit 3") == (
            True,
            "file\n[Standard error:]\noh\n[Exit status 3.]",
        )

        sleeping = asyncio.create_task(call("run_code", code=take_name(name) + "import time; time.sleep(99)"))
        await asyncio.to_thread(eventually, lambda: named(name))
        sleeping.cancel()
        assert await asyncio.wait_for(call("run_code", code="x"), 60) == (False, "41")
        failed, text = await call("run_code", code="y = b'y' * (100 << 20); time.sleep(9)")
        assert failed and "memory limit of 64 MiB" in text and "variables and imports are gone" in text
        await call("run_code", code=take_name(name))

    async def main():
        async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
            await converse(client)

    asyncio.run(main())
    eventually(lambda: not named(name))


@pytest.mark.parametrize("option", [["--timeout", "0"], ["--memory", "1"], ["--python", "/absent"]])
def test_a_wrong_option_is_refused_before_serving(option):
    from click.testing import CliRunner

    from bubblet.cli import main

    assert CliRunner().invoke(main, ["mcp", *option]).exit_code == 2
