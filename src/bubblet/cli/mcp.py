"""`bubblet mcp`: a Sandbox for an assistant, over the Model Context Protocol."""

from dataclasses import replace

import click

from bubblet.cli.options import size
from bubblet.integrations import AGENT_LIMITS
from bubblet.model.sandbox.calls import CodeCall


@click.command()
@click.option("--python", metavar="PATH", help="The interpreter, with its packages. Default: bubblet's own.")
@click.option(
    "--timeout", type=float, default=50, show_default=True, metavar="SECONDS", help="Time of a call."
)
@click.option("--memory", "memory_bytes", type=size, metavar="SIZE", help="Memory in all. Default: 1G.")
@click.option("--disk", "disk_bytes", type=size, metavar="SIZE", help="Space for files. Default: 512M.")
@click.option("--processes", type=int, metavar="N", help="Processes and threads. Default: 256.")
@click.option(
    "--characters",
    type=click.IntRange(min=1),
    default=20_000,
    metavar="N",
    help="Text to return from a call; the middle of a longer one is cut. Default: 20000.",
)
@click.option("--profile", metavar="NAME", help="Refuse to run unless this host can hold this profile.")
def command(
    python: str | None, timeout: float, characters: int, profile: str | None, **limits: int | None
) -> None:
    """Give an assistant a sandbox, by speaking MCP on standard input and output.

    Its tools are run_code, run_command, read_file and write_file. Variables and files last until the client
    disconnects.
    """
    from bubblet.integrations.mcp import build_server
    from bubblet.runner.sandbox import Sandbox

    CodeCall.parse("", timeout)  # a wrong timeout is refused now, and not at every call
    chosen = replace(AGENT_LIMITS, **{name: value for name, value in limits.items() if value is not None})
    with Sandbox(limits=chosen, python=python, profile=profile) as sandbox:
        build_server(sandbox, timeout, characters).run("stdio")
